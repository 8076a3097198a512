"""An ONNX model as the same layers in eager PyTorch, with as many ops as the check's models use."""

from functools import partial

import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper


def windowed(function, x, size, *operands, pads=(0,) * 4, auto_pad=b"NOTSET", fill=0, **options):
    if auto_pad == b"SAME_UPPER":
        assert list(options["stride"]) == [1, 1]
        pads = [(side - 1) // 2 for side in size] + [side // 2 for side in size]
    top, left, bottom, right = pads
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, (left, right, top, bottom), value=fill), 0, 0
    return function(x, *operands, padding=(top, left), **options)


def conv(
    function, x, w, b=None, *, kernel_shape=None, strides=(1, 1), dilations=1, group=1, **pads
):
    options = {"stride": strides, "dilation": dilations, "groups": group}
    return windowed(function, x, kernel_shape, w, b, **options, **pads)


def max_pool(x, *, kernel_shape, strides, ceil_mode=0, **pads):
    options = {"stride": strides, "ceil_mode": bool(ceil_mode), "fill": -torch.inf}
    return windowed(F.max_pool2d, x, kernel_shape, kernel_shape, **options, **pads)


def hard_sigmoid(x, alpha=0.2, beta=0.5):
    is_usual = abs(alpha - 1 / 6) < 1e-6 and beta == 0.5
    return F.hardsigmoid(x) if is_usual else (x * alpha).add_(beta).clamp_(0, 1)


def slice_of(x, starts, ends, axes, steps=(1,) * 8):
    if isinstance(x, list):
        return x[starts[0] : ends[0]]
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=False):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


def concat(*parts, axis):
    if isinstance(parts[0], list):
        return [size for part in parts for size in part]
    return torch.cat(parts, axis)


def reshape(x, shape, allowzero=0):
    if not torch.is_tensor(x):
        return x if isinstance(x, list) else [x]
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)])


# Shapes are lists of ints on the host, as they would be in a module that was written by hand.
OPS = {
    "Add": torch.add,
    "AveragePool": lambda x, kernel_shape, strides, **_: F.avg_pool2d(x, kernel_shape, strides),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
    "Concat": concat,
    "Conv": partial(conv, F.conv2d),
    "ConvTranspose": partial(conv, F.conv_transpose2d),
    "Div": torch.div,
    "Erf": torch.erf,
    "Flatten": lambda x: x.flatten(1),
    "Gather": lambda table, x: F.embedding(x, table),
    "GlobalAveragePool": partial(F.adaptive_avg_pool2d, output_size=1),
    "HardSigmoid": hard_sigmoid,
    "HardSwish": F.hardswish,
    "LayerNormalization": lambda x, w, b, epsilon: F.layer_norm(x, w.shape, w, b, epsilon),
    "MatMul": torch.matmul,
    "MaxPool": max_pool,
    "Mul": torch.mul,
    "Pow": torch.pow,
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(axes, bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": reshape,
    "Resize": lambda x, _, scales, **__: F.interpolate(x, scale_factor=scales[2:]),
    "Shape": lambda x: list(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": slice_of,
    "Softmax": lambda x, axis: x.softmax(axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x[0] if isinstance(x, list) else x.squeeze(axes),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(*axes) if torch.is_tensor(x) else [x],
}


class Twin:
    """What depends on no input is worked out once, and each value is dropped after its last use."""

    def __init__(self, path, device, memory_format):
        graph = onnx.load(path).graph
        scales = {node.input[2] for node in graph.node if node.op_type == "Resize"}
        self.constants, self.steps, aliases = {"": None}, [], {}
        for tensor in graph.initializer:
            array = numpy_helper.to_array(tensor).copy()
            is_on_host = array.dtype.kind == "i" or tensor.name in scales
            value = array.tolist() if is_on_host else torch.from_numpy(array).to(device)
            is_image = array.ndim == 4
            self.constants[tensor.name] = (
                value.to(memory_format=memory_format) if is_image else value
            )
        for node in graph.node:
            names, (result,) = [aliases.get(name, name) for name in node.input], node.output
            if node.op_type == "Identity":
                aliases[result] = names[0]
                continue
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            function = partial(OPS[node.op_type], **attributes)
            if all(name in self.constants for name in names):
                self.constants[result] = function(*(self.constants[name] for name in names))
            else:
                self.steps.append((function, names, result, []))
        last_use = {name: step for step in self.steps for name in step[1]}
        for name, step in last_use.items():
            step[3].extend([name] * (name not in self.constants))
        self.input, self.output = graph.input[0].name, graph.output[0].name
        self.output = aliases.get(self.output, self.output)

    @torch.inference_mode()
    def __call__(self, x):
        values = self.constants | {self.input: x}
        for function, names, result, dying in self.steps:
            values[result] = function(*[values[name] for name in names])
            for name in dying:
                del values[name]
        return values[self.output]
