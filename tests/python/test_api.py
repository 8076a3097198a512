"""The Python interface: the arrays that it takes, its errors, threads and forks."""

import json
import multiprocessing
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa
from oracle import assert_same
from project import LINE_READER, PIR_TYPES, random_array, random_line, write_echo_model

PROGRAM = (LINE_READER / "inference.json").read_bytes()
WEIGHTS = (LINE_READER / "inference.pdiparams").read_bytes()


@pytest.fixture(scope="module")
def reader():
    return proa.load(LINE_READER, threads=2)


# ---- Loading


def test_description(reader):
    assert reader.inputs == (proa.Port("x", np.dtype("float32"), (None, 3, 32, None)),)
    assert [(port.dtype, port.shape) for port in reader.outputs] == [("float32", (None, None, 96))]
    assert reader.device.startswith("cpu")
    assert reader.threads == 2
    assert "'x'" in repr(reader)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_load_bytes(reader, kind):
    assert_same(proa.load_bytes(kind(PROGRAM), kind(WEIGHTS))(random_line()), reader(random_line()))


@pytest.mark.parametrize("form", [list, ",".join])
def test_skip_passes(reader, form):
    plain = proa.load(str(LINE_READER), skip_passes=form(proa.passes()[:2]))
    np.testing.assert_allclose(plain(random_line()), reader(random_line()), atol=1e-4)


def test_inspect():
    assert "float32" in proa.inspect(LINE_READER)
    assert isinstance(json.loads(proa.inspect(LINE_READER, "json")), dict)
    assert proa.inspect(LINE_READER, "dot").startswith("digraph")
    assert proa.inspect(LINE_READER, "graph", after="import") != proa.inspect(LINE_READER, "graph")


@pytest.mark.parametrize(
    ("attempt", "error", "mention"),
    [
        (lambda: proa.load("nowhere"), proa.FileError, "nowhere"),
        (lambda: proa.load("nowhere\udcff"), proa.FileError, "nowhere"),
        (lambda: proa.load(WEIGHTS), proa.ArgumentError, "load_bytes"),
        (lambda: proa.load(LINE_READER, device="abacus"), proa.ArgumentError, "abacus"),
        (lambda: proa.load(LINE_READER, precision="rough"), proa.ArgumentError, "rough"),
        (lambda: proa.load(LINE_READER, threads=-1), proa.ArgumentError, "threads"),
        (lambda: proa.load(LINE_READER, skip_passes=["polish"]), proa.ArgumentError, "polish"),
        (lambda: proa.load_bytes(PROGRAM[:10], WEIGHTS), proa.ModelError, "."),
        (lambda: proa.load_bytes(PROGRAM, WEIGHTS[:-1]), proa.ModelError, "."),
        (
            lambda: proa.load_bytes(PROGRAM.replace(b"1.softmax", b"1.hardmin"), WEIGHTS),
            proa.UnsupportedError,
            "hardmin",
        ),
        (lambda: proa.inspect(LINE_READER, "poem"), proa.ArgumentError, "poem"),
    ],
)
def test_load_errors(attempt, error, mention):
    with pytest.raises(error, match=mention) as caught:
        attempt()
    assert isinstance(caught.value, proa.Error)
    assert type(pickle.loads(pickle.dumps(caught.value))) is error


# ---- Arrays


class DLPackOnly:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OnAnotherDevice:
    def __dlpack__(self, **options):
        raise BufferError("not in host memory")


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=3)[..., ::2],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "subclass": np.ma.masked_array,
    "buffer": memoryview,
    "dlpack": DLPackOnly,
    "strided dlpack": lambda x: DLPackOnly(np.asfortranarray(x)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_array_forms(reader, form):
    x = random_line(batch=2)
    assert_same(reader(form(x)), reader(x))
    assert_same(x, random_line(batch=2))


@pytest.mark.parametrize("dtype", PIR_TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_dtypes_and_shapes(tmp_path, dtype, shape):
    echo = proa.load(write_echo_model(tmp_path, {"x": (dtype, [-1] * len(shape))}, {"y": "x"}))
    x = random_array(dtype, shape)
    assert_same(echo(x), x)
    assert not np.shares_memory(echo(x), x)


def test_several_inputs_and_outputs(tmp_path):
    ports = {"a": ("int64", [2]), "b": ("float32", [])}
    echo = proa.load(write_echo_model(tmp_path, ports, {"z": "b", "y": "a", "again": "b"}))
    a, b = np.array([1, 2]), np.float32(3)
    by_name = echo.run({"b": b, "a": a})
    assert list(by_name) == ["z", "y", "again"]
    for outputs in (by_name.values(), echo(a, b)):
        assert [output.tolist() for output in outputs] == [3, [1, 2], 3]


def test_outputs_belong_to_the_caller():
    model = proa.load(LINE_READER)
    first = model(random_line())
    kept = first.copy()
    model(-random_line())
    del model
    assert first.flags.owndata
    assert first.flags.writeable
    assert_same(first, kept)


def test_dense_inputs_are_not_copied_and_nothing_leaks(reader):
    x = random_line(2000)
    output_bytes, references = reader(x).nbytes, sys.getrefcount(x)
    tracemalloc.start()
    for _ in range(5):
        reader(x)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < output_bytes + x.nbytes / 2
    assert left < output_bytes
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize(
    ("attempt", "mention"),
    [
        (lambda model, x: model(x.astype(np.float64)), "'x' is float64.* float32"),
        (lambda model, x: model(x.astype(np.float16)), "float16"),
        (lambda model, x: model(x.view(np.int32)), "int32"),
        (lambda model, x: model(None), "object"),
        (lambda model, x: model([[1], [2, 3]]), "'x'"),
        (lambda model, x: model(OnAnotherDevice()), "not in host memory"),
        (lambda model, x: model(x[0]), "'x'"),
        (lambda model, x: model(x[:, :2]), "'x'"),
        (lambda model, x: model(x[(None,) * 7]), "11 dims"),
        (lambda model, x: model(), "0 arguments"),
        (lambda model, x: model(x, x), "2 arguments"),
        (lambda model, x: model.run({}), "'x'.* nothing"),
        (lambda model, x: model.run({"image": x}), "'x'.* 'image'"),
        (lambda model, x: model.run({"x": x, "mask": x}), "'mask'"),
        (lambda model, x: model.run(x), "dict"),
    ],
)
def test_bad_inputs(reader, attempt, mention):
    x = random_line()
    before = reader(x)
    with pytest.raises(proa.InputError, match=mention):
        attempt(reader, x)
    assert_same(reader(x), before)


def test_trim(reader):
    before = reader(random_line())
    assert reader.memory > 0
    reader.trim()
    assert reader.memory == 0
    assert_same(reader(random_line()), before)


# ---- Threads and forks


def test_threads_share_a_model(reader):
    lines = [random_line(width) for width in range(32, 400, 23)] * 8

    def read_and_trim(line):
        output = reader(line)
        if line.shape[3] % 3 == 0:
            reader.trim()
        return output

    with ThreadPoolExecutor(8) as pool:
        for line, output in zip(lines, pool.map(read_and_trim, lines), strict=True):
            assert_same(output, reader(line))


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_thread_count_changes_no_bit(reader, threads):
    x = random_line(333, batch=3)
    assert_same(proa.load(LINE_READER, threads=threads)(x), reader(x))


def test_a_run_lets_go_of_the_gil(reader):
    """With no forced switches, the other thread can go on only when a run lets it."""
    x, go = random_line(), threading.Event()
    other = threading.Thread(target=go.wait)
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        assert any(reader(x) is not None and not other.is_alive() for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_while_other_threads_run(reader):
    x, stop = random_line(300), threading.Event()
    expected = reader(x)

    def keep_running():
        while not stop.is_set():
            reader(x)

    def check():
        assert_same(reader(x), expected)
        assert_same(proa.load(LINE_READER)(x), expected)

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_running) for _ in range(2)]
        try:
            for _ in range(5):
                child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
                child.start()
                child.join(60)
                assert child.exitcode == 0
        finally:
            stop.set()
    assert [task.exception() for task in busy] == [None, None]
