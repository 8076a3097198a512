"""Fine-tuning a text recognizer or an image classifier. docs/training.md is the guide."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from proa import _native
from proa._errors import ArgumentError
from proa._settings import Names, Path, Precision, Target, encoded, gather, joined

if TYPE_CHECKING:
    from typing_extensions import Unpack

_METHODS = ("adamw", "sgd")  # in the order of proa_method


class Score(NamedTuple):
    """How well a model did on some images."""

    loss: float  # the mean for an image
    accuracy: float  # the share of lines that are read exactly, or of classes that are right
    error_rate: float  # edits for each character of the labels, or the share of wrong classes


class Epoch(NamedTuple):
    """A pass over the training images. A score is None if there were no images for it."""

    training: Score | None  # of its batches, as each was met
    validation: Score | None  # at its end


class Training(NamedTuple):
    """A run that has finished."""

    history: tuple[Epoch, ...]  # the model as it came, and then each epoch
    steps: int
    training_rows: int
    validation_rows: int
    classes: int
    new_classes: int
    trained_weights: int
    frozen_weights: int


def train(
    model: Path,
    data: Path,
    output: Path,
    *,
    validation: Path | None = None,
    validation_share: float = 0.1,
    images: Path | None = None,
    dictionary: Path | None = None,
    classes: Path | None = None,
    add_classes: bool = False,
    freeze: Names = (),
    epochs: int | None = None,
    batch: int = 8,
    max_width: int = 1280,
    seed: int = 0,
    optimizer: Literal["adamw", "sgd"] = "adamw",
    learning_rate: float | None = None,
    warmup: int | None = None,
    weight_decay: float = 0,
    clip: float = 5,
    shard: bool = False,
    gradient_dtype: Literal["float32", "float16", "bfloat16"] = "float32",
    resume: bool = False,
    checkpoint_every: float = 60,
    progress: bool = True,
    on_step: Callable[[int, int, Score], object] | None = None,
    device: str = "cpu",
    threads: int | None = None,
    precision: Precision = "fp32",
    **target: "Unpack[Target]",
) -> Training:
    """Trains `model` on the label list `data`, and writes the result into the folder `output`.

    The options are those of `proa train`. `progress` shows the run on standard error. `on_step` is
    given the steps taken, the steps in all, and the epoch's score so far. If it raises, or on
    Ctrl-C, the run writes a checkpoint before the exception goes on.
    """
    if epochs == 0 or learning_rate == 0 or (warmup or 0) < 0:
        raise ArgumentError("epochs and learning_rate cannot be 0, nor warmup negative")
    if optimizer not in _METHODS:
        raise ArgumentError(f"optimizer must be adamw or sgd, not {optimizer!r}")

    def tell(step: int, steps: int, score: tuple[float, float, float]) -> None:
        if on_step:
            on_step(step, steps, Score(*score))

    history, counts = _native.train(
        _native.locate(encoded(model)),
        encoded(output),
        gather(device, threads, precision, (), target),
        progress,
        tell if on_step else None,
        (
            encoded(data),
            _optional(validation),
            validation_share,
            _optional(images),
            _optional(dictionary),
            _optional(classes),
            add_classes,
            joined(freeze),
        ),
        (epochs or 0, batch, max_width, seed),
        (
            _METHODS.index(optimizer),
            learning_rate or 0,
            -1 if warmup is None else warmup,
            weight_decay,
            clip,
            shard,
            gradient_dtype,
        ),
        (resume, checkpoint_every),
    )
    scores = ([Score(*score) if score else None for score in epoch] for epoch in history)
    return Training(tuple(Epoch(*pair) for pair in scores), *counts)


def _optional(path: Path | None) -> bytes | None:
    return None if path is None else encoded(path)
