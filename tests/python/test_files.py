"""Finding a model's files, and saying what is wrong with them."""

import codecs
import gzip
import json
import os
import pickle
import time

import numpy as np
import pytest

import proa
from op_cases import LEGACY_CASES
from oracle import Child

FEED = LEGACY_CASES["small network"].feeds()[0]
FORMS = ["json", "pdmodel"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 4692937\n"


@pytest.fixture(scope="module")
def original(paddle, tmp_path_factory):
    program = paddle.export_legacy_case("small network", tmp_path_factory.mktemp("original"))
    paddle.translate_to_pir(program)
    return program


@pytest.fixture(scope="module")
def contents(original):
    return {kind: original.with_suffix(f".{kind}").read_bytes() for kind in [*FORMS, "pdiparams"]}


@pytest.fixture
def write(contents, tmp_path):
    """Writes files, each given as its bytes or as the kind of a sound one. Returns their folder."""

    def write(files):
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(contents.get(data, data))
        return tmp_path

    return write


@pytest.fixture
def tree(contents):
    return json.loads(contents["json"])


def ops_of(tree):
    return tree["program"]["regions"][0]["blocks"][0]["ops"]


def first_op(tree, name):
    return next(op for op in ops_of(tree) if op["#"] == name)


def load_tree(tree, contents):
    return proa.load_bytes(json.dumps(tree).encode(), contents["pdiparams"])


def assert_runs(path, original):
    (actual,), (expected,) = (proa.load(p).run(FEED).values() for p in (path, original))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


# ---- Finding files -------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"inference.json": "json", "inference.pdiparams": "pdiparams", "a.pdmodel": b""}, ""),
        ({"model.pdmodel": "pdmodel", "model.pdiparams": "pdiparams", "a.json": "json"}, ""),
        ({"__model__": "pdmodel", "__params__": "pdiparams"}, ""),
        ({"model": "pdmodel", "params": "pdiparams"}, ""),
        ({"a.json": "json", "a.pdiparams": "pdiparams", "config.json": b"{}", "._a.json": b""}, ""),
        ({"inference.JSON": "json", "inference.PDIPARAMS": "pdiparams"}, ""),
        ({"a.v2.json": "json", "a.v2.pdiparams": "pdiparams", "b.json": "json"}, "a.v2.json"),
        ({"a.v2.pdmodel": "pdmodel", "a.v2.pdiparams": "pdiparams"}, "a.v2"),
        ({"a.pdmodel": "json", "a.pdiparams": "pdiparams"}, "a.pdmodel"),
        ({"文字 検出/модель.json": "json", "文字 検出/модель.pdiparams": "pdiparams"}, "文字 検出"),
    ],
)
def test_finds_the_files(write, original, files, path):
    assert_runs(write(files) / path, original)


@pytest.mark.parametrize("path", [".", "./", "a", "a.json"])
def test_relative_paths(write, original, monkeypatch, path):
    monkeypatch.chdir(write({"a.json": "json", "a.pdiparams": "pdiparams"}))
    assert_runs(path, original)


def test_several_programs_are_listed(write):
    with pytest.raises(proa.ArgumentError, match=r"name one .*: det\.json, rec\.pdmodel$"):
        proa.load(write({"det.json": "json", "rec.pdmodel": "pdmodel", "config.json": b"{}"}))


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ({}, "absent", "absent: No such file"),
        ({"config.json": b"{}"}, "", "this folder has no program"),
        ({"a.json": "json"}, "", r"a\.pdiparams: missing"),
        ({"a.json": "json", "a.pdiparams/file": b""}, "", r"a\.pdiparams: this is a folder"),
    ],
)
def test_missing_files(write, files, path, message):
    with pytest.raises(proa.FileError, match=message):
        proa.load(write(files) / path)


def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "inference.json")
    with pytest.raises(proa.FileError, match=r"inference\.json: this is a pipe"):
        proa.load(tmp_path)


@pytest.mark.parametrize(
    "save",
    [
        lambda tree: codecs.BOM_UTF8 + json.dumps(tree).encode(),
        lambda tree: json.dumps(tree, indent="\t").replace("\n", "\r\n").encode(),
        lambda tree: f"\n{json.dumps(dict(reversed(tree.items())))}\n\n".encode(),
    ],
    ids=["BOM", "CRLF", "reordered"],
)
def test_json_as_editors_save_it(write, original, tree, save):
    assert_runs(write({"a.json": save(tree), "a.pdiparams": "pdiparams"}), original)


# ---- Wrong and damaged files ---------------------------------------------------------------------


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b"", "the file is empty"),
        ("a.json", LFS_POINTER, "Git LFS pointer"),
        ("a.json", b"<!DOCTYPE html>", "web page"),
        ("a.json", gzip.compress(b"{}", mtime=0), "gzip archive"),
        ("a.json", "{}".encode("utf-16"), "UTF-16"),
        ("a.json", b'{"Global": {}}', "not a Paddle program"),
        ("a.json", b'{\n"ops": [\n{},\n]}', "invalid JSON at line 4"),
        ("a.json", "pdiparams", "looks like a weights file"),
        ("a.pdiparams", b"", "the file is empty"),
        ("a.pdiparams", LFS_POINTER, "Git LFS pointer"),
        ("a.pdiparams", pickle.dumps({}), "training checkpoint"),
        ("a.pdiparams", "pdmodel", "looks like a program"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_says_what_a_file_is(write, name, data, message):
    folder = write({"a.json": "json", "a.pdiparams": "pdiparams"} | {name: data})
    with pytest.raises(proa.ModelError, match=f"{name}: .*{message}"):
        proa.load(folder / "a.json")


@pytest.mark.parametrize("kind", [*FORMS, "pdiparams"])
def test_truncation(contents, kind):
    data = contents[kind]
    # A legacy program ends with notes on versions, and is whole without them.
    size = data.rindex(b"fetch") if kind == "pdmodel" else len(data.rstrip())
    for length in [*range(4, 64), *range(64, size, size // 400 + 1), size - 1]:
        files = [data[:length], contents["pdiparams"]]
        with pytest.raises(proa.ModelError, match="truncated"):
            proa.load_bytes(*([contents["json"], files[0]] if kind == "pdiparams" else files))


@pytest.mark.parametrize("form", FORMS)
def test_weights_of_another_model(paddle, contents, tmp_path, form):
    other = paddle.export_legacy_case("mul", tmp_path).with_suffix(".pdiparams").read_bytes()
    with pytest.raises(proa.ModelError, match=r"weight '.+': .*wants float32.*has float32\[12,5\]"):
        proa.load_bytes(contents[form], other)
    with pytest.raises(proa.ModelError, match=f"{len(other)} bytes follow"):
        proa.load_bytes(contents[form], contents["pdiparams"] + other)


def test_weights_of_another_dtype(contents):
    as_int32 = contents["pdiparams"].replace(b"\x08\x05", b"\x08\x02", 1)
    with pytest.raises(proa.ModelError, match=r"wants float32.*has int32"):
        proa.load_bytes(contents["json"], as_int32)


def test_a_parameter_without_a_record(tree, contents):
    state = {"%": 999, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_ui8"}, [], "NCHW", [], 0]}}
    ops_of(tree).insert(0, {"#": "p", "A": [0, 1, 1, "a"], "O": state, "OA": [0, 1, 0]})
    ops_of(tree).insert(0, {"#": "p", "A": [0, 1, 1, "b__non_persistable"], "O": state})
    load_tree(tree, contents)


@pytest.mark.parametrize(
    ("kind", "how"),
    [("json", "bytes"), ("json", "fields"), ("pdmodel", "bytes"), ("pdmodel", "weights")],
)
def test_mutations_never_crash(contents, kind, how):
    trials = 1500
    with Child("mutating") as child:
        survivors = child.count_survivors(contents[kind], contents["pdiparams"], FEED, how, trials)
    assert 0 < survivors < trials


# ---- What proa lacks -----------------------------------------------------------------------------


@pytest.mark.parametrize("form", FORMS)
def test_unsupported_ops_are_all_listed_without_weights(paddle, original, contents, write, form):
    folder = write({})
    if form == "json":
        renamed = (
            contents[form].replace(b'"1.relu"', b'"1.juggle"').replace(b"1.softmax", b"1.juggle")
        )
        write({"a.json": renamed.replace(b"1.conv2d", b"1.levitate")})
    else:
        names = {"relu": "juggle", "softmax": "juggle", "conv2d": "levitate"}
        paddle.rename_legacy_ops(original, names, folder / "a.pdmodel")
    with pytest.raises(proa.UnsupportedError, match=r"ops: juggle \(2\), levitate \(1\)$"):
        proa.load(folder)
    summary = json.loads(proa.inspect(folder, "json"))
    assert summary["unsupported"] == [
        {"name": "juggle", "count": 2},
        {"name": "levitate", "count": 1},
    ]
    assert summary["inputs"] == [{"name": "x0", "dtype": "float32", "shape": [-1, 4, -1, -1]}]
    assert summary["weights"] == {"file": None, "tensors": 7, "parameters": 204, "bytes": 816}
    assert "2  juggle (unsupported)" in proa.inspect(folder)


def test_a_summary_reports_bad_weights(write):
    assert "Git LFS" in proa.inspect(write({"a.json": "json", "a.pdiparams": LFS_POINTER}))


def test_a_newer_version(tree, contents):
    tree["base_code"]["version"] = 5
    with pytest.raises(proa.UnsupportedError, match="PIR version 5"):
        load_tree(tree, contents)


def test_an_unknown_attribute_value_names_its_op(tree, contents):
    conv = first_op(tree, "1.conv2d")
    next(a for a in conv["A"] if a["N"] == "padding_algorithm")["AT"]["D"] = "MIRROR"
    message = f"conv2d %{conv['O'][0]['%']}: padding_algorithm 'MIRROR'"
    with pytest.raises(proa.UnsupportedError, match=message):
        load_tree(tree, contents)


def test_an_unknown_dtype(tree, contents):
    first_op(tree, "1.feed")["O"][0]["TT"]["D"][0]["#"] = "0.t_f8e5m2"
    with pytest.raises(proa.UnsupportedError, match=r"input 'x0' .*f8e5m2"):
        load_tree(tree, contents)


def test_nesting_is_limited(tree, contents):
    ops = ops_of(tree)
    for _ in range(40):
        block = {"ops": []}
        ops.append({"#": "1.if", "A": [], "I": [], "O": [], "regions": [{"blocks": [block]}]})
        ops = block["ops"]
    with pytest.raises(proa.UnsupportedError, match="nested more than 32 deep"):
        load_tree(tree, contents)


def test_size_is_limited(write):
    path = write({"a.json": "json"}) / "a.json"
    os.truncate(path, 129 << 20)
    with pytest.raises(proa.UnsupportedError, match="limit of 128 MiB"):
        proa.load(path)


def test_costly_bytes_are_refused_quickly():
    def field(number, data):
        size = len(data)
        return bytes([number << 3 | 2, size & 127 | 128, size >> 7 & 127 | 128, size >> 14]) + data

    # Each repeat of a tensor's description is merged into the last, by copying.
    repeats = field(1, field(3, field(2, field(3, b"\x0a\x02\x10\x01" * 500_000))))
    for program in [repeats, b'{"ops":[' + b"[" * 1_000_000]:
        start = time.process_time()
        with pytest.raises(proa.ModelError):
            proa.load_bytes(program)
        assert time.process_time() - start < 2


def test_a_bool_weight_must_be_0_or_1(tree, contents):
    flag = {"%": 999, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_bool"}, [], "NCHW", [], 0]}}
    ops_of(tree).insert(0, {"#": "p", "A": [0, 1, 1, "0"], "O": flag})
    program, header = json.dumps(tree).encode(), bytes(16) + b"\2\0\0\0\x08\0"
    proa.load_bytes(program, header + b"\1" + contents["pdiparams"])
    with pytest.raises(proa.ModelError, match="weight '0': a bool is neither 0 nor 1"):
        proa.load_bytes(program, header + b"\2" + contents["pdiparams"])
