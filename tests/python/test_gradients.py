"""proa.grad and proa.Weights, and real models' gradients and training against Paddle's.

tests/c/test_gradients.c checks each rule against finite differences.
"""

import shutil
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import proa
from onnx_tools import parse
from oracle import Child, error_of
from project import LINE_READER, random_line
from zoo import GAINS, LINES, MODELS, WHOLE_PAGES, batch_of, needs_models, with_weights

RANDOM = np.random.default_rng(0)

# ---- The interface ----


def test_a_builder_gives_gradients_in_the_nest_that_was_asked_for():
    builder = proa.Builder()
    x, w = builder.input("x", "float32", [None, 3]), builder.input("w", "float32", [3, 2])
    unused = builder.input("unused", "float64", [None])
    gradients = proa.grad((x @ w) ** 2, {"layer": (x, w), "unused": unused})
    for name, value in zip("xwu", [*gradients["layer"], gradients["unused"]], strict=True):
        builder.output(f"by {name}", value)
    x, w = RANDOM.random((5, 3), np.float32), RANDOM.random((3, 2), np.float32)
    by_x, by_w, by_unused = builder.compile()(x, w, np.ones(4))
    np.testing.assert_allclose(by_x, 2 * x @ w @ w.T, 1e-5)
    np.testing.assert_allclose(by_w, 2 * x.T @ x @ w, 1e-5)
    np.testing.assert_array_equal(by_unused, np.zeros(4), strict=True)


def test_the_gradient_of_a_function_is_a_function():
    x, y = RANDOM.random((2, 4))
    by_x, by_y = proa.grad(lambda x, y, power: x**power * y, (0, 1), threads=1)(x, y, 3)
    np.testing.assert_allclose([by_x, by_y], [3 * x**2 * y, x**3])
    np.testing.assert_allclose(proa.grad(proa.grad(np.sin))(x), -np.sin(x))


def test_an_argument_is_apart_from_other_uses_of_its_value():
    x = RANDOM.random(20)
    np.testing.assert_array_equal(proa.jit(lambda x: proa.grad(lambda y: x * y)(x))(x), x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_gradient_may_be_stopped_or_be_by_what_was_computed(dtype):
    @proa.jit
    def both(x):
        y = x * 2
        return proa.grad(y * y * proa.stop_gradient(y), [x, y])

    x = np.arange(1, 10, dtype=dtype)
    by_x, by_y = both(x)
    np.testing.assert_array_equal(by_x, 16 * x * x, strict=True)
    np.testing.assert_array_equal(by_y, 8 * x * x, strict=True)


PRODUCT = proa.grad(lambda x, y: x * y, (0, 1))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0), st.integers(0, 99))
def test_sizes_that_broadcast_only_in_some_runs(shapes, seed):
    x, y = (np.random.default_rng(seed).random(shape) for shape in shapes.input_shapes)
    for own, other, actual in zip((x, y), (y, x), PRODUCT(x, y), strict=True):
        expected = np.zeros(own.size)
        places, terms = np.broadcast_arrays(np.arange(own.size).reshape(own.shape), other)
        np.add.at(expected, places.ravel(), terms.ravel())
        np.testing.assert_allclose(actual, expected.reshape(own.shape), strict=True)


def test_an_embedding_has_a_gradient_for_its_rows_alone():
    table, words = RANDOM.random((1000, 3), np.float32), np.array([[7, 999], [7, 0]])
    gradient = proa.grad(lambda table, words: proa.ops.embedding(words, table) ** 2)(table, words)
    assert (gradient.form, gradient.shape) == ("selected_rows", table.shape)
    np.testing.assert_array_equal(gradient.indices, words.ravel())
    np.testing.assert_allclose(gradient.values, 2 * table[words.ravel()])
    tied = proa.grad(lambda table, words: proa.ops.embedding(words, table) @ table.T)(table, words)
    assert isinstance(tied, np.ndarray)


@pytest.mark.parametrize(
    ("build", "kind", "words"),
    [
        (
            lambda x: proa.grad(np.sort(x), x),
            proa.UnsupportedError,
            r"\.py:\d+: the gradient of sort",
        ),
        (lambda x: proa.grad(x > 0, x), proa.UnsupportedError, "dense floats, and not bool"),
        (lambda x: proa.grad(x, x.argmax()), proa.UnsupportedError, "dense floats, and not int64"),
        (lambda x: proa.grad(x, x._graph.constant(1.0)), proa.ArgumentError, "make it an input"),
        (lambda x: proa.grad(x, [np.ones(3)]), proa.ArgumentError, "not by a ndarray"),
        (lambda x: proa.grad(np.sin, 1)(x), proa.ArgumentError, "no argument 1"),
        (lambda x: proa.grad(1.0, x), proa.ArgumentError, "takes a Value"),
    ],
)
def test_refusals(build, kind, words):
    with pytest.raises(kind, match=words):
        build(proa.Builder().input("x", "float32", [None]))


def test_weights_are_changed_and_saved(tmp_path):
    weights, x = proa.Weights(LINE_READER), random_line()
    halved = {name: array / 2 for name, array in weights.parameters().items()}
    expected = proa.jit(weights)(halved, x)
    assert error_of(expected, proa.load(LINE_READER)(x)) > 0.1
    with pytest.raises(proa.ArgumentError, match="has the shape"):
        weights.update(dict.fromkeys(halved, 0))
    with pytest.raises(proa.ArgumentError, match="no trainable weight 'x'"):
        weights.update({"x": 0})
    weights.update(halved)
    weights.save(tmp_path / "new")
    assert error_of(proa.load(tmp_path / "new")(x), expected) < 1e-5


@pytest.mark.parametrize("device", ["xpu-sim", pytest.param("opencl", marks=pytest.mark.slow)])
def test_a_device_gives_the_gradients_that_the_cpu_does(device):
    def loss(p, x):
        x = proa.ops.conv2d(x, p["dense"], stride=[2, 2], padding=[1, 1]) * p["scale"]
        x = proa.ops.conv2d(proa.ops.hardswish(x), p["depthwise"], padding=[0, 1], groups=4)
        return proa.ops.relu(x) ** 2

    shapes = {"dense": (4, 3, 3, 3), "scale": (4, 1, 1), "depthwise": (4, 1, 1, 3)}
    p = {name: RANDOM.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    x = RANDOM.standard_normal((2, 3, 9, 8), np.float32)
    actual, expected = (
        proa.grad(loss, device=device, placement="device")(p, x),
        proa.grad(loss)(p, x),
    )
    assert max(error_of(actual[name], expected[name]) for name in p) < 1e-5


# ---- Real models ----


def loss_of(logits, labels):
    return (proa.ops.cross_entropy if logits.ndim == 2 else proa.ops.ctc_loss)(logits, labels)


def mean_loss(weights, parameters, x, labels):
    return loss_of(weights(parameters, x, logits=True), labels).mean()


def assert_climbs(loss, start, *batch):
    """Along the gradient, the loss must climb by the square of its length."""
    gradients, loss = proa.grad(loss)(start, *batch), proa.jit(loss)
    square = sum(np.square(gradient, dtype=float).sum() for gradient in gradients.values())
    rise = 1e-3 * loss(start, *batch)
    low, high = (
        loss({key: start[key] + np.float32(step) * gradients[key] for key in start}, *batch)
        for step in (-rise / square, rise / square)
    )
    assert (high - low) / 2 == pytest.approx(rise, 0.02)


def test_a_bidirectional_lstm_learns_with_ctc(tmp_path):
    shapes = {"w": (2, 24, 5), "r": (2, 24, 6), "b": (2, 48), "head": (12, 4)}
    text = """crnn (float[T, N, 5] x) => (float[N, T, 4] y) <int64[3] shape = {0, 0, 12}> {
        steps = LSTM <direction = "bidirectional", hidden_size = 6> (x, w, r, b)
        turned = Transpose <perm = [2, 0, 1, 3]> (steps)
        both = Reshape (turned, shape)
        y = MatMul (both, head)
    }"""
    start = {name: RANDOM.standard_normal(shape, np.float32) / 3 for name, shape in shapes.items()}
    (tmp_path / "crnn.onnx").write_bytes(parse(text, **start).SerializeToString())
    weights = proa.Weights(tmp_path / "crnn.onnx")
    batch = RANDOM.standard_normal((7, 2, 5), np.float32), np.array([[1, 1, 2], [3, 2, 1]])
    assert_climbs(partial(mean_loss, weights), start, *batch)

    def loss(builder, p):
        x = builder.input("x", "float32", [None, None, 5])
        return loss_of(weights(p, x), builder.input("labels", "int64", [None, 3]))

    optimizer = proa.Optimizer(loss, start, learning_rate=0.05)
    losses = [optimizer.step(*batch).loss for _ in range(60)]
    assert losses[-1] < losses[0] / 20


def grainy(pictures, count, size, seed=0):
    """Plain paper would put many pixels at once on the wrong side of an activation's corner."""
    images = batch_of(pictures, count, *size)
    return images + np.random.default_rng(seed).standard_normal(images.shape, np.float32) / 20


@pytest.fixture(scope="module")
def trainer():
    with Child("paddle_training") as child:
        yield child


def max_pool2d(x, kernel_size, stride, padding):
    window = {"stride_size": stride, "padding_size": padding * 2}
    return proa.ops.pool2d(x, kernel_size, pool_type="max", **window)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("relu", {}),
        ("relu6", {}),
        ("hardswish", {}),
        ("hardsigmoid", {"slope": 0.25, "offset": 0.5}),
        ("max_pool2d", {"kernel_size": [3, 3], "stride": [2, 2], "padding": [1, 1]}),
    ],
)
def test_corners_and_ties_go_as_in_paddle(trainer, name, attributes):
    x = np.random.default_rng(0).integers(-4, 8, (2, 19, 7, 9)).astype(np.float32)
    op = max_pool2d if name == "max_pool2d" else getattr(proa.ops, name)
    actual = proa.grad(partial(op, **attributes))(x)
    np.testing.assert_allclose(actual, trainer.slopes(name, x, attributes), atol=1e-6)


# In float32, rounding puts a pixel on the other side of a hardswish's corner in about every second
# batch, in Paddle too, and that moves a gradient by up to 2e-2. So the rules are checked in
# float64, and the fast kernels on the same model with swishes.


def in_float64(trainer, name, folder):
    trainer.write_in_float64(MODELS / name, folder)
    return MODELS / name, folder, np.float64


def with_swishes(_trainer, name, folder):
    program = (MODELS / name / "inference.json").read_text()
    (folder / "inference.json").write_text(program.replace('"1.hardswish"', '"1.swish"'))
    shutil.copy(MODELS / name / "inference.pdiparams", folder)
    return folder, folder, np.float32


def as_saved(_trainer, name, _folder):
    return MODELS / name, MODELS / name, np.float32


CLASSIFIER = "PP-LCNet_x0_25_textline_ori", (80, 160), [1, 0]
RECOGNIZER = "PP-OCRv5_mobile_rec", (48, 64), [[5, 9], [7, 7]]


@needs_models
@pytest.mark.parametrize(
    ("name", "size", "labels", "form", "seeds", "limit"),
    [
        (*CLASSIFIER, with_swishes, 3, 1e-4),
        pytest.param(*CLASSIFIER, in_float64, 2, 1e-6, marks=pytest.mark.slow),
        pytest.param(*RECOGNIZER, with_swishes, 2, 2e-3, marks=pytest.mark.slow),
        pytest.param(*RECOGNIZER, in_float64, 1, 1e-6, marks=pytest.mark.slow),
    ],
)
def test_gradients_agree_with_paddle(trainer, tmp_path, name, size, labels, form, seeds, limit):
    theirs, ours, dtype = form(trainer, name, tmp_path)
    weights = proa.Weights(ours)
    gradients = proa.grad(partial(mean_loss, weights))
    for seed in range(seeds):
        x, y = grainy(LINES, 2, size, seed), np.array(labels)
        expected = trainer.gradients(theirs, (x.astype(np.float64), y))
        actual = gradients(weights.parameters(), x.astype(dtype), y)
        assert actual.keys() == expected.keys()
        # A lone scale's gradient is a sum that may nearly cancel, so those are compared together.
        scalars = [key for key in expected if expected[key].size == 1]
        for keys in [scalars, *([key] for key in expected if key not in scalars)]:
            pair = (np.array([g[key] for key in keys], np.float64) for g in (actual, expected))
            assert error_of(*pair) < limit, keys


LINE_ANGLES = "PP-LCNet_x0_25_textline_ori", LINES, (80, 160)
PAGE_ANGLES = "PP-LCNet_x1_0_doc_ori", WHOLE_PAGES, (224, 224)


@needs_models
@pytest.mark.parametrize(
    ("name", "pictures", "size", "form", "rate", "steps", "limit"),
    [
        (*LINE_ANGLES, as_saved, 1e-6, 10, 1e-3),
        pytest.param(*PAGE_ANGLES, as_saved, 1e-5, 50, 1e-3, marks=pytest.mark.slow),
        pytest.param(*PAGE_ANGLES, with_swishes, 1e-4, 50, 2e-5, marks=pytest.mark.slow),
    ],
)
def test_training_follows_paddle(trainer, tmp_path, name, pictures, size, form, rate, steps, limit):
    """With corners and a rate of 1e-4, Paddle in float32 parts from itself in float64 by 3%."""
    batches = [(grainy(pictures, 3, size, step), np.array([1, 0, 1])) for step in range(steps)]
    theirs, ours, _ = form(trainer, name, tmp_path)
    weights = proa.Weights(ours)

    def loss(builder, parameters):
        x = builder.input("x", "float32", [None, 3, *size])
        return loss_of(weights(parameters, x, logits=True), builder.input("y", "int64", [None]))

    optimizer = proa.Optimizer(loss, weights.parameters(), "momentum", rate)
    actual = [optimizer.step(*batch).loss for batch in batches]
    expected = trainer.losses(theirs, batches, rate)
    assert expected[-1] < 0.9 * expected[0]
    np.testing.assert_allclose(actual, expected, limit)


@needs_models
@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "ch_PP-OCRv4_rec",
        "ch_ppocr_mobile_v2.0_cls",
        *(name for name in GAINS if name.endswith("_rec")),
    ],
)
def test_other_models_slopes_agree_with_their_losses(paddle, name, tmp_path):
    with with_weights(paddle, name, tmp_path) as program:
        weights = proa.Weights(program)
    batch = grainy(LINES, 2, (48, 96)), np.array([1, 0] if name.endswith("cls") else [[5], [7]])
    assert_climbs(partial(mean_loss, weights), weights.parameters(), *batch)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape"),
    [("encoder", (3, 5, 24)), ("residual", (2, 3, 32, 33)), ("mobilenet_v3", (2, 3, 45, 67))],
)
def test_exported_networks_slopes_agree_with_their_losses(paddle, name, shape, tmp_path):
    weights = proa.Weights(paddle.export_network(name, (None, *shape[1:]), tmp_path))

    def loss(parameters, x):
        y = weights(parameters, x)
        return np.mean(((y[-1] if isinstance(y, tuple) else y) - 1) ** 2)

    assert_climbs(loss, weights.parameters(), RANDOM.standard_normal(shape, np.float32))
