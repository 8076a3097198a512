"""The losses' gradients, and CTC in full. cinn_cases.py has the others' values."""

import itertools

import numpy as np
import pytest

import proa
from oracle import Child, error_of
from proa import ops


@pytest.fixture(scope="module")
def oracle():
    with Child("training_cases") as child:
        yield child


def with_gradient(loss):
    """Gives the losses, and the gradient of their sum with these weights."""

    @proa.jit
    def run(x, weights, *rest, **options):
        losses = loss(x, *rest, **options)
        return losses, proa.grad(losses * weights, x)

    return run


ctc = with_gradient(ops.ctc_loss)


def random_sequences(seed, dtype):
    """With few classes, so that they repeat; and some labels that are empty, or too long."""
    random = np.random.default_rng(seed)
    count, frames, longest, classes = random.integers([1, 1, 1, 2], [7, 30, 12, 9])
    blank = int(random.choice([0, classes - 1]))
    labels = (blank + random.integers(1, classes, (count, longest))) % classes
    logits = random.standard_normal((count, frames, classes)) * random.choice([1, 5])
    lengths = random.integers(0, longest + 1, count), random.integers(1, frames + 1, count)
    lengths[0][0] = max(lengths[0][0], 1)  # Paddle dies if every label is empty
    return logits.astype(dtype), labels, *lengths, blank


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
def test_ctc_agrees_with_paddle(oracle, dtype, tolerance):
    too_long = 0
    for seed in range(40):
        logits, labels, label_lengths, lengths, blank = case = random_sequences(seed, dtype)
        wanted = oracle.ctc_by_paddle(*case)
        labels[np.arange(labels.shape[1]) >= label_lengths[:, None]] = -7  # padding is not read
        got = ctc(logits, 1, labels, label_lengths, lengths, blank=blank)
        assert error_of(got[0], wanted[0]) < tolerance, seed
        np.testing.assert_allclose(got[1], wanted[1], 0, tolerance, err_msg=str(seed))
        too_long += (got[0] == 0).sum()
    assert too_long > 5


def test_ctc_is_the_sum_over_every_path():
    logits = np.random.default_rng(0).standard_normal((1, 5, 3))
    chances = np.exp(logits[0]) / np.exp(logits[0]).sum(-1, keepdims=True)
    totals = {}
    for path in itertools.product(range(3), repeat=5):
        label = tuple(each for each, _ in itertools.groupby(path) if each)
        totals[label] = totals.get(label, 0) + chances[range(5), path].prod()
    for label, total in totals.items():
        loss, _ = ctc(logits, 1, np.array([label], np.int32))
        assert loss[0] == pytest.approx(-np.log(total), 1e-12), label


def test_ctc_keeps_its_precision_when_the_label_is_most_unlikely():
    logits = np.zeros((1, 400, 3), np.float32)
    logits[..., 2] = 500
    loss, gradient = ctc(logits, 1, np.array([[1]]))
    assert loss[0] == pytest.approx(400 * 500 - np.log(400 * 401 / 2), 1e-6)
    np.testing.assert_allclose(gradient[..., 2], 1, 1e-4)
    np.testing.assert_allclose(gradient.sum(-1), 0, atol=1e-4)


def test_ctc_passes_on_a_nan_and_takes_an_empty_batch():
    logits = np.zeros((2, 3, 4), np.float32)
    logits[1, 1, 3] = np.nan
    assert np.isnan(ctc(logits, 1, np.array([[1], [2]]))[0]).tolist() == [False, True]
    assert ctc(logits[:0], 1, np.zeros((0, 2), int))[1].shape == (0, 3, 4)


@pytest.mark.parametrize(
    ("labels", "label_lengths", "lengths", "words"),
    [
        ([[1, 4]], [2], [3], "index 4 is out of range"),
        ([[1, -1]], [2], [3], "out of range"),
        ([[1, 0]], [2], [3], "label 0 has the blank, 0, as a class"),
        ([[1, 2]], [3], [3], "index 3 is out of range"),
        ([[1, 2]], [-1], [3], "out of range"),
        ([[1, 2]], [2], [4], "index 4 is out of range"),
        ([[1, 2]], [2, 2], [3], "a length for each sequence"),
        ([[1], [2]], [1], [3], "a label for each sequence"),
    ],
)
def test_ctc_refuses_what_does_not_fit(labels, label_lengths, lengths, words):
    with pytest.raises(proa.Error, match=words):
        ctc(np.zeros((1, 3, 4), np.float32), 1, *map(np.array, (labels, label_lengths, lengths)))


def test_the_gradient_by_many_classes_is_made_in_place_and_in_rows():
    builder = proa.Builder()
    x = builder.input("x", "float32", [None, None, 1000])
    builder.output("y", proa.grad(ops.ctc_loss(x, builder.input("labels", "int64", [None, 9])), x))
    model = builder.compile()
    assert model.placement()["layout_changes"] == 0
    logits = np.zeros((4, 50, 1000), np.float32)
    model(logits, np.ones((4, 9), np.int64))
    assert model.memory < logits.nbytes / 2


def test_labels_that_would_only_broadcast_are_refused():
    x = np.zeros((3, 3), np.float32)
    for loss, labels in [(ops.mse_loss, x[:, :1]), (ops.cross_entropy, np.array([1]))]:
        with pytest.raises(proa.Error, match="the labels have the wrong shape"):
            loss(x, labels)
    with pytest.raises(proa.InputError, match="out of range"):
        ops.cross_entropy(x, np.array([0, -1, 2]))


RANDOM = np.random.default_rng(0)
CLASSES = np.array([[0, 3, 1, -100, 2, 2], [1, 1, 0, 3, 2, 0]])
LABELS = np.array([[1, 1, 2], [3, 2, 0]]), np.array([3, 2]), np.array([6, 4])


@pytest.mark.parametrize(
    ("loss", "operands", "options"),
    [
        (ops.cross_entropy, [CLASSES], {}),
        (ops.cross_entropy, [CLASSES], {"label_smoothing": 0.1}),
        (ops.cross_entropy, [RANDOM.dirichlet([1] * 4, (2, 6))], {}),
        (ops.mse_loss, [RANDOM.standard_normal((2, 6, 4))], {}),
        (ops.ctc_loss, LABELS, {}),
    ],
)
def test_the_gradient_agrees_with_finite_differences(loss, operands, options):
    run, step = with_gradient(loss), 1e-6
    x = np.random.default_rng(1).standard_normal((2, 6, 4))
    weights = np.random.default_rng(2).standard_normal(loss(x, *operands, **options).shape)
    wanted = np.empty_like(x)
    for place in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[place] = step
        above, below = (run(y, weights, *operands, **options)[0] for y in (x + nudge, x - nudge))
        wanted[place] = ((above - below) * weights).sum() / (2 * step)
    assert error_of(run(x, weights, *operands, **options)[1], wanted) < 1e-8
