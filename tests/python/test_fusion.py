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
