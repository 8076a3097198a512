"""Teaches PP-OCRv5's mobile recognizer to read a 14-segment display. `make demo-train` runs this.

It renders lines in the DSEG typeface, trains on some with the default settings, and reads others
before and after. Then Paddle runs the saved folder, and must give what proa gives.
"""

import argparse
import random
import string
import sys
import time
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import proa

FONTS = sorted(Path("/usr/share/fonts/truetype/dseg").glob("DSEG14Classic-*.ttf"))
TRAINING_LINES, HELD_OUT_LINES = 800, 200
HEIGHT, LEAST_WIDTH = 48, 320  # of the recognizer's input, as PaddleOCR makes it

Floats = NDArray[np.float32]


def invent_text(dice: random.Random) -> str:
    """Such as "KW 407.2". The letters are random, so that no word can be learnt by heart."""
    word = "".join(dice.choices(string.ascii_uppercase, k=dice.randint(2, 4)))
    number = f"{dice.uniform(-99, 999):.{dice.randint(0, 1)}f}"
    return " ".join(dice.sample([word, number], 2))


def render(text: str, dice: random.Random) -> Image.Image:
    font = ImageFont.truetype(dice.choice(FONTS), dice.randint(22, 36))
    shown = text.replace(" ", "  ")  # this typeface's space is a quarter of a cell
    left, top, right, bottom = font.getbbox(shown)
    x, y = dice.randint(4, 12), dice.randint(5, 12)
    dark = tuple(dice.randint(0, 70) for _ in range(3))
    light = tuple(dice.randint(150, 255) for _ in range(3))
    ink, ground = dice.sample([dark, light], 2)
    image = Image.new("RGB", (int(right - left) + 2 * x, int(bottom - top) + 2 * y), ground)
    ImageDraw.Draw(image).text((x - left, y - top), shown, ink, font)
    return image.filter(ImageFilter.GaussianBlur(dice.uniform(0, 1)))


def write_list(folder: Path, name: str, count: int) -> Path:
    """A label list as PaddleOCR has them: a path, a tab and the text."""
    dice, rows = random.Random(name), []
    (folder / name).mkdir(parents=True)
    for number in range(count):
        text, path = invent_text(dice), f"{name}/{number}.png"
        render(text, dice).save(folder / path)
        rows.append(f"{path}\t{text}\n")
    (folder / f"{name}.txt").write_text("".join(rows))
    return folder / f"{name}.txt"


def prepare(path: Path) -> Floats:
    image = Image.open(path)
    width = -(-image.width * HEIGHT // image.height)
    pixels = np.asarray(image.resize((width, HEIGHT), Image.Resampling.BILINEAR), np.float32)
    line = np.zeros((1, 3, HEIGHT, max(width, LEAST_WIDTH)), np.float32)
    line[0, :, :, :width] = pixels[..., ::-1].transpose(2, 0, 1) / 127.5 - 1
    return line


def count_edits(a: str, b: str) -> int:
    costs = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        diagonal, costs[0] = costs[0], i
        for j, y in enumerate(b, 1):
            diagonal, costs[j] = costs[j], min(diagonal + (x != y), costs[j] + 1, costs[j - 1] + 1)
    return costs[-1]


def count_errors(folder: Path, lines: list[tuple[Floats, str]]) -> int:
    settings = yaml.load((folder / "inference.yml").read_text("utf-8"), yaml.BaseLoader)
    characters = ["", *settings["PostProcess"]["character_dict"], " "]
    model, edits, wrong = proa.load(folder), 0, 0
    for line, text in lines:
        steps = np.asarray(model(line))[0].argmax(1)
        read = "".join(characters[c] for c in steps[np.diff(steps, prepend=0) != 0]).strip()
        edits += count_edits(read, text)
        wrong += read != text
    size = sum(len(text) for _, text in lines)
    print(f"{folder.name}: {edits} edits in {size} characters; {wrong} of {len(lines)} lines wrong")
    return edits


def difference_from_paddle(folder: Path, lines: list[Floats]) -> float:
    from paddle import inference

    config = inference.Config(str(folder / "inference.json"), str(folder / "inference.pdiparams"))
    config.disable_glog_info()
    config.disable_onednn()
    theirs, ours = inference.create_predictor(config), proa.load(folder)
    differences = []
    for line in lines:
        theirs.get_input_handle(theirs.get_input_names()[0]).copy_from_cpu(line)
        theirs.run()
        expected = theirs.get_output_handle(theirs.get_output_names()[0]).copy_to_cpu()
        differences.append(np.abs(ours(line) - expected).max())
    return float(np.max(differences))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of PP-OCRv5_mobile_rec")
    parser.add_argument("folder", type=Path, help="for the images and the new model")
    arguments = parser.parse_args()
    folder, tuned = arguments.folder, arguments.folder / "tuned"
    if not FONTS:
        sys.exit("the typeface is missing; install fonts-dseg")
    if folder.exists():
        sys.exit(f"{folder} is there already")
    data = write_list(folder, "train", TRAINING_LINES)
    held_out = write_list(folder, "held-out", HELD_OUT_LINES)

    start = time.monotonic()
    proa.train(arguments.model, data, tuned, epochs=3)
    print(f"Training took {time.monotonic() - start:.0f} s. Its curve is {tuned / 'loss.png'}")

    rows = [row.split("\t") for row in held_out.read_text().splitlines()]
    lines = [(prepare(folder / path), text) for path, text in rows]
    before, after = count_errors(arguments.model, lines), count_errors(tuned, lines)
    difference = difference_from_paddle(tuned, [line for line, _ in lines[:10]])
    print(f"Paddle's probabilities differ from proa's by at most {difference:.1e}")
    if not (after <= before / 2 and difference < 1e-3):
        sys.exit("the errors were not halved, or Paddle disagrees")


if __name__ == "__main__":
    main()
