"""What ONNX's node tests leave out, against ONNX Runtime: subgraphs, functions, sequences, older
opsets, ONNX Runtime's own ops, and graphs of 16-bit floats."""

import numpy as np
import onnx
import pytest

import proa
from onnx_tools import parse, run_onnxruntime
from oracle import OP_TOLERANCE, assert_agrees


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def octets(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def case(body, shape="N, 4", opset=21, functions="", outputs="float y", **weights):
    """From a float x. Each N is 3 in one run, and 6 in another."""
    model = parse(f"g (float[{shape}] x) => ({outputs}) {{ {body} }} {functions}", opset, **weights)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    sizes = [[n if dim == "N" else int(dim) for dim in shape.split(", ")] for n in (3, 6)]
    return model, [{"x": normal(*size)} for size in sizes]


def function(text, opset=21):
    return f'<domain: "local", opset_import: ["" : {opset}, "local" : 1]> {text}'


SCALE, ZERO, YES = np.float32(0.03), np.uint8(120), np.bool_(True)
QUANTIZE = "q = QuantizeLinear(x, s, z)"
IMAGE = "1, 2, N, 5"

CASES = {
    "branches that use one name, and differ in shape": case(
        """n = Size(x)  c = Less(n, limit)
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = Concat <axis = 0> (x, x) },
                   else_branch = b () => (float[?, ?] t) <float[1] w = {2}> { t = Mul(x, w) }>""",
        limit=np.int64(20),
    ),
    "a loop that its data ends, with a growing value": case(
        """y, sums = Loop("", yes, x) <body = b (int64 i, bool c, float[?, 4] v)
                                              => (bool d, float[?, 4] w, float sum) {
            a = Abs(v)  w = Concat <axis = 0> (a, x)
            sum = ReduceSum <keepdims = 0> (w)  d = Less(sum, limit) }>""",
        outputs="float y, float sums",
        yes=YES,
        limit=np.float32(70),
    ),
    "a branch in a loop in a loop": case(
        """y = Loop(three, yes, x) <body = b (int64 i, bool c, float[?, 4] v)
                                       => (bool c, float[?, 4] w) {
            w = Loop(i, c, v) <body = b (int64 j, bool e, float[?, 4] u)
                                     => (bool e, float[?, 4] t) {
                odd = Cast <to = 9> (j)
                t = If(odd) <then_branch = p () => (float[?, 4] r) { r = Mul(u, x) },
                             else_branch = q () => (float[?, 4] r) { r = Sin(u) }> }> }>""",
        three=np.int64(3),
        yes=YES,
    ),
    "a loop with no turns": case(
        """y, all = Loop(zero, yes, x) <body = b (int64 i, bool c, float[?, 4] v)
                                              => (bool c, float[?, 4] w, float[4] s) {
            w = Neg(v)  s = ReduceSum <keepdims = 0> (v, axes) }>""",
        outputs="float y, float all",
        zero=np.int64(0),
        yes=YES,
        axes=[0],
    ),
    "a scan with axes and directions": case(
        """last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[4] s, float[4] v) => (float[4] t, float[4] u) {
                t = Add(s, v)  u = Sin(t) }>""",
        shape="4, N",
        outputs="float y, float last",
        start=normal(4),
    ),
    "sequences": case(
        """s = SplitToSequence <keepdims = 0> (x)  first = SequenceAt(s, zero)  a = Neg(first)
        t = SequenceInsert(s, a, back)  u = SequenceErase(t, zero)  v = SequenceInsert(u, first)
        n = SequenceLength(v)  y = ConcatFromSequence <axis = -1, new_axis = 1> (v)""",
        outputs="float y, int64 n",
        zero=np.int64(0),
        back=np.int64(-1),
    ),
    "ragged sequences": case(
        """s = SplitToSequence(x, two)  t = SequenceErase(s)  a = ConcatFromSequence <axis = 0> (t)
        u = SplitToSequence <axis = 1> (a, sizes)  b = SequenceAt(u, back)
        v = SequenceConstruct(b, a)  y = ConcatFromSequence <axis = 1> (v)""",
        two=np.int64(2),
        sizes=[1, 3],
        back=np.int64(-1),
    ),
    "a sequence filled by a loop": case(
        """e = SequenceEmpty()
        s = Loop(three, yes, e) <body = b (int64 i, bool c, seq(float[?, 4]) v)
                                        => (bool c, seq(float[?, 4]) w) {
            f = Cast <to = 1> (i)  t = Mul(x, f)  w = SequenceInsert(v, t) }>
        y = ConcatFromSequence <axis = 0> (s)""",
        three=np.int64(3),
        yes=YES,
    ),
    "functions with attributes, defaults and absent inputs": case(
        "t = local.Twice <slope = 0.3> (x)  u = local.Leak(t)  y = local.Leak(u, most)",
        functions=function(
            "Twice <slope> (x) => (y) { t = local.Leak <a: float = @slope> (x)  y = Add(t, t) }"
        )
        + function(
            """Leak <a: float = 0.5> (x, high) => (y) {
            t = LeakyRelu <alpha: float = @a> (x)  y = Clip(t, "", high) }"""
        ),
        most=np.float32(0.7),
    ),
    "attributes of opset 9": case(
        """a = Slice <starts = [1], ends = [100], axes = [2]> (x)  b = Clip <min = -0.5> (a)
        c = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 2.0> (b)  d = Softmax <axis = 2> (c)
        e = Unsqueeze <axes = [0, 3]> (d)  f = Squeeze <axes = [3]> (e)
        g, h = Split <axis = 4, split = [3, 4]> (f)  i, j = TopK <k = 2> (h)
        y = ReduceSum <axes = [2], keepdims = 0> (i)""",
        shape=IMAGE,
        opset=9,
    ),
    "Upsample of opset 7": case(
        'y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)', IMAGE, opset=7
    ),
    "Resize of opset 10": case(
        "y = Resize(x, s)", IMAGE, opset=10, s=np.float32([1, 1, 1.7, 0.7])
    ),
    "Resize that repeats pixels": case(
        'y = Resize(x, "", s)', IMAGE, s=np.float32([1, 1, 4, 2])
    ),
    "Resize by a scale that a float holds badly": case(
        'y = Resize <mode = "linear"> (x, "", s)', "1, 1, N, 2", s=np.float32([1, 1, 5 / 3, 1])
    ),
    "logic on sizes": case(
        """n = Size(x)  few = Less(n, limit)  some = Greater(n, least)  many = Greater(n, limit)
        a = Or(few, many)  b = Xor(few, some)  both = And(a, b)  c = Cast <to = 1> (both)
        y = Add(x, c)""",
        limit=np.int64(20),
        least=np.int64(1),
    ),
    "an integer product whose depth varies": case(
        f"{QUANTIZE}  t = Transpose(q)  p = MatMulInteger(t, q, z, z)  y = Cast <to = 1> (p)",
        s=SCALE,
        z=ZERO,
    ),
    "Shrink of integers": case(
        """a = Mul(x, ten)  i = Cast <to = 6> (a)  j = Shrink <lambd = 4.0, bias = 2.0> (i)
        y = Cast <to = 1> (j)""",
        ten=np.float32(10),
    ),
    "a backward slice from before the start": case(
        "y = Slice(x, starts, ends, axes, steps)",
        starts=[-5], ends=[-(2**63)], axes=[0], steps=[-2]
    ),
    "a backward slice to the largest integer": case(
        "y = Slice(x, starts, ends, axes, steps)",
        starts=[-2], ends=[2**63 - 1], axes=[0], steps=[-1]
    ),
    "Resize with a tie that rounding breaks": case(
        """y = Resize <coordinate_transformation_mode = "asymmetric",
                       nearest_mode = "round_prefer_ceil"> (x, "", "", s)""",
        "1, 1, N, 7",
        s=[1, 1, 4, 8],
    ),
    "SAME padding of a varying image": case(
        """a = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w)
        b = MaxPool <auto_pad = "SAME_UPPER", kernel_shape = [2, 2]> (a)
        y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (b, w)""",
        IMAGE,
        w=normal(3, 2, 3, 3),
    ),
    "indices of a pool in three dimensions": case(
        "y, i = MaxPool <kernel_shape = [2, 2, 2], storage_order = 1> (x)",
        "2, 2, N, 4, 5",
        outputs="float y, int64 i",
    ),
    "an LSTM both ways, with lengths": case(
        """y, h, c = LSTM <direction = "bidirectional", hidden_size = 3>
                          (x, W, R, B, n, h0, h0, P)""",
        "N, 2, 4",
        outputs="float y, float h, float c",
        W=normal(2, 12, 4), R=normal(2, 12, 3), B=normal(2, 24), P=normal(2, 9),
        n=np.int32([3, 2]), h0=normal(2, 2, 3),
    ),
    "a GRU backwards": case(
        """y, h = GRU <direction = "reverse", hidden_size = 3, linear_before_reset = 1>
                      (x, W, R, B)""",
        "N, 2, 4",
        outputs="float y, float h",
        W=normal(1, 9, 4), R=normal(1, 9, 3), B=normal(1, 18),
    ),
    "recurrent layers that list their activations": case(
        """y = RNN <direction = "bidirectional", hidden_size = 3, activations = ["Relu", "Relu"]>
                   (x, W, R)
        h = GRU <hidden_size = 1, activations = ["Sigmoid", "Tanh"]> (x, V, U)""",
        "N, 2, 4",
        outputs="float y, float h",
        W=normal(2, 3, 4), R=normal(2, 3, 3), V=normal(1, 3, 4), U=normal(1, 3, 1),
    ),
    "QLinearConv by channel, with a bias": case(
        f"""{QUANTIZE}  r = QLinearConv <pads = [1, 1, 1, 1]> (q, s, z, w, ws, wz, s, z, b)
        y = DequantizeLinear(r, s, z)""",
        IMAGE,
        s=SCALE, z=ZERO, w=octets(3, 2, 3, 3), ws=np.float32([1e-3, 2e-3, 3e-3]),
        wz=np.uint8([128] * 3), b=np.int32([900, -2000, 0]),
    ),
    "ONNX Runtime's quantised ops": case(
        f"""{QUANTIZE}  a = com.microsoft.QLinearSigmoid(q, s, z, t, z)
        b = com.microsoft.QLinearMul(a, t, z, q, s, z, s, z)
        c = com.microsoft.QLinearAdd(b, s, z, a, t, z, s, z)
        d = com.microsoft.QLinearGlobalAveragePool <channels_last = 0> (c, s, z, t, z)
        y = DequantizeLinear(d, t, z)""",
        IMAGE,
        s=SCALE, z=ZERO, t=np.float32(0.0113),
    ),
    "ONNX Runtime's quantised layers": case(
        f"""{QUANTIZE}  a = com.microsoft.QLinearLeakyRelu <alpha = 0.2> (q, s, z, t, z)
        b = com.microsoft.QLinearConcat <axis = 1> (s, z, a, t, z, q, s, z)
        c = com.microsoft.QLinearAveragePool <kernel_shape = [1, 3]> (b, s, z, t, z)
        d = Flatten <axis = 3> (c)
        e = com.microsoft.QGemm <transB = 1, alpha = 0.5> (d, t, z, w, ws, wz, v, s, z)
        y = com.microsoft.QGemm (e, s, z, w, t, z)""",
        IMAGE,
        s=SCALE, z=ZERO, t=np.float32(0.0113), w=octets(4, 3), ws=np.float32([0.01, 0.02] * 2),
        wz=np.uint8([128] * 4), v=np.int32([900, -2000, 0, 7]),
    ),
    "weights of four bits": case(
        """a = com.microsoft.MatMulNBits <K = 40, N = 3, bits = 4, block_size = 16> (x, w, s)
        b = com.microsoft.MatMulNBits <K = 40, N = 3, bits = 4, block_size = 16> (x, w, s, z, "", v)
        y = Concat <axis = 0> (a, b)""",
        "N, 40",
        w=octets(3, 3, 8), s=normal(9), z=octets(6), v=normal(3),
    ),
    "ONNX Runtime's activations": case(
        """a = com.microsoft.BiasGelu(x, w)  b = com.microsoft.FastGelu(a, w)
        c = com.microsoft.QuickGelu(b)  y = com.microsoft.Gelu(c)""",
        w=normal(4),
    ),
    "ONNX Runtime's norms": case(
        """a, "", "", sum = com.microsoft.SkipLayerNormalization(x, x, w, v, w)
        b = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-6> (a, sum, w)
        y = SimplifiedLayerNormalization(b, w)""",
        "2, N, 4",
        w=normal(4), v=normal(4) ** 2,
    ),
    "a loop whose index is declared as a vector": case(
        """y = Loop(three, yes) <body = b (int64[1] i, bool[1] c) => (bool[1] c, float[1, 4] row) {
            row = Gather(x, i) }>""",
        three=[3], yes=[YES],
    ),
    "a range that a last bit lengthens": case(
        "y = Range(a, b, c)", a=np.float32(0), b=np.float32(0.3), c=np.float32(0.1)
    ),
    "odd exponents that the base's dtype would round": case(
        """s = Sign(x)  a = Pow(s, large)  h = Cast <to = 10> (s)  b = Pow(h, small)
        c = Cast <to = 1> (b)  y = Concat <axis = 0> (a, c)""",
        large=np.int64(2**24 + 1), small=np.int64(2049),
    ),
    "shrinking NaN": case("r = Sqrt(x)  y = Shrink <bias = 0.25> (r)"),
    "a batch norm of a vector": case(
        "y = BatchNormalization(x, v, v, v, v)", "N", v=np.float32([2])
    ),
    "running statistics in float16": case(
        """h = Cast <to = 10> (x)
        a, m, s = BatchNormalization <training_mode = 1, momentum = 1.0> (h, v, v, v, v)""",
        outputs="float16 m, float16 s",
        v=np.float16([1, 2, 3, 4]),
    ),
    "an RMS norm with a wider scale": case(
        "r = Ceil(x)  h = Cast <to = 10> (r)  y = SimplifiedLayerNormalization(h, w)", w=normal(4)
    ),
    "a sequence with no steps": case(
        'a, y, c = LSTM <hidden_size = 2> (x, w, r, "", lengths, h, h)',
        "N, 2, 4",
        outputs="float y, float c",
        w=normal(1, 8, 4), r=normal(1, 8, 2), lengths=np.int32([0, 2]), h=normal(1, 2, 2),
    ),
    "resizing no images": case(
        """r = Resize <mode = "linear"> (none, "", "", sizes)  y = Concat <axis = 0> (x, r)""",
        "N, 2, 3, 5",
        none=normal(0, 2, 4, 4), sizes=[0, 2, 3, 5],
    ),
    "nodes out of order": case(
        """y = If(c) <then_branch = a () => (float[?, 4] t) { u = Neg(late)  t = Sin(u) },
                      else_branch = b () => (float[?, 4] t) { t = Abs(late) }>
        c = Less(n, limit)  late = Mul(twice, x)  n = Size(x)  twice = Add(x, x)""",
        limit=np.int64(20),
    ),
    "attention whose heads differ in size from run to run": case(
        "y = Attention(x, x, x)", "1, 2, 5, N", 23
    ),
    "ReduceLogSumExp of integers": case(
        "m = Mul(x, nine)  i = Cast <to = 6> (m)  y = ReduceLogSumExp(i, one)",
        outputs="int32 y", nine=np.float32(9), one=[1],
    ),
    "padding no axes": case('y = Pad(x, none, "", none)', none=np.int64([])),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name):
    model, feeds = CASES[name]
    answers = run_onnxruntime(model, feeds, optimise=False)
    assert_agrees(proa.load_bytes(model.SerializeToString()), feeds, answers, OP_TOLERANCE)


# What ONNX Runtime does not run, with the answers that the specification gives.
SPECIFIED = {
    "QuantizeLinear(a, b)": (np.uint8([4, 255]), np.int32([7, 9000]), np.int32(2)),
    "Attention <scale = 0.0> (a, a, a)": (
        np.float32([[[[3], [3]]]]),
        np.float32([[[[1], [5]]]]),
    ),
    "GatherND(a, b)": (np.float32([[1, 2]] * 3), np.float32([1, 2]), np.zeros((3, 0), np.int64)),
    'ScatterND <reduction = "add"> (a, b, c)': (
        np.float32([9, 12]), np.float32([1, 2]), np.zeros((2, 0), np.int64),
        np.float32([[3, 4], [5, 6]]),
    ),
    "RMSNormalization <epsilon = 0.0> (a, b)": (
        np.float16([3, -4]), np.float32([2, -2]), np.float16([3, 4])
    ),
    "QLinearMatMul(a, b, c, a, b, c, d, e)": (  # a scale and a zero point for each row
        np.uint8([[11, 10], [20, 22]]),
        np.eye(2, dtype=np.uint8), np.float32(1), np.uint8(0), np.float32([1, 0.5]),
        np.uint8([10, 20]),
    ),
}  # fmt: skip


@pytest.mark.parametrize("node", SPECIFIED)
def test_follows_the_specification(node):
    expected, *operands = SPECIFIED[node]
    weights = dict(zip("abcde", operands, strict=False))
    model = parse(f"g () => (float y) {{ y = {node} }}", 23, **weights)
    actual = proa.load_bytes(model.SerializeToString())()
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("node", ["DFT <inverse = 1> (x)", 'STFT <onesided = 0> (x, n, "", n)'])
def test_a_signal_may_be_real_in_one_run_and_complex_in_another(node, parts):
    model = parse(f"g (float[?, ?, ?] x) => (float[] y) {{ y = {node} }}", n=np.int64(8))
    feeds = [{"x": normal(2, 20, parts)}]
    answers = run_onnxruntime(model, feeds)
    assert_agrees(proa.load_bytes(model.SerializeToString()), feeds, answers, OP_TOLERANCE)


@pytest.mark.parametrize("sizes", [(4, 4), (1, 4), (4, 1), (1, 1)])
def test_a_summed_axis_of_an_einsum_may_broadcast_in_some_runs(sizes):
    model = parse(
        """g (float[2, ?] a, float[?, 3] b) => (float[] y) {
        y = Einsum <equation = "ij,jk->ik"> (a, b) }"""
    )
    loaded = proa.load_bytes(model.SerializeToString())
    a, b = normal(2, sizes[0]), normal(sizes[1], 3)
    np.testing.assert_allclose(loaded(a, b), np.einsum("ij,jk->ik", a, b), atol=1e-5)
    with pytest.raises(proa.InputError, match="operands differ in size"):
        loaded(normal(2, 3), normal(4, 3))


def squeeze(y, x, axis):
    """What PyTorch exports for x.squeeze(axis), where it does not know the size."""
    return f"""{y}_axis = Constant <value_ints = [{axis}]> ()  {y}_shape = Shape({x})
    {y}_size = Gather({y}_shape, {y}_axis)  {y}_is_one = Equal({y}_size, one)
    {y} = If({y}_is_one) <then_branch = a () => (float[] t) {{ t = Squeeze({x}, {y}_axis) }},
                          else_branch = b () => (float[] t) {{ t = Identity({x}) }}> """


# A body, the declared output, a shape that must run, and one that takes the other branch.
SQUEEZES = {
    "either branch would do": (squeeze("y", "x", 2), "float[]", (2, 3, 1), (2, 3, 4)),
    "a later op needs the axis": (
        squeeze("s", "x", 2) + "t = Neg(s)  y = Transpose <perm = [2, 0, 1]> (t)",
        "float[]", (2, 3, 4), (2, 3, 1),
    ),
    "the output is declared with it": (
        squeeze("y", "x", 2), "float[?, ?, ?]", (2, 3, 4), (2, 3, 1)
    ),
    "the output is declared wrongly": (squeeze("y", "x", 2), "float[?]", (2, 3, 1), (2, 3, 4)),
    "of two, only the later one drops an axis": (
        squeeze("s", "x", 0) + squeeze("y", "s", 2), "float[]", (2, 3, 1), (1, 3, 1)
    ),
    "in a branch": (
        f"""top = ReduceMax <keepdims = 0> (x)  c = Cast <to = 9> (top)
        y = If(c) <
            then_branch = p () => (float[] r) {{ {squeeze("s", "x", 2)} r = Sin(s) }},
            else_branch = q () => (float[] r) {{ r = ReduceSum <keepdims = 0> (x, one) }}>""",
        "float[]", (2, 3, 1), (2, 3, 4),
    ),
    "in a loop": (
        f"""y = Loop(one, "", x) <body = p (int64 i, bool c, float[] v) => (bool c, float[] w) {{
            {squeeze("s", "v", 1)} w = Sin(s) }}>""",
        "float[]", (2, 3, 4), (2, 1, 4),
    ),
}  # fmt: skip


def squeezing(body, output):
    return parse(f"g (float[?, ?, ?] x) => ({output} y) {{ {body} }}", one=[1])


@pytest.mark.parametrize("name", SQUEEZES)
def test_an_if_on_sizes_whose_branches_differ_in_rank(name):
    body, output, good, bad = SQUEEZES[name]
    model = squeezing(body, output)
    loaded, feeds = proa.load_bytes(model.SerializeToString()), [{"x": normal(*good)}]
    assert_agrees(loaded, feeds, run_onnxruntime(model, feeds, optimise=False), OP_TOLERANCE)
    with pytest.raises(proa.InputError, match=r"If \S+: its branches differ in rank"):
        loaded(normal(*bad))


def test_an_if_on_data_whose_branches_differ_in_rank_is_refused():
    body = squeeze("y", "x", 0).replace("Shape(x)", "Identity(sizes)")
    model = parse(f"g (float[?] x, int64[1] sizes) => (float[] y) {{ {body} }}", one=[1])
    with pytest.raises(proa.UnsupportedError, match="float32 of rank 0 or float32 of rank 1"):
        proa.load_bytes(model.SerializeToString())


def test_the_search_for_branches_ends_and_names_the_real_fault():
    body = "".join(squeeze(f"s{i}", "x", 0) for i in range(60)) + "y = Gather <axis = 5> (x, one)"
    model = parse(f"g (float[?] x) => (float[] y) {{ {body} }}", one=[1])
    with pytest.raises(proa.Error, match="Gather y: there is no axis 5"):
        proa.load_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("op", "gates", "attribute", "message"),
    [
        ("RNN", 1, 'activations = ["Sigmoid"]', "activations 'Sigmoid' are not"),
        ("GRU", 3, 'activations = ["Relu", "Relu"]', "activations 'Relu,Relu' are not"),
        ("LSTM", 4, 'activations = ["Sigmoid", "Tanh", "Relu"]', "'Sigmoid,Tanh,Relu' are not"),
        ("LSTM", 4, "input_forget = 1", "input_forget is not"),
    ],
)
def test_other_kinds_of_cell_are_refused(op, gates, attribute, message):
    body = f"y = {op} <hidden_size = 1, {attribute}> (x, w, r)"
    model, _ = case(body, "N, 2, 4", w=normal(1, gates, 4), r=normal(1, gates, 1))
    with pytest.raises(proa.UnsupportedError, match=message):
        proa.load_bytes(model.SerializeToString())


def test_a_cycle_is_refused():
    model = parse("g (float[1] x) => (float[] y) { y = Add(x, t)  t = Neg(y) }")
    with pytest.raises(proa.Error, match="read before it has a value"):
        proa.load_bytes(model.SerializeToString())


def test_a_model_in_float16():
    model, feeds = case(
        """h = Cast <to = 10> (x)  a = Conv(h, w)  b = BatchNormalization(a, v, v, v, v)
        c = HardSwish(b)  d = MatMul(c, m)  e = LayerNormalization(d, v, v)  y = Softmax(e)""",
        IMAGE,
        outputs="float16 y",
        w=normal(3, 2, 2, 2, dtype=np.float16),
        m=normal(4, 3, dtype=np.float16),
        v=np.float16([0.5, 1, 2]),
    )
    answers = run_onnxruntime(model, feeds)
    tolerance = 2 * np.finfo(np.float16).eps
    assert_agrees(proa.load_bytes(model.SerializeToString()), feeds, answers, tolerance)


def test_computed_shapes_are_known_before_the_run(tmp_path):
    model, _ = case(
        """s = Shape(x)  n = Gather(s, zero)  m = Unsqueeze(n, axes)
        t = Concat <axis = 0> (m, rest)
        a = Reshape(x, t)  b = Slice(a, axes, m, axes)  y = ReduceMax <keepdims = 0> (b, axes)""",
        zero=np.int64(0),
        axes=[0],
        rest=[2, -1],
    )
    onnx.save(model, tmp_path / "model.onnx")
    assert proa.load(tmp_path).outputs[0].shape == (2, 2)
    assert "read_dims" not in proa.inspect(tmp_path, "graph")


@pytest.mark.parametrize(
    ("op", "mean", "deviation"),
    [("RandomNormal <mean = 2.0, scale = 3.0,", 2, 3), ("RandomUniform <low = -1.0,", 0, 3**-0.5)],
)
def test_noise_has_its_distribution(op, mean, deviation):
    draw = f"{op} shape = [100000]> ()"
    model = parse(f"g () => (float[?] a, float[?] b) {{ a = {draw}  b = {draw} }}")
    a, b = proa.load_bytes(model.SerializeToString())()
    assert np.allclose([a.mean(), a.std()], [mean, deviation], atol=0.02 * deviation)
    assert np.abs(np.corrcoef([a[1:], a[:-1], b[1:]]) - np.eye(3)).max() < 0.02


@pytest.mark.parametrize("device", ["cpu", "xpu-sim"])
@pytest.mark.parametrize("op", ["RandomNormal <", "RandomUniform <seed = 5.0,"])
def test_noise_is_new_in_each_run_and_turn_but_not_in_each_load(op, device):
    source = parse(
        f"""g () => (float[?, ?] y) {{ y = Loop(two, yes) <body = b (int64 i, bool c)
            => (bool c, float[?] r) {{ r = {op} shape = [100000]> () }}> }}""",
        two=np.int64(2),
        yes=YES,
    ).SerializeToString()
    model = proa.load_bytes(source, device=device, threads=2)
    draws = np.concatenate([model(), model(), model()])
    assert np.abs(np.corrcoef(draws) - np.eye(6)).max() < 0.02
    np.testing.assert_array_equal(proa.load_bytes(source, device=device, threads=1)(), draws[:2])


@pytest.mark.parametrize(
    ("body", "bad", "message"),
    [
        ("y = Gather(x, i)", [3], "Gather y: index 3"),
        ("y = ReduceSum(x, i)", [2], "axis is out of range"),
        ("y = Squeeze(x, i)", [0], "must have size 1"),
        ("y = Unsqueeze(x, i)", [1, -3], "listed twice"),
        ("y = Reshape(x, i)", [5, -1], "wrong number of elements"),
        ("y = Slice(x, i, i, i, i)", [0], "step"),
        ("y = ReverseSequence(x, i)", [1, -1, 2, 3], "a length is negative"),
        ("y = ReverseSequence(x, i)", [1, 4, 2, 3], "index 3"),
        ("s = SplitToSequence(x, i)  y = ConcatFromSequence <axis = 0> (s)", [1, 1], "add up"),
    ],
)
def test_bad_arguments_fail_the_run(body, bad, message):
    model = parse(f"g (float[3, 4] x, int64[{len(bad)}] i) => (float y) {{ {body} }}")
    loaded = proa.load_bytes(model.SerializeToString())
    with pytest.raises(proa.InputError, match=message):
        loaded(normal(3, 4), np.array(bad))
