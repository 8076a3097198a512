"""Published models against Paddle, on real pages. They are too large to keep in the repository."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import proa
from oracle import MODEL_TOLERANCE, assert_agrees, assert_varies
from project import ROOT
from seeding import write_seeded_weights

SHARED = Path(os.environ.get("PROA_SHARED", ROOT.parent / "shared"))
MODELS, PAGES = SHARED / "models", SHARED / "pages"

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there are no models in {MODELS}")

WHOLE_PAGES = ["chinese-advert.jpg", "table-of-numbers.jpg", "japanese-list.jpg"]
LINES = ["chinese-tiny-image.png", "chinese-long-strip.jpg", "arabic-line.png"]

# The pictures, and the batch, height and width of each run.
DETECTOR = WHOLE_PAGES, [(1, 416, 352), (3, 96, 224), (1, 160, 32)]
RECOGNISER = LINES, [(1, 48, 320), (3, 48, 173), (2, 48, 9)]
CASES = {
    "PP-OCRv5_mobile_det": DETECTOR,
    "ch_PP-OCRv3_det": DETECTOR,
    "PP-OCRv5_mobile_rec": RECOGNISER,
    "ch_PP-OCRv4_rec": RECOGNISER,
    "PP-LCNet_x1_0_doc_ori": (WHOLE_PAGES, [(1, 224, 224), (3, 224, 224)]),
    "PP-LCNet_x0_25_textline_ori": (LINES, [(1, 80, 160), (5, 80, 160)]),
    "ch_ppocr_mobile_v2.0_cls": (LINES, [(1, 48, 192), (5, 48, 192), (2, 32, 100)]),
    "PP-OCRv5_server_det": (WHOLE_PAGES, [(1, 160, 96), (2, 32, 64)]),
    "PP-OCRv5_server_rec": (LINES, [(1, 48, 157), (2, 48, 41)]),
}

# These come without weights. With filters of variance gain / fan-in, their activations neither
# vanish nor blow up.
GAINS = {"PP-OCRv5_server_det": 1.0, "PP-OCRv5_server_rec": 1.8}


def batch_of(pictures, count, height, width):
    images = [Image.open(PAGES / pictures[i % len(pictures)]).convert("RGB") for i in range(count)]
    pixels = np.stack([image.resize((width, height)) for image in images])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 127.5 - 1


@pytest.fixture(scope="module", params=CASES)
def runs(request, paddle, tmp_path_factory):
    """For the model's outputs and for its logits: a program, its inputs and Paddle's answers."""
    source, folder = MODELS / request.param, tmp_path_factory.mktemp("model")
    original = next(p for p in source.iterdir() if p.suffix in (".json", ".pdmodel"))
    program, logits = folder / original.name, folder / f"logits{original.suffix}"
    program.symlink_to(original)
    paddle.cut_before_last_activation(program, logits)
    weights = program.with_suffix(".pdiparams")
    if (source / weights.name).exists():
        weights.symlink_to(source / weights.name)
    else:
        write_seeded_weights(program, weights, GAINS[request.param])
    logits.with_suffix(".pdiparams").symlink_to(weights)

    pictures, sizes = CASES[request.param]
    feeds = [{"x": batch_of(pictures, *size)} for size in sizes]
    runs = {"outputs": program, "logits": logits}
    yield {name: (path, feeds, paddle.run(path, feeds)) for name, path in runs.items()}
    weights.unlink()


def test_expected_logits_depend_on_the_picture(runs):
    _, _, answers = runs["logits"]
    (batch,) = answers[1].values()
    assert np.abs(batch[0] - batch[1]).max() > 20 * MODEL_TOLERANCE * np.abs(batch).max()


@pytest.mark.parametrize("what", ["outputs", "logits"])
def test_agrees_with_paddle(runs, what, each_isa, record_property):
    program, feeds, answers = runs[what]
    assert_varies(answers[:2])  # a detector may find nothing in the last, narrow one
    record_property("error", assert_agrees(proa.load(program), feeds, answers, MODEL_TOLERANCE))


def test_every_model_with_weights_has_a_case():
    assert {path.parent.name for path in MODELS.rglob("*.pdiparams")} <= CASES.keys()


def test_every_program_can_be_summarised():
    programs = [*MODELS.rglob("inference.json"), *MODELS.rglob("inference.pdmodel")]
    assert programs
    for program in programs:
        summary = json.loads(proa.inspect(program.parent, "json"))
        assert summary["inputs"] and summary["outputs"] and summary["weights"]["tensors"]
        assert bool(summary["problem"]) == bool(summary["unsupported"]), summary["problem"]
