"""proa.OCR as an interface, and the real files that other engines fail to read."""

import io
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import proa
from pictures import exif_of, page_of, pdf_of, saved
from project import BUILD, LINE_READER, ROOT, execute
from wheels import v6_folder
from zoo import PAGES

PAGE = page_of("Invoice 42", "Total 17")
TEXT = "Invoice 42\nTotal 17"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="module")
def folders():
    return v6_folder("tiny", "det"), v6_folder("tiny", "rec")


@pytest.fixture(scope="module")
def ocr(folders):
    return proa.OCR(*folders)


def test_each_source_gives_the_same_page(ocr, tmp_path):
    data = saved(PAGE.rotate(90, expand=True), "PNG", exif=exif_of(6))
    (path := tmp_path / "scan.png").write_bytes(data)
    page = ocr(np.asarray(PAGE))
    assert page[:1] + page[2:] == (TEXT, 360, 120, 0, None, 1)
    for source in (data, io.BytesIO(data), Image.open(path), np.asarray(PAGE.convert("L"))):
        assert ocr(source) == page
    assert ocr(path) == ocr(str(path)) == page._replace(path=str(path))


def test_a_box_lies_around_its_ink(ocr):
    image = page_of("Invoice 42")
    [line] = ocr(image).lines
    rows, columns = np.nonzero(np.asarray(image)[..., 0] < 128)
    ink = [(columns.min(), rows.min()), (columns.max(), rows.min())]
    ink += [(columns.max(), rows.max()), (columns.min(), rows.max())]
    assert np.abs(np.subtract(line.box, ink)).max() < 10
    assert line.score > 0.9


@pytest.mark.parametrize("ink", ["black", "white"])
def test_text_on_transparency(ocr, ink):
    clear = (0, 0, 0, 0) if ink == "black" else (255, 255, 255, 0)
    image = page_of("Invoice 42", "Total 17", mode="RGBA", ink=ink, paper=clear)
    assert ocr(saved(image, "PNG")).text == TEXT


def test_options_do_not_outlive_their_call(ocr, folders):
    before = ocr(PAGE)
    assert [word.text for word in ocr(PAGE, words=True).lines[0].words] == ["Invoice", "42"]
    assert ocr(PAGE, min_score=1).lines == ()
    assert ocr(PAGE, box_threshold=0.999).lines == ()
    assert ocr(PAGE, unclip_ratio=3).lines[0].box[0] < before.lines[0].box[0]
    assert ocr(pdf_of("One"), dpi=72).width == 180
    assert ocr(PAGE) == before

    with_words = proa.OCR(*folders, words=True)
    assert with_words(PAGE, words=False) == before
    assert with_words(PAGE).lines[0].words


@pytest.mark.parametrize(
    ("options", "mention"),
    [
        ({"word": True}, "words"),
        ({"order": "up"}, "top-down"),
        ({"unwarp": "UVDoc"}, "True or False"),
        ({"page_orientation": True}, "has no model"),
        ({"min_score": -1}, "score"),
    ],
)
def test_bad_options(ocr, options, mention):
    with pytest.raises(proa.ArgumentError, match=mention):
        ocr(PAGE, **options)


def test_pages_of_files_folders_and_lists(ocr, tmp_path):
    tiff = saved(page_of("One"), "TIFF", page_of("Two"))
    (tmp_path / "a.pdf").write_bytes(pdf_of("Alpha", "Beta"))
    (tmp_path / "b.png").write_bytes(b"damaged")
    (tmp_path / "c.tif").write_bytes(tiff)
    errors = []
    pages = ocr.pages([tmp_path, Image.open(io.BytesIO(tiff)), PAGE], on_error=errors.append)
    assert [(os.path.basename(page.path or ""), page.number, page.text) for page in pages] == [
        *[("a.pdf", 1, "Alpha"), ("a.pdf", 2, "Beta"), ("c.tif", 1, "One"), ("c.tif", 2, "Two")],
        *[("", 1, "One"), ("", 2, "Two"), ("", 1, TEXT)],
    ]
    assert ["b.png" in str(error) for error in errors] == [True]

    pages = ocr.pages(tmp_path)
    assert [next(pages).text, next(pages).text] == ["Alpha", "Beta"]
    with pytest.raises(proa.InputError, match=r"b\.png"):
        next(pages)
    with pytest.raises(proa.InputError, match=r"2 pages here; use ocr\.pages"):
        ocr(tiff)


def test_many_threads_with_options_of_their_own(ocr):
    calls = [(pdf_of(f"Order {100 + n}"), n % 2 == 0) for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        pages = list(pool.map(lambda call: ocr(call[0], words=call[1]), calls))
    assert [(page.text, bool(page.lines[0].words)) for page in pages] == [
        (f"Order {100 + n}", n % 2 == 0) for n in range(16)
    ]


def test_ctrl_c_stops_a_long_read(ocr):
    """The timer's thread can send the signal only because the GIL is free."""
    endless = np.tile(np.asarray(PAGE), (100, 8, 1))
    start = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        ocr(endless)
    assert time.process_time() - start < 1.5 * len(os.sched_getaffinity(0))
    assert ocr(PAGE).text == TEXT


def test_a_pickle_holds_the_settings_and_works_from_any_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    data = pickle.dumps(proa.OCR(rec="examples/line_reader", words=True))
    monkeypatch.chdir(tmp_path)
    page = pickle.loads(data)(ROOT / "examples" / "line.png")
    assert len(data) < 1000
    assert page.lines[0].words[1].text == "ferry"
    assert pickle.loads(pickle.dumps(page)) == page


def test_reading_a_file_imports_and_opens_nothing_heavy():
    code = (
        "import proa, sys; print(proa.OCR(rec=sys.argv[1])(sys.argv[2]).text);"
        "print(*sys.modules, open('/proc/self/maps').read())"
    )
    said = execute(sys.executable, "-c", code, LINE_READER, ROOT / "examples" / "line.png").stdout
    assert said.startswith("The ferry") and "libjpeg" in said
    assert [
        name for name in ("numpy", "dataclasses", "libtiff", "libcurl", "pdfium") if name in said
    ] == []


def test_the_c_example(folders, tmp_path):
    (path := tmp_path / "scan.tif").write_bytes(saved(PAGE, "TIFF", page_of("End")))
    assert execute(BUILD / "bin" / "read_pages", *folders, path).stdout == f"{TEXT}\nEnd\n"


@pytest.mark.skipif(not PAGES.is_dir(), reason=f"there are no pages in {PAGES}")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("transparent-black-text.png", "我是中国人"),
        ("transparent-white-text.png", "我是中国"),
        ("exif-upside-down.jpg", "我是中国人"),
        ("chinese-tiny-image.png", "中国网络空间安全"),
        ("map-cmyk.jpg", "BAIONA"),
        ("map-palette.png", "BAIONA"),
    ],
)
def test_real_files_that_others_find_no_text_in(ocr, name, text):
    page = ocr(PAGES / name)
    assert text in page.text
    assert ocr((PAGES / name).read_bytes()).lines == page.lines
    assert ocr(Image.open(PAGES / name)).lines == page.lines


@pytest.mark.skipif(not PAGES.is_dir(), reason=f"there are no pages in {PAGES}")
def test_a_palette_scan_is_not_read_as_its_indices(ocr):
    pixels = proa.read_image(path := PAGES / "english-brochure-300dpi.png")
    assert np.array_equal(pixels, Image.open(path).convert("RGB"))
    assert "LinnSequencer" in ocr(pixels[:400]).text
