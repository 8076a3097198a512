"""Programs whose tensors share memory. Each is written once, in a few words that both Paddle and
NumPy understand. NumPy gives the answers, since Paddle's own graphs lose track of views."""

from functools import partial

import numpy as np

from control_cases import counted, is_positive
from op_cases import Case, P, op
from project import PIR_TYPES

COALESCING = {
    "copy_data": False,
    "set_constant": False,
    "persist_output": False,
    "constant": 0.0,
    "use_align": True,
    "align_size": -1,
    "size_of_dtype": -1,
}


class InNumPy:
    rows = staticmethod(lambda x, begin, end: x[begin:end])
    shaped = reshape_ = staticmethod(lambda x, *dims: x.reshape(dims))
    typed = staticmethod(np.ndarray.view)
    copy = staticmethod(np.copy)
    add_ = staticmethod(lambda x, y: np.add(x, y, out=x))
    assign_ = staticmethod(lambda x, y: np.copyto(x, y))
    nop = staticmethod(lambda x: None)

    @staticmethod
    def coalesce(tensors, **options):
        o = COALESCING | options
        size = tensors[0].itemsize if o["size_of_dtype"] < 0 else o["size_of_dtype"]
        unit = size if not o["use_align"] else 4096 if o["align_size"] < 0 else o["align_size"]
        starts = np.cumsum([0, *(-(-x.size * size // unit) * unit // size for x in tensors)])
        filler = o["constant"] if o["set_constant"] and not o["copy_data"] else 0
        fused = np.full(starts[-1], filler, tensors[0].dtype)
        chunks = [fused[starts[i] :][: x.size].reshape(x.shape) for i, x in enumerate(tensors)]
        for chunk, x in zip(chunks, tensors, strict=True):
            chunk[...] = x if o["copy_data"] else filler
        return chunks, fused

    @classmethod
    def move(cls, tensors, **options):
        copies = options.get("copy_data") or options.get("persist_output")
        return cls.coalesce(tensors, **options | {"copy_data": copies})

    @staticmethod
    def share(home, x, is_home_first):
        home[...] = x
        return home

    @staticmethod
    def when_positive(x, action):
        if x.mean() > 0:
            action()

    @staticmethod
    def repeat(turns, action):
        for _ in range(turns):
            action()


def declared(x, shape):
    """A graph checks views against shapes that it often infers wrongly, or not at all."""
    if not P.in_dynamic_mode():
        x.set_type(P.base.libpaddle.pir.create_shaped_type(x.type(), shape))
    return x


class InPaddle:
    rows = staticmethod(lambda x, begin, end: P._C_ops.view_slice(x, begin, end))
    shaped = staticmethod(
        lambda x, *dims: declared(
            P._C_ops.view_shape(x, dims), [99 if dim < 0 else dim for dim in dims]
        )
    )
    reshape_ = staticmethod(lambda x, *dims: P._C_ops.reshape_(x, list(dims)))
    copy = staticmethod(lambda x: P._C_ops.assign(x))
    add_ = staticmethod(lambda x, y: P._C_ops.add_(x, y))
    assign_ = staticmethod(lambda x, y: P._C_ops.assign_out_(y, x))
    nop = staticmethod(lambda x: P._C_ops.nop(x))

    @staticmethod
    def typed(x, dtype):
        return declared(P._C_ops.view_dtype(x, getattr(P, dtype)), [99] * x.ndim)

    @staticmethod
    def coalesce(tensors, name="coalesce_tensor", **options):
        attributes = (COALESCING | options).values()
        chunks, fused = getattr(P._C_ops, name)(tensors, tensors[0].dtype, *attributes, [], [])
        chunks = [declared(chunk, x.shape) for chunk, x in zip(chunks, tensors, strict=True)]
        return chunks, declared(fused, [1 << 20])

    @classmethod
    def move(cls, tensors, **options):
        return tensors, cls.coalesce(tensors, "coalesce_tensor_", **options)[1]

    @staticmethod
    def share(home, x, is_home_first):
        P._C_ops.share_var([home, x] if is_home_first else [x, home])
        return x

    @staticmethod
    def when_positive(x, action):
        P.static.nn.cond(is_positive(x), lambda: [action(), x * 2][1], lambda: x * 3)

    @staticmethod
    def repeat(turns, action):
        counted(turns, lambda _: [action(), []][1])


def overlapping(v, x, y):
    base = x * 2
    low, high, flat = v.rows(base, 0, 4), v.rows(base, 2, 6), v.shaped(base, -1)
    seen = [v.copy(high)]
    v.add_(low, y)
    seen += [v.copy(high), v.copy(flat)]
    v.nop(high)
    v.add_(base, x)
    v.assign_(v.shaped(v.rows(high, 1, 2), -1), y)
    return [*seen, low, high, flat, base]


def of_an_input(v, x):
    v.add_(v.rows(x, 1, 4), v.copy(v.rows(x, 0, 3)))
    return [x]


def reshaped_in_place(v, x, y):
    base = x * 2
    part = v.reshape_(v.rows(base, 2, 6), 2, 2, 3)
    v.add_(part, y)
    return [part, base]


def as_other_dtypes(v, x):
    base = x * 2
    octets = v.shaped(v.typed(base, "uint8"), -1)
    v.assign_(v.rows(octets, 5, 7), v.copy(v.rows(octets, 13, 15)))
    wide = v.typed(v.rows(v.shaped(base, -1), 1, 5), "int64")
    v.assign_(v.rows(wide, 0, 1), v.copy(v.rows(wide, 1, 2)))
    return [base, octets, wide, v.typed(base, "int32"), v.typed(base, "complex64")]


def in_branches(v, x, y):
    base = x * 2
    low, high = v.rows(base, 0, 4), v.rows(base, 2, 6)
    for sign in (1.0, -1.0):
        v.when_positive(x * sign, partial(v.add_, low, y * sign))
        v.when_positive(x * sign, lambda: v.add_(v.rows(base, 5, 6), y))
    return [high, base]


def in_loops(v, x, y):
    (a, b), fused = v.coalesce([x * 2, y * 3], copy_data=True, align_size=32)

    def turn():
        v.add_(a, b)
        v.when_positive(a, lambda: v.add_(b, y))
        v.add_(fused, fused * 0.5)

    v.repeat(3, turn)
    return [a, b, fused]


def fused_buffer(v, x, y):
    first = x * 2
    (a, b, c), fused = v.coalesce([first, y * 3, x + y], copy_data=True, align_size=64)
    v.add_(b, y)
    v.add_(fused, fused * 2)
    v.add_(v.rows(fused, 1, 18), y[:1])
    v.add_(a, c)
    return [a, b, c, fused, first]


def moved(v, x, y, **options):
    first = x * 2
    earlier = v.shaped(first, -1)
    (a, b), fused = v.move([first, y * 3], align_size=16, **options)
    v.add_(a, y)
    v.add_(fused, fused * 2)
    return [a, b, fused, earlier]


def shared(v, x, y, is_home_first):
    """As Paddle's sharded optimizer gathers gradients."""
    buffer = v.shaped(x * 0, -1)
    home = v.shaped(v.rows(buffer, 3, 6), 3)
    gradient = v.share(home, y * 2, is_home_first)
    seen = v.copy(buffer)
    v.add_(buffer, buffer * 3)
    return [seen, gradient, home]


def at_random(v, x, y, seed):
    """Vectors that overlap in every way, written in any order and inside control flow."""
    random = np.random.default_rng(seed)
    chunks, fused = v.coalesce([x * 2, y * 3], copy_data=True, align_size=16)
    vectors = [(fused, 24), (v.shaped(chunks[0], 18), 18), (chunks[1], 3), (v.shaped(x, 18), 18)]
    seen = []

    def part(most):
        vector, length = vectors[random.choice([i for i, u in enumerate(vectors) if u[1] >= most])]
        first = int(random.integers(length - most + 1))
        return v.rows(vector, first, first + most)

    for _ in range(12):
        length, kind = int(random.integers(1, 10)), random.integers(5)
        target, source = part(length), part(length)
        vectors.append((target, length))
        write = partial(lambda a, b: v.add_(a, b * 0.5), target, source)
        if kind == 0:
            v.repeat(2, write)
        elif kind == 1:
            v.when_positive(source, write)
        else:
            write()
        if kind == 2:
            seen.append(v.copy(part(length)))
    return [*seen, *chunks, fused, x, vectors[-1][0]]


def coalesced(v, *inputs, **options):
    chunks, fused = v.coalesce(list(inputs), **options)
    return [*chunks, fused]


def rearranged(v, x):
    return [v.rows(v.shaped(x, 6, -1), 1, 4), v.shaped(v.rows(x, 1, 2), 3, -1)]


ATTRIBUTES = {
    "pages": {"copy_data": True},
    "packed": {"copy_data": True, "use_align": False},
    "aligned": {"copy_data": True, "align_size": 256, "set_constant": True, "constant": 7.0},
    "constant": {"set_constant": True, "constant": 3.0, "align_size": 48},
    "other size": {"set_constant": True, "constant": 2.0, "align_size": 64, "size_of_dtype": 2},
    "unwritten": {"persist_output": True, "align_size": 16},
}

PAIR = ("6,3", "3")
CASES = {
    "overlapping": Case(overlapping, *PAIR),
    "overlapping, of changing size": Case(overlapping, "6,w", "w"),
    "of an input": Case(of_an_input, "4,w"),
    "reshaped in place": Case(reshaped_in_place, *PAIR),
    "as other dtypes": Case(as_other_dtypes, "3,4"),
    "in branches": Case(in_branches, "6,w", "w"),
    "in loops": Case(in_loops, "n,w", "w"),
    "fused buffer": Case(fused_buffer, *PAIR),
    "fused buffer of changing size": Case(fused_buffer, "n,w", "w"),
    "moved": Case(partial(moved, copy_data=True), "n,3", "3"),
    "moved, persisting": Case(partial(moved, persist_output=True), *PAIR),
    "moved and set": Case(partial(moved, set_constant=True, constant=2.0), *PAIR),
    "shared": Case(partial(shared, is_home_first=True), *PAIR),
    "shared, the other way round": Case(partial(shared, is_home_first=False), *PAIR),
    **{f"at random {seed}": Case(partial(at_random, seed=seed), *PAIR) for seed in range(20)},
    **{f"views of {dtype}": Case(rearranged, f"{dtype}:2,3,4") for dtype in PIR_TYPES},
    **{
        f"{name} {dtype}": Case(partial(coalesced, **options), f"{dtype}:2,5", f"{dtype}:70")
        for name, options in ATTRIBUTES.items()
        for dtype in ("float32", "float64", "int32")
    },
}


def gathered_and_read(v, x, y):
    (a, b), fused = v.coalesce([x * 2, y + 1], copy_data=True, use_align=False)
    v.add_(b, y)
    return [v.shaped(v.rows(fused, 3, 21), 3, 6) * 2, v.rows(a, 1, 3) * 3]


def in_float64(v, x):
    (a, b), fused = v.coalesce([x.astype("float64")] * 2, copy_data=True, align_size=16)
    v.add_(v.rows(v.shaped(b, -1), 1, 3), v.rows(a, 0, 2))
    return [fused.astype("float32")]


def outside(v, x):
    return [v.rows(declared(x * 2, [99, 3]), 2, 9)]


def shared_rows(v, x, y, is_home_first):
    """It has no view_shape, so Paddle can run it."""
    buffer = x * 2
    gradient = v.share(v.rows(buffer, 1, 3), y * 3, is_home_first)
    return [gradient + 1, buffer + gradient.sum()]


# These are not compared with NumPy in the same way.
def as_bools(v, x):
    base = x * 2
    flags = v.typed(base, "bool")
    v.assign_(v.rows(flags, 0, 1), v.copy(v.rows(flags, 1, 2)))
    return [flags, base]


def through_bytes(v, x):
    flags = x > 0
    v.assign_(v.typed(flags, "uint8"), x.astype("uint8"))
    return [flags]


SPECIAL_CASES = {
    "as bools": Case(as_bools, "6,3"),
    "through bytes": Case(through_bytes, "6,3"),
    "no copies": Case(gathered_and_read, *PAIR),
    "float64": Case(in_float64, "3"),
    "home first": Case(partial(shared_rows, is_home_first=True), "4,3", "2,3"),
    "home last": Case(partial(shared_rows, is_home_first=False), "4,3", "2,3"),
    "outside": Case(outside, *PAIR[:1]),
    "outside in a run": Case(outside, "n,3"),
    "carried": Case(lambda v, x: counted(2, lambda _, y: [y * 2], v.rows(x, 0, 2)), "6,3"),
    "given": Case(
        lambda v, x: [P.static.nn.cond(is_positive(x), lambda: v.rows(x, 0, 2), lambda: x[:2])],
        "6,3",
    ),
    "moved in a block": Case(
        lambda v, x: [v.when_positive(x, lambda: v.move([x], copy_data=True)), x][1:], "6,3"
    ),
}


def legacy_gradients(x, y):
    """The buffer comes first, and later ops write to its variables by name."""
    block = P.static.default_main_program().global_block()
    a, b = (block.create_var(dtype="float32", shape=z.shape) for z in (x, y))
    fused = block.create_var(dtype="float32")
    shapes = {"concated_shapes": [6, 3, 3], "concated_ranks": [2, 1]}
    attributes = {"dtype": 5, "set_constant": True, "constant": 9.0, "align_size": 16} | shapes

    def append(kind, inputs, outputs, **attributes):
        block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attributes)

    results = {"Output": [a, b], "FusedOutput": fused}
    append("coalesce_tensor", {"Input": [a, b]}, results, **attributes)
    append("scale", {"X": x}, {"Out": a}, scale=2.0)
    append("nop", {"X": [fused]}, {"Out": [b]})
    append("elementwise_add", {"X": b, "Y": y}, {"Out": b})
    append("scale", {"X": fused}, {"Out": fused}, scale=3.0)
    fused.desc.set_shape([24])
    part = op("view_slice", input=fused, begin_idx=3, end_idx=9, result="out")
    return [a, b, fused, op("view_shape", input=part, dims=[2, -1], result="out")]


LEGACY_CASE = Case(legacy_gradients, *PAIR)
