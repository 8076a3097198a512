"""Paddle programs of about `count` ops, in the shapes that make an importer quadratic; the passes
are tried by large_graphs.py. Each is saved in a folder, and comes with the first element of what it
gives for an x of ones."""

import runpy
import struct
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from six_kinds import COUNT, FLAG, Writer, dense

SHAPE = [-1, 4, -1, -1]
IMAGE = dense(*SHAPE)


def save_weights(folder, count):
    """Each is a float32[1] that holds 1."""
    record = bytes(16) + struct.pack("<I4sf", 4, b"\x08\x05\x10\x01", 1)
    (folder / "program.pdiparams").write_bytes(record * count)


# ---- PIR ----


def started():
    w = Writer()
    return w, w.op("data", IMAGE, name="x")


def pir_weights(count, folder):
    w, x = started()
    for i in range(count // 2):
        x = w.like("add", x, w.parameter(f"w{i}", dense(1)))
    save_weights(folder, count // 2)
    return w.save(folder, y=x), 1 + count // 2


def pir_in_place(count, folder):
    w, x = started()
    total = w.like("abs", x)
    for _ in range(count):
        w.like("add_", total, x)
    return w.save(folder, y=total), 1 + count


def pir_vectors(count, folder):
    w, x = started()
    for _ in range(count // 4):
        first, second = w.split(w.combine(w.like("abs", x), x))
        x = w.like("maximum", first, second)
    return w.save(folder, y=x), 1


def pir_views(count, folder):
    w, x = started()
    total, one = w.like("abs", x), w.constant(np.float32([1]))
    for _ in range(count // 4):  # each op here is two or three in the graph
        w.like("add_", w.op("view_shape", dense(-1), total, dims=[-1]), one)
    return w.save(folder, y=total), 1 + count // 4


def pir_branches(count, folder):
    w, x = started()
    flag = w.op("any", FLAG, x, axis=[])
    for _ in range(count // 5):
        [x] = w.branch(flag, lambda x=x: [w.like("abs", x)], lambda x=x: [w.like("sin", x)])
    return w.save(folder, y=x), 1


def pir_wide_loop(count, folder):
    """It carries half of its values, and writes to the others in place."""
    w, x = started()
    carried, written = ([w.like("abs", x) for _ in range(count // 20)] for _ in range(2))

    def turn(_, *values):
        for _ in range(8):
            values = [w.like("abs", value) for value in values]
            for value in written:
                w.like("add_", value, x)
        return values

    carried = w.repeat(w.op("full", COUNT, shape=[1], value=2, dtype="int64"), turn, *carried)
    return w.save(folder, y=w.op("add_n", IMAGE, w.combine(*carried, *written))), count // 20 * 18


# ---- The legacy form ----


class Legacy:
    def __init__(self):
        schema = Path(find_spec("paddle").origin).with_name("base") / "proto/framework_pb2.py"
        messages = runpy.run_path(str(schema))  # without starting Paddle in this process
        self.program = messages["ProgramDesc"](version={"version": 2006000})
        self.block = self.program.blocks.add(idx=0, parent_idx=-1)
        self.count = 0
        self.declare("x", SHAPE)
        self.op("feed", "x", col=0)

    def declare(self, name, shape, **flags):
        variable = self.block.vars.add(name=name, type={"type": 7}, **flags)
        tensor = variable.type.dense_tensor.tensor
        tensor.data_type = 5
        tensor.dims.extend(shape)
        return name

    def op(self, kind, out=None, **arguments):
        """An argument that starts with a capital is an operand. The others are integers."""
        self.count += 1
        out = out or f"v{self.count}"
        op = self.block.ops.add(type=kind)
        op.outputs.add(parameter="Out", arguments=out.split())
        for name, given in arguments.items():
            if name[0].isupper():
                op.inputs.add(parameter=name, arguments=given.split())
            else:
                op.attrs.add(name=name, type=0, i=given)
        return out

    def around(self, kind, build, **operands):
        """`build` returns the outer variables that it sets."""
        outer, index = self.block, len(self.program.blocks)
        self.block = self.program.blocks.add(idx=index, parent_idx=outer.idx)
        changed = build()
        self.block = outer
        return self.op(kind, changed, sub_block=index, **operands)

    def twice(self, build):
        left = self.op("fill_constant", value=2, dtype=3)
        going = self.op("cast", X=left, out_dtype=0)

        def turn():
            changed = build()
            self.op("increment", left, X=left, step=-1)
            return f"{changed} {left} {self.op('cast', going, X=left, out_dtype=0)}"

        self.around("while", turn, Condition=going)

    def save(self, folder, y):
        self.op("fetch", X=self.op("assign", self.declare("y", SHAPE), X=y), col=0)
        (folder / "program.pdmodel").write_bytes(self.program.SerializeToString())
        return folder / "program.pdmodel"


def legacy_weights(count, folder):
    p, x = Legacy(), "x"
    for i in range(count):
        x = p.op("elementwise_add", X=x, Y=p.declare(f"w{i}", [1], persistable=True))
    save_weights(folder, count)
    return p.save(folder, x), 1 + count


def legacy_one_variable(count, folder):
    p = Legacy()
    total = p.op("abs", X="x")
    for _ in range(count):
        p.op("elementwise_add", total, X=total, Y="x")
    return p.save(folder, total), 1 + count


def legacy_branches(count, folder):
    p, x = Legacy(), "x"
    yes = p.op("reduce_any", X=x, reduce_all=1)
    no = p.op("logical_not", X=yes)
    for _ in range(count // 5):
        sides = [
            p.around("conditional_block", lambda kind=kind, x=x: p.op(kind, X=x), Cond=condition)
            for kind, condition in (("sin", no), ("abs", yes))
        ]
        x = p.op("select_input", X=" ".join(sides), Mask=yes)
    return p.save(folder, x), 1


def legacy_loops(count, folder):
    p = Legacy()
    total = p.op("abs", X="x")
    for _ in range(count // 6):
        p.twice(lambda: p.op("elementwise_add", total, X=total, Y="x"))
    return p.save(folder, total), 1 + count // 6 * 2


def legacy_wide_loop(count, folder):
    p = Legacy()
    totals = [p.op("abs", X="x") for _ in range(count // 10)]

    def turn():
        for total in totals * 9:
            p.op("elementwise_add", total, X=total, Y="x")
        return " ".join(totals)

    p.twice(turn)
    return p.save(folder, p.op("sum", X=" ".join(totals))), count // 10 * 19


SHAPES = [pir_weights, pir_in_place, pir_vectors, pir_views, pir_branches, pir_wide_loop]
SHAPES += [legacy_weights, legacy_one_variable, legacy_branches, legacy_loops, legacy_wide_loop]
