"""Each op, in both of Paddle's forms, against Paddle."""

import json
from itertools import permutations

import numpy as np
import pytest

import proa
from api_table import LEGACY_TABLE, TABLE, case_of
from op_cases import API_CASES, LEGACY_CASES, LEGACY_ONLY_CASES, REFUSED_CASES
from oracle import OP_TOLERANCE, assert_agrees, error_of
from seeding import pir_ops


def check(paddle, program, case):
    feeds = case.feeds()
    answers = paddle.run(program, feeds)
    for skipped in ([], proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers, OP_TOLERANCE)


@pytest.mark.parametrize("name", API_CASES | TABLE)
def test_pir_from_the_python_api(paddle, tmp_path, name):
    check(paddle, paddle.export_api_case(name, tmp_path), (API_CASES | TABLE)[name])


@pytest.mark.parametrize("name", LEGACY_CASES | LEGACY_ONLY_CASES | LEGACY_TABLE)
def test_legacy(paddle, tmp_path, name):
    case = (LEGACY_CASES | LEGACY_ONLY_CASES | LEGACY_TABLE)[name]
    check(paddle, paddle.export_legacy_case(name, tmp_path), case)


@pytest.mark.parametrize("name", LEGACY_CASES)
def test_pir_from_legacy(paddle, tmp_path, name):
    program = paddle.translate_to_pir(paddle.export_legacy_case(name, tmp_path))
    check(paddle, program, LEGACY_CASES[name])


def edit_op(program, kind, change):
    tree = json.loads(program.read_text())
    (op,) = (op for op in pir_ops(tree["program"]) if op["#"] == kind)
    op.update(change(op))
    program.write_text(json.dumps(tree))


def test_ops_that_only_a_gpu_exports(paddle, tmp_path):
    line = "nn.BatchNorm2D(4).eval()(f), F.layer_norm(f, [5, 6], f[0, 0].flatten())"
    program, (feed, _) = paddle.export_api_case(line, tmp_path), case_of(line).feeds()
    normalised, _ = paddle.run(program, [feed])[0].values()
    shape = {"N": "normalized_shape", "AT": {"#": "1.a_intarray", "D": [5, 6]}}
    edit_op(program, "1.batch_norm_", lambda _: {"#": "1.sync_batch_norm_"})
    edit_op(program, "1.layer_norm", lambda op: {"#": "1.rms_norm", "I": op["I"][:2], "A": [shape]})
    (x,) = feed.values()
    expected = normalised, x * x[0, 0] / np.sqrt(np.mean(x * x, (2, 3), keepdims=True) + 1e-5)
    for ours, theirs in zip(proa.load(program).run(feed).values(), expected, strict=True):
        assert error_of(ours, theirs) < OP_TOLERANCE


@pytest.mark.parametrize(
    "line",
    [
        "v[at + 6]",
        "v[at[0] + 6]",
        "v[at[0] - 10]",
        "put(v, at[0] + 6, 1.0)",
        "put(v, at + 6, 1.0)",
        "v.scatter(at + 6, v[:3])",
        "F.embedding(at - 4, w(4, 2))",
        "F.one_hot(at + 4, 4)",
        "F.one_hot(at - 4, 4)",
        "(at - 4).bincount()",
        "F.nll_loss(f[0, 0, :3], at + 6)",
        "F.max_unpool1d(f[0], (f[0] * 0 + 12).astype('int32'), 2)",
        "v.topk(at[0] + 7)",
        "v.reshape([at[0] * 0 - 2, 3])",
        "v.tile(at - 4)",
        "v[:3].repeat_interleave(at - P.to_tensor([4, -9, 0]))",
    ],
)
def test_bad_data_fails_the_run(paddle, tmp_path, line):
    model = proa.load(paddle.export_api_case(line, tmp_path))
    with pytest.raises(proa.InputError):
        model.run(case_of(line).feeds()[0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m + P.rand([6])", "uniform"),
        ("m + P.randn([6])", "gaussian"),
        ("P.bernoulli(u)", "bernoulli"),
        ("P.multinomial(u)", "multinomial"),
        ("F.gumbel_softmax(m)", "gumbel_softmax"),
        ("F.fractional_max_pool2d(f, 3)", "fractional_max_pool2d.*random"),
    ],
)
def test_random_ops_are_refused(paddle, tmp_path, line, message):
    with pytest.raises(proa.UnsupportedError, match=message):
        proa.load(paddle.export_api_case(line, tmp_path))


def test_reversed_slice_as_paddle_2_wrote_it(paddle, tmp_path):
    line = "op('strided_slice', Input=m, axes=[0], starts=[2**31 - 1], ends=[-1], strides=[-2],"
    line += " infer_flags=[1])"
    (x,) = case_of(line).feeds()[1].values()
    np.testing.assert_array_equal(proa.load(paddle.export_legacy_case(line, tmp_path))(x), x[::-2])


SET_VALUE = "'set_value', Input=d, axes=[1], starts=[1], ends=[3], steps=[1], dtype=6"


@pytest.mark.parametrize(
    ("op", "name", "kind", "values"),
    [
        ("'assign_value', dtype=0", "bool_values", "INTS", [True, False]),
        ("'assign_value', dtype=3", "int64_values", "LONGS", [2**40, -1]),
        ("'assign_value', dtype=5", "fp32_values", "FLOATS", [1.5, -2.0]),
        (SET_VALUE, "fp64_values", "FLOAT64S", [0.1, 1e30]),
    ],
)
def test_values_as_paddle_2_listed_them(paddle, tmp_path, op, name, kind, values):
    line = f"op({op}, shape=[2], values={values}), d"
    program, feeds = paddle.export_legacy_case(line, tmp_path), case_of(line).feeds()
    answers = paddle.run(program, feeds)
    paddle.list_values_by_dtype(program, name, kind, [+value for value in values])
    assert_agrees(proa.load(program), feeds, answers, OP_TOLERANCE)


# The attributes that each version widened.
WIDENED = [
    (2, "1.pool2d", ("strides", "paddings"), "0.a_i32"),
    (4, "1.nearest_interp", ("scale",), "0.a_f32"),
]


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_pir_versions(paddle, tmp_path, version):
    program = paddle.translate_to_pir(paddle.export_legacy_case("small network", tmp_path))
    tree = json.loads(program.read_text())
    tree["base_code"]["version"] = version
    for op in tree["program"]["regions"][0]["blocks"][0]["ops"]:
        for since, kind, names, narrow in WIDENED:
            if version < since and op["#"] == kind:
                for item in (i for a in op["A"] if a["N"] in names for i in a["AT"]["D"]):
                    item["#"] = narrow
    program.write_text(json.dumps(tree))
    check(paddle, program, LEGACY_CASES["small network"])


@pytest.mark.parametrize("message", REFUSED_CASES)
def test_refusal_names_the_cause(paddle, tmp_path, message):
    program = paddle.export_legacy_case(message, tmp_path)
    with pytest.raises(proa.UnsupportedError, match=rf"case\.pdmodel: .*{message}"):
        proa.load(program)


@pytest.mark.parametrize(
    ("op", "name", "value", "message"),
    [
        ("conv2d", "fuse_relu", True, "conv2d with fuse_relu"),
        ("conv2d", "fuse_activation", "gelu", "conv2d with fuse_activation"),
        ("elementwise_add", "Scale_out", 2.0, "elementwise_add with Scale_out"),
        ("conv2d", "fuse_activation_type", "tanh", "with fuse_activation_type"),
        ("conv2d", "fused_reshape2_shape", -1.0, "with fused_reshape2_shape"),
        ("conv2d", "fused_unsqueeze2_axes", 0.0, "with fused_unsqueeze2_axes"),
        ("batch_norm", "is_test", False, "training mode"),
    ],
)
def test_attributes_that_change_the_result(paddle, tmp_path, op, name, value, message):
    program = paddle.export_legacy_case("small network", tmp_path)
    paddle.set_legacy_attribute(program, op, name, value)
    with pytest.raises(proa.UnsupportedError, match=message):
        proa.load(program)


def test_operands_of_two_dtypes_are_promoted(paddle):
    dtypes = ["?", "u1", "i1", "i4", "i8", "f2", "f4", "f8", "c8"]
    pairs = [
        (np.ones(shape, a), np.ones(2, b)) for a, b in permutations(dtypes, 2) for shape in ([], 2)
    ]
    multiply = proa.jit(lambda x, y: proa.ops.multiply(x, y))
    expected = paddle.dtypes_of_products(pairs)
    mixed = [
        (pair, dtype) for pair, dtype in zip(pairs, expected, strict=True) if dtype is not None
    ]
    assert len(mixed) > len(pairs) / 3
    for pair, dtype in mixed:
        np.testing.assert_array_equal(multiply(*pair), np.ones(2, dtype), strict=True)
