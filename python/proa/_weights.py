"""A saved model, with its weights left open to change."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proa import _native
from proa._errors import ArgumentError
from proa._files import Stamps, lasting_name
from proa._settings import Path, encoded
from proa._value import Value, graph_of, located


class Weights:
    """Builds a model around other weights, for `grad` or an `Optimizer`, and saves it with them.

    `path` is as for `load`. A batch norm's statistics are not among the parameters.
    """

    def __init__(self, path: Path) -> None:
        self._path = lasting_name(encoded(path))
        self._stamps = Stamps([self._path])
        self._native = _native.open_weights(_native.locate(encoded(path)))
        trainable = _native.read_weights(self._native)
        self._types = {name: (index, x.dtype, x.shape) for index, name, x in trainable}

    def parameters(self) -> dict[str, NDArray[Any]]:
        """Copies of the trainable weights, in the order in which the model first uses them."""
        return {name: array for _, name, array in _native.read_weights(self._native)}

    def __call__(self, parameters: Mapping[str, Any], *inputs: Any, logits: bool = False) -> Any:
        """Adds the model to the Values' graph. Weights that are not given are constants.

        Returns its output, or a tuple of several. With `logits`, a last softmax is left out.
        """
        if not (graph := graph_of([*parameters.values(), *inputs])):
            raise located(ArgumentError, "a parameter or an input must be a Value; see proa.jit")
        values = {self._type_of(name)[0]: graph._handle_of(x) for name, x in parameters.items()}
        handles = list(map(graph._handle_of, inputs))
        results = _native.import_weights(graph._labelled(), self._native, values, handles, logits)
        outputs = tuple(Value(graph, *result) for result in results)
        return outputs[0] if len(outputs) == 1 else outputs

    def update(self, parameters: Mapping[str, ArrayLike]) -> None:
        """Changes some of the weights. If one does not fit, none changes."""
        arrays = {}
        for name, given in parameters.items():
            index, dtype, shape = self._type_of(name)
            arrays[index] = array = np.require(given, dtype, ["C", "A"])
            if array.shape != shape:
                raise ArgumentError(f"{name!r} has the shape {shape}, and not {array.shape}")
        for index, array in arrays.items():
            _native.set_weight(self._native, index, array)

    def save(self, folder: Path) -> None:
        """Writes the program and the weights, in the format that they came in."""
        _native.save_weights(self._native, encoded(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        self._stamps.check()
        return type(self), (os.fsdecode(self._path),), self.parameters()

    __setstate__ = update

    def _type_of(self, name: str) -> tuple[int, np.dtype[Any], tuple[int, ...]]:
        if name not in self._types:
            raise located(ArgumentError, f"the model has no trainable weight {name!r}")
        return self._types[name]
