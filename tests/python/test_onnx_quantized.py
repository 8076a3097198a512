"""Networks as ONNX Runtime's quantiser writes them, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as q

import proa
from onnx_tools import parse, run_onnxruntime

SHAPE = (2, 48, 9, 10)
CHANCE = np.random.default_rng(0)


def weights(*shape):
    return (CHANCE.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


# Each is one layer deep, as a number that rounds the other way would spread through more.
NETWORKS = {
    "a 3x3 convolution": (
        "a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  y = Relu(a)",
        {"w": weights(32, 48, 3, 3), "b": weights(32)},
    ),
    "a strided convolution": ("y = Conv <strides = [2, 2]> (x, w)", {"w": weights(70, 48, 3, 3)}),
    "a residual": (
        "a = Conv(x, w, b)  y = Add(a, x)",
        {"w": weights(48, 48, 1, 1), "b": weights(48)},
    ),
    "a residual after a ReLU": (
        "r = Relu(x)  a = Conv(r, w, b)  s = Add(r, a)  y = Relu(s)",
        {"w": weights(48, 48, 1, 1), "b": weights(48)},
    ),
    "a depthwise convolution and a hardswish": (
        "a = Conv <group = 48> (x, w, b)  g = HardSigmoid(a)  y = Mul(a, g)",
        {"w": weights(48, 1, 3, 3), "b": weights(48)},
    ),
    "a classifier": (
        "a = Flatten(x)  y = Gemm <transB = 1> (a, w, b)",
        {"w": weights(300, 4320), "b": weights(300)},
    ),
    "a matrix product": ("a = Flatten <axis = 2> (x)  y = MatMul(a, w)", {"w": weights(90, 130)}),
}  # fmt: skip

OPERATORS = {"quant_format": q.QuantFormat.QOperator, "activation_type": q.QuantType.QUInt8}
FORMS = {
    "QDQ, signed": {},
    "QDQ, by channel": {"activation_type": q.QuantType.QUInt8, "per_channel": True},
    "operators, unsigned": OPERATORS | {"weight_type": q.QuantType.QUInt8},
    # With the full range, ONNX Runtime's own products of unsigned by signed bytes saturate.
    "operators, by channel": OPERATORS | {"per_channel": True, "reduce_range": True},
}


class Samples(q.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("network", NETWORKS)
def test_a_layer_is_exact_and_rounds_as_in_onnxruntime(network, form, tmp_path):
    body, constants = NETWORKS[network]
    model = parse(f"g (float{list(SHAPE)} x) => (float y) {{ {body} }}", 17, **constants)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path := tmp_path / "model.onnx")
    feeds = [{"x": np.random.default_rng(1).normal(size=SHAPE).astype(np.float32)}]
    q.quantize_static(path, path, Samples(feeds), **FORMS[form])

    wanted = run_onnxruntime(path, feeds, optimise=False)[0]["y"]
    step = np.diff(np.unique(wanted)).min()
    gaps = np.abs(proa.load(path).run(feeds[0])["y"] - wanted) / step
    assert len(np.unique(wanted)) > 100
    assert gaps.max() < 2.01
    assert (gaps > 0.01).mean() < 0.005
    assert "is_exact=1" in proa.inspect(path, "graph") or "depthwise" in network


@pytest.mark.parametrize("bound", [100, 2**23])
def test_rounding_after_a_product_keeps_ties_and_the_sign_of_zero(bound, tmp_path):
    scales = np.resize(np.float32([0.01, 0.25, 1.5, 40001]), 256)
    w = np.eye(256, dtype=np.int8)
    numbers = {"least": np.float32(-bound), "most": np.float32(bound), "s": scales}
    body = """a = MatMulInteger(x, w)  f = Cast <to = 1> (a)  m = Mul(f, s)
        c = Clip(m, least, most)  y = Round(c)"""
    model = parse(f"g (int8[25, 256] x) => (float[25, 256] y) {{ {body} }}", w=w, **numbers)
    onnx.save(model, path := tmp_path / "model.onnx")
    x = np.random.default_rng(2).integers(-128, 128, (25, 256), np.int8)

    y = proa.load(path).run({"x": x})["y"]
    assert y.tobytes() == np.round((x * scales).clip(-bound, bound)).tobytes()
