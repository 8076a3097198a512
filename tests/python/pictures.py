"""Pages of known text, and the files that they can be saved as."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont

ORIENTATION = 0x0112


def page_of(*lines, size=(360, 120), ink="black", paper="white", mode="RGB"):
    page = Image.new(mode, size, paper)
    font = ImageFont.load_default(26)
    for number, line in enumerate(lines):
        ImageDraw.Draw(page).text((14, 14 + 46 * number), line, ink, font)
    return page


def noise(height=37, width=53, *channels, dtype=np.uint8):
    top = np.iinfo(dtype).max
    return np.random.default_rng(0).integers(0, top, (height, width, *channels), dtype, True)


def saved(image, format, *more_pages, **options):
    if more_pages:
        options |= {"save_all": True, "append_images": more_pages}
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif_of(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif.tobytes()


def tiff_of(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(array, interlaced=False, claimed_size=None):
    """Pillow writes neither 16-bit colour nor interlacing."""
    height, width, channels = array.shape
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if interlaced else [(0, 0, 1, 1)]
    wide = array.astype(array.dtype.newbyteorder(">"))
    rows = [b"\0" + row.tobytes() for y, x, dy, dx in passes for row in wide[y::dy, x::dx]]
    kind = (8 * array.itemsize, [0, 4, 2, 6][channels - 1], 0, 0, interlaced)
    header = struct.pack(">2I5B", *(claimed_size or (width, height)), *kind)
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(b"".join(rows)), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(png_chunk, chunks, chunks.values()))


def pdf_of(*texts, size=(180, 60), page="", trailer="", padding=0, deflate=None):
    """A page of typeset text for each of `texts`, with `padding` bytes more in its contents.

    `deflate` is a function that compresses those.
    """
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    kids = " ".join(f"{3 + 2 * i} 0 R" for i in range(len(texts)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>"]
    objects.append(f"<< /Type /Pages /Count {len(texts)} /Kids [{kids}] >>")
    for text in texts:
        contents = f"0 0 0.6 rg BT /F 14 Tf 10 25 Td ({text}) Tj ET" + " " * padding
        coding = "/Filter [/FlateDecode] " if deflate else ""
        contents = deflate(contents.encode()).decode("latin-1") if deflate else contents
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {size[0]} {size[1]}] {page} "
            f"/Resources {font} /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< {coding}/Length {len(contents)} >>\nstream\n{contents}\nendstream")
    file, table = bytearray(b"%PDF-1.4\n"), "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n".encode("latin-1")
    count = len(objects) + 1
    end = f"xref\n0 {count}\n{table}trailer\n<< /Size {count} /Root 1 0 R {trailer} >>\n"
    return bytes(file) + f"{end}startxref\n{len(file)}\n%%EOF\n".encode()


def encrypted_pdf():
    keys = f"/O <{'12' * 32}> /U <{'34' * 32}>"
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 {keys} >> /ID [<56> <56>]"
    return pdf_of("Secret", trailer=lock)


def run_length_bmp(width, height, bits, codes):
    """With 16 colours."""
    palette = noise(16, 4).tobytes()
    header = struct.pack("<I2i2H6I", 40, width, height, 1, bits, 8 // bits, len(codes), 0, 0, 16, 0)
    start = 14 + len(header) + len(palette)
    return b"BM" + struct.pack("<3I", start + len(codes), 0, start) + header + palette + codes


def each_encoding(image):
    """An opaque RGB image in each kind of file that Pillow can both write and read."""
    grey, palette = image.convert("L"), image.quantize(200)
    bits = image.convert("1", dither=Image.Dither.NONE)
    planes = np.asarray(image).transpose(2, 0, 1)
    return {
        "baseline.jpg": saved(image, "JPEG", quality=90),
        "progressive.jpg": saved(image, "JPEG", quality=90, progressive=True),
        "unsampled.jpg": saved(image, "JPEG", quality=90, subsampling=0),
        "rgb.jpg": saved(image, "JPEG", quality=90, keep_rgb=True),
        "grey.jpg": saved(grey, "JPEG", quality=90),
        "cmyk.jpg": saved(inked(image), "JPEG", quality=90),
        "rgb.png": saved(image, "PNG"),
        "opaque.png": saved(image.convert("RGBA"), "PNG"),
        "grey.png": saved(grey, "PNG"),
        "palette.png": saved(palette, "PNG"),
        "16-colours.png": saved(image.quantize(16), "PNG", bits=4),
        "1-bit.png": saved(bits, "PNG"),
        "interlaced.png": png_of(np.asarray(image), interlaced=True),
        "raw.tif": saved(image, "TIFF"),
        "lzw.tif": saved(image, "TIFF", compression="tiff_lzw"),
        "jpeg.tif": saved(image, "TIFF", compression="jpeg", quality=90),
        "packbits.tif": saved(grey, "TIFF", compression="packbits"),
        "palette.tif": saved(palette, "TIFF", compression="tiff_adobe_deflate"),
        "fax.tif": saved(bits, "TIFF", compression="group4"),
        "big.tif": saved(image, "TIFF", big_tiff=True),
        "tiled.tif": tiff_of(np.asarray(image), tile=(16, 32), compression="zlib"),
        "planes.tif": tiff_of(planes, photometric="rgb", planarconfig="separate"),
        "inverted.tif": tiff_of(255 - np.asarray(grey), photometric="miniswhite", byteorder=">"),
        "lossy.webp": saved(image, "WEBP", quality=90),
        "lossless.webp": saved(image, "WEBP", lossless=True),
        "rgb.bmp": saved(image, "BMP"),
        "palette.bmp": saved(palette, "BMP"),
        "1-bit.bmp": saved(bits, "BMP"),
    }


def inked(image):
    """In CMYK, with all that can be printed in black ink so printed."""
    light = np.asarray(image, float)
    brightest = light.max(2, keepdims=True)
    inks = np.dstack([255 - 255 * light / brightest.clip(1), 255 - brightest])
    return Image.frombytes("CMYK", image.size, inks.round().astype(np.uint8).tobytes())
