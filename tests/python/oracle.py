"""Runs what may crash in a child process, and compares proa's answers with Paddle's."""

import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import numpy as np

# The largest difference that is allowed, as a share of the largest expected value.
OP_TOLERANCE = 1e-5
MODEL_TOLERANCE = 1e-3


class Child:
    """A module's functions, run in a process of their own, which is replaced if it dies."""

    def __init__(self, module):
        self._module = module
        self._pool = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._pool:
            self._pool.shutdown()

    def __getattr__(self, function):
        if function.startswith("_"):
            raise AttributeError(function)
        return lambda *arguments: self._call(function, arguments)

    def _call(self, function, arguments):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_call_by_name, self._module, function, arguments).result()
        except BrokenProcessPool:
            self._pool = None
            raise


def _call_by_name(module, function, arguments):
    return getattr(importlib.import_module(module), function)(*arguments)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def error_of(actual, expected):
    """What is not an ordinary number, such as the -FLT_MAX of an empty window, must be equal."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    ordinary = (np.abs(expected) < np.float32(1e30)) & (expected.dtype.kind == "f")
    np.testing.assert_array_equal(actual[~ordinary], expected[~ordinary])
    if not ordinary.any():
        return 0.0
    actual, expected = actual[ordinary], expected[ordinary].astype(np.float64)
    return np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30)


def assert_agrees(model, feeds, answers, tolerance):
    """`feeds` and `answers` have a dict for each run. Returns the largest error."""
    errors = []
    for feed, expected in zip(feeds, answers, strict=True):
        actual = model.run(feed)
        assert list(actual) == list(expected)
        errors += [error_of(actual[name], expected[name]) for name in expected]
    worst = np.max(errors)  # unlike max, it keeps a NaN
    assert worst < tolerance
    return worst


def assert_varies(answers):
    """A comparison of outputs that are all alike would prove nothing."""
    for answer in answers:
        for output in answer.values():
            assert np.isfinite(output).all()
            assert np.ptp(output) > 0.01 * np.abs(output).max()
