"""Tiny models and data sets for the tests of training. `exporting.py` saves the models."""

import random
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from predict_models import IMAGENET, classifier_settings, write_folder

SIDE = 16
SHADES = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200), "grey": (99,) * 3}
CLASSIFIER_STEPS = [("ResizeImage", {"size": SIDE}), ("NormalizeImage", IMAGENET)]


def write_classifier_settings(folder, names):
    topk = {"topk": 1, "label_list": names}
    return write_folder(folder, None, classifier_settings(CLASSIFIER_STEPS, Topk=topk))


def write_patches(folder, names, count=24, row="{path} {number}"):
    """A list of noisy patches, which go round the named colours."""
    folder.mkdir(exist_ok=True)
    noise, rows = np.random.default_rng(0), []
    for i in range(count):
        number = i % len(names)
        pixels = SHADES[names[number]] + noise.integers(-40, 40, (SIDE, SIDE, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png")
        rows.append(row.format(path=f"{i}.png", number=number, name=names[number]) + "\n")
    (folder / "list.txt").write_text("".join(rows))
    return folder / "list.txt"


def patch_input(path):
    pixels = np.asarray(Image.open(path)) / 255
    normal = (pixels - IMAGENET["mean"]) / IMAGENET["std"]
    return normal.transpose(2, 0, 1)[None].astype(np.float32)


@cache
def _font():
    return ImageFont.truetype("DejaVuSerif-Italic.ttf", 22)


def write_lines(folder, count, alphabet="abcdefgh", height=32):
    """A list of words in a face that the line reader has not seen, at its own height."""
    folder.mkdir(exist_ok=True)
    dice, rows = random.Random(count), []
    for i in range(count):
        text = "".join(dice.choices(alphabet, k=dice.randint(2, 4)))
        image = Image.new("RGB", (8 * (int(_font().getlength(text)) // 8 + 2), height), "ivory")
        ImageDraw.Draw(image).text((4, 2), text, "navy", _font())
        image.save(folder / f"{i}.png")
        rows.append(f"{i}.png\t{text}\n")
    (folder / "list.txt").write_text("".join(rows), "utf-8")
    return folder / "list.txt"


def rows_of(path):
    rows = (row.split("\t") for row in path.read_text("utf-8").splitlines())
    return [(path.parent / image, text) for image, text in rows]


def line_input(path):
    pixels = np.asarray(Image.open(path), np.float32)[..., ::-1]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None]) / 127.5 - 1


def spell(scores, characters):
    steps = scores[0].argmax(1)
    return "".join(characters[c] for c in steps[np.diff(steps, prepend=0) != 0]).strip()
