"""Chains of elementwise ops and views, with or without a reduction at the end, against NumPy."""

import itertools

import numpy as np
import pytest

import proa

CHAINS = {
    "plain": lambda x, y: x * y - 3,
    "broadcast": lambda x, y: (x - y[:1, :, :1]) * y[0, 0],
    "transposed": lambda x, y: (x + y[0]).transpose(2, 0, 1) * 2,
    "sliced": lambda x, y: (x * 2 - y)[::-1, 1:, ::2] + 1,
    "reshaped": lambda x, y: np.expand_dims(x + y, 1).squeeze(1) - y,
    "compared": lambda x, y: np.where(x > y, x, y * 2),
}
SHAPES = [(1, 2, 1), (3, 5, 7), (2, 700, 9), (70, 3, 530), (2, 2, 9001)]
AXES = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]


def reductions(chain):
    """Each reduction gets a chain of its own, since one that is shared has to be stored."""
    return [
        lambda x, y, reduce=reduce, axes=axes: reduce(chain(x, y), axis=axes)
        for reduce in (np.sum, np.max)
        for axes in AXES
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("name", CHAINS)
def test_agrees_with_numpy(name, dtype):
    """The elements are small whole numbers, so that every sum is exact in any order."""
    random = np.random.default_rng(0)
    inputs = [random.integers(-4, 5, (2, *shape)).astype(dtype) for shape in SHAPES]
    for function in (CHAINS[name], *reductions(CHAINS[name])):
        jitted = proa.jit(function, threads=3)
        for x, y in inputs:
            np.testing.assert_array_equal(jitted(x, y), function(x, y), strict=True)


def test_a_reduced_chain_is_never_stored():
    builder = proa.Builder()
    x, y = (builder.input(name, "float32", [None, None]) for name in "xy")
    builder.output("distances", np.abs((x - y).T[::2] * 2).sum(0))
    model = builder.compile(threads=1)
    arrays = np.random.default_rng(0).integers(0, 9, (2, 1000, 2000)).astype(np.float32)
    np.testing.assert_array_equal(model(*arrays), np.abs((arrays[0] - arrays[1]).T[::2] * 2).sum(0))
    assert model.memory < arrays[0].nbytes / 10


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.log(1 - x + 1e-8),
        lambda x: x / (1 - x + 1e-10),
        lambda x: np.sqrt((x * 3 - 3) * 0.1),
        lambda x: (x - 1) * 1e9 + 0.5,
    ],
)
def test_what_cancels_exactly_still_does(function):
    x = np.ones(3, np.float32)
    np.testing.assert_allclose(proa.jit(function)(x), function(x), rtol=1e-6)


def test_a_masked_key_may_be_nan():
    def attend(q, k, v, hidden):
        return proa.ops.softmax(np.where(hidden, -np.inf, q @ k), axis=-1) @ v

    q, k, v = np.random.default_rng(0).random((3, 4, 4), np.float32)
    weights = np.exp(q @ k[:, :3])
    k[:, 3] = np.nan
    actual = proa.jit(attend)(q, k, v, np.arange(4) == 3)
    np.testing.assert_allclose(actual, weights / weights.sum(1, keepdims=True) @ v[:3], rtol=1e-5)


def test_a_size_may_be_a_sum_of_many():
    parts = [np.arange(i, dtype=np.float32) for i in range(200)]
    joined = proa.jit(lambda arrays: np.concatenate([np.sort(x)[1:] * 2 for x in arrays]))
    np.testing.assert_array_equal(joined(parts), np.concatenate([x[1:] * 2 for x in parts]))
