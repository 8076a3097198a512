"""Random networks against Paddle and ONNX Runtime. PROA_RANDOM_GRAPHS says how many."""

import itertools
import os

import numpy as np
import pytest

import proa
from oracle import Child

FORMS = ["onnx", "paddle"]  # by the parity of the seed
COUNT = int(os.environ.get("PROA_RANDOM_GRAPHS", "64"))

# The oracles lose track of a shape or of an output in these, and cannot run them.
BEYOND_THE_ORACLES = {223, 435, 1890, 1915}
SEEDS = itertools.islice((n for n in itertools.count() if n not in BEYOND_THE_ORACLES), COUNT)

# A share of the largest expected value. The networks keep their values near 1, so an output that
# is far smaller, such as x - mean(x) of a flat x, is judged against 1.
TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def oracles():
    with Child("random_onnx") as onnx, Child("random_paddle") as paddle:
        yield {"onnx": onnx, "paddle": paddle}


def assert_agrees(model, feeds, answers):
    for feed, expected in zip(feeds, answers, strict=True):
        actual = model.run(feed)
        assert list(actual) == list(expected)
        for name, values in expected.items():
            assert np.isfinite(values).all()
            room = TOLERANCE * max(np.abs(values).max(), 1) if values.dtype.kind == "f" else 0
            np.testing.assert_allclose(actual[name], values, 0, room, err_msg=name, strict=True)


@pytest.mark.parametrize(("form", "seed"), [(FORMS[seed % 2], seed) for seed in SEEDS])
def test_random_network(oracles, tmp_path, form, seed):
    program, feeds, answers = oracles[form].export_and_run(seed, tmp_path)
    for skipped in ([], proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers)
