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

# The modules that need NumPy. The first three teach Values NumPy's calls.
_WITH_NUMPY = """_numpy _signals sparse _builder _devices _grad _jit _load _model _optimizer
    _sparse _value _weights"""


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
    from proa._builder import Builder
    from proa._devices import DeviceArray, compilation_count, devices, to_device
    from proa._grad import grad, stop_gradient
    from proa._jit import jit
    from proa._load import inspect, load, load_bytes, passes, pull
    from proa._model import Model, Port
    from proa._optimizer import Optimizer, Step
    from proa._sparse import Sparse
    from proa._value import Value, stream
    from proa._weights import Weights
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = [importlib.import_module(f"{__name__}.{each}") for each in _WITH_NUMPY.split()]
        for module in modules:
            _publish(vars(module))
        return globals()[name]
