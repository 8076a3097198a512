"""ONNX graphs of about `count` ops, in the shapes that make a compiler quadratic. Each comes with
what it gives for an x of ones, as the first element of its last output."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

MOST_PORTS = 4096


def port(name, shape=None, dtype=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


class Graph:
    def __init__(self):
        self.graph = onnx.GraphProto(input=[port("x", ["n", 4, "h", "w"])])
        self.nodes, self.count = self.graph.node, 0

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def op(self, kind, *inputs, **attributes):
        node = self.nodes.add(op_type=kind, input=inputs, output=[self.name()])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        return node.output[0]

    def weight(self, values, dtype=np.float32):
        self.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), self.name()))
        return self.graph.initializer[-1].name

    def block(self, build, *inputs):
        inner, outer = onnx.GraphProto(input=inputs), self.nodes
        self.nodes = inner.node
        inner.output.extend(map(port, build()))
        self.nodes = outer
        return inner

    def sum(self, parts):
        groups = range(0, len(parts), MOST_PORTS)
        return self.op("Sum", *(self.op("Sum", *parts[i : i + MOST_PORTS]) for i in groups))

    def model(self, *outputs):
        self.graph.output.extend(map(port, outputs))
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 21)])


def chain(count, step, ops_each):
    g, x = Graph(), "x"
    add_step = step(g)
    for i in range(count // ops_each):
        x = add_step(x, i)
    return g.model(x)


def maps(count):
    return chain(count, lambda g: lambda x, i: g.op(("Neg", "Abs")[i % 2], x), 1), 1


def constants(count):
    return chain(count, lambda g: lambda x, i: g.op("Add", x, g.weight([1] * 4)), 1), 1 + count


def folded(count):
    g = Graph()
    total = one = g.weight([[1] * 4] * 4)
    for _ in range(count):
        total = g.op("Add", total, one)
    return g.model(g.op("Mul", "x", total)), 1 + count


def residuals(count):
    def step(g):
        def add(x, i):
            y = g.op("Conv", x, g.weight(np.zeros((4, 4, 3, 3))), pads=[1] * 4)
            return g.op("Add", x, g.op("Relu", y))

        return add

    return chain(count, step, 3), 1


def linear_layers(count):
    return chain(
        count, lambda g: lambda x, i: g.op("Conv", x, g.weight(np.eye(4)[..., None, None])), 1
    ), 1


def tied_weights(count):
    def step(g):
        matrix = g.weight(np.eye(4))
        return lambda x, i: g.op("Relu", g.op("MatMul", x, matrix))

    return chain(count, step, 2), 1


def views(count):
    def step(g):
        return lambda x, i: g.op(
            "Transpose", g.op("Neg", x) if i % 4 == 0 else x, perm=[0, 1, 3, 2]
        )

    return chain(count // 10 * 8, step, 1), (-1) ** (count // 10 * 2)


def bare_views(count):
    return chain(count, lambda g: lambda x, i: g.op("Transpose", x, perm=[0, 2, 3, 1]), 1), 1


def shapes(count):
    def step(g):
        pads, start, end, axis = (g.weight(v, np.int64) for v in ([0] * 7 + [1], [0], [-1], [3]))

        def add(x, i):
            cut = g.op("Slice", g.op("Pad", x, pads), start, end, axis)
            return g.op("Reshape", cut, g.op("Shape", x))

        return add

    return chain(count, step, 4), 1


def growing_concat(count):
    def step(g):
        row = g.op("ReduceMax", "x", g.weight([2], np.int64))
        return lambda x, i: g.op("Concat", x, row, axis=2)

    return chain(count, step, 1), 1


def fan(count):
    g = Graph()
    parts = [g.op("LeakyRelu", "x", alpha=i / count) for i in range(count // 2)]
    return g.model(g.sum(parts)), count // 2


def skips(count):
    """Every value on the way down is read again on the way up."""
    g, down = Graph(), ["x"]
    for _ in range(count // 2):
        down.append(g.op("MaxPool", down[-1], kernel_shape=[3, 3], pads=[1] * 4))
    x = down.pop()
    while down:
        x = g.op("Max", x, down.pop())
    return g.model(x), 1


def outputs(count):
    g, made = Graph(), ["x"]
    for _ in range(count):
        made.append(g.op("Abs", made[-1]))
    return g.model(*made[count % 10 :: 10][1:]), 1


def branches(count):
    def step(g):
        flag = g.op("Cast", g.op("ReduceMax", "x", keepdims=0), to=onnx.TensorProto.BOOL)

        def add(x, i):
            yes, no = (g.block(lambda kind=kind: [g.op(kind, x)]) for kind in ("Abs", "Neg"))
            return g.op("If", flag, then_branch=yes, else_branch=no)

        return add

    return chain(count, step, 3), 1


def loops(count):
    def step(g):
        two = g.weight(2, np.int64)

        def add(x, i):
            turn, going, carried = g.name(), g.name(), g.name()
            body = g.block(
                lambda: [going, g.op("Neg", carried)], *map(port, (turn, going, carried))
            )
            return g.op("Loop", two, "", x, body=body)

        return add

    return chain(count, step, 5), 1


def stages(count):
    """Each size is read from data."""

    def step(g):
        def add(x, i):
            one = g.op("Cast", g.op("ReduceMax", x, keepdims=0), to=onnx.TensorProto.INT64)
            return g.op("Expand", x, g.op("Unsqueeze", one, zero))

        zero = g.weight([0], np.int64)
        return add

    return chain(count, step, 4), 1


SHAPES = [maps, constants, folded, residuals, linear_layers, tied_weights, views, bare_views]
SHAPES += [shapes, growing_concat, fan, skips, outputs, branches, loops, stages]
