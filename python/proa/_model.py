"""A loaded model, and the arrays that go in and out of it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from proa import _native
from proa._devices import DeviceArray, as_array, as_memory
from proa._errors import InputError, UnsupportedError
from proa._files import Stamps, lasting_name
from proa._settings import Options, limits
from proa._sparse import Form, Sparse, Storage, put_together, take_apart
from proa._value import Value


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Tensor: TypeAlias = ArrayLike | SupportsDLPack | DeviceArray | Sparse | Value
Source: TypeAlias = bytes | tuple[bytes, bytes]  # a path, or the program and the weights


@dataclass(frozen=True)
class Port:
    """An input or output of a model. A dim that may change from run to run is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    form: Form = "dense"


class Model:
    """A compiled model, from `load`. Any number of threads may run it at once."""

    def __init__(self, native: _native.Model, options: Options) -> None:
        inputs, outputs, metadata, device, threads = native.describe()
        self.inputs = tuple(_port(*fields) for fields in inputs)
        self.outputs = tuple(_port(*fields) for fields in outputs)
        self.metadata = dict(metadata)
        self.device = device
        self.threads = threads
        self._home = device.partition(" (")[0]  # without its chip; an engine may have chosen it
        self._native = native
        self._input_names = [port.name for port in self.inputs]
        self._input_set = frozenset(self._input_names)
        self._input_storage = [fields[3] for fields in inputs]
        self._options = options
        self._source: Source | None = None
        self._stamps = Stamps([])
        self._is_plain = not (options.inputs_on_device or options.outputs_on_device) and all(
            port.form == "dense" for port in self.inputs + self.outputs
        )
        self._output_names = [port.name for port in self.outputs]

    def run(
        self,
        inputs: Mapping[str, Tensor],
        *,
        max_memory: int | None = None,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Runs the model on inputs given by name. The outputs come in the model's order.

        `max_memory` and `timeout` take the place of those given to `load`, for this run.
        """
        if not hasattr(inputs, "keys"):
            raise self._mismatch(f"a {type(inputs).__name__} in place of a dict")
        if inputs.keys() != self._input_set:
            raise self._mismatch(_listed(inputs))
        max_memory, timeout = limits(max_memory, timeout)
        chosen = max_memory or self._options.max_memory, timeout or self._options.timeout
        outputs = self._run([inputs[name] for name in self._input_names], *chosen)
        return dict(zip(self._output_names, outputs, strict=True))

    def __call__(self, *inputs: Tensor) -> Any:
        """Runs the model on inputs given in order. Returns its output, or a tuple of several."""
        if len(inputs) != len(self.inputs):
            raise self._mismatch(f"{len(inputs)} arguments")
        outputs = self._run(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, inputs: Sequence[Tensor], *chosen_limits: Any) -> list[Any]:
        """Given a Value, the model joins its graph instead."""
        for item in inputs:
            if isinstance(item, Value):
                return item._graph._call(self._native, inputs)
        if self._is_plain:
            return self._native.run(list(map(as_array, self._input_names, inputs)), *chosen_limits)
        fields = []
        for name, item, storage in zip(self._input_names, inputs, self._input_storage, strict=True):
            parts = take_apart(name, item, storage) if storage else [item]
            fields += [self._as_input(name, part) for part in parts]
        results = iter(self._native.run(fields, *chosen_limits))
        return [self._as_output(port.form, results) for port in self.outputs]

    def _as_input(self, name: str, item: Any) -> Any:
        if self._options.inputs_on_device:
            return as_memory(name, item, self._home)
        return as_array(name, item)

    def _as_output(self, form: Form, results: Iterator[Any]) -> Any:
        """A Sparse is always on the host."""
        if not self._options.outputs_on_device:
            return next(results) if form == "dense" else put_together(form, results)
        if form == "dense":
            return DeviceArray(next(results), self._home)
        return put_together(form, (memory.download() for memory in results))

    def placement(self) -> dict[str, Any]:
        """Where each op runs and why, as `proa inspect --device NAME --json` says it."""
        report: dict[str, Any] = json.loads(self._native.placement())
        return report

    @property
    def memory(self) -> int:
        """The bytes of working memory that are being kept for later runs."""
        return self._native.memory()

    def trim(self) -> None:
        """Hands that memory back to the system. Runs that are under way keep theirs."""
        self._native.trim()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._source is None:
            raise UnsupportedError(
                "a model from a Builder keeps no copy of its graph, and so cannot be pickled; "
                "pickle the function that builds it, or one under proa.jit"
            )
        self._stamps.check()
        return from_source, (self._source, self._options)

    def __repr__(self) -> str:
        inputs, outputs = _listed(self._input_names), _listed(self._output_names)
        return f"<proa.Model from {inputs} to {outputs} on {self.device}>"

    def _mismatch(self, given: str) -> InputError:
        return InputError(f"the model takes {_listed(self._input_names)}, but was given {given}")


def from_source(source: Source, options: Options) -> Model:
    """A model that remembers where it came from, and so can be pickled."""
    if isinstance(source, tuple):
        model = Model(_native.load_bytes(*source, options), options)
        model._source = source
        return model
    stamps = Stamps([lasting_name(source)])
    model = Model(_native.load(_native.locate(source), options), options)
    model._source, model._stamps = lasting_name(source), stamps
    return model


def _port(name: str, dtype: np.dtype[Any], shape: list[int], storage: Storage | None) -> Port:
    dims = tuple(None if dim < 0 else dim for dim in shape)
    return Port(name, dtype, dims, storage[0] if storage else "dense")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "nothing"
