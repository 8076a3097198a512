"""What every GPU device must do. PROA_TEST_DEVICE names it, as `cuda`, `hip` or `opencl`.

tests/python/test_gpu_host.py runs these on PoCL and on the test driver, and `make gpu-check` on a
real device. The cases that take `driver` look inside the test driver, and skip without it.
"""

import ctypes
import gc
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import proa

DEVICE = os.environ["PROA_TEST_DEVICE"]
LINE_READER = Path(__file__).resolve().parents[2] / "examples" / "line_reader"
ON_DEVICE = {"inputs_on_device": True, "outputs_on_device": True}

needs_dlpack = pytest.mark.skipif(DEVICE == "opencl", reason="OpenCL's memory cannot be shared")
needs_graphs = pytest.mark.skipif(DEVICE != "cuda", reason="only CUDA has graphs")


def either(cuda, hip):
    return cuda if DEVICE == "cuda" else hip


class Driver:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        self.library.fake_gpu_count.restype = ctypes.c_long

    def count(self, name):
        return self.library.fake_gpu_count(name.encode())

    def fail(self, function, after=0, status=719):
        self.library.fake_gpu_fail(function.encode(), ctypes.c_long(after), status)

    def live(self):
        gc.collect()
        kinds = "streams", "events", "modules", "pinned", "graphs", "instances"
        return {kind: self.count(kind) for kind in kinds}

    def take_error(self):
        """What another library's next check would find."""
        return DEVICE == "hip" and self.library.hipGetLastError()

    def queue_copy(self, to, source, size, stream=None):
        pointer = ctypes.c_void_p
        arguments = pointer(to), pointer(source), ctypes.c_size_t(size), pointer(stream)
        self.library.fake_gpu_queue_copy(*arguments)


@pytest.fixture
def driver():
    """A test that takes this must leak nothing, and leave the thread's device as it was."""
    if not (path := os.environ.get("PROA_TEST_DRIVER")):
        pytest.skip("this is not the test driver")
    driver = Driver(path)
    proa.devices()  # each device keeps one stream
    before = driver.live()
    driver.take_error()
    yield driver
    driver.fail("")
    assert driver.live() == before
    assert driver.library.fake_gpu_current() == either(-1, 0)


def load(function, *inputs, **options):
    """`inputs` are pairs of a dtype and a shape."""
    builder = proa.Builder()
    values = [builder.input(f"x{i}", *port) for i, port in enumerate(inputs)]
    builder.output("y", function(*values))
    return builder.compile(**{"device": DEVICE, "placement": "strict"} | options)


def layers(x):
    """Several kernels, whose results are exact."""
    for _ in range(8):
        x = x - x.max(axis=1, keepdims=True) + 3
    return x


def load_layers(**options):
    return load(layers, ("float32", (None, None)), **options)


def load_picker():
    return load(lambda x, at: np.take(x, at), ("float32", (None,)), ("int64", (None,)))


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-99, 99, shape).astype(np.float32)


def assert_right(model, *shape, seed=0):
    x = numbers(*shape, seed=seed)
    np.testing.assert_array_equal(model(x), layers(x))


# ---- Results ----


def test_a_real_model_agrees_with_the_cpu():
    model, cpu = proa.load(LINE_READER, DEVICE, placement="strict"), proa.load(LINE_READER)
    for width in 40, 24, 24, 24, 24:
        line = numbers(1, 3, 32, width, seed=width) / 99
        np.testing.assert_allclose(model(line), cpu(line), atol=1e-4)


def test_a_real_model_reads_a_line_that_the_device_resizes():
    picture = LINE_READER.with_name("line.png")
    ours, cpu = (proa.OCR(det=None, rec=LINE_READER, device=name) for name in (DEVICE, "cpu"))
    (line,), (expected,) = ours(picture).lines, cpu(picture).lines
    assert line.text == expected.text == "The ferry leaves pier 7 at 10:45."
    assert line.score == pytest.approx(expected.score, abs=1e-5)


@pytest.mark.parametrize("precision, tolerance", [("fp32", 1e-5), ("fast", 3e-3)])
def test_a_product(precision, tolerance):
    weights, x = numbers(72, 40) / 99, numbers(50, 72, seed=1) / 99
    model = load(lambda x: x @ weights, ("float32", (None, 72)), precision=precision)
    expected = x.astype(np.float64) @ weights
    np.testing.assert_allclose(model(x), expected, atol=tolerance * np.abs(expected).max())


def test_halves():
    x = (numbers(300) / 7).astype(np.float16)
    np.testing.assert_array_equal(load(lambda x: x * x, ("float16", (None,)))(x), x * x)


def test_a_thousand_shapes_compile_nothing():
    model = load_layers()
    compiled = proa.compilation_count()
    for shape in itertools.product(range(1, 11), range(1, 101)):
        assert_right(model, *shape)
    assert proa.compilation_count() == compiled


def test_arrays_larger_than_the_staging_memory():
    model = load(lambda x: x + 1, ("float32", (None,)))
    for seed in range(2):
        x = numbers(2_500_001, seed=seed)
        np.testing.assert_array_equal(model(x), x + 1)


def test_work_that_goes_back_and_forth_between_streams_and_the_host():
    def function(x):
        with proa.stream("side"):
            side = np.sort(x * 2)
        return np.concatenate([side, np.sort(x + 1)]) + 1

    model = load(function, ("float32", (None,)), placement="device", cpu_ops="sort")
    for seed in range(3):
        x = numbers(1000, seed=seed)
        expected = np.concatenate([np.sort(x * 2), np.sort(x + 1)]) + 1
        np.testing.assert_array_equal(model(x), expected)


def test_threads_share_a_model():
    model = load_layers()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: assert_right(model, 3, 5 + seed % 3, seed=seed), range(60)))


def test_the_second_device_is_newer_than_the_compiler(driver):
    model = load_layers(device=f"{DEVICE}:1")
    assert model.device == f"{DEVICE}:1 (Test GPU 1)"
    for seed in range(4):
        assert_right(model, 3, 7, seed=seed)


def test_a_run_copies_only_through_pinned_memory(driver):
    model = load_layers()
    before = driver.count("pageable copies"), driver.count("pinned copies") + 2
    assert_right(model, 3, 7)
    assert (driver.count("pageable copies"), driver.count("pinned copies")) == before


def test_outputs_on_the_device_reuse_its_memory(driver):
    model = load_layers(**ON_DEVICE)
    x = proa.to_device(numbers(3, 7), DEVICE)
    model(x)
    allocations = driver.count(either("cuMemAlloc_v2", "hipMalloc"))
    for _ in range(10):
        model(x)
    assert driver.count(either("cuMemAlloc_v2", "hipMalloc")) == allocations > 0


# ---- Graphs ----


@needs_graphs
def test_only_a_shape_that_repeats_becomes_a_graph(driver):
    model = load_layers()
    graphs = driver.count("instances")
    for width in range(30, 10, -1):
        assert_right(model, 2, width)
    assert driver.count("instances") == graphs
    for seed in range(3):
        assert_right(model, 2, 5, seed=seed)
    launches, kernels = driver.count("cuLaunchKernel"), driver.count("kernels run")
    assert_right(model, 2, 5, seed=9)
    assert (
        driver.count("cuLaunchKernel") - launches <= 2 < 8 <= driver.count("kernels run") - kernels
    )


@needs_graphs
def test_graphs_are_bounded(driver):
    model = load_layers()
    made = driver.count("cuGraphInstantiateWithFlags")
    for width in range(300, 0, -1):
        for seed in range(3):
            assert_right(model, 1, width, seed=seed)
    assert driver.count("instances") <= 256 < driver.count("cuGraphInstantiateWithFlags") - made


def test_a_repeated_shape_at_changing_addresses():
    model = load_layers(**ON_DEVICE)
    arrays = [numbers(3, 7, seed=seed) for seed in range(3)]
    inputs = [proa.to_device(x, DEVICE) for x in arrays]
    kept = []
    for turn in range(24):
        output = model(inputs[turn // 4 % 3])
        np.testing.assert_array_equal(output.numpy(), layers(arrays[turn // 4 % 3]))
        kept += [output] * (turn % 5 == 0)


# ---- Bad input ----


def test_a_bad_index_fails_its_own_run_alone():
    model, x = load_picker(), numbers(9)

    def pick(turn):
        if turn % 2:
            with pytest.raises(proa.InputError, match="an index is out of range"):
                model(x, np.array([1, 9]))
        else:
            np.testing.assert_array_equal(model(x, np.array([1, 8])), x[[1, 8]])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pick, range(40)))


def test_a_zero_divisor():
    model = load(lambda a, b: a // b, ("int32", (None,)), ("int32", (None,)))
    with pytest.raises(proa.InputError, match="division by zero"):
        model(np.int32([7, 7]), np.int32([2, 0]))
    assert model(np.int32([7, -7]), np.int32([2, 2])).tolist() == [3, -4]


def test_no_such_device():
    with pytest.raises(proa.ArgumentError, match=f"{DEVICE}:99: there is no such device"):
        load_layers(device=f"{DEVICE}:99")


def test_running_out_of_memory():
    model = load(lambda x: x[:, None] + x, ("float32", (None,)))
    with pytest.raises(proa.OutOfMemoryError, match=f"need .* MB on {DEVICE}"):
        model(numbers(1 << 20))
    assert model(np.float32([1, 2])).tolist() == [[2, 3], [3, 4]]


def test_spare_memory_is_given_up_for_a_large_array(driver, monkeypatch):
    proa.to_device(np.zeros(40 << 20, np.uint8), DEVICE)
    monkeypatch.setenv("FAKE_GPU_MEGABYTES", "90")
    assert proa.to_device(np.zeros(70 << 20, np.uint8), DEVICE).shape == (70 << 20,)
    assert not driver.take_error()


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_is_refused_and_keeps_its_cpu():
    model = load_layers()
    assert_right(model, 3, 7)
    if not (child := os.fork()):
        status = 1
        try:
            small, large = (lambda: model(numbers(3, 7))), (lambda: model(numbers(99, 99)))
            for use in small, large, load_layers, lambda: proa.to_device(numbers(3), DEVICE):
                with pytest.raises(proa.DeviceError, match="child of a fork"):
                    use()
            model.trim()
            assert_right(load_layers(device="cpu", placement="auto"), 3, 7)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_right(model, 3, 7)


def test_a_failed_compilation_gives_its_log(driver, monkeypatch):
    monkeypatch.setenv("FAKE_GPU_ADD_TO_SOURCES", "#error the words of the log")
    with pytest.raises(proa.DeviceError, match=r"(?s)does not compile.*the words of the log"):
        load(lambda x: x + 12345, ("int16", (None,)))


FALLIBLE = {
    "cuMemAlloc_v2": "hipMalloc",
    "cuMemHostAlloc": "hipHostMalloc",
    "cuMemcpyHtoDAsync_v2": "hipMemcpyHtoDAsync",
    "cuMemcpyDtoHAsync_v2": "hipMemcpyDtoHAsync",
    "cuStreamCreate": "hipStreamCreateWithFlags",
    "cuStreamSynchronize": "hipStreamSynchronize",
    "cuStreamWaitEvent": "hipStreamWaitEvent",
    "cuEventCreate": "hipEventCreateWithFlags",
    "cuEventRecord": "hipEventRecord",
    "cuEventSynchronize": "hipEventSynchronize",
    "cuLaunchKernel": "hipModuleLaunchKernel",
}


@pytest.mark.parametrize("cuda, hip", FALLIBLE.items())
def test_each_call_of_the_driver_may_fail(driver, cuda, hip):
    """The run then fails, and the next is right."""
    x, function = numbers(9), either(cuda, hip)
    for after in itertools.count():
        model = load_picker()
        at = np.arange(3000 * 2**after if "Alloc_" in cuda else 3) % 9
        calls = driver.count(function)
        driver.fail(function, after)
        try:
            np.testing.assert_array_equal(model(x, at), x[at])
        except (proa.DeviceError, proa.OutOfMemoryError):
            assert not driver.take_error()
            np.testing.assert_array_equal(model(x, at), x[at])
            continue
        assert driver.count(function) - calls == after > 0, "the failure went unreported"
        break


@needs_graphs
@pytest.mark.parametrize("function", ["cuGraphAddKernelNode_v2", "cuGraphInstantiateWithFlags"])
def test_a_graph_that_cannot_be_made_is_done_without(driver, function):
    model, calls = load_layers(), driver.count(function)
    driver.fail(function)
    for seed in range(5):
        assert_right(model, 3, 7, seed=seed)
    assert driver.count(function) > calls


# ---- DLPack ----


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_in(capsule):
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return Tensor.from_address(
        unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    )


def address_of(array):
    capsule = array.__dlpack__()
    return tensor_in(capsule).data


class Foreign:
    """Another library's array. `prepare` sees each tensor that it lends, and the stream."""

    def __init__(self, values, prepare=lambda tensor, stream: None):
        self.array, self.prepare = proa.to_device(values, DEVICE), prepare

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        capsule = self.array.__dlpack__()
        self.prepare(tensor_in(capsule), stream)
        return capsule


@needs_dlpack
@pytest.mark.parametrize("dtype, code", [("bool", 6), ("int64", 0), ("uint8", 1), ("float16", 2)])
def test_an_array_is_lent_and_borrowed_in_place(dtype, code):
    values = numbers(3, 7).astype("int32").astype(dtype)
    foreign = Foreign(values)
    capsule = foreign.array.__dlpack__()
    tensor = tensor_in(capsule)
    assert tensor.device[:] == [either(2, 10), 0]
    assert tensor.dtype[:] == [code, 8 * values.itemsize, 1, 0]
    assert (tensor.shape[: tensor.ndim], tensor.strides[:2]) == ([3, 7], [7, 1])
    borrowed = proa.to_device(foreign, DEVICE)
    assert address_of(borrowed) == tensor.data
    del foreign, capsule
    proa.to_device(np.zeros_like(values), DEVICE)  # would take the memory, if it had been freed
    np.testing.assert_array_equal(borrowed.numpy(), values, strict=True)


def test_an_array_is_copied_on_request():
    values = numbers(3, 7)
    array = proa.to_device(values, DEVICE)
    np.testing.assert_array_equal(np.from_dlpack(array, device="cpu"), values, strict=True)
    with pytest.raises(BufferError, match="needs a copy"):
        np.from_dlpack(array, device="cpu", copy=False)
    if DEVICE != "opencl":
        capsule = array.__dlpack__(copy=True)
        assert tensor_in(capsule).data != address_of(array)


@needs_dlpack
def test_what_cannot_be_borrowed():
    def transpose(tensor, _):
        tensor.strides[0], tensor.strides[1] = 1, 3

    with pytest.raises(proa.InputError, match=r"'x0' cannot be shared: .* not contiguous"):
        load_layers(**ON_DEVICE)(Foreign(numbers(3, 7), transpose))
    with pytest.raises(proa.InputError, match=f"is on {DEVICE}.*inputs_on_device=True"):
        load_layers()(Foreign(numbers(3, 7)))


def test_a_run_waits_for_the_lenders_work(driver):
    x = numbers(3, 7)
    source = proa.to_device(x, DEVICE)
    address = address_of(source)
    late = Foreign(x * 0, lambda to, stream: driver.queue_copy(to.data, address, x.nbytes, stream))
    np.testing.assert_array_equal(load_layers(**ON_DEVICE)(late).numpy(), layers(x))


def test_lent_memory_is_not_reused_until_the_borrowers_work_is_done(driver):
    x = numbers(3, 7)
    lent, theirs = proa.to_device(x, DEVICE), proa.to_device(x * 0, DEVICE)
    driver.queue_copy(address_of(theirs), address_of(lent), x.nbytes)
    del lent
    np.testing.assert_array_equal(theirs.numpy(), x)


@needs_dlpack
def test_pytorch_on_its_own_stream():
    if "PROA_TEST_DRIVER" in os.environ:
        pytest.skip("PyTorch needs a real device")
    torch = pytest.importorskip("torch")
    model, x = load_layers(**ON_DEVICE), numbers(300, 70)
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.from_numpy(x - 1).cuda()
        torch.cuda._sleep(200_000_000)
        late += 1
        assert address_of(proa.to_device(late, DEVICE)) == late.data_ptr()
        output = model(late)
        theirs = torch.from_dlpack(output)
        assert theirs.data_ptr() == address_of(output)
        np.testing.assert_array_equal(theirs.cpu().numpy(), layers(x))
