"""What the models are fed."""

import random
import string
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Array = NDArray[Any]
Feed = dict[str, Array]

LINE_HEIGHT = 48


def printed_pages(count: int, height: int, width: int) -> Array:
    """Lines of print, in -1..1. On noise a detector gives zeros, which any engine gets right."""
    chance = random.Random(0)
    pages = np.empty((count, 3, height, width), np.float32)
    for index in range(count):
        page = Image.new("L", (width, height), "white")
        for top in range(0, height, LINE_HEIGHT):
            text = "".join(chance.choices(string.ascii_lowercase + "     ", k=width // 16))
            ImageDraw.Draw(page).text((4, top + 4), text, "black", font_size=32)
        pages[index] = np.asarray(page) / 127.5 - 1
    return pages


def pages(count: int, height: int, width: int) -> Feed:
    return {"x": printed_pages(count, height, width)}


def scene(side: int, *, with_shape: bool = False) -> Feed:
    """For PaddleDetection. The noise keeps blank places from having equal scores."""
    noise = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    feed = {
        "image": printed_pages(1, side, side) + noise,
        "scale_factor": np.ones((1, 2), np.float32),
    }
    return ({"im_shape": np.full((1, 2), side, np.float32)} if with_shape else {}) | feed


def tokens(batch: int, count: int) -> Feed:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, count))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }


def phonemes(count: int) -> Feed:
    """For Piper, which puts a 0 after each. Its two noise scales are 0, so that runs agree."""
    ids = np.zeros((1, 2 * count), np.int64)
    ids[0, ::2] = np.random.default_rng(0).integers(14, 39, count)
    return {
        "input": ids,
        "input_lengths": np.array([ids.size]),
        "scales": np.array([0, 1, 0], np.float32),
    }
