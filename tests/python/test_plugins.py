"""How plug-ins are found, what proa asks of them, and what happens when they are unfit or fail."""

import ctypes
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import proa
from oracle import OP_TOLERANCE, error_of
from project import BUILD, LINE_READER, command, complaint, execute, random_line

XPU_SIM = Path(proa._native.__file__).parent / "proa-plugins" / "xpu-sim.so"
SPY = BUILD.resolve() / "lib" / "test-plugins" / "spy.so"
ENGINES = BUILD.resolve() / "lib" / "test-engines" / "engine_plugin.so"
TINY = BUILD.resolve() / "lib" / "example-plugins" / "tiny.so"


class Spy(ctypes.Structure):
    _fields_ = (
        ("real_entry", ctypes.c_void_p),
        ("tables", ctypes.c_char_p),
        ("failing", ctypes.c_char_p),
        ("calls_left", ctypes.c_long),
        ("open_devices", ctypes.c_long),
        ("live_bytes", ctypes.c_long),
        ("copies", ctypes.c_long * 3),  # to the device, to the host, and within the device
    )


@pytest.fixture
def spy(monkeypatch):
    """Whatever a test does, it must leak nothing and leave the CPU usable."""
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(SPY))
    spy = Spy.in_dll(ctypes.CDLL(str(SPY)), "spy")
    ctypes.memset(ctypes.byref(spy), 0, ctypes.sizeof(spy))
    spy.real_entry = ctypes.cast(ctypes.CDLL(str(XPU_SIM)).proa_plugin_entry, ctypes.c_void_p)
    yield spy
    assert (spy.open_devices, spy.live_bytes) == (0, 0)
    assert_reads(proa.load(LINE_READER))


@pytest.fixture(autouse=True)
def no_other_plugins(monkeypatch):
    monkeypatch.delenv("PROA_PLUGIN_PATH", raising=False)


LINE = random_line(24)
SCORES = proa.load(LINE_READER)(LINE)


def assert_reads(model):
    assert error_of(model(LINE), SCORES) < OP_TOLERANCE


def names(listing):
    return [device["name"] for device in listing["devices"]]


# ---- What crosses the bus ------------------------------------------------------------------------


def test_weights_go_over_in_one_copy_and_a_run_takes_two(spy):
    model = proa.load(LINE_READER, "spy")
    assert list(spy.copies) == [1, 0, 0]
    assert spy.live_bytes == model.placement()["weight_bytes"]
    assert spy.live_bytes < (LINE_READER / "inference.pdiparams").stat().st_size
    for runs in (1, 2):
        assert_reads(model)
        assert list(spy.copies) == [1 + runs, runs, 0]


def test_a_fallback_costs_a_copy_each_way(spy):
    model = proa.load(LINE_READER, "spy", placement="device", cpu_ops="matmul")
    assert_reads(model)
    assert list(spy.copies) == [1 + 2, 2, 0]
    assert [model.placement()[key] for key in ("uploads", "downloads")] == [2, 2]


def test_arrays_that_stay_on_the_device_are_not_copied(spy):
    model = proa.load(LINE_READER, "spy", inputs_on_device=True, outputs_on_device=True)
    line = proa.to_device(LINE, "spy")
    before = list(spy.copies)
    scores = model(line)
    assert list(spy.copies) == before
    assert error_of(scores.numpy(), SCORES) < OP_TOLERANCE


def test_arrays_are_on_the_device_that_an_engine_brings(monkeypatch):
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(ENGINES))
    model = proa.load(LINE_READER, engine="remote", inputs_on_device=True, outputs_on_device=True)
    for line in (LINE, proa.to_device(LINE, "xpu-sim")):
        scores = model(line)
        assert scores.device == "xpu-sim" and error_of(scores.numpy(), SCORES) < OP_TOLERANCE


def test_an_engine_that_was_never_tried_is_shown(monkeypatch):
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(ENGINES))
    assert "skipped engine " in command("check", "--engine", "remote").stdout


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_arrays_and_models_are_freed_in_any_order(spy, order):
    held = {0: proa.load(LINE_READER, "spy", inputs_on_device=True, outputs_on_device=True)}
    held[1] = proa.to_device(LINE, "spy")
    held[2] = held[0](held[1])
    for key in order:
        assert spy.open_devices and spy.live_bytes
        del held[key]
        for array, expected in ((held.get(1), LINE), (held.get(2), SCORES)):
            assert array is None or error_of(array.numpy(), expected) < OP_TOLERANCE
    assert (spy.open_devices, spy.live_bytes) == (0, 0)


# ---- Tables --------------------------------------------------------------------------------------


@pytest.mark.parametrize("tables", [b"shorter", b"longer"])
def test_tables_from_another_header_load(spy, tables):
    spy.tables = tables
    model = proa.load(LINE_READER, "spy", placement="strict")
    assert_reads(model)
    assert "spy" in names(proa.devices())


UNFIT = {
    b"next ABI": r"spy\.so: it is built for ABI 2, and proa has ABI 1",
    b"none": r"spy\.so: the plug-in gave no table",
    b"no name": r"spy\.so: a table lacks its size or its name",
    b"no copy": "device spy: its driver lacks 'copy'",
    b"no streams": "device spy: its driver lacks 'create_stream'",
    b"no traits": "device spy: its traits lack 'kernels'",
    b"no borrowed types": "device spy: its traits lack 'borrowed'",
    b"no kernels": "device spy: its traits lack 'kernels'",
    b"kernel without run": r"device spy: its kernel \d+ lacks .*'run'",
}


@pytest.mark.parametrize("tables", UNFIT)
def test_an_unfit_plugin_is_named(spy, tables):
    spy.tables = tables
    with pytest.raises(proa.DeviceError, match=UNFIT[tables]) as caught:
        proa.load(LINE_READER, "spy")
    listing = proa.devices()
    (fault,) = listing["faults"]
    assert fault["plugin"] == str(SPY) and fault["error"] in str(caught.value)
    assert "spy" not in names(listing)
    assert_reads(proa.load(LINE_READER, "xpu-sim"))


# ---- Failures ------------------------------------------------------------------------------------


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "function", ["open", "allocate", "copy", "prepare", "finish_loading", "run"]
)
def test_each_call_fails_in_turn(spy, function, on_device):
    def read(model):
        scores = model(LINE)
        return scores.numpy() if on_device else scores

    is_memory = function == "allocate"
    kind = proa.OutOfMemoryError if is_memory else proa.DeviceError
    for calls in itertools.count():
        spy.failing, spy.calls_left = function.encode(), calls
        model = None
        try:
            options = {"inputs_on_device": on_device, "outputs_on_device": on_device}
            read(model := proa.load(LINE_READER, "spy", **options))
        except kind as error:
            assert "spy" in str(error) and (is_memory or f"{function} broke" in str(error))
        else:
            break
        assert model is None or error_of(read(model), SCORES) < OP_TOLERANCE
        del model
        assert (spy.open_devices, spy.live_bytes) == (0, 0)
    assert calls and spy.calls_left == 0, "a failure went unreported"


# ---- Where plug-ins come from --------------------------------------------------------------------


def test_a_missing_device_lists_the_others():
    with pytest.raises(proa.ArgumentError, match=r"no device 'npu'; the devices are: cpu.*xpu-sim"):
        proa.load(LINE_READER, "npu")
    with pytest.raises(proa.ArgumentError, match=r"xpu-sim:2: .* this machine has 2"):
        proa.load(LINE_READER, "xpu-sim:2")


@pytest.mark.parametrize("kind", ["missing", "no library", "no entry", "missing symbol"])
def test_a_file_that_does_not_load_is_named(tmp_path, monkeypatch, kind):
    library, source = tmp_path / "設備 npu.so", tmp_path / "npu.c"
    if kind == "no library":
        library.write_text("text")
    elif kind != "missing":
        function = "other" if kind == "no entry" else "proa_plugin_entry"
        body = "0" if kind == "no entry" else "vendor_start()"
        source.write_text(f"int vendor_start(void); int {function}(void) {{ return {body}; }}")
        execute("cc", "-shared", "-fPIC", source, "-o", library)
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(library))
    with pytest.raises(proa.DeviceError, match=str(library)):
        proa.load(LINE_READER, "npu")
    assert [fault["plugin"] for fault in proa.devices()["faults"]] == [str(library)]
    assert str(library) in command("devices").stdout.partition("not usable")[2]
    assert str(library) in complaint("bench", LINE_READER, "--device", "npu", status=1)
    assert_reads(proa.load(LINE_READER))
    assert_reads(proa.load(LINE_READER, "xpu-sim"))


def test_plugins_load_only_from_the_paths_that_are_given(tmp_path):
    folders = [tmp_path, tmp_path / "proa-plugins", tmp_path / "given" / "deeper"]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(TINY, folder)

    def count(**variables):
        listed = command("devices", "--json", cwd=tmp_path, env=os.environ | variables).stdout
        return names(json.loads(listed)).count("tiny")

    assert count() == count(LD_LIBRARY_PATH=str(tmp_path), HOME=str(tmp_path)) == 0
    for places in ("", ":", "given", "::given:"):
        assert count(PROA_PLUGIN_PATH=places) == 0
    for places in (".", "tiny.so", "given/deeper/", f"given:{TINY}", ".:.:proa-plugins"):
        assert count(PROA_PLUGIN_PATH=places) == 1


def test_a_plugin_imports_nothing_of_proa():
    symbols = execute("nm", "--dynamic", XPU_SIM).stdout.splitlines()
    assert [line.split()[-2:] for line in symbols if "proa" in line] == [["T", "proa_plugin_entry"]]


def test_the_list_of_devices():
    listing = proa.devices()
    theirs = json.loads(command("devices", "--json").stdout)
    assert names(listing) == names(theirs) and not listing["faults"]
    devices = {device["name"]: device for device in listing["devices"]}
    cpu, second, third = (devices[name] for name in ("cpu", "xpu-sim:0", "xpu-sim:1"))
    assert cpu["plugin"] is None and cpu["ops"] is None and second["plugin"] == str(XPU_SIM)
    assert second["borrowed"] == {"float64": "int64", "int16": "float16", "uint8": "int8"}
    assert second["ops"].keys() < third["ops"].keys() and not second["asynchronous"]
    assert third["ops"]["reduce"] == ["int32", "int64", "float32"]  # from two rows
    blocked = [any(k["layout"] == "nchw8c" for k in d["kernels"]) for d in (second, third)]
    assert blocked == [False, True]
    text = command("devices").stdout
    assert "xpu-sim:1     simulated generation 3" in text and "not usable" not in text
    assert "takes no 'x'" in complaint("devices", "x", status=2)


def test_a_path_that_is_not_utf8_stays_json(tmp_path, monkeypatch):
    copy = shutil.copy(TINY, tmp_path / os.fsdecode(b'"\xff.so'))
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(copy))
    assert "tiny" in names(proa.devices())
    np.testing.assert_allclose(proa.load(LINE_READER, "tiny")(LINE), SCORES, atol=1e-5)
