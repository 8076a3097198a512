"""The ops of detectors, in both of Paddle's forms, against Paddle."""

import numpy as np
import pytest

import proa
from box_cases import CASES
from oracle import OP_TOLERANCE, assert_agrees


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, "legacy") for name in CASES]
    + [(name, "pir") for name in CASES if name != "multiclass_nms"],
)
def test_against_paddle(paddle, tmp_path, name, form):
    program = paddle.export_box_case(name, tmp_path)
    if form == "pir":
        program = paddle.translate_to_pir(program)
    feeds = CASES[name].feeds()
    answers = paddle.run(program, feeds)
    for skipped in ([], proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers, OP_TOLERANCE)


def test_multiclass_nms2(paddle, tmp_path):
    """Paddle 3 has dropped it. It is multiclass_nms3 without the counts."""
    name = "multiclass_nms3 without counts"
    program, feeds = paddle.export_box_case(name, tmp_path), CASES[name].feeds()
    answers = paddle.run(program, feeds)
    paddle.rename_legacy_ops(program, {"multiclass_nms3": "multiclass_nms2"}, program)
    assert_agrees(proa.load(program), feeds, answers, OP_TOLERANCE)


def test_images_without_boxes(paddle, tmp_path):
    model = proa.load(paddle.export_box_case("multiclass_nms3 with limits", tmp_path))
    _, one_empty, all_empty = (
        list(model.run(feed).values()) for feed in CASES["matrix_nms"].feeds()
    )
    assert one_empty[2].tolist() == [20, 0, 20]
    assert [x.shape for x in all_empty] == [(0, 6), (0, 1), (2,)]


@pytest.mark.parametrize(
    ("slot", "value", "message"),
    [("RoisNum", 3, "index 1 is out of range for axis 0"), ("ROIs", [0, 0, 1e9, 1e9], "samples")],
)
def test_regions_that_make_no_sense(paddle, tmp_path, slot, value, message):
    model = proa.load(paddle.export_box_case("roi_align", tmp_path))
    feed = CASES["roi_align"].feeds()[0]
    feed[slot] = np.full_like(feed[slot], value)
    with pytest.raises(proa.Error, match=message):
        model.run(feed)
