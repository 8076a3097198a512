"""The ways in which an ONNX file stores a model, and what can be wrong with one."""

import json
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import proa
from onnx_tools import parse
from oracle import Child
from test_onnx_graphs import CASES, function

WEIGHT = np.arange(12, dtype=np.float32).reshape(3, 4)
X = np.ones((3, 4), np.float32)


def adder():
    return parse("g (float[3, 4] x) => (float[3, 4] y) { y = Add(x, w) }", w=WEIGHT)


def load(model):
    return proa.load_bytes(model.SerializeToString())


def constant_model(dense=None, sparse=None):
    model = parse("g () => (float y) { y = Identity(w) }")
    model.graph.initializer.extend([dense] if dense else [])
    model.graph.sparse_initializer.extend([sparse] if sparse else [])
    return model


# ---- Tensors and ports ----


@pytest.mark.parametrize(
    "dtype",
    ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"],
)
@pytest.mark.parametrize("raw", [False, True])
def test_a_weight_as_bytes_or_as_numbers(dtype, raw):
    weight = np.array([[0, 1, -2], [100, -70000, 2**40]]).clip(-60000, 60000).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(weight.dtype)
    tensor = helper.make_tensor(
        "w", code, (2, 3), weight.tobytes() if raw else weight.flatten(), raw
    )
    np.testing.assert_array_equal(load(constant_model(tensor))(), weight, strict=True)


def sparse_model(indices):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = numpy_helper.from_array(np.array(indices))
    return constant_model(sparse=helper.make_sparse_tensor(values, indices, [2, 3]))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_weight(indices):
    assert load(sparse_model(indices))().tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_bad_sparse_indices(indices):
    with pytest.raises(proa.ModelError, match=r"weight 'w': .*ind"):
        load(sparse_model(indices))


def test_a_weight_that_does_not_fit_its_shape():
    model = adder()
    model.graph.initializer[0].dims[0] = 4
    with pytest.raises(proa.ModelError, match="weight 'w': its data does not fit"):
        load(model)


def test_an_input_with_an_initializer_is_a_constant():
    model = adder()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, (3, 4)))
    np.testing.assert_array_equal(load(model)(X), X + WEIGHT)


def test_dims_with_one_name_may_differ():
    model = load(parse("g (float[n, n] x) => (float[n, n] y) { y = Neg(x) }"))
    np.testing.assert_array_equal(model(X), -X)


def test_a_folder_and_its_summary(tmp_path):
    model, metadata = adder(), {"author": "nobody", "character": "一\n二\n"}
    helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "adder.onnx")
    (tmp_path / "config.json").write_text("{}")
    assert proa.load(tmp_path).metadata == metadata
    assert "author: nobody\n            character: (8 bytes)" in proa.inspect(tmp_path)
    summary = json.loads(proa.inspect(tmp_path, "json"))
    assert (summary["format"], summary["weights"]["parameters"]) == ("ONNX", 12)
    assert {entry["key"]: entry["value"] for entry in summary["metadata"]} == metadata


# ---- External data ----


def save_with_external_weight(folder, **entries):
    model = adder()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


@pytest.fixture
def folder(tmp_path):
    """A model's folder with weights in it, and with others beside it."""
    for name in ["model/data/w.bin", "outside.bin", "model2/w.bin"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"odd" + WEIGHT.tobytes())
    (tmp_path / "model/inward").symlink_to("data/w.bin")
    (tmp_path / "model/outward").symlink_to("../outside.bin")
    (tmp_path / "model/sibling").symlink_to("../model2")
    return tmp_path / "model"


@pytest.mark.parametrize("location", ["data/w.bin", "./data/w.bin", "inward"])
def test_external_data(folder, location, monkeypatch):
    save_with_external_weight(folder, location=location, offset=3, length=48)
    monkeypatch.chdir(folder)
    for path in [folder, "model.onnx"]:
        np.testing.assert_array_equal(proa.load(path)(X), X + WEIGHT)


def test_external_data_as_onnx_writes_it(tmp_path):
    model, feeds = CASES["an LSTM both ways, with lengths"]
    expected = load(model).run(feeds[0])
    copy = onnx.load_from_string(model.SerializeToString())
    onnx.save(copy, tmp_path / "a.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_equal(proa.load(tmp_path).run(feeds[0]), expected)


def test_external_data_among_the_links_of_a_hub_cache(folder, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(save_with_external_weight(folder, location="w", offset=3))
    (snapshot / "w").symlink_to(folder / "data/w.bin")
    np.testing.assert_array_equal(proa.load(snapshot)(X), X + WEIGHT)


@pytest.mark.parametrize(
    "location",
    ["../outside.bin", "data/../../outside.bin", "{}/outside.bin", "outward", "sibling/w.bin"],
)
def test_external_data_stays_in_the_folder(folder, location):
    path = save_with_external_weight(folder, location=location.format(folder.parent), offset=3)
    with pytest.raises(proa.ModelError, match="outside the model's folder"):
        proa.load(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 4}, "ends early"),
        ({"offset": 2**63 - 1}, "ends early"),
        ({"offset": -1}, "offset or length"),
        ({"offset": "3x"}, "offset or length"),
        ({"length": 44}, "offset or length"),
    ],
)
def test_external_data_stays_in_its_file(folder, entries, message):
    with pytest.raises(proa.ModelError, match=f"weight 'w': .*{message}"):
        proa.load(save_with_external_weight(folder, location="data/w.bin", **entries))


def test_missing_external_data(folder):
    path = save_with_external_weight(folder, location="gone.bin")
    with pytest.raises(proa.FileError, match=r"external data: .*gone\.bin"):
        proa.load(path)
    assert "gone.bin" in json.loads(proa.inspect(path, "json"))["problem"]
    with pytest.raises(proa.UnsupportedError, match="loaded by its path"):
        proa.load_bytes(path.read_bytes())


# ---- Refusals ----


def test_unsupported_ops_are_all_listed():
    model = parse(
        """g (float[2] x, bool c) => (float y) {
            a = Frob(x)  b = Relu <leak = 1> (a)  d = local.F(b)
            y = If(c) <then_branch = t () => (float r) { r = Frob(d) },
                       else_branch = e () => (float r) { r = com.microsoft.Relu(d) }> }"""
        + function("F (x) => (y) { y = Frob(x) }")
    )
    listed = r"ops: Frob \(3\), Relu with leak \(1\), com.microsoft.Relu \(1\)$"
    with pytest.raises(proa.UnsupportedError, match=listed):
        load(model)


@pytest.mark.parametrize(
    ("port", "node", "opset", "message"),
    [
        ("float[2]", "Relu", 99, "opset 99"),
        ("float[2]", "Dropout", 6, "Dropout of opset 6"),
        ("float[2]", 'Gelu <approximate = "cubic">', 21, "Gelu y: approximate 'cubic'"),
        ("float[2]", "Cast <to = 17>", 21, "Cast y: .*float8_e4m3fn"),
        ("string[2]", "Identity", 21, "input 'x' .*string"),
        ("float[]", "Relu", 21, "input 'x' .*unknown rank"),
        ("seq(float[2])", "SequenceLength", 21, "input 'x' .*other than a tensor"),
    ],
)
def test_what_is_refused_is_named(port, node, opset, message):
    with pytest.raises(proa.UnsupportedError, match=message):
        load(parse(f"g ({port} x) => (float y) {{ y = {node} (x) }}", opset))


def test_every_truncation_is_refused():
    data = adder().SerializeToString()
    whole = data.index(b"local") - 4  # the opsets after this are not used
    for size in range(1, whole):
        with pytest.raises(proa.ModelError, match="truncated"):
            proa.load_bytes(data[:size])


def test_nesting_is_limited():
    def field(number, data):
        size = bytes(len(data) >> 7 * i & 127 | 128 * (i < 3) for i in range(4))
        return bytes([number << 3 | 2]) + size + data

    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    with pytest.raises(proa.UnsupportedError, match="nested more than 32 deep"):
        proa.load_bytes(b"\x08\x08" + field(7, graph))


def test_functions_cannot_expand_without_end():
    caller = "g (float[2] x) => (float y) { y = local.F0(x) }"
    with pytest.raises(proa.UnsupportedError, match="nested more than 32 deep"):
        load(parse(caller + function("F0 (x) => (y) { y = local.F0(x) }")))
    doubling = "F{0} (x) => (y) {{ t = local.F{1}(x)  y = local.F{1}(t) }}"
    model = parse(caller + "".join(function(doubling.format(i, i + 1)) for i in range(30)))
    start = time.process_time()
    with pytest.raises(proa.UnsupportedError, match="expand to too much"):
        load(model)
    assert time.process_time() - start < 2


@pytest.mark.parametrize("how", ["bytes", "nodes"])
def test_damage_never_crashes(how):
    """A damaged loop may well run for ever, so those are left out."""
    files = [(m.SerializeToString(), feeds[0]) for m, feeds in CASES.values()]
    with Child("mutating") as child:
        survivors = sum(
            child.count_survivors(data, b"", feed, how, 150)
            for data, feed in files
            if b"Loop" not in data
        )
    assert 0 < survivors < 150 * len(files)
