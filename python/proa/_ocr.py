"""Reading the text in images and PDFs."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict

from proa import _native
from proa._errors import ArgumentError, Error, FileError, InputError, UnsupportedError
from proa._files import Reloadable, Stamps, lasting_name
from proa._images import Document, Source, each_source
from proa._settings import Names, Path, Placement, Precision, encoded, joined, limits

if TYPE_CHECKING:
    from typing_extensions import Unpack

Point: TypeAlias = tuple[float, float]
Box: TypeAlias = tuple[Point, Point, Point, Point]  # clockwise from the text's own top left
Stage: TypeAlias = Path | bool | None  # a model, the default one, none, or as the others imply


class Word(NamedTuple):
    text: str
    score: float
    box: Box


class Line(NamedTuple):
    """`block` rises at each paragraph, column or table. Lines side by side share a `row`."""

    text: str
    score: float
    box: Box
    block: int
    row: int
    vertical: bool
    words: tuple[Word, ...]


class Page(NamedTuple):
    """`angle` is the anticlockwise turn that sets the image upright. `number` counts from 1."""

    text: str
    lines: tuple[Line, ...]
    width: int
    height: int
    angle: int
    path: str | None
    number: int


class Options(TypedDict, total=False):
    """For a number, 0 or None takes the default."""

    words: bool
    order: Literal["reading", "top-down"]
    pixel_threshold: float | None
    box_threshold: float | None
    unclip_ratio: float | None
    min_score: float | None
    min_side: int | None
    max_side: int | None
    pixel_budget: int | None
    dpi: int | None
    max_pixels: int | None


class CallOptions(Options, total=False):
    """False leaves out a stage that the OCR has."""

    page_orientation: bool
    line_orientation: bool
    unwarp: bool


_STAGES = ("page_orientation", "line_orientation", "unwarp")
_NUMBERS = ("pixel_threshold", "box_threshold", "unclip_ratio", "min_score")
_SIZES = ("min_side", "max_side", "pixel_budget")


class OCR(Reloadable):
    """Reads text. Any number of threads may call it at once, and it pickles as its settings.

    With no `det` or `rec`, the official models of this `size` and `lang` are downloaded on first
    use. With either, nothing is, and only the stages that are given run. A stage takes a model's
    folder, True for the official model, or False. `options` are the defaults of every call.
    """

    def __init__(
        self,
        det: Stage = None,
        rec: Stage = None,
        device: str = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
        *,
        size: Literal["tiny", "small", "medium"] | None = None,
        lang: str | None = None,
        page_orientation: Stage = None,
        line_orientation: Stage = None,
        unwarp: Stage = None,
        dictionary: Path | None = None,
        engine: str | None = None,
        placement: Placement = "auto",
        cpu_ops: Names = (),
        max_memory: int | None = None,
        timeout: float | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        self._options = _checked(options, Options)
        self._models = (
            *map(_model_name, (det, rec, page_orientation, line_orientation, unwarp)),
            None if dictionary is None else os.path.abspath(encoded(dictionary)),
            *(size, lang, device, threads or 0, precision, engine, placement, joined(cpu_ops)),
            *limits(max_memory, timeout),
        )
        self._load()

    def _load(self) -> None:
        self._stamps = Stamps(path for path in self._models if isinstance(path, bytes))
        self._native, runs = _native.create_ocr(*self._models)
        self._stages = [stage for stage, is_run in zip(_STAGES, runs, strict=True) if is_run]

    def __call__(self, image: Source, **options: "Unpack[CallOptions]") -> Page:
        """Reads one page: a path, bytes, a binary file, a PIL image or an array in RGB order."""
        chosen = self._for_call(options)
        document = _open(image, chosen, all_frames=False)
        return self._read(document.only_page("use ocr.pages"), document.path, 1, chosen)

    def pages(
        self,
        sources: Source | Iterable[Source],
        on_error: Callable[[Error], object] | None = None,
        **options: "Unpack[CallOptions]",
    ) -> Iterator[Page]:
        """Reads each page of a file, a folder or a list of them, as it is asked for.

        A file or page that cannot be read raises, unless there is an `on_error` to be told of it.
        """
        return self._pages(sources, on_error, self._for_call(options))

    def _for_call(self, options: CallOptions) -> dict[str, Any]:
        chosen = self._options | _checked(options, CallOptions)
        for stage in _STAGES:
            if chosen.get(stage) and stage not in self._stages:
                raise ArgumentError(f"this OCR has no model for {stage}; OCR() takes one")
        return chosen

    def _pages(
        self, sources: object, on_error: Callable[[Error], object] | None, options: dict[str, Any]
    ) -> Iterator[Page]:
        for source in each_source(sources):
            if document := _attempt(partial(_open, source, options, all_frames=True), on_error):
                for index in range(document.page_count):
                    if image := _attempt(partial(document.read, index), on_error):
                        yield self._read(image, document.path, index + 1, options)

    def _read(
        self, image: "_native.Image", path: str | None, number: int, options: dict[str, Any]
    ) -> Page:
        settings = (
            *(options.get(stage, True) for stage in _STAGES),
            options.get("words", False),
            options.get("order") == "top-down",
            *(options.get(name) or 0 for name in _NUMBERS + _SIZES),
        )
        text, found, width, height, angle = _native.read_text(self._native, image, settings)
        lines = tuple(Line(*line, tuple(map(Word._make, words))) for line, words in found)
        return Page(text, lines, width, height, angle, path, number)


def _model_name(stage: Stage) -> bytes | None:
    if stage is None or isinstance(stage, bool):
        return {None: None, True: b"default", False: b"none"}[stage]
    return lasting_name(encoded(stage))


def _checked(options: Any, known: type) -> dict[str, Any]:
    for name, value in options.items():
        if name not in known.__annotations__:
            names = ", ".join(known.__annotations__)
            raise ArgumentError(f"there is no option {name!r}; there are {names}")
        if name in _STAGES and not isinstance(value, bool):
            raise ArgumentError(f"in a call, {name} is True or False; OCR() takes its model")
    if options.get("order", "reading") not in ("reading", "top-down"):
        raise ArgumentError(f"the order is 'reading' or 'top-down', not {options['order']!r}")
    return dict(options)


def _open(source: Source, options: dict[str, Any], all_frames: bool) -> Document:
    return Document(source, options.get("dpi") or 0, options.get("max_pixels") or 0, all_frames)


def _attempt(step: Callable[[], Any], on_error: Callable[[Error], object] | None) -> Any:
    try:
        return step()
    except (FileError, InputError, UnsupportedError) as error:
        if on_error is None:
            raise
        on_error(error)
        return None
