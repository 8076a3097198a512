"""Runs PaddlePaddle and ONNX models on NumPy arrays, and reads text with them.

>>> print(proa.OCR()("scan.png").text)
>>> model = proa.load("PP-OCRv5_mobile_det")
>>> text_map = model(image)
"""

import importlib
from typing import TYPE_CHECKING

from proa import _native
from proa._errors import (
    ArgumentError,
    DeviceError,
    Error,
    FileError,
    InputError,
    ModelError,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
)
from proa._images import read_image
from proa._job import Job, job
from proa._ocr import OCR, Line, Page, Word
from proa._predict import Item, Prediction, Predictor
from proa._train import Epoch, Score, Training, train

__version__ = _native.version

__all__ = [
    "OCR",
    "ArgumentError",
    "Builder",
    "DeviceArray",
    "DeviceError",
    "Epoch",
    "Error",
    "FileError",
    "InputError",
    "Item",
    "Job",
    "Line",
    "Model",
    "ModelError",
    "Optimizer",
    "OutOfMemoryError",
    "Page",
    "Port",
    "Prediction",
    "Predictor",
    "Score",
    "Sparse",
    "Step",
    "TimedOutError",
    "Training",
    "UnsupportedError",
    "Value",
    "Weights",
    "Word",
    "compilation_count",
    "devices",
    "grad",
    "inspect",
    "jit",
    "job",
    "load",
    "load_bytes",
    "ops",
    "passes",
    "pull",
    "read_image",
    "sparse",
    "stop_gradient",
    "stream",
    "to_device",
    "train",
]

# The last two would hide their namesakes if they were in __all__.
_MODULES = ("ops", "sparse", "paddleocr", "rapidocr")


def _publish(names: dict[str, object]) -> None:
    """Tracebacks and pickles then use the public names."""
    for name in names.keys() & {*__all__} - {*_MODULES}:
        names[name].__module__ = __name__
        globals()[name] = names[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_MODULES})


_publish(globals())

# Importing NumPy takes longer than reading a small image, so it waits until it is needed.
if TYPE_CHECKING:
    from proa import ops, paddleocr, rapidocr, sparse  # noqa: F401
    from proa._arrays import (
        Builder,
        DeviceArray,
        Model,
        Optimizer,
        Port,
        Sparse,
        Step,
        Value,
        Weights,
        compilation_count,
        devices,
        grad,
        inspect,
        jit,
        load,
        load_bytes,
        passes,
        pull,
        stop_gradient,
        stream,
        to_device,
    )
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _publish(vars(importlib.import_module(f"{__name__}._arrays")))
        return globals()[name]
