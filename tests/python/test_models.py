"""Published models against Paddle, on real pages. They are too large to keep in the repository."""

import json

import numpy as np
import pytest

import proa
from oracle import MODEL_TOLERANCE, assert_agrees, assert_varies
from zoo import GAINS, LINES, MODELS, WHOLE_PAGES, batch_of, needs_models, programs, with_weights

pytestmark = needs_models

# The pictures, and the batch, height and width of each run.
DETECTOR = WHOLE_PAGES, [(1, 416, 352), (3, 96, 224), (1, 160, 32)]
RECOGNISER = LINES, [(1, 48, 320), (3, 48, 173), (2, 48, 9)]
SMALL_DETECTOR = WHOLE_PAGES, [(1, 160, 96), (2, 32, 64)]
SMALL_RECOGNISER = LINES, [(1, 48, 157), (2, 48, 41)]
CASES = {
    "PP-OCRv5_mobile_det": DETECTOR,
    "ch_PP-OCRv3_det": DETECTOR,
    "PP-OCRv5_mobile_rec": RECOGNISER,
    "ch_PP-OCRv4_rec": RECOGNISER,
    "PP-LCNet_x1_0_doc_ori": (WHOLE_PAGES, [(1, 224, 224), (3, 224, 224)]),
    "PP-LCNet_x0_25_textline_ori": (LINES, [(1, 80, 160), (5, 80, 160)]),
    "ch_ppocr_mobile_v2.0_cls": (LINES, [(1, 48, 192), (5, 48, 192), (2, 32, 100)]),
    "PP-OCRv5_server_det": SMALL_DETECTOR,
    "PP-OCRv5_server_rec": SMALL_RECOGNISER,
    "ch_PP-OCRv4_det": SMALL_DETECTOR,
    "exported/PP-OCRv6_tiny_det": SMALL_DETECTOR,
    "exported/PP-OCRv6_small_det": SMALL_DETECTOR,
    "exported/PP-OCRv6_medium_det": SMALL_DETECTOR,
    "exported/PP-OCRv6_small_rec": SMALL_RECOGNISER,
    "exported/PP-OCRv6_medium_rec": SMALL_RECOGNISER,
}


@pytest.fixture(scope="module", params=CASES)
def runs(request, paddle, tmp_path_factory):
    """For the model's outputs and for its logits: a program, its inputs and Paddle's answers."""
    pictures, sizes = CASES[request.param]
    feeds = [{"x": batch_of(pictures, *size)} for size in sizes]
    with with_weights(paddle, request.param, tmp_path_factory.mktemp("model")) as program:
        logits = program.with_stem("logits")
        paddle.cut_before_last_activation(program, logits)
        logits.with_suffix(".pdiparams").symlink_to(program.with_suffix(".pdiparams"))
        runs = {"outputs": program, "logits": logits}
        yield {name: (path, feeds, paddle.run(path, feeds)) for name, path in runs.items()}


def test_expected_logits_depend_on_the_picture(runs):
    _, _, answers = runs["logits"]
    (batch,) = answers[1].values()
    assert np.abs(batch[0] - batch[1]).max() > 20 * MODEL_TOLERANCE * np.abs(batch).max()


@pytest.mark.parametrize("what", ["outputs", "logits"])
def test_agrees_with_paddle(runs, what, each_isa, record_property):
    program, feeds, answers = runs[what]
    assert_varies(answers[:2])  # a detector may find nothing in the last, narrow one
    record_property("error", assert_agrees(proa.load(program), feeds, answers, MODEL_TOLERANCE))


def test_every_program_has_a_case():
    """Those that are seeded, and are not here, are in test_zoo.py."""
    assert {path.parent for path in programs()} <= {MODELS / name for name in CASES | GAINS}


def test_every_program_is_supported():
    assert programs()
    for program in programs():
        summary = json.loads(proa.inspect(program.parent, "json"))
        assert summary["inputs"] and summary["outputs"] and summary["weights"]["tensors"]
        assert not summary["problem"] and not summary["unsupported"]
