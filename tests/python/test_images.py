"""Decoding files, with Pillow and pypdfium2 as the oracles."""

import io
import os
import struct
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import proa
from pictures import (
    each_encoding,
    encrypted_pdf,
    exif_of,
    inked,
    noise,
    page_of,
    pdf_of,
    png_of,
    run_length_bmp,
    saved,
    tiff_of,
)
from project import execute
from zoo import PAGES

NOISE = Image.fromarray(noise(37, 53, 3))
FILES = each_encoding(NOISE)
EVERY_FILE = FILES | {"text.pdf": pdf_of("One"), "scan.pdf": saved(NOISE, "PDF")}


def opened(data):
    return Image.open(io.BytesIO(data))


def by_pillow(data):
    return np.asarray(ImageOps.exif_transpose(opened(data)).convert("RGB"))


def refusal(source, *arguments, **options):
    with pytest.raises(proa.InputError) as caught:
        proa.read_image(source, *arguments, **options)
    return str(caught.value)


# ---- Formats


@pytest.mark.parametrize("name", FILES)
def test_each_encoding_from_each_source(name, tmp_path):
    data = FILES[name]
    path = tmp_path / "сканы 1.pdf"  # the name plays no part
    path.write_bytes(data)
    for source in (path, str(path), data, bytearray(data), io.BytesIO(data), opened(data)):
        assert_array_equal(proa.read_image(source), by_pillow(data))


def test_cmyk_tiff():
    data = saved(inked(NOISE), "TIFF")
    assert_allclose(proa.read_image(data), by_pillow(data).astype(int), atol=1)  # it rounds down


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation(format, orientation):
    data = saved(Image.fromarray(noise(70, 131, 3)), format, exif=exif_of(orientation))
    assert proa.read_image(data).shape[:2] == ((131, 70) if orientation > 4 else (70, 131))
    assert_array_equal(proa.read_image(data), by_pillow(data))
    assert_array_equal(proa.read_image(opened(data)), by_pillow(data))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_tiff_orientation(mode, orientation):
    image = NOISE.convert(mode)
    expected = by_pillow(saved(image, "PNG", exif=exif_of(orientation)))
    data = saved(image, "TIFF", exif=exif_of(orientation))
    assert_array_equal(proa.read_image(data), expected)
    assert_array_equal(proa.read_image(opened(data)), expected)


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_16_bit_samples_keep_their_highest_bits(channels, bits):
    wide = noise(37, 53, channels, dtype=np.uint16) >> (16 - bits)
    expected = np.broadcast_to(wide >> (bits - 8), (37, 53, 3))
    sources = [wide, wide.astype(">u2"), png_of(wide), tiff_of(wide.squeeze(), byteorder=">")]
    sources.append(tiff_of(wide.squeeze(), tile=(16, 16)))
    if channels == 1:
        sources += [opened(png_of(wide)), Image.fromarray(wide[..., 0].astype(np.int32))]
    for source in sources:
        assert_array_equal(proa.read_image(source), expected)


@pytest.mark.parametrize(
    ("inks", "backdrop"),
    [([0], 255), ([150], 255), ([255], 0), ([220], 0), ([0, 255], 128)],
)
def test_text_on_transparency_gets_a_backdrop_that_shows_it(inks, backdrop):
    alpha = np.asarray(page_of("Dark", "Light", mode="L", ink=255, paper=0))
    grey = np.repeat(np.uint8(inks), alpha.size // len(inks)).reshape(alpha.shape)
    grey = np.where(alpha, grey, noise(*alpha.shape))  # what cannot be seen plays no part
    pixels = np.dstack([grey, grey, grey, alpha])
    image = Image.fromarray(pixels)
    paper = Image.new("RGBA", image.size, (backdrop,) * 3)
    expected = np.asarray(Image.alpha_composite(paper, image).convert("RGB"))
    for source in [
        *(pixels, pixels[..., 2:], image, image.convert("LA"), png_of(pixels * np.uint16(257))),
        *(saved(image, format, lossless=True) for format in ("PNG", "TIFF", "WEBP", "BMP")),
        *(saved(image.convert("LA"), format) for format in ("PNG", "TIFF")),
    ]:
        assert_array_equal(proa.read_image(source), expected)

    weighted = np.asarray(image.convert("RGBa"))
    premultiplied = tiff_of(weighted, photometric="rgb", extrasamples=["assocalpha"])
    assert_allclose(proa.read_image(premultiplied), expected.astype(int), atol=1)


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_transparent_colour(mode):
    marks = noise() > 200
    image = Image.fromarray(marks * np.uint8(10)).convert(mode)
    data = saved(image, "PNG", transparency=(0, 0, 0) if mode == "RGB" else 0)
    for source in (data, opened(data)):
        assert_array_equal(proa.read_image(source)[..., 1], np.where(marks, 10, 255))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("seed", range(4))
def test_run_length_bmp(bits, seed):
    chance, codes, width = np.random.default_rng(seed), b"", 60
    for _ in range(20):
        x = 0
        while x < width:
            count = min(2 * chance.integers(1, 9), width - x)
            values = chance.integers(0, 256 if bits == 4 else 16, count * bits // 8, np.uint8)
            if count > 2 and chance.random() < 0.5:
                codes += bytes([0, count, *values]) + bytes(len(values) % 2)
            else:
                codes += bytes([count, values[0]])
            x += count
        codes += bytes(2)
    data = run_length_bmp(width, 20, bits, codes + b"\0\1")
    assert_array_equal(proa.read_image(data), by_pillow(data))
    for lost in range(5, len(codes), 37):
        assert "ends early" in refusal(data[:-lost])


def test_jumps_and_odd_counts_in_a_run_length_bmp():
    data = run_length_bmp(5, 3, 4, bytes([0, 3, 0x12, 0x30, 0, 2, 0, 1, 3, 0x45, 0, 1]))
    indices = [[0, 0, 0, 0, 0], [0, 0, 0, 4, 5], [1, 2, 3, 0, 0]]
    assert_array_equal(proa.read_image(data), noise(16, 4)[:, 2::-1][indices])


def test_tiff_pages_leave_out_thumbnails():
    pages = [noise(20, 30, 3), noise(31, 17), noise(9, 9, 3)]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        for page in pages:
            writer.write(page)
            writer.write(page[::4, ::4], subfiletype=1)
    for number in (3, 1, 2):
        expected = proa.read_image(pages[number - 1])
        assert_array_equal(proa.read_image(file.getvalue(), number), expected)
    assert "3 pages" in refusal(file.getvalue())
    with pytest.raises(proa.ArgumentError, match="no page 4"):
        proa.read_image(file.getvalue(), 4)


def test_pages_of_a_pil_image():
    image = opened(saved(NOISE, "TIFF", NOISE.rotate(180)))
    assert_array_equal(proa.read_image(image, 2), NOISE.rotate(180))
    assert_array_equal(proa.read_image(image), NOISE)


@pytest.mark.parametrize("dpi", [0, 100])
@pytest.mark.parametrize(
    "data",
    [pdf_of("One", "Two", page="/Rotate 90"), saved(page_of("One"), "PDF", NOISE)],
    ids=["typeset", "scanned"],
)
def test_pdf(data, dpi):
    for number, page in enumerate(pypdfium2.PdfDocument(data), 1):
        expected = page.render((dpi or 144) / 72).to_pil().convert("RGB")
        assert np.ptp(expected) > 200
        assert_array_equal(proa.read_image(data, number, dpi=dpi), expected)


def test_bytes_around_a_file_do_no_harm():
    for name in ("baseline.jpg", "rgb.png", "lzw.tif", "lossy.webp", "rgb.bmp", "text.pdf"):
        data = EVERY_FILE[name]
        before = b"\xef\xbb\xbf\r\n" if name == "text.pdf" else b""
        assert_array_equal(proa.read_image(before + data + bytes(5000)), proa.read_image(data))


@pytest.mark.skipif(not PAGES.is_dir(), reason=f"there are no pages in {PAGES}")
def test_real_pages():
    for path in sorted({*PAGES.glob("*.jpg"), *PAGES.glob("map*"), *PAGES.glob("euro*.tif")}):
        assert_array_equal(proa.read_image(path), by_pillow(path.read_bytes()), path.name)


def test_threads_decode_at_once():
    files = [*EVERY_FILE.values()] * 8
    with ThreadPoolExecutor(8) as pool:
        for data, pixels in zip(files, pool.map(proa.read_image, files), strict=True):
            assert_array_equal(pixels, proa.read_image(data))


# ---- Arrays


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, -1, 2]), st.booleans())
def test_arrays_of_any_layout(height, width, step, is_grey):
    pixels = np.asfortranarray(noise(height, width, 3))[::step, ::step, ::-1]
    pixels = pixels[..., 0] if is_grey else pixels
    assert_array_equal(proa.read_image(pixels), Image.fromarray(pixels).convert("RGB"))


def test_a_mask_is_black_and_white():
    assert_array_equal(proa.read_image(noise() > 99)[..., 2], 255 * (noise() > 99))


@pytest.mark.parametrize(
    ("source", "mention"),
    [
        (np.zeros((4, 4, 3), np.float32), "float32"),
        (np.zeros((3, 40, 40), np.uint8), "(3, 40, 40)"),
        (np.zeros((0, 4), np.uint8), "(0, 4)"),
        (None, "NoneType"),
        (io.StringIO(), "binary"),
        (Image.new("F", (4, 4)), "floating-point"),
        (opened(FILES["baseline.jpg"][:900]), "truncated"),
    ],
)
def test_what_is_no_image(source, mention):
    assert mention in refusal(source)


# ---- Bad files


@pytest.mark.parametrize("name", EVERY_FILE)
def test_a_file_that_was_cut_short_is_never_half_read(name):
    data = EVERY_FILE[name]
    whole = proa.read_image(data)
    for length in [*range(0, len(data), len(data) // 61), *range(len(data) - 30, len(data))]:
        try:
            assert_array_equal(proa.read_image(data[:length]), whole, f"at {length}")
            assert length > 0.9 * len(data)  # it lost only padding
        except proa.InputError as error:
            assert str(error).startswith("<bytes>: ")


@pytest.mark.parametrize(
    "name", ["baseline.jpg", "progressive.jpg", "rgb.png", "lzw.tif", "fax.tif", "tiled.tif"]
)
def test_a_hole_in_the_pixels(name):
    data = bytearray(FILES[name])
    middle, marks = len(data) // 2, b"\xff\xd0" if name.endswith("jpg") else b"\0\0"
    data[middle : middle + 40] = marks * 20
    assert "is damaged" in refusal(data)


def test_a_jpeg_may_be_padded_or_lack_its_end_marker_but_not_have_data_left_over():
    data = FILES["baseline.jpg"]
    for end in (b"", b"abc\xff\xd9", bytes(999) + b"\xff\xd9"):
        assert_array_equal(proa.read_image(data[:-2] + end), by_pillow(data))
    assert "is damaged" in refusal(data[:900] + bytes(400) + data[1300:])


def test_a_scanned_pdf_with_a_hole_in_one_page():
    data = saved(NOISE, "PDF", NOISE)
    hole = data.index(b"\xff\xda") + 200
    data = data[:hole] + bytes(300) + data[hole + 300 :]
    assert "page 1: this PDF file is damaged" in refusal(data, 1)
    assert np.ptp(proa.read_image(data, 2)) > 200


def test_damage_anywhere_in_the_compressed_contents_of_a_pdf_page():
    whole = pdf_of("One", "Two", deflate=zlib.compress)
    start, end = whole.index(b"stream\n") + 7, whole.index(b"\nendstream")
    for at in range(start, end - 8):
        data = whole[:at] + bytes([whole[at] ^ 0x24]) + whole[at + 1 :]
        assert "page 1: this PDF file is damaged" in refusal(data, 1)
    assert_array_equal(proa.read_image(data, 2), proa.read_image(pdf_of("Two")))


def test_a_pdf_writer_may_leave_compressed_data_unfinished():
    def flushed(contents):
        compressor = zlib.compressobj()
        return compressor.compress(contents) + compressor.flush(zlib.Z_SYNC_FLUSH)

    for deflate in (flushed, lambda contents: zlib.compress(contents)[:-4]):
        data = pdf_of("One", deflate=deflate)
        assert_array_equal(proa.read_image(data), proa.read_image(pdf_of("One")))


def test_a_blank_pdf_page_is_trusted_only_in_a_sound_file():
    assert np.ptp(proa.read_image(pdf_of(""))) == 0
    moved = pdf_of("One", "Two").replace(b"(One) Tj", b"(One) Q Q Q lost")
    assert "page 1: this PDF file is damaged" in refusal(moved, 1)
    assert_array_equal(proa.read_image(moved, 2), proa.read_image(pdf_of("Two")))


def test_a_scanner_may_overstate_the_height_of_a_jpeg_in_a_pdf():
    data = bytearray(EVERY_FILE["scan.pdf"])
    struct.pack_into(">H", data, data.index(b"\xff\xc0") + 5, 999)
    assert_array_equal(
        proa.read_image(data), pypdfium2.PdfDocument(bytes(data))[0].render(2).to_pil()
    )


def test_a_tiff_that_lost_its_last_page():
    data = saved(NOISE, "TIFF", NOISE, NOISE, compression="tiff_lzw")
    assert "is damaged" in refusal(data[: len(data) * 5 // 6], 1)


@pytest.mark.parametrize(
    ("data", "mention"),
    [
        (b"", "empty"),
        (b"BMW and other cars", "not a JPEG, PNG, TIFF, WebP, BMP or PDF"),
        (saved(NOISE, "GIF"), "GIF is not supported"),
        (saved(NOISE, "WEBP", NOISE.rotate(90)), "animated"),
        (tiff_of(noise().astype(np.float32)), "floating-point"),
        (FILES["palette.bmp"][:30] + b"\4" + FILES["palette.bmp"][31:], "BMP's compression"),
        (run_length_bmp(4, 1, 8, bytes([4, 16, 0, 1])), "a run is wrong"),
        (run_length_bmp(4, 1, 8, bytes([4, 1, 0, 0, 4, 1])), "a run is wrong"),
        (encrypted_pdf(), "encrypted"),
        (b"%PDF-1.4\n%%EOF", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_cause(data, mention, tmp_path):
    (path := tmp_path / "page.png").write_bytes(data)
    assert refusal(path).startswith(f"{path}: ")
    assert mention in refusal(path)


def test_a_missing_file():
    with pytest.raises(proa.FileError, match=r"nowhere\.png: No such file"):
        proa.read_image("nowhere.png")


@pytest.mark.parametrize("name", EVERY_FILE)
def test_the_pixel_limit_is_exact(name):
    height, width, _ = proa.read_image(EVERY_FILE[name]).shape
    proa.read_image(EVERY_FILE[name], max_pixels=width * height)
    message = refusal(EVERY_FILE[name], max_pixels=width * height - 1)
    assert f"{width}x{height} is past the limit of {width * height - 1} pixels" in message


def test_huge_claims_are_refused_by_default():
    jpeg, bmp = bytearray(FILES["baseline.jpg"]), bytearray(FILES["rgb.bmp"])
    struct.pack_into(">2H", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    struct.pack_into("<2i", bmp, 18, 2**31 - 1, -(2**31))
    png = png_of(noise(4, 4, 3), claimed_size=(2**31 - 1, 2**31 - 1))
    for data in (jpeg, bmp, png, pdf_of("Poster", size=(14400, 14400))):
        assert "past the limit of 250000000 pixels" in refusal(data)


def test_a_pdf_without_pdfium(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf_of("One"))
    code = "import proa; proa.read_image('a.pdf')"
    absent = os.environ | {"PROA_PDFIUM": str(tmp_path / "libpdfium.so")}
    done = execute(sys.executable, "-c", code, status=1, cwd=tmp_path, env=absent)
    assert "UnsupportedError: a.pdf: reading a PDF needs PDFium" in done.stderr
    assert "pip install 'proa[pdf]'" in done.stderr
