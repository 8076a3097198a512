"""Runs PaddlePaddle and ONNX models on NumPy arrays.

>>> model = proa.load("PP-OCRv5_mobile_det")
>>> text_map = model(image)
"""

from proa import _native
from proa._errors import (
    ArgumentError,
    Error,
    FileError,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from proa._load import inspect, load, load_bytes, passes, pull
from proa._model import Model, Port

__version__ = _native.version

__all__ = [
    "ArgumentError",
    "Error",
    "FileError",
    "InputError",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "Port",
    "UnsupportedError",
    "inspect",
    "load",
    "load_bytes",
    "passes",
    "pull",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
