"""Paddle programs with branches, loops, tensor arrays and sizes that depend on data."""

from op_cases import Case, F, P, w


def number(value, dtype="int64"):
    return P.full([1], value, dtype)


def while_loop(condition, body, *carried):
    return P.static.nn.while_loop(condition, body, list(carried))


def counted(turns, body, *carried):
    """Runs body(i, *carried) while i is below `turns`."""
    limit = number(turns) if isinstance(turns, int) else turns
    loop = while_loop(
        lambda i, *_: i < limit, lambda i, *rest: [i + 1, *body(i, *rest)], number(0), *carried
    )
    return loop[1:]


def is_positive(x):
    return P.mean(x) > P.full([], 0, "float32")


def branch(x):
    return [
        P.static.nn.cond(is_positive(x * sign), lambda: F.hardswish(x) * 2, lambda: x[:, :2] - 1)
        for sign in (1.0, -1.0)
    ]


def recurrence(x):
    weights = w(5, 5)
    return counted(
        4, lambda _, state: [F.hardswish(F.linear(state, weights) + F.linear(x, weights))], x
    )


def growing(x):
    first = x[:, :1] if P.framework.in_pir_mode() else x
    return counted(5, lambda _, joined: [P.concat([joined * 0.5, x], axis=1)], first * 1.0)


def swapping(x, y):
    return counted(3, lambda _, a, b, same: [b, a + same, same], x * 2, y * 3, x - y)


def filling(x):
    def body(i, rows, total):
        return [P.static.setitem(rows, (slice(None), i), total[:, :1]), total + x]

    return counted(4, body, P.zeros_like(x), x * 1.0)


def nested(x):
    def step(_, y):
        return [P.static.nn.cond(is_positive(y), lambda: y - 1.5, lambda: y * -0.5)]

    return counted(3, lambda i, y: counted(i, step, y + x), x * 1.0)


def until_small(x):
    limit = P.full([], 0.01, "float32")
    return while_loop(lambda y: P.mean(y * y) > limit, lambda y: [y * 0.7], x * 1.0)


def array(x):
    items = P.tensor.array_write(x, number(0), P.tensor.create_array("float32"))

    def body(i):
        P.tensor.array_write(P.tensor.array_read(items, i) * 2, i + 1, items)
        return []

    counted(3, body)
    join = P.tensor.manipulation.tensor_array_to_tensor
    joined = [join(items, axis=1, use_stack=stack)[0] for stack in (False, True)]
    return [*joined, P.tensor.array_length(items), P.tensor.array_read(items, number(2))]


def sparse_branch(x):
    def coo(y):
        return P._C_ops.sparse_to_sparse_coo(y, 2)

    chosen = P.static.nn.cond(is_positive(x), lambda: coo(F.relu(x)), lambda: coo(x * 2))
    return P._C_ops.sparse_to_dense(chosen)


CASES = {
    "branch": Case(branch, "n,5"),
    "recurrence": Case(recurrence, "n,5"),
    "no turns": Case(lambda x: counted(0, lambda _, y: [y + x], x * 2), "n,5"),
    "nested": Case(nested, "n,5"),
    "until small": Case(until_small, "n,5"),
    "growing": Case(growing, "n,w"),
    "array": Case(array, "n,5"),
}

PIR_CASES = CASES | {
    "swapping": Case(swapping, "n,5", "n,5"),
    "filling": Case(filling, "n,5"),
    "size from data": Case(lambda x: P.ones([P.sum(x > 0), 2]).cumsum(0), "n,5"),
}

# Paddle saves this, but cannot run it.
ALL_CASES = PIR_CASES | {"sparse branch": Case(sparse_branch, "n,5")}
