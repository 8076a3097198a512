"""The `proa` command: the one that pip installed, or the one that PROA_COMMAND names."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

import proa
from onnx_tools import parse
from project import (
    LINE_READER,
    PIR_TYPES,
    command,
    complaint,
    full_disk,
    random_array,
    random_line,
    write_echo_model,
)

SHAPE = ["--shape", "x=1,3,32,96"]


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("line.npy", random_line())


def assert_echoed(array, version=None):
    model = write_echo_model(Path(), {"x": (array.dtype.name, [-1] * array.ndim)}, {"y": "x"})
    Path("x.npy").write_bytes(npy_bytes(array, version))
    command("run", model, "-i", "x=x.npy", "-o", "out")
    expected = array.astype(array.dtype.name)
    np.testing.assert_array_equal(np.load("out/y.npy"), expected, strict=True)


# ---- Usage


def test_version():
    assert command("--version").stdout == f"proa {proa.__version__}\n"


@pytest.mark.parametrize(
    ("words", "mention"),
    [([], "bench"), (["run"], "--output"), (["bench"], "--trace"), (["inspect"], "--dot")],
)
def test_help(words, mention):
    done = command(*words, "--help")
    assert mention in done.stdout
    assert not done.stderr


@pytest.mark.parametrize(
    ("words", "mention"),
    [
        ([], "usage"),
        (["walk"], "walk"),
        (["inspect"], "MODEL"),
        (["inspect", LINE_READER, "extra"], "extra"),
        (["inspect", LINE_READER, "--profile"], "--profile"),
        (["inspect", LINE_READER, "--json", "--dot"], "--dot"),
        (["inspect", LINE_READER, "--after", "lunch"], "lunch"),
        (["run", LINE_READER, "-i", "x=line.npy"], "-o"),
        (["run", LINE_READER, "-i", "x=line.npy", "-i", "x=line.npy", "-o", "out"], "twice"),
        (["bench", LINE_READER], "--shape x="),
        (["bench", LINE_READER, "--shape"], "--shape"),
        (["bench", LINE_READER, "--shape", "x=1,3,-1,96"], "1,3,-1,96"),
        (["bench", LINE_READER, "--shape", "x=1.5"], "1.5"),
        (["bench", LINE_READER, "--shape", "x=" + "9" * 30], "999"),
        (["bench", LINE_READER, "--shape", "x=1" + ",1" * 10], "at most 10"),
        (["bench", LINE_READER, *SHAPE, "--threads", "0"], "--threads"),
        (["bench", LINE_READER, *SHAPE, "--runs", "2x"], "--runs"),
        (["bench", LINE_READER, *SHAPE, "--device", "abacus"], "abacus"),
        (["bench", LINE_READER, *SHAPE, "--precision", "rough"], "rough"),
        (["bench", LINE_READER, *SHAPE, "--skip-passes", "polish"], "polish"),
    ],
)
def test_wrong_usage(words, mention):
    assert mention in complaint(*words, status=2)


def test_output_that_cannot_be_printed_is_a_failure():
    with open("/dev/full", "w") as full:
        assert "standard output" in complaint("--version", status=1, stdout=full)


# ---- run


@pytest.mark.parametrize("source", ["x=line.npy", "line.npy"])
def test_run_agrees_with_python(source):
    [(name, expected)] = proa.load(LINE_READER).run({"x": random_line()}).items()
    done = command("run", LINE_READER, "-i", source, "-o", "new/folder")
    assert f"new/folder/{name}.npy" in done.stdout
    assert not done.stderr
    assert os.listdir("new/folder") == [f"{name}.npy"]
    np.testing.assert_allclose(np.load(f"new/folder/{name}.npy"), expected, atol=1e-4, strict=True)


def test_inputs_go_by_name():
    ports = {"a": ("int32", [2]), "b": ("float32", [])}
    model = write_echo_model(Path(), ports, {"from_b": "b", "from_a": "a"})
    np.save("a.npy", np.array([1, 2], np.int32))
    np.save("b.npy", np.float32(3))
    done = command("run", model, "-i", "b=b.npy", "-i", "a=a.npy", "-o", '输出 "1"', "--json")
    assert json.loads(done.stdout)["outputs"] == [
        {"name": "from_b", "dtype": "float32", "shape": [], "file": '输出 "1"/from_b.npy'},
        {"name": "from_a", "dtype": "int32", "shape": [2], "file": '输出 "1"/from_a.npy'},
    ]
    assert "输出" in done.stdout
    assert np.load('输出 "1"/from_a.npy').tolist() == [1, 2]
    assert "NAME=" in complaint("run", model, "-i", "a.npy", "-o", "out", status=2)


@pytest.mark.parametrize("dtype", PIR_TYPES)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_npy_layouts(dtype, byte_order, order):
    array = random_array(dtype, (2, 3, 5))
    assert_echoed(array.astype(array.dtype.newbyteorder(byte_order), order=order))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (7,), (0, 3), (1,) * 10])
def test_npy_versions_and_shapes(version, shape):
    assert_echoed(random_array("float32", shape), version)


def test_npy_from_a_pipe():
    words = ["run", LINE_READER, "-i", "x=/dev/stdin", "-o", "out"]
    command(*words, input=npy_bytes(random_line()), text=False)


GOOD = npy_bytes(random_line())
BAD_FILES = {
    "empty": (b"", "not a .npy file"),
    "text": (b"1, 2, 3\n", "not a .npy file"),
    "npz": (b"PK\3\4" + bytes(100), ".npz"),
    "no version": (GOOD[:7], "cut short"),
    "half a header": (GOOD[:40], "cut short"),
    "a byte short": (GOOD[:-1], "cut short"),
    "version 4": (GOOD.replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
    "endless header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "too long"),
    "no order": (GOOD.replace(b"fortran", b"pascal_"), "fortran_order"),
    "no shape": (GOOD.replace(b"shape", b"sizes"), "shape"),
    "negative dim": (GOOD.replace(b"32, 96", b"32, -6"), "shape"),
    "overflow": (GOOD.replace(b"96), }" + b" " * 20, b"9" * 22 + b"), }"), "bad.npy"),
    "strings": (npy_bytes(np.array(["text"])), "U4"),
    "objects": (npy_bytes(np.array([None])), "|O"),
    "records": (npy_bytes(np.zeros(1, "f4,i4")), "plain dtype"),
    "rank 11": (npy_bytes(np.zeros((1,) * 11, np.float32)), "more than 10 dims"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_npy(content, cause):
    Path("bad.npy").write_bytes(content)
    message = complaint("run", LINE_READER, "-i", "x=bad.npy", "-o", "out", status=1)
    assert "bad.npy" in message
    assert cause in message
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "mentions"),
    [
        (["nowhere", "-i", "x=line.npy"], ["nowhere"]),
        ([LINE_READER], ["'x'", "missing"]),
        ([LINE_READER, "-i", "image=line.npy"], ["image", "x"]),
        ([LINE_READER, "-i", "x=nowhere.npy"], ["nowhere.npy", "No such file"]),
        ([LINE_READER, "-i", "x=."], ["directory"]),
        ([LINE_READER, "-i", "x=doubles.npy"], ["float64", "float32"]),
        ([LINE_READER, "-i", "x=flat.npy"], ["'x'"]),
    ],
)
def test_bad_input(words, mentions):
    np.save("doubles.npy", random_line().astype(np.float64))
    np.save("flat.npy", random_line()[0])
    message = complaint("run", *words, "-o", "out", status=1)
    assert all(mention in message for mention in mentions), message


def test_outputs_stay_in_their_folder_and_apart():
    files = {
        "save_infer_model/scale_0.tmp_1": "save_infer_model_scale_0.tmp_1.npy",
        "../up": ".._up.npy",
        "a/b": "a_b-2.npy",
        "a_b": "a_b.npy",
        "A\\B": "A_B-3.npy",
        "two\nlines": "two_lines.npy",
        "字" * 100: "字" * 66 + ".npy",
    }
    model = write_echo_model(Path(), {"x": ("float32", [-1] * 4)}, dict.fromkeys(files, "x"))
    done = command("run", model, "-i", "line.npy", "-o", "out/", "--json")
    listed = {output["name"]: output["file"] for output in json.loads(done.stdout)["outputs"]}
    assert listed == {name: f"out/{file}" for name, file in files.items()}
    assert sorted(os.listdir("out")) == sorted(files.values())
    assert sorted(os.listdir()) == ["echo.json", "line.npy", "out"]


def test_a_failed_write_keeps_the_old_file():
    words = ["run", LINE_READER, "-i", "line.npy", "-o", "out"]
    command(*words)
    [file] = Path("out").iterdir()
    before = file.read_bytes()
    assert file.name in complaint(*words, status=1, preexec_fn=full_disk(1000))
    assert list(Path("out").iterdir()) == [file]
    assert file.read_bytes() == before


def test_a_replaced_output_keeps_its_permissions():
    command("run", LINE_READER, "-i", "line.npy", "-o", "out")
    [output] = Path("out").iterdir()
    output.write_bytes(b"")
    output.chmod(0o600)
    command("run", LINE_READER, "-i", "line.npy", "-o", "out")
    assert output.stat().st_size and output.stat().st_mode & 0o777 == 0o600


def test_a_file_in_place_of_the_output_folder():
    assert "line.npy" in complaint("run", LINE_READER, "-i", "line.npy", "-o", "line.npy", status=1)


# ---- inspect


@pytest.mark.parametrize(
    ("words", "report", "after"),
    [
        ([], "summary", None),
        (["--json"], "json", None),
        (["--graph"], "graph", None),
        (["--after", "import"], "graph", "import"),
        (["--dot"], "dot", None),
    ],
)
def test_inspect(words, report, after):
    printed = command("inspect", LINE_READER, *words).stdout
    assert printed.strip() == proa.inspect(LINE_READER, report, after).strip()


# ---- bench


@pytest.mark.parametrize("source", [SHAPE, ["--shape", "1x3x32x96"], ["-i", "x=line.npy"]])
def test_bench_json(source):
    done = command("bench", LINE_READER, *source, "--runs", "3", "--threads", "2", "--json")
    result = json.loads(done.stdout)
    assert result["inputs"] == [{"name": "x", "dtype": "float32", "shape": [1, 3, 32, 96]}]
    assert (result["runs"], result["threads"]) == (3, 2)
    assert 0 < result["min_ms"] <= result["median_ms"]
    assert result["load_ms"] > 0
    assert result["peak_mb"] > 0
    assert "layers" not in result


def test_bench_takes_an_open_batch_for_one():
    model = write_echo_model(Path(), {"x": ("int64", [-1, 5])}, {"y": "x"})
    assert "x int64[1,5]" in command("bench", model, "--runs", "1").stdout


def test_bench_profile_table():
    printed = command("bench", LINE_READER, *SHAPE, "--runs", "2", "--profile").stdout
    assert all(word in printed for word in ["median", "peak", "GFLOP/s", "GB/s", "conv", "total"])


def test_bench_profile_and_trace_tell_of_the_same_run():
    words = ["--runs", "2", "--profile", "--json", "--trace", "trace.json"]
    layers = json.loads(command("bench", LINE_READER, *SHAPE, *words).stdout)["layers"]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum(layer["share"] for layer in layers) == pytest.approx(1)
    assert [event["args"] for event in events] == layers
    assert [event["dur"] for event in events] == pytest.approx([1e3 * x["ms"] for x in layers])
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


# A multiply and an add are two. Any ops beside the named one only move data.
@pytest.mark.parametrize(
    ("op", "node", "shape", "flops"),
    [
        ("pool", "MaxPool <kernel_shape = [2, 3]> (x)", "1,4,9,9", 4 * 8 * 7 * (2 * 3)),
        ("attention", "Attention(x, x, x)", "1,2,40,8", 2 * (2 * 2 * 40 * 40 * 8)),
        ("recur", "LSTM <hidden_size = 5> (x, w, r)", "7,2,3", 7 * 2 * (2 * 4 * 5 * 5)),
    ],
)
def test_bench_profile_counts_flops_by_definition(op, node, shape, flops):
    weights = {"w": np.ones((1, 20, 3), np.float32), "r": np.ones((1, 20, 5), np.float32)}
    model = parse(f"g (float[{shape}] x) => (float[] y) {{ y = {node} }}", 23, **weights)
    Path("model.onnx").write_bytes(model.SerializeToString())
    report = json.loads(command("bench", "model.onnx", "--runs", 1, "--profile", "--json").stdout)
    (layer,) = (layer for layer in report["layers"] if layer["op"].startswith(op))
    assert layer["gflop_per_s"] * layer["ms"] * 1e6 == pytest.approx(flops)


def test_bench_profile_has_limits_and_a_forecast():
    words = ["--shape", "8,3,32,320", "--runs", "2", "--profile", "--json"]
    result = json.loads(command("bench", LINE_READER, *words).stdout)
    bound = [layer for layer in result["layers"] if layer["bound"] == "compute"]
    assert bound
    for layer in bound:
        assert layer["of_limit"] == pytest.approx(
            layer["gflop_per_s"] / result["limit_gflop_per_s"]
        )
    assert [row["cores"] for row in result["scaling"]] == [16, 64]
    for row in result["scaling"]:
        assert row["barriers"] > 0
        assert row["serial_share"] > 0
        assert row["predicted_ms"] > 1e-3 * row["barriers"]
        assert len(row["layers"]) == len(result["layers"])


def test_bench_trace_is_written_whole_or_not_at_all():
    Path("trace.json").write_text("old")
    words = ["bench", LINE_READER, *SHAPE, "--runs", "1", "--trace", "trace.json"]
    assert "File too large" in complaint(*words, status=1, preexec_fn=full_disk(100))
    assert Path("trace.json").read_text() == "old"


def test_json_takes_a_path_that_is_not_utf8():
    done = command("run", LINE_READER, "-i", "line.npy", "-o", os.fsdecode(b"caf\xe9"), "--json")
    assert json.loads(done.stdout)["outputs"][0]["file"] == "caf\\xE9/fetch_name_0.npy"


def test_bench_trace_that_cannot_be_written():
    words = ["--runs", "1", "--trace", "nowhere/trace.json"]
    assert "nowhere/trace.json" in complaint("bench", LINE_READER, *SHAPE, *words, status=1)
