"""Runs PaddlePaddle and ONNX models on NumPy arrays.

>>> model = proa.load("PP-OCRv5_mobile_det")
>>> text_map = model(image)
"""

# Two of these teach Values NumPy's calls, and two would hide their namesakes if in __all__.
from proa import _native, _numpy, _signals, ops, paddleocr, rapidocr, sparse  # noqa: F401
from proa._builder import Builder
from proa._errors import (
    ArgumentError,
    Error,
    FileError,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from proa._jit import jit
from proa._load import inspect, load, load_bytes, passes, pull
from proa._model import Model, Port
from proa._sparse import Sparse
from proa._value import Value

__version__ = _native.version

__all__ = [
    "ArgumentError",
    "Builder",
    "Error",
    "FileError",
    "InputError",
    "Model",
    "ModelError",
    "OutOfMemoryError",
    "Port",
    "Sparse",
    "UnsupportedError",
    "Value",
    "inspect",
    "jit",
    "load",
    "load_bytes",
    "ops",
    "passes",
    "pull",
    "sparse",
]

# Tracebacks and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
