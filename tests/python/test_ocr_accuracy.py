"""The OCR pipeline with real models: beside PaddleOCR, and on pages whose text is known."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

import proa
from rendering import CJK, SAMPLES, Sheet, character_errors, font, sentence
from wheels import OCR_WHEEL, V4_WHEEL, v6_folder, wheel_file
from zoo import MODELS, PAGES, needs_models

LEAST_BUDGET = 512 * 512
BUDGET = 2_250_000
NO_ASCII = dict.fromkeys(range(128))


def folders(size):
    return {stage: v6_folder(size, stage) for stage in ("det", "rec")}


@pytest.fixture(scope="module")
def tiny():
    return proa.OCR(**folders("tiny"))


@pytest.fixture(scope="module")
def old_classifier():
    return wheel_file(OCR_WHEEL, "ppocrv5/cls/cls.onnx")


def texts(page):
    return [line.text for line in page.lines]


def letter():
    sheet = Sheet(420, 150)
    sheet.prose(15, 15, 390, 4)
    return sheet


def read_by_peer(peer, size, images, folder):
    paths = [folder / f"{i}.png" for i in range(len(images))]
    for pixels, path in zip(images, paths, strict=True):
        Image.fromarray(pixels).save(path, compress_level=1)
    return peer.read("paddleocr", paths, engine="onnxruntime", **folders(size))


# ---- Beside PaddleOCR ----------------------------------------------------------------------------


def share_of_boxes_that_match(size, images, answers):
    detector = proa.OCR(det=v6_folder(size, "det"))
    matches = total = 0
    for pixels, answer in zip(images, answers, strict=True):
        own = np.reshape([line.box for line in detector(pixels).lines], (-1, 1, 4, 2))
        theirs = np.reshape([box for *_, box in answer], (1, -1, 4, 2))
        matches += (np.abs(own - theirs).max((2, 3)) <= 1).any(1).sum()
        total += max(own.shape[0], theirs.shape[1])
    print(f"{size}: {matches} of {total} boxes match")
    return matches / total


def test_boxes_of_a_few_pages_are_paddleocrs(peer, tmp_path):
    images = [sample.render()[0] for sample in SAMPLES[::27]]
    answers = read_by_peer(peer, "tiny", images, tmp_path)
    assert share_of_boxes_that_match("tiny", images, answers) >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("size", ["tiny", "small"])
def test_rendered_pages_beside_paddleocr(peer, size, tmp_path):
    samples = SAMPLES[:: 1 if size == "tiny" else 3]
    samples = [sample for sample in samples if size != "tiny" or sample.language != "japanese"]
    images, truths = zip(*(sample.render() for sample in samples), strict=True)
    answers = read_by_peer(peer, size, images, tmp_path)
    assert share_of_boxes_that_match(size, images, answers) >= 0.99

    def errors(pages):
        return sum(map(character_errors, pages, truths))

    ocr = proa.OCR(**folders(size))
    theirs = errors([text for text, *_ in answer] for answer in answers)
    whole = [texts(ocr(pixels)) for pixels in images]
    tiled = [
        texts(ocr(pixels, pixel_budget=LEAST_BUDGET)) if pixels[..., 0].size > 200_000 else page
        for pixels, page in zip(images, whole, strict=True)
    ]
    print(f"{size}: {errors([] for _ in truths)} characters; PaddleOCR makes {theirs} errors,")
    print(f"and proa {errors(whole)}, or {errors(tiled)} with the least tiles")
    assert max(errors(whole), errors(tiled)) <= theirs


@pytest.mark.slow
@needs_models
@pytest.mark.parametrize("size", ["tiny", "small"])
def test_boxes_of_real_pages_are_paddleocrs(peer, size, tmp_path):
    paths = sorted(path for path in PAGES.iterdir() if path.suffix in (".png", ".jpg", ".tif"))
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    images = [pixels for pixels in images if pixels[..., 0].size < BUDGET]
    answers = read_by_peer(peer, size, images, tmp_path)
    assert share_of_boxes_that_match(size, images, answers) >= 0.99


# ---- With precision="fast" -----------------------------------------------------------------------


@pytest.mark.parametrize(
    ("size", "step"),
    [
        ("tiny", 31),
        pytest.param("tiny", 1, marks=pytest.mark.slow),
        pytest.param("small", 3, marks=pytest.mark.slow),
    ],
)
def test_fast_adds_under_one_error_in_a_thousand_characters(size, step):
    samples = [s for s in SAMPLES[::step] if size != "tiny" or s.language != "japanese"]
    images, truths = zip(*(sample.render() for sample in samples), strict=True)
    characters = sum(character_errors([], truth) for truth in truths)
    exact, fast = (
        sum(map(character_errors, (texts(ocr(pixels)) for pixels in images), truths))
        for ocr in (proa.OCR(**folders(size), precision=p) for p in ("fp32", "fast"))
    )
    print(f"{size}: {characters} characters; {exact} errors, or {fast} with fast")
    assert fast - exact <= characters / 1000


# ---- Lines and seams -----------------------------------------------------------------------------


def test_a_line_does_not_depend_on_threads_or_earlier_reads(tiny):
    pixels = letter().pixels(skew=2)
    tiny(np.tile(pixels, (1, 2, 1)))
    alone = proa.OCR(**folders("tiny"), threads=1)(pixels, words=True)
    assert texts(alone) == letter().lines
    assert tiny(pixels, words=True) == alone
    assert proa.OCR(**folders("tiny"), threads=5)(pixels, words=True) == alone


def test_a_line_reads_as_it_does_with_no_neighbours(tiny):
    sheet = letter()
    sheet.write(15, 128, "No. 7", 14)
    pixels, recognizer = sheet.pixels(), proa.OCR(rec=v6_folder("tiny", "rec"))
    upright = [line for line in tiny(pixels).lines if line.box[0][1] == line.box[1][1]]
    assert len(upright) >= 3
    for line in upright:
        (left, top), _, (right, bottom), _ = np.int64(line.box)
        (alone,) = recognizer(pixels[top : bottom + 1, left : right + 1]).lines
        assert (alone.text, alone.score) == (line.text, line.score)


def test_a_very_long_line_is_not_squeezed(tiny):
    sheet = Sheet(5000, 64)
    sheet.prose(20, 20, 4950, 1)
    (line,) = tiny(sheet.pixels()).lines
    assert len(line.text) > 450
    assert character_errors([line.text], sheet.lines) <= 2


@pytest.mark.parametrize(
    ("width", "height", "size", "skew"),
    [(500, 1500, 18, 0), (1900, 300, 20, 0), (800, 800, 16, 4), (700, 900, 90, 0)],
)
def test_no_line_is_lost_cut_or_doubled_at_a_seam(tiny, width, height, size, skew):
    sheet = Sheet(width, height, size)
    sheet.prose(20, 20, width - 40, int((height - 40) / size / 1.7), pitch=1.7)
    pixels = sheet.pixels(skew=skew)
    page = tiny(pixels, pixel_budget=LEAST_BUDGET)
    assert len(page.lines) == len(sheet.lines)
    for line, written in zip(page.lines, sheet.lines, strict=True):
        assert character_errors([line.text], [written]) <= 1 + len(written) // 50


@pytest.mark.parametrize(("size", "is_dark"), [(9, False), (11, False), (14, True)])
def test_a_tile_full_of_small_print_loses_no_line(size, is_dark):
    sheet = Sheet(800, 800, size)
    sheet.prose(70, 70, 660, int(550 / size), pitch=1.2)
    pixels = ~sheet.pixels() if is_dark else sheet.pixels()
    page = proa.OCR(det=v6_folder("tiny", "det"))(pixels, pixel_budget=LEAST_BUDGET)
    lengths = [font(sheet.face, size).getlength(line) for line in sheet.lines]
    found = [line.box[1][0] - line.box[0][0] for line in page.lines]
    np.testing.assert_allclose(found, lengths, atol=1.5 * size)


def test_faint_and_lone_text_on_grainy_paper_is_in_a_tile(tiny):
    sheet = Sheet(900, 700, 26)
    for x, y, text in [(40, 40, "Pier 42"), (600, 300, "Harbour"), (100, 620, "17")]:
        sheet.write(x, y, text)
    grain = np.random.default_rng(0).normal(0, 2, (700, 900, 1))
    pixels = np.uint8(200 + sheet.pixels() / 255 * 24 + grain)
    assert texts(tiny(pixels, pixel_budget=LEAST_BUDGET)) == sheet.lines


@pytest.mark.parametrize("size", [3, 5, 7])
def test_blots_in_the_margins_are_not_read(tiny, size):
    sheet = Sheet(500, 1500, 22)
    sheet.prose(20, 700, 460, 2)
    for x, y in [(100, 50), (380, 1440)]:
        ImageDraw.Draw(sheet.image).ellipse((x, y, x + size, y + size), "black")
    assert len(tiny(sheet.pixels(), pixel_budget=LEAST_BUDGET).lines) == 2


def test_letters_taller_than_a_tile(tiny):
    sheet = Sheet(2000, 1600, 600)
    sheet.write(60, 20, "SALE")
    sheet.write(60, 720, "Open")
    sheet.write(60, 1520, "Offers end on Friday", 30)
    assert texts(tiny(sheet.pixels())) == sheet.lines


def test_a_side_past_32767_is_read_at_full_resolution(tiny):
    sheet = Sheet(300, 40_000, 14)
    for y in (4, 9_000, 32_760, 39_975):
        sheet.write(10, y, f"The ferry leaves pier {y}")
    page = tiny(sheet.pixels())
    assert texts(page) == sheet.lines
    assert 39_965 < page.lines[-1].box[0][1] < 39_980


# ---- Orientation ---------------------------------------------------------------------------------


def turned_box(box, turns, width, height):
    """Where a box lies once np.rot90 has turned its image."""
    for _ in range(turns):
        box, width, height = [(y, width - x) for x, y in box], height, width
    return box


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("stage", ["page_orientation", "line_orientation"])
def test_a_turned_page_reads_the_same_with_boxes_on_the_input(tiny, old_classifier, stage, turns):
    page_classifier = wheel_file(OCR_WHEEL, "orientation/rapid_orientation.onnx")
    model = page_classifier if stage == "page_orientation" else old_classifier
    sheet = Sheet(352, 256)
    sheet.prose(15, 15, 320, 8)
    upright = tiny(sheet.pixels(), words=True)
    page = proa.OCR(**folders("tiny"), **{stage: model})(
        np.rot90(sheet.pixels(), turns), words=True
    )
    assert page.angle == -90 * turns % 360
    assert texts(page) == sheet.lines
    assert not any(line.vertical for line in page.lines)
    for line, wanted in zip(page.lines, upright.lines, strict=True):
        for got, box in ((line.box, wanted.box), (line.words[-1].box, wanted.words[-1].box)):
            corners = np.array(turned_box(box, turns, 352, 256))
            if stage == "page_orientation":
                np.testing.assert_allclose(got, corners, atol=0.01)
            else:  # the detector saw the page turned, and drew other boxes around the same text
                distances = np.linalg.norm(np.array(got)[:, None] - corners, axis=2)
                assert distances.argmin(1).tolist() == [0, 1, 2, 3]


def test_one_line_upside_down(old_classifier):
    sheet = letter()
    pixels = sheet.pixels().copy()
    pixels[40:70] = np.rot90(pixels[40:70], 2)
    page = proa.OCR(**folders("tiny"), line_orientation=old_classifier)(pixels)
    assert (page.angle, texts(page)) == (0, sheet.lines)
    assert page.lines[1].box[0][0] > page.lines[1].box[1][0]


@pytest.mark.parametrize("turns", [0, 2])
def test_numbers_that_lie_against_the_rest_of_the_page(old_classifier, turns):
    """Upside down they still read well, as 986T and 66'6T$. And 89 must not become 68."""
    sheet = Sheet(420, 256)
    sheet.prose(15, 12, 390, 4, pitch=30 / 18)
    for i, number in enumerate(["89", "9898", "1986", "$19.99"], 4):
        sheet.write(15, 12 + 30 * i, number)
    pixels = sheet.pixels().copy()
    for top in (188, 218):
        pixels[top : top + 30] = np.rot90(pixels[top : top + 30], 2)
    page = proa.OCR(**folders("tiny"), line_orientation=old_classifier)(np.rot90(pixels, turns))
    assert texts(page) == sheet.lines


def test_a_narrow_digit_is_not_taken_for_a_vertical_line():
    sheet = Sheet(24, 44, 32)
    sheet.write(2, 3, "1")
    assert proa.OCR(rec=v6_folder("tiny", "rec"))(sheet.pixels()).text == "1"


def test_vertical_writing_is_read_from_the_right(tiny):
    sheet, columns = Sheet(220, 330, 24, CJK), []
    for x in (170, 120, 70, 20):
        columns.append(sentence(sheet.chance, "chinese", font(CJK, 24), 280).translate(NO_ASCII))
        for i, character in enumerate(columns[-1]):
            sheet.write(x, 10 + 26 * i, character)
    page = tiny(sheet.pixels(), words=True)
    assert (page.angle, texts(page)) == (0, columns)
    assert all(line.vertical for line in page.lines)
    for i, word in enumerate(page.lines[0].words):
        np.testing.assert_allclose(np.mean(word.box, 0), (182, 28 + 26 * i), atol=7)


def test_word_boxes_lie_on_their_words(tiny):
    sheet, words = Sheet(420, 60, 22), ["Twelve", "crates", "of", "lemons,", "96.50"]
    sheet.write(15, 15, " ".join(words))
    (line,) = tiny(sheet.pixels(), words=True).lines
    assert [word.text for word in line.words] == words
    measure = font(sheet.face, 22).getlength
    for i, word in enumerate(line.words):
        right = 15 + measure(" ".join(words[: i + 1]))
        wanted = right - measure(words[i]), right
        np.testing.assert_allclose([word.box[0][0], word.box[1][0]], wanted, atol=8)


@needs_models
@pytest.mark.parametrize("name", ["rotated-90", "rotated-180"])
def test_a_real_turned_page_needs_only_the_line_classifier(name):
    ocr = proa.OCR(**folders("tiny"), line_orientation=MODELS / "PP-LCNet_x0_25_textline_ori")
    page = ocr(PAGES / f"{name}.png")
    assert page.text.split() == (PAGES / f"{name}.txt").read_text().split()
    assert page.angle == int(name[8:])


@needs_models
@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("chinese-vertical-woodblock.png", "有許是是 是非不得 已取之時"),
        ("table-of-numbers.jpg", "Methods FPS SegLink 70.0 86.0 77.0 8.9 PixelLink 73.2 12.31"),
        (
            "chinese-paper-with-tables.jpg",
            "1.3.2 向下的方法则 格进行合并 各有不同 Shigarov 93.64 Long 98.0 Zhong 88.3 94.6 96.84"
            " 基于单元格检测 识别深度 framework Prasad 对于无线",
        ),
    ],
)
def test_real_pages_come_in_reading_order(tiny, name, phrases):
    text = tiny(PAGES / name).text
    for phrase in phrases.split():
        _, found, text = text.partition(phrase)
        assert found, phrase


# ---- Folders of each age -------------------------------------------------------------------------


def test_onnx_files_with_the_dictionary_in_their_metadata():
    det, rec = (wheel_file(V4_WHEEL, f"ch_PP-OCRv4_{stage}_infer.onnx") for stage in ("det", "rec"))
    sheet = Sheet(260, 60, 24, CJK)
    sheet.write(15, 10, "北京大学图书馆2027")
    assert texts(proa.OCR(det, rec)(sheet.pixels())) == sheet.lines


@needs_models
@pytest.mark.parametrize(
    ("det", "rec", "line"),
    [
        ("ch_PP-OCRv3_det", "ch_PP-OCRv4_rec", "ch_ppocr_mobile_v2.0_cls"),
        ("PP-OCRv5_mobile_det", "PP-OCRv5_mobile_rec", "PP-LCNet_x0_25_textline_ori"),
    ],
)
def test_paddle_folders_under_any_name(det, rec, line, tmp_path):
    renamed = shutil.copytree(MODELS / det, tmp_path / "モデル 1")
    ocr = proa.OCR(renamed, MODELS / rec, line_orientation=MODELS / line)
    sheet = Sheet(260, 60, 24, CJK)
    sheet.write(15, 10, "北京大学图书馆2027")
    assert texts(ocr(np.rot90(sheet.pixels(), 2))) == sheet.lines
