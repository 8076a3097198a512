"""ResNet-50 and MiniLM's encoder with seeded weights, for where they cannot be downloaded."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self):
        self.nodes, self.constants, self.chance = [], [], np.random.default_rng(0)

    def op(self, kind, *operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, scale=0.1):
        return self.chance.standard_normal(shape, np.float32) * np.float32(scale)

    def linear(self, x, inputs, outputs):
        product = self.op("MatMul", x, self.weights(inputs, outputs, scale=inputs**-0.5))
        return self.op("Add", product, self.weights(outputs))

    def save(self, path, dtype, shape, output, rank):
        x = helper.make_tensor_value_info("x", dtype, shape)
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, [None] * rank)
        graph = helper.make_graph(self.nodes, path.stem, [x], [y], self.constants)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def write_resnet_50(path):
    """Its batch norms are folded, as for inference."""
    g = Graph()

    def conv(x, inputs, outputs, size, stride=1, gain=2):
        filters = g.weights(outputs, inputs, size, size, scale=(gain / inputs / size**2) ** 0.5)
        return g.op(
            "Conv", x, filters, g.weights(outputs), strides=[stride] * 2, pads=[size // 2] * 4
        )

    x, channels = g.op("Relu", conv("x", 3, 64, 7, 2)), 64
    x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = g.op("Relu", conv(x, channels, width, 1))
            y = g.op("Relu", conv(y, width, width, 3, stride))
            y = conv(y, width, 4 * width, 1, gain=0.2)
            shortcut = x if block else conv(x, channels, 4 * width, 1, stride, gain=1)
            x, channels = g.op("Relu", g.op("Add", y, shortcut)), 4 * width
    y = g.linear(g.op("Flatten", g.op("GlobalAveragePool", x)), channels, 1000)
    return g.save(path, TensorProto.FLOAT, ["n", 3, "h", "w"], y, 2)


def write_minilm(path):
    """From tokens to their vectors, with no positions and no mask."""
    g, width, heads = Graph(), 384, 12

    def norm(x):
        return g.op("LayerNormalization", x, 1 + g.weights(width), g.weights(width), epsilon=1e-12)

    def split(x, order):
        y = g.op("Reshape", g.linear(x, width, width), [0, 0, heads, width // heads])
        return g.op("Transpose", y, perm=order)

    x = norm(g.op("Gather", g.weights(30522, width), "x"))
    for _ in range(6):
        scores = g.op("MatMul", split(x, [0, 2, 1, 3]), split(x, [0, 2, 3, 1]))
        scores = g.op("Softmax", g.op("Div", scores, np.float32((width / heads) ** 0.5)), axis=-1)
        y = g.op("Transpose", g.op("MatMul", scores, split(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = norm(g.op("Add", x, g.linear(g.op("Reshape", y, [0, 0, width]), width, width)))
        y = g.linear(x, width, 4 * width)
        gate = g.op("Add", g.op("Erf", g.op("Div", y, np.float32(2**0.5))), np.float32(1))
        y = g.op("Mul", g.op("Mul", y, gate), np.float32(0.5))
        x = norm(g.op("Add", x, g.linear(y, 4 * width, width)))
    return g.save(path, TensorProto.INT64, ["n", "tokens"], x, 3)
