"""Writes a random network as an ONNX graph, and has ONNX Runtime run it."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

from neutral_graph import EPSILON, is_fixed
from onnx_tools import run_onnxruntime
from random_networks import Network

SPELLINGS = {
    "negative": "Neg",
    "hardswish": "HardSwish",
    "hardsigmoid": "HardSigmoid",
    "leaky_relu": "LeakyRelu",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "quotient": "Div",
    "remainder": "Mod",
    "maximum": "Max",
    "minimum": "Min",
    "greater_equal": "GreaterOrEqual",
}


def spelled(kind):
    return SPELLINGS.get(kind, kind.capitalize())


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def port(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, element_type(dtype), shape)


class Writer:
    """Has a method for each op, which takes and gives the names of values."""

    def __init__(self, opset):
        self.opset = opset
        self.fresh = (f"t{number}" for number in itertools.count())
        self.nodes, self.weights = [], []

    def graph(self, block, inputs, before=(), prologue=lambda: None):
        """`before` has outputs that come before the block's results."""
        outer, self.nodes = self.nodes, []
        prologue()
        for node in block.nodes:
            self.current = node
            first = len(self.nodes)
            made = getattr(self, node.op)(*(v.name for v in node.operands), **node.attributes)
            renamed = dict(zip(np.atleast_1d(made), (v.name for v in node.results), strict=False))
            for each in self.nodes[first:]:
                each.output[:] = [renamed.get(name, name) for name in each.output]
        outputs = [port(self.op("Identity", v.name), v.dtype) for v in block.results]
        nodes, self.nodes = self.nodes, outer
        return helper.make_graph(nodes, next(self.fresh), inputs, [*before, *outputs])

    def op(self, kind, *operands, results=1, **attributes):
        """An operand that is no name becomes a constant: a float32 one, if it has floats."""
        names = [x if isinstance(x, str) else self.literal(x) for x in operands]
        outputs = [next(self.fresh) for _ in range(results)]
        self.nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0] if results == 1 else outputs

    def literal(self, numbers):
        array = np.asarray(numbers)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        return self.op("Constant", value=numpy_helper.from_array(array))

    def constant(self, array):
        if array.ndim == 0:
            return self.literal(array)
        self.weights.append(numpy_helper.from_array(array, self.current.results[0].name))
        return []

    def unary(self, x, kind):
        if kind == "swish":
            return self.op("Mul", x, self.op("Sigmoid", x))
        return self.clip(x, 0.0, 6.0) if kind == "relu6" else self.op(spelled(kind), x)

    def binary(self, x, y, kind):
        return self.op(spelled(kind), x, y)

    def affine(self, x, scale, bias):
        return self.op("Add", self.op("Mul", scale, x), bias)

    def clip(self, x, low, high):
        return self.op("Clip", x, low, high)

    def cast(self, x, to):
        return self.op("Cast", x, to=element_type(to))

    def where(self, mask, x, y):
        return self.op("Where", mask, x, y)

    def conv(self, *operands, pads, **attributes):
        return self.op("Conv", *operands, pads=pads * 2, **attributes)

    def conv_transpose(self, *operands, pads, **attributes):
        return self.op("ConvTranspose", *operands, pads=pads * 2, **attributes)

    def pool(self, x, kind, kernel, strides, pads, ceil):
        window = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": ceil}
        if kind == "max":
            return self.op("MaxPool", x, **window)
        return self.op("AveragePool", x, count_include_pad=kind == "padded average", **window)

    def batch_norm(self, *operands):
        return self.op("BatchNormalization", *operands)

    def instance_norm(self, *operands):
        return self.op("InstanceNormalization", *operands, epsilon=EPSILON)

    def layer_norm(self, *operands):
        return self.op("LayerNormalization", *operands, epsilon=EPSILON)

    def softmax(self, x, axis, log):
        return self.op("LogSoftmax" if log else "Softmax", x, axis=axis)

    def matmul(self, x, y):
        return self.op("MatMul", x, y)

    def reduce(self, x, kind, axes, keep):
        if kind == "sum" or self.opset >= 18:
            return self.op(f"Reduce{spelled(kind)}", x, axes, keepdims=keep)
        return self.op(f"Reduce{spelled(kind)}", x, axes=axes, keepdims=keep)

    def cumsum(self, x, axis):
        return self.op("CumSum", x, axis)

    def top_k(self, x, axis, k):
        return self.op("TopK", x, [k], axis=axis, results=2)

    def argmax(self, x, axis):
        return self.op("ArgMax", x, axis=axis, keepdims=0)

    def masked_sum(self, x, mask):
        return self.reduce(self.op("Compress", x, self.reshape(mask, [-1])), "sum", [0], False)

    def size(self, x, axis):
        if axis % 2:
            return self.op("Shape", x, start=axis, end=axis + 1)
        return self.unsqueeze(self.gather(self.op("Shape", x), axis, 0), 0)

    def arange(self, size):
        return self.op("Range", 0, self.squeeze(size, 0), 1)

    def transpose(self, x, order):
        return self.op("Transpose", x, perm=order)

    def concat(self, *parts, axis):
        return self.op("Concat", *parts, axis=axis)

    def split(self, x, axis, sections):
        return self.op("Split", x, sections, axis=axis, results=len(sections))

    def gather(self, x, at, axis):
        return self.op("Gather", x, at, axis=axis)

    def reshape(self, x, sizes):
        return self.op("Reshape", x, sizes)

    def squeeze(self, x, axis):
        return self.op("Squeeze", x, [axis])

    def unsqueeze(self, x, axis):
        return self.op("Unsqueeze", x, [axis])

    def expand(self, x, sizes):
        return self.op("Expand", x, sizes)

    def tile(self, x, times):
        return self.op("Tile", x, times)

    def slice(self, x, end, axis, start, stride):
        return self.op("Slice", x, [start], end, [axis], [stride])

    def pad(self, x, pads, mode, fill):
        return self.op("Pad", x, np.transpose([[0, 0], [0, 0], *pads]).ravel(), fill, mode=mode)

    def resize(self, x, sides=None, *, mode, align_corners, scales=None):
        if scales:
            target = [[1.0, 1.0, *scales]]
        else:
            target = ["", self.concat(self.gather(self.op("Shape", x), [0, 1], 0), sides, axis=0)]
        rule = "asymmetric" if mode == "nearest" else "half_pixel"
        rule = {"coordinate_transformation_mode": "align_corners" if align_corners else rule}
        return self.op("Resize", x, "", *target, mode=mode, nearest_mode="floor", **rule)

    def branch(self, condition, then, otherwise):
        blocks = {"then_branch": self.graph(then, []), "else_branch": self.graph(otherwise, [])}
        return self.op("If", condition, results=len(then.results), **blocks)

    def loop(self, steps, *first, body):
        number, *carried = body.arguments
        counter, goes_on, still_goes_on = itertools.islice(self.fresh, 3)
        inputs = [port(counter, "int64", []), port(goes_on, "bool", [])]
        inputs += [port(value.name, value.dtype, [None] * value.rank) for value in carried]

        def prologue():
            self.nodes.append(helper.make_node("Identity", [goes_on], [still_goes_on]))
            self.unsqueeze(counter, 0)
            self.nodes[-1].output[0] = number.name

        graph = self.graph(body, inputs, [port(still_goes_on, "bool", [])], prologue)
        return self.op("Loop", self.squeeze(steps, 0), True, *first, results=len(first), body=graph)


def export_and_run(seed, folder):
    """Returns the program's path, its inputs for each run, and the outputs for those."""
    network, writer = Network(seed), Writer(opset=(17, 18, 21)[seed % 3])
    inputs = [
        port(v.name, v.dtype, [dim[0] if is_fixed(dim) else f"d{dim}" for dim in v.shape])
        for v in network.main.arguments
    ]
    graph = writer.graph(network.main, inputs)
    graph.initializer.extend(writer.weights)
    opsets = [helper.make_opsetid("", writer.opset)]
    path = folder / "random.onnx"
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)

    return path, network.feeds, run_onnxruntime(path, network.feeds, optimise=False)
