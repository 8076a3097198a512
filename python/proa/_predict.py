"""Classifying images and finding objects in them, as a model's inference.yml describes."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from proa import _native
from proa._errors import ArgumentError, InputError
from proa._files import Reloadable, Stamps, lasting_name
from proa._images import Document, Source, each_source
from proa._settings import Path, Precision, Target, encoded, gather

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Item(NamedTuple):
    """A class that an image belongs to, or an object in it. Only an object has a place."""

    class_id: int
    label: str
    score: float
    box: tuple[float, float, float, float] | None = None  # left, top, right and bottom
    corners: tuple[tuple[float, float], ...] | None = None  # of that box, or of a slanted one in it


class Prediction(NamedTuple):
    """What was found in one image: the best first, or in reading order if the model gives one."""

    items: tuple[Item, ...]
    width: int
    height: int
    path: str | None  # of the file, if there was one
    number: int  # of the page in it, from 1


class Predictor(Reloadable):
    """A classifier, a detector or a layout model. Any number of threads may call it at once."""

    def __init__(
        self,
        path: Path,
        device: str = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
        **target: "Unpack[Target]",
    ) -> None:
        """The arguments are as in `load`. The inference.yml lies beside the program."""
        self._options = gather(device, threads, precision, (), target)
        self._path = lasting_name(encoded(path))
        self._load()

    def _load(self) -> None:
        self._stamps = Stamps([self._path])
        self._native = _native.create_predictor(_native.locate(self._path), self._options)

    def __call__(
        self,
        image: Source,
        *,
        top: int | None = None,
        threshold: float | None = None,
        draw: Path | None = None,
    ) -> Prediction:
        """Keeps the `top` best items that score above `threshold`; the inference.yml has defaults.

        `draw` names a PNG file to write, which is the image with the items on it.
        """
        settings, document = _settings(top, threshold), Document(image)
        return self._predict(document.only_page("use pages()"), document, 1, settings, draw)

    def pages(
        self,
        sources: Source | Iterable[Source],
        *,
        top: int | None = None,
        threshold: float | None = None,
        dpi: int = 0,
        max_pixels: int = 0,
    ) -> Iterator[Prediction]:
        """Goes through each page of a file, a folder or a list of them."""
        settings = _settings(top, threshold)
        for source in each_source(sources):
            document = Document(source, dpi, max_pixels, all_frames=True)
            for index in range(document.page_count):
                yield self._predict(document.read(index), document, index + 1, settings, None)

    def _predict(
        self,
        image: "_native.Image",
        document: Document,
        number: int,
        settings: tuple[int, float],
        draw: Path | None,
    ) -> Prediction:
        picture = None if draw is None else encoded(draw)
        try:
            items, width, height = _native.predict(self._native, image, *settings, picture)
        except InputError as error:
            raise InputError(f"{document.path or 'the image'}: {error}") from None
        found = tuple(Item(*fields) for fields in items)
        return Prediction(found, width, height, document.path, number)


def _settings(top: int | None, threshold: float | None) -> tuple[int, float]:
    if top is not None and top < 1:
        raise ArgumentError(f"top must be at least 1, not {top}")
    if threshold is not None and not 0 <= threshold <= 1:
        raise ArgumentError(f"threshold must be from 0 to 1, not {threshold}")
    return min(top or 0, 2**31 - 1), -1 if threshold is None else threshold
