"""Writes a random network as a Paddle program, and has Paddle run it."""

import operator

import numpy as np
import paddle
import paddle.nn.functional as F

import exporting
from neutral_graph import EPSILON, is_fixed
from random_networks import Network

FUNCTIONS = {
    "negative": operator.neg,
    "not": paddle.logical_not,
    "and": paddle.logical_and,
    "or": paddle.logical_or,
    "quotient": paddle.floor_divide,
    "less": paddle.less_than,
}


def function(name):
    return FUNCTIONS.get(name) or getattr(F, name, None) or getattr(paddle, name)


def layout(x):
    return {3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(x.ndim, "NC")


class Writer:
    """Has a method for each op, which takes and gives Paddle's values."""

    def __init__(self):
        self.values = {}

    def block(self, block, *arguments):
        self.values.update(zip(block.arguments, arguments, strict=True))
        for node in block.nodes:
            self.current = node
            operands = [self.values[value] for value in node.operands]
            made = getattr(self, node.op)(*operands, **node.attributes)
            made = made if isinstance(made, list | tuple) else [made]
            self.values.update(zip(node.results, made, strict=True))
        return [self.values[value] for value in block.results]

    def pinned(self, x, axis=1):
        """Paddle's layers want to know their channels, and it loses track of some sizes."""
        if x.shape[axis] > 0:
            return x
        sizes = [0] * x.ndim
        sizes[axis] = self.current.operands[0].shape[axis][0]
        return x.reshape(sizes)

    def constant(self, array):
        if array.ndim == 0:
            return paddle.full([], array.item(), array.dtype)
        if array.dtype.kind != "f":
            return paddle.assign(array)
        values = paddle.nn.initializer.Assign(array)
        return paddle.static.create_parameter(array.shape, "float32", default_initializer=values)

    def unary(self, x, kind):
        return function(kind)(x)

    def binary(self, x, y, kind):
        return function(kind)(x, y)

    def affine(self, x, scale, bias):
        return paddle.scale(x, scale, bias)

    def clip(self, x, low, high):
        return x.clip(low, high)

    def cast(self, x, to):
        return x.cast(to)

    def where(self, mask, x, y):
        return paddle.where(mask, x, y)

    def conv(self, x, *weights, strides, pads, dilations, group, suffix=""):
        window = {"stride": strides, "padding": pads, "dilation": dilations, "groups": group}
        return function(f"conv{x.ndim - 2}d{suffix}")(self.pinned(x), *weights, **window)

    def conv_transpose(self, *operands, **attributes):
        return self.conv(*operands, **attributes, suffix="_transpose")

    def pool(self, x, kind, kernel, strides, pads, ceil):
        name = f"{'max' if kind == 'max' else 'avg'}_pool{x.ndim - 2}d"
        options = {} if kind == "max" else {"exclusive": kind == "average"}
        return function(name)(x, kernel, strides, pads, ceil_mode=ceil, **options)

    def batch_norm(self, x, scale, bias, mean, variance):
        return F.batch_norm(self.pinned(x), mean, variance, scale, bias, data_format=layout(x))

    def instance_norm(self, x, scale, bias):
        return F.instance_norm(self.pinned(x), weight=scale, bias=bias, eps=EPSILON)

    def layer_norm(self, x, scale, bias):
        return F.layer_norm(self.pinned(x, -1), scale.shape, scale, bias, EPSILON)

    def softmax(self, x, axis, log):
        return (F.log_softmax if log else F.softmax)(x, axis)

    def matmul(self, x, y):
        return x @ y

    def reduce(self, x, kind, axes, keep):
        return function(kind)(x, axis=axes, keepdim=keep)

    def cumsum(self, x, axis):
        return x.cumsum(axis)

    def top_k(self, x, axis, k):
        return x.topk(k, axis)[0]

    def argmax(self, x, axis):
        return x.argmax(axis)

    def masked_sum(self, x, mask):
        return x.masked_select(mask).sum()

    def size(self, x, axis):
        return paddle.shape(x)[axis : axis + 1]

    def arange(self, size):
        return paddle.arange(0, size, dtype="int64")

    def transpose(self, x, order):
        return x.transpose(order)

    def concat(self, *parts, axis):
        return paddle.concat(parts, axis)

    def split(self, x, axis, sections):
        return paddle.split(x, sections, axis)

    def gather(self, x, at, axis):
        return paddle.gather(x, at, axis) if at.ndim < 2 else F.embedding(at, x)

    def reshape(self, x, sizes):
        return x.reshape(sizes)

    def squeeze(self, x, axis):
        return self.pinned(x, axis).squeeze(axis)

    def unsqueeze(self, x, axis):
        return x.unsqueeze(axis)

    def expand(self, x, sizes):
        return x.expand(sizes)

    def tile(self, x, times):
        return x.tile(times)

    def slice(self, x, end, axis, start, stride):
        if stride == 1:
            return paddle.slice(x, [axis], [start], end)
        return paddle.strided_slice(x, [axis], [start], end, [stride])

    def pad(self, x, pads, mode, fill):
        mode = "replicate" if mode == "edge" else mode
        return F.pad(x, np.ravel(pads[::-1]).tolist(), mode, fill, layout(x))

    def resize(self, x, sides=None, *, mode, align_corners, scales=None):
        mode = mode if mode == "nearest" else f"bi{mode}"
        return F.interpolate(x, sides, scales, mode, align_corners)

    def branch(self, condition, then, otherwise):
        blocks = (lambda: self.block(then)), (lambda: self.block(otherwise))
        return paddle.static.nn.cond(condition, *blocks)

    def loop(self, steps, *first, body):
        """The first values are copied, or Paddle frees them while others still need them."""
        return paddle.static.nn.while_loop(
            lambda number, *_: number < steps,
            lambda number, *carried: [number + 1, *self.block(body, number, *carried)],
            [
                paddle.zeros([1], "int64"),
                *map(paddle.assign, first),
            ],
        )[1:]


class Case:
    """As in op_cases."""

    def __init__(self, block):
        self.block = block

    def declared_inputs(self):
        return [
            (v.name, [dim[0] if is_fixed(dim) else -1 for dim in v.shape], v.dtype)
            for v in self.block.arguments
        ]

    def build(self, *inputs):
        return Writer().block(self.block, *inputs)


def export_and_run(seed, folder):
    """Returns the program's path, its inputs for each run, and the outputs for those."""
    network = Network(seed)
    paddle.enable_static()
    exporting._save_static(Case(network.main), folder / "random")
    path = folder / "random.json"
    return path, network.feeds, exporting.run(path, network.feeds)
