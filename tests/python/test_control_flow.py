"""Branches, loops and tensor arrays, against Paddle."""

import pytest

import proa
from control_cases import CASES, PIR_CASES
from oracle import OP_TOLERANCE, assert_agrees


@pytest.mark.parametrize(
    ("name", "legacy"), [(name, False) for name in PIR_CASES] + [(name, True) for name in CASES]
)
def test_agrees_with_paddle(paddle, tmp_path, name, legacy):
    program = paddle.export_control_case(name, legacy, tmp_path)
    feeds = PIR_CASES[name].feeds() * 2
    answers = paddle.run(program, feeds)
    for skipped in ([], *([name] for name in proa.passes()), proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers, OP_TOLERANCE)
