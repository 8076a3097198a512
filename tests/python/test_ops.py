"""Each op, in both of Paddle's forms, against Paddle."""

import json

import pytest

import proa
from api_table import TABLE
from op_cases import API_CASES, LEGACY_CASES, LEGACY_ONLY_CASES, REFUSED_CASES
from oracle import OP_TOLERANCE, assert_agrees


def check(paddle, program, case):
    feeds = case.feeds()
    answers = paddle.run(program, feeds)
    for skipped in ([], proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers, OP_TOLERANCE)


@pytest.mark.parametrize("name", API_CASES | TABLE)
def test_pir_from_the_python_api(paddle, tmp_path, name):
    check(paddle, paddle.export_api_case(name, tmp_path), (API_CASES | TABLE)[name])


@pytest.mark.parametrize("name", LEGACY_CASES | LEGACY_ONLY_CASES)
def test_legacy(paddle, tmp_path, name):
    case = (LEGACY_CASES | LEGACY_ONLY_CASES)[name]
    check(paddle, paddle.export_legacy_case(name, tmp_path), case)


@pytest.mark.parametrize("name", LEGACY_CASES)
def test_pir_from_legacy(paddle, tmp_path, name):
    program = paddle.translate_to_pir(paddle.export_legacy_case(name, tmp_path))
    check(paddle, program, LEGACY_CASES[name])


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
        ("batch_norm", "is_test", False, "training mode"),
    ],
)
def test_attributes_that_change_the_result(paddle, tmp_path, op, name, value, message):
    program = paddle.export_legacy_case("small network", tmp_path)
    paddle.set_legacy_attribute(program, op, name, value)
    with pytest.raises(proa.UnsupportedError, match=message):
        proa.load(program)
