"""Real Paddle programs and pages, which are too large to keep in the repository."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from project import ROOT
from seeding import pir_weights, write_weights

SHARED = Path(os.environ.get("PROA_SHARED", ROOT.parent / "shared"))
MODELS, PAGES = SHARED / "models", SHARED / "pages"

needs_models = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there are no models in {MODELS}")

WHOLE_PAGES = ["chinese-advert.jpg", "table-of-numbers.jpg", "japanese-list.jpg"]
LINES = ["chinese-tiny-image.png", "chinese-long-strip.jpg", "arabic-line.png"]

# These come without weights. With these gains for filters, and then for matrices, their activations
# neither vanish nor blow up.
GAINS = {
    "PP-OCRv5_server_det": (1.0,),
    "PP-OCRv5_server_rec": (1.8,),
    "ch_PP-OCRv4_det": (1.7,),
    "UVDoc": (0.85,),
    "picodet_lcnet_x1_0_fgd_layout": (2.4,),
    "ch_ppstructure_mobile_v2.0_SLANet": (2.3, 6),
    "exported/PP-OCRv6_tiny_det": (1.2,),
    "exported/PP-OCRv6_small_det": (1.2,),
    "exported/PP-OCRv6_medium_det": (1.1,),
    "exported/PP-OCRv6_small_rec": (1.4,),
    "exported/PP-OCRv6_medium_rec": (1.4,),
    "exported/PicoDet": (2.2,),
    "exported/PP-YOLOE+": (2.6,),
    "exported/RT-DETR-L": (1.9, 2),
    "exported/Mask-RT-DETR": (1.7,),
    "exported/SLANet_plus": (2.3, 6),
    "exported/SLANeXt_wired": (2, 4),
    "exported/PP-FormulaNet_plus-S": (1.9, 2),
}


def batch_of(pictures, count, height, width):
    images = [Image.open(PAGES / pictures[i % len(pictures)]).convert("RGB") for i in range(count)]
    pixels = np.stack([image.resize((width, height)) for image in images])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / 127.5 - 1


def programs():
    return [*MODELS.rglob("inference.json"), *MODELS.rglob("inference.pdmodel")]


@contextlib.contextmanager
def with_weights(paddle, name, folder):
    """A copy of a program, beside its weights or else seeded ones."""
    original = next(path for path in programs() if path.parent == MODELS / name)
    program = folder / original.name
    program.write_bytes(original.read_bytes())
    weights = program.with_suffix(".pdiparams")
    if name in GAINS:
        listed = (pir_weights if program.suffix == ".json" else paddle.legacy_weights)(program)
        write_weights(listed, weights, *GAINS[name])
    else:
        weights.symlink_to(original.with_suffix(".pdiparams"))
    yield program
    weights.unlink()
