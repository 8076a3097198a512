"""Files, bytes, arrays and PIL images, as the pipelines' images. Only arrays need NumPy."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import IO, TYPE_CHECKING, Any, Protocol, TypeAlias, cast

from _proa_command import find_pdfium
from proa import _native
from proa._errors import ArgumentError, InputError
from proa._settings import Path, encoded

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class SupportsPixels(Protocol):
    """A NumPy array or a PIL image."""

    @property
    def __array_interface__(self) -> Any: ...


Source: TypeAlias = Path | bytes | bytearray | memoryview | IO[bytes] | SupportsPixels


class Document:
    """The pages of one source. Those of a PIL image are a TIFF's frames, or just the current."""

    def __init__(
        self, source: Source, dpi: int = 0, max_pixels: int = 0, all_frames: bool = False
    ) -> None:
        self.path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else None
        self.page_count = 1
        self.read: Callable[[int], _native.Image]
        data = _contents(source)
        if self.path is not None or data is not None:
            name = b"<bytes>" if self.path is None else encoded(self.path)
            pdfium = find_pdfium()
            native, self.page_count = _native.open_document(name, data, max_pixels, dpi, pdfium)
            self.read = lambda index: _native.read_page(native, index)
        elif not _is_pil(source):
            self.read = lambda _: _from_array(source)
        elif all_frames and getattr(source, "format", None) == "TIFF":
            self.page_count = getattr(source, "n_frames", 1)
            self.read = lambda index: _from_pil(source, index)
        else:
            self.read = lambda _: _from_pil(source, None)

    def only_page(self, otherwise: str) -> "_native.Image":
        if self.page_count > 1:
            name = self.path or "<bytes>"
            raise InputError(f"{name}: there are {self.page_count} pages here; {otherwise}")
        return self.read(0)


def each_source(sources: Any) -> Iterator[Source]:
    """Takes apart lists and folders."""
    if isinstance(sources, str | os.PathLike):
        yield from map(os.fsdecode, _native.find_documents(encoded(sources)))
    elif isinstance(sources, bytes | bytearray | memoryview) or not isinstance(sources, Iterable):
        yield sources
    elif hasattr(sources, "read") or hasattr(sources, "shape"):  # its items are lines or rows
        yield cast(Source, sources)
    else:
        for source in sources:
            yield from each_source(source)


def read_image(
    source: Source, page: int | None = None, *, dpi: int = 0, max_pixels: int = 0
) -> "NDArray[np.uint8]":
    """The pixels that the pipelines see in a source: upright, and height x width x RGB.

    `page` counts from 1, and is needed only if there are several.
    """
    document = Document(source, dpi, max_pixels, all_frames=page is not None)
    if page is None:
        return as_array(document.only_page("say which"))
    if not 1 <= page <= document.page_count:
        raise ArgumentError(f"there is no page {page}; the last is {document.page_count}")
    return as_array(document.read(page - 1))


def as_array(image: "_native.Image") -> "NDArray[np.uint8]":
    import numpy as np

    pixels, width, height = _native.image_pixels(image)
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def _contents(source: Any) -> bytes | None:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if not hasattr(source, "read"):
        return None
    if hasattr(source, "encoding"):
        raise InputError("a file must be opened in binary mode")
    return bytes(source.read())


def _from_array(source: Any, pixel_aspect: float = 0) -> "_native.Image":
    import numpy as np

    array = np.asarray(source)
    if array.dtype.kind in "OUS":
        raise InputError(
            "an image is a path, bytes, a binary file, a PIL image or an array, "
            f"not {type(source).__name__}"
        )
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or not array.size:
        raise InputError(
            f"an image is height x width, with up to 4 channels last, not {np.shape(source)}"
        )
    if array.dtype == bool:
        array = array * np.uint8(255)
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise InputError(f"an image's array must be uint8, uint16 or bool, not {array.dtype}")
    dense: Any = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    height, width, channels = dense.shape
    return _native.convert_pixels(dense, width, height, channels, dense.itemsize == 2, pixel_aspect)


def _is_pil(source: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(source, pillow.Image)


def _pixel_aspect(image: Any, upright_width: int) -> float:
    """Pillow turns a TIFF as it loads it, and leaves its tags as they were."""
    width, x_resolution, y_resolution = 256, 282, 283
    tags = getattr(image, "tag_v2", {})
    across, down = tags.get(x_resolution), tags.get(y_resolution)
    if not (isinstance(across, Real) and isinstance(down, Real) and across and down):
        return 0
    aspect = float(across) / float(down)
    return aspect if tags[width] == upright_width else 1 / aspect


def _from_pil(image: Any, frame: int | None) -> "_native.Image":
    from PIL import ImageOps

    name = getattr(image, "filename", None) or "the PIL image"
    current = image.tell()
    try:
        image.seek(current if frame is None else frame)
        upright: Any = ImageOps.exif_transpose(image)
        aspect = _pixel_aspect(image, upright.width)
    except (OSError, EOFError, SyntaxError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error
    finally:
        if frame is not None:
            image.seek(current)
    if upright.mode == "F":
        raise InputError(f"{name}: an image of floating-point samples is not supported")
    if upright.mode.startswith("I"):
        return _from_array(upright.convert("I;16") if upright.mode == "I" else upright, aspect)
    has_alpha = upright.mode[-1] in "Aa" or "transparency" in upright.info
    mode = "RGBA" if has_alpha else "RGB"
    pixels = (upright if upright.mode == mode else upright.convert(mode)).tobytes()
    return _native.convert_pixels(pixels, upright.width, upright.height, len(mode), False, aspect)
