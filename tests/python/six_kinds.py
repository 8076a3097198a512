"""A Paddle program that passes every kind of value through `if` and `while`: dense, SelectedRows, a
tensor array, COO, CSR, and a vector with an absent member. Its convolutions, products and
elementwise ops are float32. Paddle cannot save such a program, so it is written out here, and NumPy
gives its answers.

    check(proa.load(write(folder)))
"""

import itertools
import json

import numpy as np
import scipy.sparse

from oracle import OP_TOLERANCE, error_of
from proa import Sparse

WIDTH = 8
OUTPUTS = "maps", "rows", "history", "coo", "csr", "state", "total"
_random = np.random.default_rng(0)
STEM, FILTER, MIXER = (
    _random.normal(0, 0.2, shape).astype(np.float32)
    for shape in ([WIDTH, 3, 3, 3], [WIDTH, WIDTH, 3, 3], [WIDTH, WIDTH])
)


def typed(kind, shape=(-1, WIDTH), dtype="f32"):
    return {"#": kind, "D": [{"#": f"0.t_{dtype}"}, list(shape), "NCHW"]}


def dense(*shape, dtype="f32"):
    return typed("0.t_dtensor", shape, dtype)


def vector(*members):
    return {"#": "0.t_vec", "D": list(members)}


MATRIX, MAPS, COUNT = dense(-1, WIDTH), dense(-1, -1, -1, -1), dense(1, dtype="i64")
FLAG, NOTHING = dense(1, dtype="bool"), {"#": "NULL"}
ROWS, ARRAY = typed("1.t_selected_rows"), typed("1.t_dense_tensor_array")
COO, CSR = typed("1.t_sparse_coo_tensor"), typed("1.t_sparse_csr_tensor")
ABSENT = {"%": 0, "TT": NOTHING}


class Writer:
    """Writes PIR. A value is a dict of its id and its type."""

    def __init__(self):
        self._ops = []
        self._results, self._arguments = itertools.count(1), itertools.count(-1, -1)

    @classmethod
    def _attribute(cls, item):
        if isinstance(item, list):
            return {"#": "0.a_array", "D": list(map(cls._attribute, item))}
        kind = {bool: "bool", int: "i64", float: "f64", str: "str"}[type(item)]
        return {"#": f"0.a_{kind}", "D": item}

    def ops(self, op, types, operands, **attributes):
        results = [{"%": next(self._results), "TT": each} for each in types]
        self._ops.append(
            {
                "#": op if "." in op else f"1.{op}",
                "A": [{"N": key, "AT": self._attribute(item)} for key, item in attributes.items()],
                "I": [{"%": operand["%"]} for operand in operands],
                "O": results,
            }
        )
        return results

    def op(self, op, result_type, *operands, **attributes):
        return self.ops(op, [result_type], operands, **attributes)[0]

    def like(self, op, x, *others, **attributes):
        return self.op(op, x["TT"], x, *others, **attributes)

    def constant(self, array):
        shape, values = list(array.shape), array.ravel().tolist()
        declared = dense(*shape, dtype=f"{array.dtype.kind}{8 * array.itemsize}")
        return self.op("assign_value", declared, shape=shape, values=values, dtype=array.dtype.name)

    def parameter(self, name, declared):
        result = {"%": next(self._results), "TT": declared}
        self._ops.append({"#": "p", "A": [0, 1, 1, name], "O": result})
        return result

    def combine(self, *members):
        return self.op("0.combine", vector(*(each["TT"] for each in members)), *members)

    def split(self, packed):
        return self.ops("0.split", packed["TT"]["D"], [packed])

    def _region(self, build, types):
        arguments = [{"%": next(self._arguments), "TT": each} for each in types]
        outside, self._ops = self._ops, []
        yields = build(*arguments)
        self.ops("2.yield", [], yields)
        block = {"args": [{"#": x["%"], "TT": x["TT"]} for x in arguments], "ops": self._ops}
        self._ops = outside
        return {"blocks": [block]}, [each["TT"] for each in yields]

    def branch(self, condition, then, otherwise):
        (first, types), (second, _) = self._region(then, []), self._region(otherwise, [])
        results = self.ops("if", types, [condition])
        self._ops[-1]["regions"] = [first, second]
        return results

    def repeat(self, turns, body, *carried):
        """Runs body(i, *carried) while i is below `turns`."""

        def turn(i, *values):
            following = self.like("add", i, self.constant(np.int64([1])))
            return [self.op("less_than", FLAG, following, turns), following, *body(i, *values)]

        firsts = [self.constant(np.int64([0])), *carried]
        types = [each["TT"] for each in firsts]
        region, _ = self._region(turn, types)
        results = self.ops("while", types, [self.op("less_than", FLAG, firsts[0], turns), *firsts])
        self._ops[-1]["regions"] = [region]
        return results[1:]

    def save(self, folder, **outputs):
        for column, (name, value) in enumerate(outputs.items()):
            self.like("fetch", value, name=name, col=column)
        whole = {
            "base_code": {"magic": "pir", "version": 4},
            "program": {"regions": [{"blocks": [{"ops": self._ops}]}]},
        }
        (folder / "program.json").write_text(json.dumps(whole))
        return folder / "program.json"


def write(folder):
    """Returns the program's path."""
    w = Writer()
    names = ["image", "rows", "other", "coo", "csr", "flag", "turns"]
    image, rows, other, coo, csr, flag, turns = (
        w.op("data", declared, name=name)
        for name, declared in zip(names, [MAPS, ROWS, ROWS, COO, CSR, FLAG, COUNT], strict=True)
    )

    def convolve(x, filters):
        return w.like("conv2d", x, w.constant(filters), paddings=[1, 1])

    def scaled(x, factor, op="scale"):
        return w.like(op, x, w.constant(np.float32([factor])))

    def pool(maps):
        return w.op("mean", MATRIX, maps, w.constant(np.int64([2, 3])))

    def grow(maps, rows, array, coo, csr, pair):
        state, absent, total = w.split(pair)
        maps = w.like("add", scaled(w.like("tanh", convolve(maps, FILTER)), 0.5), maps)
        state = w.like("matmul", w.like("add", pool(maps), state), w.constant(MIXER))
        state = w.like("tanh", state)
        rows = w.op("add_n", ROWS, w.combine(rows, scaled(rows, 0.5, "scale_sr")))
        array = w.like("array_write_", array, state, w.op("array_length", COUNT, array))
        shift = w.constant(np.int64([1]))
        shifted = w.like("roll", w.op("coo_to_dense_sp", MATRIX, coo), shift, axis=[1])
        coo = w.like("add_coo_coo_sp", coo, w.op("dense_to_coo_sp", COO, shifted, sparse_dim=2))
        total = w.like("add", total, w.op("matmul_csr_dense_sp", MATRIX, csr, total))
        csr = w.like("add_csr_csr_sp", csr, w.op("coo_to_csr_sp", CSR, coo))
        return maps, rows, array, coo, csr, w.combine(state, absent, total)

    def reset(maps, _, array, coo, csr, pair):
        first = w.op("0.slice", MATRIX, start, index=0)
        pair = w.combine(first, ABSENT, w.op("0.slice", MATRIX, pair, index=2))
        return scaled(maps, -0.5), other, array, coo, w.like("relu_csr_sp", csr), pair

    def choose(condition, *values):
        return w.branch(condition, lambda: grow(*values), lambda: reset(*values))

    def turn(i, *values):
        return choose(w.op("not_equal", FLAG, i, w.constant(np.int64([1]))), *values)

    maps = w.like("relu", convolve(image, STEM))
    state, array = pool(maps), w.op("create_array", ARRAY, dtype="float32")
    array = w.like("array_write_", array, state, w.constant(np.int64([0])))
    start = w.combine(state, ABSENT, w.constant(MIXER))
    values = choose(flag, maps, rows, array, coo, csr, start)
    maps, rows, array, coo, csr, pair = w.repeat(turns, turn, *values)
    state, _, total = w.split(pair)
    history = w.op("array_to_tensor", MATRIX, array, axis=0, use_stack=False)
    outputs = maps, rows, history, coo, csr, state, total
    return w.save(folder, **dict(zip(OUTPUTS, outputs, strict=True)))


def feeds():
    """Both branches, and from no turns to four, each with other sizes and counts of entries."""
    random = np.random.default_rng(1)

    def eighths(*shape):  # their sums are exact, so the places of entries are certain
        return (random.choice([-2, -1, 1, 2], shape) / 8).astype(np.float32)

    def scattered(count):
        places = random.integers(0, WIDTH, (2, count))
        return scipy.sparse.coo_array((eighths(count), places), (WIDTH, WIDTH))

    def rows(height, count):
        places = random.integers(0, height, count)
        return Sparse("selected_rows", (height, WIDTH), eighths(count, WIDTH), places)

    return [
        {
            "image": random.normal(0, 1, (1 + turns % 3, 3, 5 + turns, 9)).astype(np.float32),
            "rows": rows(4 + turns, 3 * turns),
            "other": rows(20, 5),
            "coo": scattered(2 * turns + flag),
            "csr": scattered(12 - 3 * turns).tocsr(),
            "flag": np.array([flag]),
            "turns": np.int64([turns]),
        }
        for turns in range(5)
        for flag in (True, False)
    ]


def as_dense(x):
    x = x.to_scipy() if isinstance(x, Sparse) else x
    return x.toarray() if scipy.sparse.issparse(x) else x


def answer(feed):
    """The outputs, all as dense arrays."""
    image, rows, other, coo, csr, flag, turns = map(as_dense, feed.values())

    def convolve(x, filters):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        return np.einsum("nchwij,ocij->nohw", windows, filters)

    maps = np.maximum(convolve(image, STEM), 0)
    state, total = maps.mean((2, 3)), MIXER
    history = [state]
    for grows in [flag[0], *(i != 1 for i in range(turns[0]))]:
        if grows:
            maps = np.tanh(convolve(maps, FILTER)) * 0.5 + maps
            state = np.tanh((maps.mean((2, 3)) + state) @ MIXER)
            history.append(state)
            rows, coo, total = rows * 1.5, coo + np.roll(coo, 1, 1), total + csr @ total
            csr = csr + coo
        else:
            maps, rows, csr, state = maps * -0.5, other, np.maximum(csr, 0), history[0]
    outputs = maps, rows, np.concatenate(history), coo, csr, state, total
    return dict(zip(OUTPUTS, outputs, strict=True))


def check(model, tolerance=OP_TOLERANCE):
    for feed in feeds():
        actual = model.run(feed)
        forms = [actual[name].form for name in ("rows", "coo", "csr")]
        assert forms == ["selected_rows", "coo", "csr"]
        for name, expected in answer(feed).items():
            assert error_of(as_dense(actual[name]), expected) < tolerance, name
