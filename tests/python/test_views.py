"""Views and fused buffers, in programs that Paddle saved."""

import json

import numpy as np
import pytest

import proa
from project import command
from view_cases import ATTRIBUTES, CASES, LEGACY_CASE, SPECIAL_CASES, InNumPy


def assert_same(actual, expected):
    for got, wanted in zip(actual.values(), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-6, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


def check(program, case, answer):
    for skipped in ([], proa.passes()):
        model = proa.load(program, skip_passes=skipped)
        for feed, untouched in zip(case.feeds(), case.feeds(), strict=True):
            actual = model.run(feed)
            assert_same(feed, untouched.values())
            assert_same(actual, answer(*feed.values()))


def check_against_numpy(program, case):
    check(program, case, lambda *inputs: case.build(InNumPy, *inputs))


@pytest.mark.parametrize("name", CASES)
def test_writes_show_through_every_alias(paddle, tmp_path, name):
    check_against_numpy(paddle.export_view_case(name, tmp_path), CASES[name])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("name", ATTRIBUTES)
def test_numpy_lays_out_buffers_as_paddle_does(paddle, name, dtype):
    case = CASES[f"{name} {dtype}"]
    *chunks, fused = case.build(InNumPy, *case.feeds()[0].values())
    *their_chunks, their_fused = paddle.run_view_case_eagerly(f"{name} {dtype}")
    written = fused != 0
    np.testing.assert_array_equal(their_fused[written], fused[written], strict=True)
    for theirs, chunk in zip(their_chunks, chunks, strict=True):
        np.testing.assert_array_equal(theirs[chunk != 0], chunk[chunk != 0], strict=True)


@pytest.mark.parametrize("name", ["home first", "home last"])
def test_share_var_agrees_with_paddle(paddle, tmp_path, name):
    program, feeds = paddle.export_view_case(name, tmp_path), SPECIAL_CASES[name].feeds()[:1]
    [answer] = paddle.run(program, feeds)
    assert_same(proa.load(program).run(feeds[0]), answer.values())


def test_legacy_ops_write_into_the_buffer_by_name(paddle, tmp_path):
    def answer(x, y):
        fused = 3 * np.concatenate([2 * x.ravel(), [9, 9], 9 + y, [9]], dtype=np.float32)
        return [fused[:18].reshape(6, 3), fused[20:23], fused, fused[3:9].reshape(2, 3)]

    check(paddle.export_legacy_view_case(tmp_path), LEGACY_CASE, answer)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_buffer_of_16_bit_floats(paddle, tmp_path, dtype):
    """Paddle writes these only for a GPU."""
    program = paddle.export_view_case("float64", tmp_path)
    program.write_text(program.read_text().replace('"float64"', f'"{dtype}"'))
    fused = proa.load(program)(np.float32([1, 2.5, 64]))
    np.testing.assert_array_equal(fused, [1, 2.5, 64, 0, 0, 0, 0, 0, 1, 3.5, 66.5, 0, 0, 0, 0, 0])


def test_any_byte_but_0_reads_as_true(paddle, tmp_path):
    def answer(x):
        octets = (2 * x).view(np.uint8)
        octets[0] = octets[1] != 0
        return [octets != 0, octets.view(np.float32)]

    program = paddle.export_view_case("as bools", tmp_path)
    check(program, SPECIAL_CASES["as bools"], answer)
    flags, _ = proa.load(program)(np.full((6, 3), 0.1, np.float32))
    assert flags.view(np.uint8).max() == 1


def test_nothing_is_copied(paddle, tmp_path):
    program = paddle.export_view_case("no copies", tmp_path)
    check_against_numpy(program, SPECIAL_CASES["no copies"])
    report = json.loads(command("bench", program, "--runs", "1", "--profile", "--json").stdout)
    assert [layer["kernel"] for layer in report["layers"]] == ["map"] * 4


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("outside", r"view_slice .*too few rows for the view \(6 should be at least 9\)"),
        ("through bytes", "bools cannot be written through a view of uint8"),
        ("carried", "while .*the view .* is carried by a loop"),
        ("given", "if .*the view .* given by a block"),
        ("moved in a block", "a block moves or reshapes the view"),
    ],
)
def test_refusal_names_the_cause(paddle, tmp_path, name, message):
    with pytest.raises(proa.Error, match=message):
        proa.load(paddle.export_view_case(name, tmp_path))


def test_a_view_outside_its_storage_fails_the_run(paddle, tmp_path):
    model = proa.load(paddle.export_view_case("outside in a run", tmp_path))
    assert model(np.ones((9, 3), np.float32)).shape == (7, 3)
    with pytest.raises(proa.InputError, match=r"view_slice .*\(8 should be at least 9\)"):
        model(np.ones((8, 3), np.float32))
