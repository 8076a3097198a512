"""Whole networks against Paddle, with each pass switched off and on each instruction set."""

import numpy as np
import pytest

import proa
from oracle import assert_agrees, assert_varies, error_of

# These are shallow, so they get less room than a real model.
TOLERANCE = 1e-4

# The declared shape, and then those that are run.
SHAPES = {
    "detector": [(None, 3, None, None), (1, 3, 48, 112), (3, 3, 16, 80)],
    "recogniser": [(None, 3, 16, None), (1, 3, 16, 131), (3, 3, 16, 20)],
    "residual": [(None, 3, None, None), (1, 3, 61, 47), (2, 3, 32, 33)],
    "encoder": [(None, None, 24), (1, 19, 24), (3, 5, 24)],
    "mobilenet_v3": [(None, 3, None, None), (2, 3, 45, 67)],
    "shufflenet_v2": [(None, 3, 64, 64), (3, 3, 64, 64)],
}


@pytest.fixture(scope="module", params=SHAPES)
def check(request, paddle, tmp_path_factory):
    declared, *shapes = SHAPES[request.param]
    program = paddle.export_network(request.param, declared, tmp_path_factory.mktemp("network"))
    random = np.random.default_rng(0)
    feeds = [{"x": random.normal(size=shape).astype(np.float32)} for shape in shapes]
    answers = paddle.run(program, feeds)
    assert_varies(answers)
    return lambda **options: assert_agrees(proa.load(program, **options), feeds, answers, TOLERANCE)


def test_on_each_instruction_set(check, each_isa):
    check()


@pytest.mark.parametrize("name", proa.passes())
def test_without_one_pass(check, name):
    check(skip_passes=[name])


def test_without_any_pass(check):
    check(skip_passes=proa.passes())


def test_layers_around_cells(paddle, tmp_path):
    """Paddle's predictor never finishes this program, so the answers are the network's own."""
    model = proa.load(paddle.export_network("stepped", (None, None, 6), tmp_path))
    for shape in [(1, 7, 6), (3, 2, 6)]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        assert error_of(model(x), paddle.run_network_eagerly("stepped", x)) < TOLERANCE
