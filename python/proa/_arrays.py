"""The package's names that need NumPy. They are imported when one of them is first used."""

from proa import _numpy, _signals, sparse  # noqa: F401 (they teach Values NumPy's calls)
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

__all__ = [
    "Builder",
    "DeviceArray",
    "Model",
    "Optimizer",
    "Port",
    "Sparse",
    "Step",
    "Value",
    "Weights",
    "compilation_count",
    "devices",
    "grad",
    "inspect",
    "jit",
    "load",
    "load_bytes",
    "passes",
    "pull",
    "stop_gradient",
    "stream",
    "to_device",
]
