"""Trains the demo's text-line reader with Paddle, and writes line_reader/ and line.png."""

import argparse
import functools
import itertools
import math
import random
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import paddle
import yaml
from numpy.typing import NDArray
from paddle import nn
from PIL import Image, ImageDraw, ImageFont

# read_line.c relies on this order in place of parsing inference.yml.
DICTIONARY = [chr(code) for code in range(ord("!"), ord("~") + 1)]
BLANK = 0
CLASSES = ["", *DICTIONARY, " "]

HEIGHT = 32
BATCH_SIZE = 16
PEAK_LEARNING_RATE = 5e-3
TRAINING_SEED = 1
HELD_OUT_SEED = 2
HELD_OUT_LINES = 1000
SAMPLE_TEXT = "The ferry leaves pier 7 at 10:45."

FONTS = [
    *(f"DejaVu{face}{bold}" for face in ("Sans", "SansMono", "Serif") for bold in ("", "-Bold")),
    *(
        f"Liberation{face}-{weight}"
        for face in ("Sans", "Mono", "Serif")
        for weight in ("Regular", "Bold")
    ),
]
LETTERS_COMMONEST_FIRST = "etaoinshrdlcumwfgypbvkjxqz"
LETTER_WEIGHTS = [1 / (rank + 5) for rank in range(len(LETTERS_COMMONEST_FIRST))]

Floats = NDArray[np.float32]


def random_word(rng: random.Random) -> str:
    """Mostly shaped like prose, since only its neighbours tell l from I or O from 0."""
    kind = rng.random()
    if kind < 0.15:
        return "".join(rng.choices(DICTIONARY, k=rng.randint(1, 6)))
    if kind < 0.30:
        word = "".join(rng.choices(string.digits, k=rng.randint(1, 4)))
    else:
        word = "".join(rng.choices(LETTERS_COMMONEST_FIRST, LETTER_WEIGHTS, k=rng.randint(1, 8)))
        word = rng.choices([word, word.capitalize(), word.upper()], [6, 3, 1])[0]
    return word + rng.choice(".,:;!?") if rng.random() < 0.15 else word


def random_text(rng: random.Random, length: int) -> str:
    text = random_word(rng)
    while len(text) < length:
        text += " " + random_word(rng)
    return text[:length].rstrip()


@functools.cache
def load_font(name: str, size: int) -> ImageFont.FreeTypeFont:
    # The basic layout forms no ligatures, and is the same with or without libraqm.
    return ImageFont.truetype(f"{name}.ttf", size, layout_engine=ImageFont.Layout.BASIC)


def random_line(rng: random.Random, text: str, font_name: str) -> Image.Image:
    """Dark text on light paper, varied in size, position, width and colour."""
    font = load_font(font_name, rng.randint(22, 36))
    height = round(font.size * rng.uniform(1.1, 1.6))
    left, right = rng.randint(2, 16), rng.randint(2, 16)
    baseline = height / 2 + font.size * rng.uniform(0.2, 0.36)
    mask = Image.new("L", (left + round(font.getlength(text)) + right, height))
    ImageDraw.Draw(mask).text((left, baseline), text, fill=255, font=font, anchor="ls")

    width = round(mask.width * rng.uniform(0.9, 1.15))
    mask = mask.resize((width, height), Image.Resampling.BILINEAR)
    paper = tuple(min(255, rng.randint(180, 290)) for _ in range(3))
    ink = tuple(max(0, rng.randint(-30, 90)) for _ in range(3))
    image = Image.new("RGB", mask.size, paper)
    image.paste(ink, mask=mask)
    return image


def sample_line() -> Image.Image:
    font = load_font("DejaVuSans", 34)
    margin = 12
    image = Image.new("L", (round(font.getlength(SAMPLE_TEXT)) + 2 * margin, 48), "white")
    ImageDraw.Draw(image).text((margin, 34), SAMPLE_TEXT, fill="black", font=font, anchor="ls")
    return image


def overlaps(from_size: int, to_size: int) -> NDArray[np.float64]:
    """How much of each source pixel (row) lies under each scaled pixel, in 1/to_size of a pixel."""
    from_start = np.arange(from_size, dtype=np.float64)[:, None] * to_size
    to_start = np.arange(to_size, dtype=np.float64) * from_size
    end = np.minimum(from_start + to_size, to_start + from_size)
    return (end - np.maximum(from_start, to_start)).clip(min=0)


def make_input(image: Image.Image) -> Floats:
    """BGR planes in -1..1, scaled to HEIGHT by area. Must match make_input in read_line.c."""
    width = math.ceil(image.width * HEIGHT / image.height)
    bgr = np.asarray(image.convert("RGB")).transpose(2, 0, 1)[::-1].astype(np.float64, order="C")
    sums = overlaps(image.height, HEIGHT).T @ bgr @ overlaps(image.width, width)
    means = sums.astype(np.float32) / np.float32(image.width * image.height)
    return means / np.float32(127.5) - np.float32(1)


def to_batch(images: Sequence[Image.Image]) -> Floats:
    """Pads on the right with zeros, as PaddleOCR does."""
    lines = [make_input(image) for image in images]
    batch = np.zeros((len(lines), 3, HEIGHT, max(line.shape[2] for line in lines)), np.float32)
    for slot, line in zip(batch, lines, strict=True):
        slot[:, :, : line.shape[2]] = line
    return batch


def conv_block(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int],
    stride: tuple[int, int] = (1, 1),
    groups: int = 1,
) -> nn.Sequential:
    padding = [(size - 1) // 2 for size in kernel]
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, kernel, stride, padding, groups=groups, bias_attr=False),
        nn.BatchNorm2D(outputs),
        nn.ReLU(),
    )


class LineReader(nn.Layer):  # type: ignore[misc]  # mypy is set to skip Paddle
    """Folds the image into one row of W / 4 columns, mixes neighbours, and classifies each."""

    def __init__(self) -> None:
        super().__init__()
        channels = 96
        self.columns = nn.Sequential(
            conv_block(3, 16, (3, 3), (2, 2)),
            conv_block(16, 32, (3, 3), (2, 2)),
            conv_block(32, 48, (3, 3), (2, 1)),
            conv_block(48, 64, (3, 3), (2, 1)),
            conv_block(64, channels, (2, 1)),
        )
        self.mixers = nn.LayerList(
            nn.Sequential(
                conv_block(channels, channels, (1, 5), groups=channels),
                conv_block(channels, channels, (1, 1)),
            )
            for _ in range(2)
        )
        self.head = nn.Linear(channels, len(CLASSES))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        x = self.columns(x)
        for mixer in self.mixers:
            x = x + mixer(x)
        logits: paddle.Tensor = self.head(x.squeeze(2).transpose([0, 2, 1]))
        # The CTC loss applies its own softmax.
        return logits if self.training else nn.functional.softmax(logits)


def ctc_loss(logits: paddle.Tensor, texts: Sequence[str]) -> paddle.Tensor:
    labels = np.zeros((len(texts), max(map(len, texts))), np.int32)
    for row, text in zip(labels, texts, strict=True):
        row[: len(text)] = [CLASSES.index(character) for character in text]
    return nn.functional.ctc_loss(
        logits.transpose([1, 0, 2]),
        paddle.to_tensor(labels),
        paddle.full([len(texts)], logits.shape[1], "int64"),
        paddle.to_tensor([len(text) for text in texts], "int64"),
        blank=BLANK,
    )


def learning_rate(progress: float) -> float:
    warm_up = min(1, progress / 0.03)
    return PEAK_LEARNING_RATE * warm_up * (1 + math.cos(math.pi * progress)) / 2


def train(steps: int) -> LineReader:
    paddle.seed(TRAINING_SEED)
    rng = random.Random(TRAINING_SEED)
    model = LineReader()
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), weight_decay=0.05)
    for step in range(1, steps + 1):
        texts = [random_text(rng, 12) for _ in range(BATCH_SIZE)]
        images = [random_line(rng, text, rng.choice(FONTS)) for text in texts]
        loss = ctc_loss(model(paddle.to_tensor(to_batch(images))), texts)
        loss.backward()
        optimizer.set_lr(learning_rate(step / steps))
        optimizer.step()
        optimizer.clear_grad()
        if step % 100 == 0:
            print(f"step {step} of {steps}: loss {float(loss):.3f}", flush=True)
    return model


def export(model: LineReader, folder: Path) -> None:
    model.eval()
    spec = paddle.static.InputSpec([None, 3, HEIGHT, None], "float32", "x")
    paddle.jit.save(model, str(folder / "inference"), input_spec=[spec])
    # Only further training needs this file.
    (folder / "inference.pdiparams.info").unlink(missing_ok=True)
    config = {
        "Global": {"model_name": "line_reader"},
        "PreProcess": {
            "transform_ops": [
                {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}},
                {"RecResizeImg": {"image_shape": [3, HEIGHT, 320]}},
                {"KeepKeys": {"keep_keys": ["image"]}},
            ]
        },
        "PostProcess": {"name": "CTCLabelDecode", "character_dict": DICTIONARY},
    }
    (folder / "inference.yml").write_text(yaml.safe_dump(config, sort_keys=False))


class ExportedReader:
    """Reads lines with Paddle Inference, so that what is measured is the files on disk."""

    def __init__(self, folder: Path) -> None:
        config = paddle.inference.Config(
            str(folder / "inference.json"), str(folder / "inference.pdiparams")
        )
        config.disable_mkldnn()
        config.switch_ir_optim(False)
        config.disable_glog_info()
        self.predictor = paddle.inference.create_predictor(config)

    def read(self, image: Image.Image) -> str:
        self.predictor.get_input_handle("x").copy_from_cpu(to_batch([image]))
        self.predictor.run()
        output = self.predictor.get_output_handle(self.predictor.get_output_names()[0])
        best = output.copy_to_cpu()[0].argmax(axis=1)
        return "".join(CLASSES[index] for index, _ in itertools.groupby(best))


def edit_distance(first: str, second: str) -> int:
    above = list(range(len(second) + 1))
    for i, a in enumerate(first):
        row = [i + 1]
        for j, b in enumerate(second):
            row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
        above = row
    return above[-1]


def report_held_out_error(reader: ExportedReader) -> None:
    rng = random.Random(HELD_OUT_SEED)
    texts = [random_text(rng, rng.randint(10, 40)) for _ in range(HELD_OUT_LINES)]
    edits = [
        edit_distance(text, reader.read(random_line(rng, text, rng.choice(FONTS))))
        for text in texts
    ]
    characters = sum(map(len, texts))
    print(
        f"held out: {sum(edits)} edits in {characters} characters ({sum(edits) / characters:.2%}),"
        f" {edits.count(0)} of {len(texts)} lines exact"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=6000, help="batches to train on")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="where to write")
    arguments = parser.parse_args()

    folder = arguments.output / "line_reader"
    export(train(arguments.steps), folder)
    sample = sample_line()
    sample.save(arguments.output / "line.png", optimize=True)

    reader = ExportedReader(folder)
    report_held_out_error(reader)
    if (text := reader.read(sample)) != SAMPLE_TEXT:
        raise SystemExit(f"line.png reads as {text!r}, not {SAMPLE_TEXT!r}")


if __name__ == "__main__":
    main()
