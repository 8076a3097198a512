"""The limits of docs/security.md, a caller's own, and how loading scales."""

import resource
import time

import numpy as np
import onnx
import pytest

import large_graphs
import large_programs
import predict_models
import proa
from onnx_tools import parse
from project import LINE_READER, ROOT, command, complaint, random_line

MIB = 1 << 20
ONES = np.ones((1, 4, 4, 4), np.float32)


def graph(body, inputs="float[N] x", **weights):
    return parse(f"g ({inputs}) => (float[] y) {{ {body} }}", **weights)


def load(model, **options):
    return proa.load_bytes(model.SerializeToString(), threads=2, **options)


def under_caps():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


# ---- Fixed limits ----


def with_inputs(count):
    return graph("y = Abs(x0)", ", ".join(f"float[1] x{i}" for i in range(count)))


def doubling_functions(depth):
    functions = "".join(
        f'<domain: "local", opset_import: ["" : 21, "local" : 1]> f{i} (a) => (c) '
        + (f"{{ b = local.f{i - 1}(a) c = local.f{i - 1}(b) }}" if i else "{ c = Abs(a) }")
        for i in range(depth + 1)
    )
    return parse(f"g (float[1] x) => (float[] y) {{ y = local.f{depth}(x) }} {functions}")


PAST_A_LIMIT = {
    "has rank 11, and the limit is 10": lambda: graph("y = Abs(x)", f"float{[1] * 11} x"),
    "over 4096 inputs": lambda: with_inputs(4097),
    "nested more than 32 deep": lambda: doubling_functions(33),
    "expand to too much": lambda: doubling_functions(30),
    "the limit is 16 TiB": lambda: graph("y = ConstantOfShape(s)", s=[2**30, 2**30]),
    "too large: the limit is 16 TiB": lambda: graph("y = ConstantOfShape(s)", s=[2**30, 0, 2**30]),
    "'pads' has 1048577": lambda: graph(
        "y = MaxPool <kernel_shape = [1], pads = [1048577, 0]> (x)", "float[1, 1, 1] x"
    ),
    "never settle": lambda: graph(
        "y, z = Loop <body = b (int64 i, bool c, float[] p, int64[] q)"
        " => (bool c, float[] q, float[] p) {}> (n, yes, x, n)",
        n=3,
        yes=True,
    ),
    "more than 262144 tensors": lambda: graph(
        " ".join(f"h{i} = Sum({', '.join(['x'] * 4096)})" for i in range(40)) + " y = Abs(x)"
    ),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_quickly(tmp_path, message):
    path = tmp_path / "model.onnx"
    onnx.save(PAST_A_LIMIT[message](), path)
    words = "run", path, "-o", tmp_path
    assert message in complaint(*words, status=1, preexec_fn=under_caps)


def test_models_at_the_limits_run():
    assert load(graph("y = Abs(x)", f"float{[1] * 10} x"))(np.full([1] * 10, -2, "f")).item() == 2
    assert load(with_inputs(4096))(*[np.float32([-2])] * 4096).item() == 2


@pytest.mark.parametrize("shape", [[2**30, 2**30], [2**40, 0, 2**40], [2**23, 1, 2**23]])
def test_a_size_from_data_has_the_same_limit(shape):
    body = "wide = ConstantOfShape(x)  y = ReduceSum(wide)"
    with pytest.raises(proa.InputError, match="too large"):
        load(graph(body, f"int64[{len(shape)}] x"))(np.array(shape))


def test_so_do_the_terms_of_a_fused_sum():
    body = "t = Transpose(x)  square = Add(x, t)  y = ReduceSum(square)"
    with pytest.raises(proa.InputError, match="too large"):
        load(graph(body, "float[N, 1] x"))(np.zeros((2**22, 1), "f"))


def test_a_recipe_has_a_limit_on_steps(tmp_path):
    settings = predict_models.classifier_settings([("CropImage", {})] * 33, Topk={"topk": 1})
    with pytest.raises(proa.UnsupportedError, match="over 32 steps"):
        proa.Predictor(
            predict_models.write_folder(tmp_path, predict_models.CLASSIFIER_PROBE, settings)
        )


# ---- A caller's budget ----


def test_weights_count_against_the_load():
    model = graph("y = MatMul(x, w)", "float[1, 1024] x", w=np.ones((1024, 1024), "f"))
    with pytest.raises(proa.OutOfMemoryError, match=f"the budget is {4 * MIB}"):
        load(model, max_memory=4 * MIB)
    assert load(model, max_memory=9 * MIB)(np.ones((1, 1024), "f"))[0, 0] == 1024


def test_json_counts_against_the_load():
    with pytest.raises(proa.OutOfMemoryError, match="budget"):
        proa.load_bytes(b'{"ops": [[' + b"{}," * MIB + b"{}]]}", max_memory=32 * MIB)


def test_each_budget_for_a_load_ends_cleanly():
    expected, refusals = proa.load(LINE_READER)(line := random_line()), 0
    for budget in range(1 << 12, 3 * MIB, 1 << 15):
        try:
            model = proa.load(LINE_READER, max_memory=budget)
        except proa.OutOfMemoryError as error:
            refusals += "budget" in str(error)
            continue
        (actual,) = model.run({"x": line}, max_memory=64 * MIB).values()
        np.testing.assert_array_equal(actual, expected)
        break
    assert refusals == budget >> 15 > 3


def test_a_run_is_held_to_its_budget_whatever_ran_before():
    body = "a = Softmax(x)  s = ReduceSum(a)  y = Expand(s, n)"
    model = load(graph(body, "float[N] x, int64[1] n"), max_memory=5 * MIB)
    for inner, output in (MIB, 1), (1, MIB), (MIB, 1):
        assert model(np.ones(inner, "f"), np.array([output])).shape == (output,)
        assert model.memory <= 5 * MIB
    both = {"x": np.ones(MIB, "f"), "n": np.array([MIB])}
    with pytest.raises(proa.OutOfMemoryError, match="budget"):
        model.run(both)
    assert model.run(both, max_memory=9 * MIB)["y"][-1] == pytest.approx(1)
    with pytest.raises(proa.OutOfMemoryError):
        model.run(both)


def looping(step, first):
    body = f"b (int64 i, bool c, float[] a) => (bool c, float[] z) {{ z = {step} }}"
    return graph(
        f"s = {first}  last = Loop <body = {body}> (turns, yes, s) y = Abs(x)",
        turns=2**62,
        yes=True,
    )


@pytest.mark.parametrize(
    ("step", "first"),
    [("Concat <axis = 0> (a, a)", "Abs(x)"), ("SequenceInsert(a, x)", "SequenceConstruct(x)")],
)
def test_a_loop_that_grows_meets_the_budget(step, first):
    with pytest.raises(proa.OutOfMemoryError, match="budget"):
        load(looping(step, first), max_memory=4 * MIB)(np.ones(64, "f"))


def test_a_recipe_is_held_to_the_budget(tmp_path):
    settings = predict_models.classifier_settings(
        [("ResizeImage", {"size": 7000})], Topk={"topk": 1}
    )
    folder = predict_models.write_folder(tmp_path, predict_models.CLASSIFIER_PROBE, settings)
    with pytest.raises(proa.InputError, match="7000x7000 pixels"):
        proa.Predictor(folder, max_memory=64 * MIB)(np.zeros((8, 8, 3), np.uint8))


# ---- A caller's timeout ----


def on_a_wide_image(body, dtype="Identity(x)", shape=(1, 1, 1024, 1024), **weights):
    return graph(f"t = {dtype}  w = Expand(t, shape)  {body}", shape=shape, **weights)


DOUBLES = "Cast <to = 11> (x)"
POOL = "y = AveragePool <kernel_shape = [400, 400]> (w)"

# Each would take minutes or more, and all but the first in one layer.
ENDLESS = {
    "loop": looping("Neg(a)", "Abs(x)"),
    "product": on_a_wide_image("y = MatMul(w, w)", shape=(4096, 4096)),
    "plain product": on_a_wide_image("y = MatMul(w, w)", DOUBLES, (2048, 2048)),
    "pool": on_a_wide_image(POOL),
    "pool along one line": on_a_wide_image(
        "n = Neg(w)  y = MaxPool <kernel_shape = [1000000]> (n)", shape=(1, 1, 2_000_000)
    ),
    "plain pool": on_a_wide_image(POOL, DOUBLES),
    "convolution": on_a_wide_image("f = Expand(t, k)  y = Conv(w, f)", k=[1, 1, 200, 200]),
    "sum": on_a_wide_image("y = ReduceSum(w)", shape=(2**18, 2**18)),
    "scatter": on_a_wide_image(
        "i = Cast <to = 7> (x)  at = Expand(i, shape)  y = ScatterElements(two, at, w)",
        shape=(2**38,),
        two=np.ones(2, "f"),
    ),
    "plain sum": on_a_wide_image("y = ReduceMean(w)", "Cast <to = 6> (x)", (2**20, 2**20)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_run_ends_at_its_timeout(name):
    model = load(ENDLESS[name])
    start, cpu_start = time.monotonic(), time.process_time()
    with pytest.raises(proa.TimedOutError, match=r"timeout of 0\.05 s"):
        model.run({"x": np.ones(1, "f")}, timeout=0.05)
    assert time.monotonic() - start >= 0.05
    assert time.process_time() - cpu_start < 1


@pytest.mark.parametrize("last", [0, 1])
def test_the_place_of_a_maximum_among_repeats_is_found_at_once(last):
    model = on_a_wide_image(f"y = ArgMax <select_last_index = {last}> (w)", shape=(2**40,))
    assert load(model)(np.ones(1, "f")).item() == last * (2**40 - 1)


def test_a_broadcast_is_held_to_the_budget_but_an_input_is_not():
    model = load(on_a_wide_image("y = Conv(w, w)", shape=(1, 1, 2**20, 2**20)), max_memory=MIB)
    with pytest.raises(proa.OutOfMemoryError, match=f"a broadcast is too large.* budget is {MIB}"):
        model(np.ones(1, "f"))
    assert load(graph("y = ReduceSum(x)"), max_memory=MIB)(np.ones(MIB, "f")) == MIB


def test_a_model_is_usable_after_a_timeout():
    model = load(graph("y = MatMul(x, x)", "double[N, N] x"), timeout=60)
    with pytest.raises(TimeoutError):
        model.run({"x": np.ones((2000, 2000))}, timeout=0.01)
    np.testing.assert_array_equal(model(np.ones((3, 3))), np.full((3, 3), 3))


def test_a_load_ends_at_its_timeout():
    folded = graph("w = Expand(one, s)  y = MatMul(w, w)", one=np.float32(1), s=[256, 256])
    folded.graph.node.extend(folded.graph.node[1:] * 200)  # each takes w's place
    for node in folded.graph.node[1:-1]:
        node.output[0] = "w"
    start = time.process_time()
    with pytest.raises(proa.TimedOutError):
        load(folded, timeout=0.05)
    assert time.process_time() - start < 1


def test_ocr_takes_both():
    with pytest.raises(proa.OutOfMemoryError, match="budget"):
        proa.OCR(rec=LINE_READER, max_memory=1 << 16)
    ocr = proa.OCR(rec=LINE_READER, timeout=60, max_memory=64 * MIB)
    assert ocr(ROOT / "examples/line.png") == proa.OCR(rec=LINE_READER)(ROOT / "examples/line.png")


@pytest.mark.parametrize("limit", [{"timeout": 0}, {"timeout": np.nan}, {"max_memory": -1}])
def test_limits_that_make_no_sense(limit):
    with pytest.raises(proa.ArgumentError):
        proa.load(LINE_READER, **limit)


def test_the_command_takes_both(tmp_path):
    onnx.save(looping("Concat <axis = 0> (a, a)", "Abs(x)"), grows := tmp_path / "grows.onnx")
    onnx.save(ENDLESS["loop"], spins := tmp_path / "spins.onnx")
    capped = {"status": 1, "preexec_fn": under_caps}
    assert f"the budget is {3 * MIB // 2}" in complaint(
        "bench", grows, "--shape", "1", "--max-memory", "1.5M", **capped
    )
    assert "timeout of 0.1 s" in complaint(
        "bench", spins, "--shape", "1", "--timeout", "0.1", **capped
    )
    assert "budget" in complaint("inspect", LINE_READER, "--max-memory", "9KiB", **capped)
    assert "500M or 2G" in complaint("inspect", grows, "--max-memory", "2 cups", status=2)
    command("ocr", ROOT / "examples/line.png", "--rec", LINE_READER, "--max-memory", "1g")


# ---- Scale ----


def seconds_for(shape, count, folder):
    if shape in large_graphs.SHAPES:
        model, expected = shape(count)
        onnx.save(model, path := folder / "model.onnx")
    else:
        path, expected = shape(count, folder)
    start = time.process_time()
    *_, last = proa.load(path, threads=1).run({"x": ONES}).values()
    assert last.flat[0] == expected
    return time.process_time() - start


@pytest.mark.parametrize("count", [4000, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "shape", large_graphs.SHAPES + large_programs.SHAPES, ids=lambda shape: shape.__name__
)
def test_loading_is_near_linear(shape, count, tmp_path, record_property):
    """Ten times the ops would take a hundred times as long if it were quadratic."""
    small, large = (seconds_for(shape, n, tmp_path) for n in (count // 10, count))
    record_property("seconds", f"{large:.2f}")
    assert large < 30 * small + 0.1
