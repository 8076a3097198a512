"""Complex numbers and Fourier transforms, against Paddle and NumPy."""

import numpy as np
import pytest

import proa
from onnx_tools import parse
from project import write_echo_model
from signal_cases import CASES, LEGACY_CASE, REFUSED_CASES


def assert_near(actual, expected, roundings=50):
    """The error may be so many roundings of the largest expected value."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc" or not expected.size:
        np.testing.assert_array_equal(actual, expected)
        return
    limit = roundings * np.finfo(expected.dtype).eps * np.abs(expected).max()
    assert np.abs(actual - expected).max() <= limit


def check(program, feeds, answers):
    for skipped in ([], proa.passes()):
        model = proa.load(program, skip_passes=skipped)
        for feed, expected in zip(feeds, answers, strict=True):
            for got, wanted in zip(model.run(feed).values(), expected, strict=True):
                assert_near(got, wanted)


@pytest.mark.parametrize("line", CASES)
def test_agrees_with_paddle(paddle, tmp_path, line):
    program = paddle.export_signal_case(line, tmp_path)
    check(program, CASES[line].feeds(), paddle.run_signal_case_eagerly(line))


def test_legacy(paddle, tmp_path):
    program = paddle.export_legacy_signal_case(tmp_path)
    feeds = LEGACY_CASE.feeds()
    check(program, feeds, [answer.values() for answer in paddle.run(program, feeds)])


@pytest.mark.parametrize("message", REFUSED_CASES)
def test_refusal_names_the_cause(paddle, tmp_path, message):
    with pytest.raises(proa.Error, match=message):
        proa.load(paddle.export_signal_case(message, tmp_path))


def test_an_input_need_only_be_aligned_as_its_parts(tmp_path):
    model = proa.load(write_echo_model(tmp_path, {"z": ("complex128", [4])}, {"same": "z"}))
    for first in (0, 1):
        z = np.arange(9.0)[first:][:8].view(np.complex128)
        np.testing.assert_array_equal(model(z), z)


def dft(dtype, parts, **attributes):
    kind = {"float32": "float", "float64": "double"}[dtype]
    listed = ", ".join(f"{name} = {value:d}" for name, value in attributes.items())
    graph = f"g ({kind}[?, ?, {parts}] x, int64 n) => ({kind}[?, ?, ?] y)"
    return proa.load_bytes(parse(f"{graph} {{ y = DFT <{listed}> (x, n) }}").SerializeToString())


def pairs(z, dtype):
    return np.stack([z.real, z.imag], -1).astype(dtype)


# Every small length; powers of each radix; primes, and twice one; and a long prime.
LENGTHS = [*range(1, 70), 243, 400, 625, 1009, 2018, 4096, 30030, 100003]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "fft of reals"])
def test_each_length_agrees_with_numpy(name, dtype):
    parts = 1 if name in ("rfft", "fft of reals") else 2
    model = dft(dtype, parts, inverse=name[0] == "i", onesided="rfft" in name)
    random = np.random.default_rng(0)
    for length in LENGTHS:
        for given in {length, length // 3 + 1, length + 2}:
            x = random.normal(size=(2, given, parts)).astype(dtype)
            signal = x.astype(np.float64).view(np.complex128 if parts == 2 else np.float64)[..., 0]
            y = getattr(np.fft, name.split()[0])(signal, length)
            expected = y[..., None].astype(dtype) if name == "irfft" else pairs(y, dtype)
            assert_near(model(x, np.int64(length)), expected, roundings=10)


@pytest.mark.parametrize("onesided", [False, True])
def test_a_run_may_tell_whether_the_signal_is_real(onesided):
    model = dft("float32", "?", onesided=onesided)
    x = np.random.default_rng(0).normal(size=(2, 6, 3)).astype(np.float32)
    for parts, signal in (1, x[..., 0]), (2, x[..., 0] + 1j * x[..., 1]):
        expected = np.fft.fft(signal)[:, : 4 if onesided else 6]
        assert_near(model(x[..., :parts], np.int64(6)), pairs(expected, "float32"))
    with pytest.raises(proa.InputError, match=r"DFT .*last axis.*\(3 should be 1 or 2\)"):
        model(x, np.int64(6))


@pytest.mark.parametrize("length", [0, -1, 1 << 28])
def test_a_bad_length_is_shown(length):
    with pytest.raises(proa.InputError, match=f"DFT .*{length}"):
        dft("float32", 2, inverse=0)(np.ones((1, 4, 2), np.float32), np.int64(length))


@pytest.mark.parametrize(
    "call",
    [
        "np.real(z), np.imag(z), np.imag(x), np.angle(z), np.angle(x, deg=True), np.exp(z)",
        "F.fft(z), F.ifft(x, 9, 0), F.fft(z, 4, norm='ortho'), F.fft(x.astype(np.int32))",
        "F.rfft(x), F.rfft(x, 12), F.irfft(z), F.irfft(z, 5, 1), F.irfft(z, 20, norm='forward')",
        "F.fft2(z), F.ifftn(z, (3, 8), (0, 2)), F.rfftn(x), F.irfft2(z, (4, 9)), F.rfft2(x)",
    ],
)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_numpy_calls_are_traced(call, dtype):
    def function(x, z):
        return eval(call, {"np": np, "F": np.fft, "x": x, "z": z})

    z = np.random.default_rng(0).normal(0, 3, (2, 5, 14)).view(np.complex128).astype(dtype)
    x = z.real.copy()
    for got, wanted in zip(proa.jit(function)(x, z), function(x, z), strict=True):
        assert_near(got, wanted)
