"""Named streams, from Python and from Paddle's programs, as a plug-in sees them."""

import ctypes
import json

import numpy as np
import pytest

import proa
from project import BUILD, COMMAND, execute

OPTIONS = {"device": "stream-log", "placement": "device"}
X = np.linspace(-1, 1, 4, dtype=np.float32)

# The streams are numbered as they are made: compute, and then in the order of their first use.
TANH_ON_THE_SIDE = "up:1 record:1 wait:2 tanh:2 record:2 wait:0 exp:0 record:0 wait:3 down:3 join:3"
ALL_ON_COMPUTE = "up:1 record:1 wait:0 tanh:0 exp:0 record:0 wait:2 down:2 join:2"


@pytest.fixture
def log(monkeypatch):
    plugin = (BUILD / "lib" / "liblog_plugin.so").absolute()
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(plugin))
    text = (ctypes.c_char * 4096).in_dll(ctypes.CDLL(plugin), "stream_log")
    return lambda: text.value.decode().strip()


def test_ops_go_on_the_stream_that_is_named_around_them(log):
    def function(x):
        with proa.stream("side"):
            y = np.tanh(x)
            with proa.stream(None):
                return np.exp(y)

    np.testing.assert_allclose(proa.jit(function, **OPTIONS)(X), function(X), rtol=1e-6)
    assert log() == TANH_ON_THE_SIDE
    np.testing.assert_allclose(proa.jit(function)(X), function(X), rtol=1e-6)


@pytest.mark.parametrize("name", ["", "a\0b", 3, b"side"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(proa.ArgumentError, match="name of a stream"), proa.stream(name):
        pass


def write_program(folder, stream):
    """exp(tanh(x)), with the tanh on a stream."""

    def text(name, value):
        return {"N": name, "AT": {"#": "0.a_str", "D": value}}

    def op(name, number, *attributes):
        kind = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [4], "NCHW", [], 0]}
        operands = [{"%": number - 1}] * (number > 1)
        return {"#": f"1.{name}", "A": attributes, "I": operands, "O": [{"%": number, "TT": kind}]}

    ops = [
        op("data", 1, text("name", "x")),
        op("tanh", 2, text("execution_stream", stream)),
        op("exp", 3),
        op("fetch", 4, text("name", "y"), {"N": "col", "AT": {"#": "0.a_i32", "D": 0}}),
    ]
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    path = folder / "inference.json"
    path.write_text(json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": program}))
    return path


@pytest.mark.parametrize(
    ("stream", "wanted"), [("side", TANH_ON_THE_SIDE), ("DefaultStream", ALL_ON_COMPUTE)]
)
def test_a_paddle_op_may_name_its_stream(log, tmp_path, stream, wanted):
    model = proa.load(write_program(tmp_path, stream), **OPTIONS)
    np.testing.assert_allclose(model(X), np.exp(np.tanh(X)), rtol=1e-6)
    assert log() == wanted


def test_the_report_shows_streams_and_events(log, tmp_path):
    path = write_program(tmp_path, "side")
    report = proa.load(path, **OPTIONS).placement()
    assert (report["streams"], report["events"]) == (4, 3)
    assert [step["stream"] for step in report["steps"]] == ["upload", "side", "compute", "download"]
    report = proa.load(path).placement()
    assert (report["streams"], report["events"], report["steps"][0]["stream"]) == (0, 0, None)

    table = execute(COMMAND, "inspect", path, "--device=stream-log", "--placement=device").stdout
    assert "[side, after e0, records e1]" in table
    assert "events   3, among 4 streams" in table
