"""The OCR pipeline's own logic, with models so simple that every answer is known.

The detector takes red for paper, so a bar with no red is a line. The recognizer reads a pixel's
blue as a class.
"""

import numpy as np
import onnx
import pytest
import yaml
from PIL import Image

import proa
from onnx_tools import parse, run_onnxruntime
from zoo import needs_models, with_weights

CHARACTERS = list("abc12()سلام中文")
LEVEL = 16  # of blue, from one class to the next


def save(folder, text, settings=None, **weights):
    folder.mkdir()
    onnx.save(parse(text, **weights), folder / "inference.onnx")
    if settings:
        (folder / "inference.yml").write_text(yaml.dump(settings, allow_unicode=True), "utf-8")
    return folder


def save_detector(folder, **post_process):
    text = "g (float[n,3,h,w] x) => (float[n,1,h,w] y) { z = Conv(x, redness) y = Sigmoid(z) }"
    settings = {"PostProcess": {"name": "DBPostProcess", **post_process}}
    return save(folder, text, settings, redness=np.float32([0, 0, -9]).reshape(1, 3, 1, 1))


def save_recognizer(folder, settings=None):
    text = """g (float[n,3,48,w] x) => (float[n,t,c] y) {
        steps = Conv<strides = [48, 8]>(x, probe)
        rows = Squeeze(steps, two)
        blues = Transpose<perm = [0, 2, 1]>(rows)
        products = MatMul(blues, slopes)
        logits = Add(products, biases)
        y = Softmax(logits) }"""
    probe = np.zeros((1, 3, 48, 8), np.float32)
    probe[0, 0, 24, 4] = 1
    blues = np.arange(len(CHARACTERS) + 2, dtype=np.float32) * LEVEL / 127.5 - 1
    weights = {"slopes": 2000 * blues[None], "biases": -1000 * blues**2}
    return save(folder, text, settings, probe=probe, two=np.int64([2]), **weights)


def listing(characters):
    return {"PostProcess": {"name": "CTCLabelDecode", "character_dict": characters}}


def stripes(text, width=16):
    """A line for that recognizer. An underscore is CTC's blank."""
    classes = [["_", *CHARACTERS, " "].index(character) for character in text]
    pixels = np.zeros((48, width * len(text), 3), np.uint8)
    pixels[..., 2] = np.repeat(classes, width) * LEVEL
    return pixels


@pytest.fixture(scope="module")
def det(tmp_path_factory):
    return save_detector(tmp_path_factory.mktemp("ocr") / "det")


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return save_recognizer(tmp_path_factory.mktemp("ocr") / "rec", listing(CHARACTERS))


# ---- Decoding ------------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("seen", "text", "words"),
    [
        ("_aab_b_c_", "abbc", ["abbc"]),
        (" ab 12 ", "ab 12", ["ab", "12"]),
        ("a中文12_", "a中文12", ["a", "中", "文", "12"]),
        ("مالس", "سلام", ["سلام"]),
        ("12 (ما) مالس", "سلام (ام) 12", ["سلام", "(ام)", "12"]),
        ("abc ما cba", "abc ام cba", ["abc", "ام", "cba"]),
    ],
)
def test_text_and_words(rec, seen, text, words):
    (line,) = proa.OCR(rec=rec)(stripes(seen), words=True).lines
    assert (line.text, [word.text for word in line.words]) == (text, words)
    assert line.score == pytest.approx(1, abs=1e-3)


def test_the_first_word_of_a_right_to_left_line_is_on_the_right(rec):
    (line,) = proa.OCR(rec=rec)(stripes("_ما مالس_"), words=True).lines
    spans = [(word.box[0][0], word.box[1][0]) for word in line.words]
    np.testing.assert_allclose(spans, [(64, 128), (16, 48)], atol=7)


@pytest.mark.parametrize("seed", range(8))
def test_the_pieces_of_a_long_line_join_up(rec, seed):
    chance = np.random.default_rng(seed)
    letters = chance.choice(
        list("aab12 " if seed % 2 else "a" + 40 * "_"), chance.integers(90, 500)
    )
    seen = "".join(f"{letter}_" for letter in ["c", *letters, "c"])
    assert proa.OCR(rec=rec)(stripes(seen)).text == seen.replace("_", "")


def test_a_device_reads_lines_of_one_width_in_a_batch(det, rec):
    pixels = np.full((448, 256, 3), 255, np.uint8)
    for row, text in enumerate(["abc12", "21cba", "a1", "ba2c1"]):
        line = stripes(text, 32)
        pixels[32 + 100 * row :, 32:][:48, : line.shape[1]] = line
    wanted = [line.text for line in proa.OCR(det, rec)(pixels).lines]
    assert len(set(wanted)) == 4
    assert [line.text for line in proa.OCR(det, rec, device="xpu-sim")(pixels).lines] == wanted


def test_a_line_with_no_text_is_dropped(rec):
    assert proa.OCR(rec=rec)(stripes("__ __")).lines == ()


# ---- Dictionaries and settings -------------------------------------------------------------------


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(CHARACTERS),
        "\ufeff" + "\r\n".join(CHARACTERS) + "\r\n\r\n",
        "\n".join([*CHARACTERS, " "]),
    ],
)
def test_a_dictionary_file_as_people_save_it(text, tmp_path):
    folder = save_recognizer(tmp_path / "rec")
    (folder / "KEYS.TXT").write_bytes(text.encode())
    (folder / "notes.txt").write_text("Trained on Tuesday.\n")
    assert proa.OCR(rec=folder)(stripes("a 文")).text == "a 文"


def test_a_named_dictionary_beats_the_settings(rec, tmp_path):
    (tmp_path / "keys").write_text("\n".join(["🇫🇷", *CHARACTERS[1:]]), "utf-8")
    assert proa.OCR(rec=rec, dictionary=tmp_path / "keys")(stripes("abc")).text == "🇫🇷bc"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "rec: this recognizer has no dictionary"),
        ({"a.txt": "\n".join(CHARACTERS[1:])}, r"a\.txt: .* it has 12 entries, not 13"),
        ({"a.txt": "\n".join([*CHARACTERS, "z"])}, "it has 14 entries, not 13"),
        ({"a.txt": "a\nb".encode("utf-16")}, "entry 1 is not UTF-8"),
        (dict.fromkeys(["a.txt", "b.txt"], "\n".join(CHARACTERS)), r"both .*a\.txt and .*b\.txt"),
        ({"inference.yml": yaml.dump(listing(["a"]))}, r"inference\.yml: .* does not fit"),
        ({"inference.yml": yaml.dump(listing([["a"]]))}, "entry 1 is not text"),
        ({"inference.yml": "a: [1\nb: 2"}, r"inference\.yml: line 2"),
        ({"inference.yml": "a: " + "[" * 10**6}, "nested too deeply"),
        ({"inference.yml": "a: *b"}, "no anchor"),
        ({"inference.yml": ""}, "no map of settings"),
        (
            {"inference.yml": "PreProcess: {transform_ops: [RecResizeImg: {image_shape: x}]}"},
            "3 num",
        ),
    ],
)
def test_bad_dictionaries_and_settings(files, message, tmp_path):
    folder = save_recognizer(tmp_path / "rec")
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(proa.Error, match=message):
        proa.OCR(rec=folder)


def test_a_model_in_the_wrong_stage_is_named(det, rec, tmp_path):
    with pytest.raises(proa.Error, match="not a text detector: its PostProcess is CTCLabelDecode"):
        proa.OCR(det=rec)
    with pytest.raises(proa.Error, match="not a page orientation classifier"):
        proa.OCR(det=det, page_orientation=det)
    with pytest.raises(proa.Error, match="bare: its output is not that of a text detector"):
        proa.OCR(det=save_recognizer(tmp_path / "bare"))
    with pytest.raises(proa.Error, match="not that of a page unwarper"):
        proa.OCR(det=det, unwarp=det)


@pytest.mark.parametrize(("key", "value"), [("box_type", "poly"), ("score_mode", "slow")])
def test_unsupported_detectors_are_refused_by_name(key, value, tmp_path):
    with pytest.raises(proa.UnsupportedError, match=f"{key} is '{value}'"):
        proa.OCR(det=save_detector(tmp_path / "det", **{key: value}))


# ---- Boxes and their order -----------------------------------------------------------------------


def draw(bars, width=1024, height=768):
    pixels = np.full((height, width, 3), 255, np.uint8)
    for x, y, length, thickness in bars:
        pixels[y : y + thickness, x : x + length] = 0
    return pixels


def middles(page):
    return np.reshape([np.mean(line.box, 0) for line in page.lines], (-1, 2))


def assert_in_order(page, bars):
    wanted = [(x + (length - 1) / 2, y + (thickness - 1) / 2) for x, y, length, thickness in bars]
    np.testing.assert_allclose(middles(page), wanted, atol=1)


def column(x, y, length, count, pitch=20):
    """A paragraph, whose last line is short."""
    return [(x, y + i * pitch, length // (3 if i == count - 1 else 1), 7) for i in range(count)]


def table(lefts, y, lengths, rows):
    return [
        (x, y + 22 * row + i % 2, length, 7)
        for row in range(rows)
        for i, (x, length) in enumerate(zip(lefts, lengths, strict=True))
    ]


TWO_COLUMNS = [*column(40, 200, 440, 10), *column(540, 200, 440, 8)]
LAYOUTS = {
    "columns under a title": [(300, 160, 400, 12), *TWO_COLUMNS],
    "columns out of step": [*column(40, 100, 440, 9), *column(540, 110, 440, 9)],
    "three columns": [bar for x in (40, 370, 700) for bar in column(x, 50, 280, 12)],
    "double spacing": [*column(40, 50, 440, 9, 44), *column(540, 50, 440, 9, 44)],
    "columns between paragraphs": [
        *column(40, 100, 940, 4),
        *TWO_COLUMNS,
        *column(40, 420, 940, 3),
    ],
    "a header and a footer": [(40, 140, 200, 7), (950, 140, 30, 7), *TWO_COLUMNS, (40, 450, 60, 7)],
    "a stamp in the margin": [(10, 120, 7, 300), (300, 160, 400, 12), *TWO_COLUMNS],
    "a table": table([40, 300, 500, 700], 50, [150, 40, 40, 60], 8),
    "a receipt": table([40, 700], 50, [400, 50], 8),
    "a table with long cells": table([40, 140, 560], 50, [40, 350, 350], 6),
    "a table above columns": [*table([40, 540, 800], 40, [300, 50, 50], 5), *TWO_COLUMNS],
    "a table beside prose": [
        *table([40, 200, 360], 205, [60] * 3, 6),
        *column(540, 200, 440, 14, 16),
    ],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_reading_order(det, name):
    assert_in_order(proa.OCR(det)(draw(LAYOUTS[name])), LAYOUTS[name])


@pytest.mark.parametrize("skew", [-6, 3])
@pytest.mark.parametrize("name", ["columns between paragraphs", "a table"])
def test_reading_order_on_a_skewed_page(det, name, skew):
    bars = [(x, y + 80, length, thickness) for x, y, length, thickness in LAYOUTS[name]]
    pixels = Image.fromarray(draw(bars)).rotate(skew, Image.Resampling.BILINEAR, fillcolor="white")
    cos, sin = np.cos(np.radians(skew)), np.sin(np.radians(skew))
    straight = (middles(proa.OCR(det)(pixels)) - (512, 384)) @ [[cos, sin], [-sin, cos]] + (
        512,
        384,
    )
    wanted = [(x + length / 2, y + thickness / 2) for x, y, length, thickness in bars]
    np.testing.assert_allclose(straight, wanted, atol=3)


def test_blocks_and_rows(det):
    bars = [*column(40, 40, 900, 3), *column(40, 120, 900, 2), *table([40, 300], 200, [50, 50], 2)]
    lines = proa.OCR(det)(draw(bars)).lines
    assert [line.block for line in lines] == [0, 0, 0, 1, 1, 2, 2, 2, 2]
    assert [line.row for line in lines] == [0, 1, 2, 3, 4, 5, 5, 6, 6]


def test_top_down_order_crosses_columns(det):
    page = proa.OCR(det)(draw(TWO_COLUMNS), order="top-down")
    assert_in_order(page, sorted(TWO_COLUMNS, key=lambda bar: (bar[1], bar[0])))


def test_top_down_order_takes_nearly_level_lines_from_the_left(det):
    bars = [(40, 56, 100, 7), (300, 50, 100, 7), (40, 90, 100, 7)]
    assert_in_order(proa.OCR(det)(draw(bars, 512, 128), order="top-down"), bars)


def test_right_to_left_columns_start_on_the_right(det, rec):
    bars = [*column(540, 200, 440, 8), *column(40, 200, 440, 8)]
    pixels = draw(bars)
    pixels[..., 2] = (CHARACTERS.index("س") + 1) * LEVEL
    assert_in_order(proa.OCR(det, rec)(pixels), bars)


def test_an_overfull_page_loses_no_line(det):
    bars = [(8 + 25 * x, 8 + 12 * y, 12, 5) for y in range(100) for x in range(40)]
    assert_in_order(proa.OCR(det)(draw(bars, height=1216)), bars)


def test_dilation_joins_what_nearly_touches(det, tmp_path):
    pixels = draw([(20, 20, 40, 8), (61, 20, 40, 8)], 128, 64)
    assert len(proa.OCR(det)(pixels).lines) == 2
    assert len(proa.OCR(save_detector(tmp_path / "det", use_dilation=True))(pixels).lines) == 1


@pytest.mark.parametrize("seed", range(12))
def test_tiles_give_the_boxes_of_the_whole(det, seed):
    chance = np.random.default_rng(seed)
    width, height = [(4096, 160), (160, 4096), (1504, 1504)][seed % 3]
    lows, highs = (0, 0, 4, 4), (width, height, width // 2, 24)
    pixels = draw(chance.integers(lows, highs, (chance.integers(1, 80), 4)), width, height)
    whole = proa.OCR(det)(pixels, pixel_budget=width * height)
    assert whole.lines
    assert proa.OCR(det)(pixels, pixel_budget=512 * 512) == whole


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1), (31, 33)])
def test_slivers(det, rec, shape):
    ocr = proa.OCR(det, rec)
    assert ocr(np.full((*shape, 3), 255, np.uint8)).lines == ()
    (line,) = ocr(np.full((*shape, 3), (0, 0, LEVEL), np.uint8), words=True).lines
    assert "a" in line.text
    np.testing.assert_array_equal([line.box[0], line.box[2]], [(0, 0), shape[::-1]])


@pytest.mark.parametrize(
    ("dpi", "orientation", "factors"),
    [
        ((204, 102), 1, (1, 2)),
        ((200, 400), 1, (2, 1)),
        ((204, 102), 6, (2, 1)),
        ((204, 196), 1, (1, 1)),
        ((300, 1), 1, (1, 1)),
    ],
)
def test_a_fax_is_read_stretched_with_boxes_in_its_own_pixels(
    det, dpi, orientation, factors, tmp_path
):
    path = tmp_path / "fax.tif"
    fax = Image.fromarray(draw([(40, 30, 100, 12), (60, 90, 24, 20)], 256, 128)).convert("1")
    fax.save(path, compression="group3", dpi=dpi, tiffinfo={274: orientation})
    upright = Image.fromarray(proa.read_image(path))
    size = tuple(np.multiply(upright.size, factors))
    ocr = proa.OCR(det)
    wanted = [line.box for line in ocr(upright.resize(size, Image.Resampling.BILINEAR)).lines]
    page = ocr(path)
    assert (page.width, page.height, len(wanted)) == (*upright.size, 2)
    np.testing.assert_array_equal([line.box for line in page.lines], np.divide(wanted, factors))
    with Image.open(path) as opened:
        assert ocr(opened).lines == page.lines


def test_the_longest_side(det):
    with pytest.raises(proa.InputError, match="limit of 1048576"):
        proa.OCR(det)(np.zeros((1, 2**20 + 1, 3), np.uint8))


# ---- Unwarping -----------------------------------------------------------------------------------


def test_boxes_lead_back_from_the_flat_page(det, tmp_path):
    text = """g (float[1,3,h,w] x) => (float[1,3,h,w] y) {
        sides = Shape<start = 2>(x)
        fine = Resize<mode = "linear", coordinate_transformation_mode = "align_corners",
                      axes = [2, 3]>(coarse, , , sides)
        grid = Transpose<perm = [0, 2, 3, 1]>(fine)
        y = GridSample<align_corners = 1>(x, grid) }"""
    x, y = np.meshgrid(*[np.linspace(-1, 1, 21, dtype=np.float32)] * 2)
    unwarper = save(
        tmp_path / "unwarp", text, coarse=np.stack([0.9 * x, 0.7 * y + 0.2 * x**2])[None]
    )
    columns, rows = np.meshgrid(np.linspace(-1, 1, 320), np.linspace(-1, 1, 256))
    curl = (rows - 0.2 * (columns / 0.9) ** 2) / 0.7
    pixels = draw([], 320, 256)
    pixels[(abs(columns) < 0.7) & (abs(abs(curl) - 0.4) < 0.04)] = 0

    feed = {"x": np.float32(pixels.transpose(2, 0, 1))[None]}
    (flat,) = run_onnxruntime(unwarper / "inference.onnx", [feed])
    wanted = proa.OCR(det)(flat["y"][0].transpose(1, 2, 0).round().astype(np.uint8))
    x, y = np.transpose(
        [line.box for line in wanted.lines] / np.array([319, 255]) * 2 - 1, (2, 0, 1)
    )
    boxes = (np.stack([0.9 * x, 0.7 * y + 0.2 * x**2], -1) + 1) / 2 * [319, 255]

    ocr = proa.OCR(det, unwarp=unwarper)
    assert len(boxes) == 2
    np.testing.assert_allclose([line.box for line in ocr(pixels).lines], boxes, atol=1)
    assert ocr(pixels, unwarp=False).lines == (), "a curled line fills too little of its box"


@needs_models
def test_the_grid_of_uvdoc_itself_is_found(det, tmp_path):
    with with_weights(None, "UVDoc", tmp_path) as program:
        (line,) = proa.OCR(det, unwarp=program)(np.zeros((64, 96, 3), np.uint8)).lines
    assert (np.array(line.box) >= 0).all() and (np.array(line.box) <= (96, 64)).all()
