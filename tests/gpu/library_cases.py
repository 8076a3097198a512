"""What cuBLAS, cuDNN, cuFFT and CLBlast must do on the device that PROA_TEST_DEVICE names.

tests/python/test_gpu_host.py runs these on mocks, and on CLBlast over PoCL; `make gpu-check` on a
real device. There a case skips if its library is absent. Those that take `mocks` look inside them.
"""

import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import proa
from cases import DEVICE, driver, load  # noqa: F401

BLAS = "clblast" if DEVICE == "opencl" else "cublas"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


class Mocks:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)

    def count(self, name):
        gc.collect()
        return getattr(self.library, f"fake_library_{name}")()

    def calls_for(self, action, *arguments):
        before = self.library.fake_library_calls()
        action(*arguments)
        return self.library.fake_library_calls() - before


@pytest.fixture
def mocks(driver):  # noqa: F811
    """A test that takes this must leave no plan or descriptor behind."""
    mocks = Mocks(os.environ["PROA_TEST_LIBRARIES"])
    yield mocks
    assert mocks.count("objects") == 0


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    monkeypatch.setenv("PROA_GPU_LIBRARIES", "always")


@pytest.fixture
def trials(mocks, monkeypatch):
    """Leaves the choice to trials, and forgets earlier verdicts."""
    monkeypatch.delenv("PROA_GPU_LIBRARIES")
    for entry in Path(os.environ["PROA_CACHE"]).glob("kernels/*"):
        if b" against proa " in entry.read_bytes()[:2000]:
            entry.unlink()
    return mocks


def kernels_of(model):
    return {step["kernel"] for step in model.placement()["steps"]}


def load_with(library, function, *inputs, **options):
    model = load(function, *inputs, **{"placement": "device"} | options)
    if not any(name.endswith(library) for name in kernels_of(model)):
        assert "PROA_TEST_LIBRARIES" not in os.environ, f"{library} was passed over"
        pytest.skip(f"{library} is not in use")
    return model


def noise(*shape, dtype=np.float32):
    values = np.random.default_rng(shape).uniform(-1, 1, (2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def error_of(output, expected):
    assert output.shape == expected.shape
    return np.linalg.norm(output - expected) / np.linalg.norm(expected)


# ---- Products ----

WEIGHTS, BIAS = noise(128, 128), noise(128)


def layer(x):
    return np.maximum(x @ WEIGHTS + BIAS, 0) + x


def load_layer(**options):
    return load_with(BLAS, layer, ("float32", (None, 128)), **options)


def assert_right(model, rows):
    x = noise(rows, 128)
    assert error_of(model(x), layer(x.astype(np.float64))) < 1e-6


def test_a_product_of_any_count_of_rows_has_its_epilogue():
    model = load_layer()
    for rows in *range(1, 20), 64, 65, 97, 255:
        assert_right(model, rows)


def test_threads_share_a_library_and_repeat_their_shapes():
    model = load_layer()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda turn: assert_right(model, 5 + turn % 3), range(60)))


@pytest.mark.slow
def test_the_fast_precision(mocks):
    x = noise(40, 128)
    assert 1e-5 < error_of(load_layer(precision="fast")(x), layer(x)) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_weights_that_are_an_input_and_rows_that_lie_apart(turn):
    def function(x, w):
        return x[..., 8:40] @ (w.T if turn is np.transpose else w)

    w = np.ascontiguousarray(turn(noise(32, 24)))
    model = load_with(BLAS, function, ("float32", (None, None, 48)), ("float32", w.shape))
    for shape in (3, 7), (1, 1), (40, 33):
        x = noise(*shape, 48)
        assert error_of(model(x, w), function(x.astype(np.float64), w)) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["always", "auto"])
def test_a_product_large_enough_for_the_libraries_other_kernels(mode, monkeypatch):
    monkeypatch.setenv("PROA_GPU_LIBRARIES", mode)
    weights, x = noise(1000, 900), noise(1100, 1000)
    model = load_with(BLAS, lambda x: x @ weights, ("float32", (None, 1000)))
    x = x if mode == "always" else x[:40]
    assert error_of(model(x), x.astype(np.float64) @ weights) < 2e-6


def test_a_library_that_refuses_is_reported_when_it_is_forced(mocks, monkeypatch):
    model = load_layer()
    monkeypatch.setenv("FAKE_LIBRARIES", "refusing")
    with pytest.raises(proa.DeviceError, match=r"cuBLAS gave error 15; PROA_GPU_LIBRARIES=never"):
        model(noise(3, 128))


def test_the_variable(monkeypatch):
    monkeypatch.setenv("PROA_GPU_LIBRARIES", "never")
    assert "tiled_matmul" in kernels_of(load(layer, ("float32", (None, 128))))
    monkeypatch.setenv("PROA_GPU_LIBRARIES", "yes")
    with pytest.raises(proa.Error, match="auto, always or never, not 'yes'"):
        load_layer()


# ---- Trials ----


def test_a_faster_library_wins_once_and_meets_no_new_size(trials, monkeypatch):
    calls_of_the_trial = trials.calls_for(load_layer)
    assert 0 < 5 * trials.calls_for(load_layer) < calls_of_the_trial
    model = load_layer()
    before = trials.count("sizes"), proa.compilation_count()
    assert trials.calls_for(assert_right, model, 9) == 0
    assert all(trials.calls_for(assert_right, model, rows) for rows in range(256, 1100, 77))
    assert (trials.count("sizes"), proa.compilation_count()) == before
    monkeypatch.setenv("FAKE_LIBRARIES", "refusing")
    assert_right(model, 256)


@pytest.mark.parametrize("flaw", [slow("slow"), "wrong", "narrow"])
def test_a_flawed_library_loses_once(trials, monkeypatch, flaw):
    monkeypatch.setenv("FAKE_LIBRARIES", flaw)
    first = []
    assert trials.calls_for(lambda: first.append(load_layer())) > 0
    assert trials.calls_for(lambda: [assert_right(m, 256) for m in (*first, load_layer())]) == 0


def test_a_trial_that_fails_does_not_fail_the_load(trials, driver):  # noqa: F811
    driver.fail("cuMemcpyDtoHAsync_v2")
    assert trials.calls_for(assert_right, load_layer(), 256) == 0
    assert trials.calls_for(assert_right, load_layer(), 256) == 1


def test_a_library_that_cannot_start_is_done_without(mocks, monkeypatch):
    monkeypatch.setenv("FAKE_LIBRARIES", "broken")
    model = load(np.fft.fft, ("complex64", (None, 8)), device="cuda:1", placement="device")
    assert "fft" in kernels_of(model)


# ---- Convolutions ----


def convolution(size, **window):
    filters = noise(32, 16, *size)
    return lambda x: np.maximum(proa.ops.conv2d(x, filters, **window) + noise(32, 1, 1), 0)


@pytest.mark.parametrize(
    "library, image, size, window",
    [
        ("cudnn", (7, 18), (3, 2), {"stride": [2, 1], "padding": [1, 2], "dilation": [1, 3]}),
        slow(BLAS, (None, None), (1, 1), {}),
    ],
)
def test_a_convolution(library, image, size, window):
    function, port = convolution(size, **window), ("float32", (None, 16, *image))
    model, cpu = (
        load_with(library, function, port),
        load(function, port, device="cpu", placement="auto"),
    )
    for batch in 1, 2, 7, 9:
        x = noise(batch, 16, 7, 18)
        assert error_of(model(x), cpu(x)) < 1e-6


@pytest.mark.slow
def test_cudnn_is_tried_on_fixed_images_alone(trials):
    function, x = convolution((3, 3), padding=[1, 1]), noise(5, 16, 32, 32)
    assert "tiled_conv" in kernels_of(load(function, ("float32", (None, 16, None, None))))
    port = "float32", (None, *x.shape[1:])
    model = load_with("cudnn", function, port)
    sizes = trials.count("sizes")
    assert trials.calls_for(model, x) > 0 and trials.count("sizes") == sizes
    assert error_of(model(x), load(function, port, device="cpu", placement="auto")(x)) < 1e-6


# ---- Fourier transforms ----


@pytest.mark.parametrize(
    "name, dtype, options",
    [
        ("rfft", "float32", {"n": 16}),
        ("irfft", "complex64", {"n": 15, "axis": 1, "norm": "ortho"}),
        slow("irfft", "complex128", {"n": 30}),
        slow("fft", "float64", {"n": 4}),
        slow("ifft", "complex64", {"n": 1}),
        slow("ifft", "complex128", {}),
    ],
)
def test_a_transform(name, dtype, options):
    def function(x):
        return getattr(np.fft, name)(x, **options)

    model = load_with("cufft", function, (dtype, (None, None, 12)))
    for shape in (1, 1), (3, 11), (300, 9):
        x = noise(*shape, 12, dtype=dtype)
        expected = function(x.astype(np.result_type(x, np.float64)))
        assert error_of(model(x), expected) < 20 * np.finfo(dtype).eps


def test_transforms_are_planned_at_load_or_left_to_the_cpu(mocks):
    model = load_with("cufft", lambda x: np.fft.rfft(x, n=16), ("float32", (None, None, 12)))
    before = mocks.count("sizes"), mocks.count("objects")
    for rows in range(1, 30):
        model(noise(rows, 2, 12))
    assert (mocks.count("sizes"), mocks.count("objects")) == before
    assert "fft" in kernels_of(load(np.fft.fft, ("complex64", (None,)), placement="device"))
