"""Training the parameters of a graph that is built by hand."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from proa import _native
from proa._devices import as_array
from proa._errors import ArgumentError, UnsupportedError
from proa._model import Tensor
from proa._settings import Names, Precision, Target, gather
from proa._value import Graph, Value, traced_graph

if TYPE_CHECKING:
    from typing_extensions import Unpack

_METHODS = ("adamw", "momentum")  # in the order of proa_method


@dataclass(frozen=True)
class Step:
    """What a step found before its update. All but `outputs` are the same on every rank."""

    loss: float
    gradient_norm: float  # before clipping
    learning_rate: float
    outputs: dict[str, NDArray[Any]]


class Optimizer:
    """Minimises the mean of what `loss` gives, over all the ranks of the job.

    `loss(builder, parameters)` adds the batch's inputs and any outputs, and returns a loss for each
    sample. It gets a Value for each parameter, and is called more than once. Every rank must make
    the same calls. docs/optimizers.md describes the options; the last are those of `load`.
    """

    def __init__(
        self,
        loss: Callable[[Graph, dict[str, Value]], Value],
        parameters: Mapping[str, ArrayLike],
        method: Literal["adamw", "momentum"] = "adamw",
        learning_rate: float = 1e-3,
        *,
        momentum: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0,
        skip_decay: Names = (),
        clip_norm: float = 0,
        warmup_steps: int = 0,
        cosine_steps: int = 0,
        final_rate: float = 0,
        shard: bool = False,
        gradient_dtype: DTypeLike = "float32",
        bucket_bytes: int = 0,
        device: str = "cpu",
        threads: int | None = None,
        precision: Precision = "fp32",
        skip_passes: Names = (),
        **target: "Unpack[Target]",
    ) -> None:
        arrays = {name: _as_float32(value) for name, value in parameters.items()}
        skipped = {skip_decay} if isinstance(skip_decay, str) else set(skip_decay)
        options = gather(device, threads, precision, skip_passes, target)
        if method not in _METHODS:
            raise ArgumentError(f"method must be adamw or momentum, not {method!r}")
        if unknown := skipped - arrays.keys():
            raise ArgumentError(f"skip_decay names {min(unknown)!r}, which is no parameter")
        if bucket_bytes < 0:
            raise ArgumentError(f"bucket_bytes must be at least 0, not {bucket_bytes}")
        if options.inputs_on_device:
            raise UnsupportedError("an optimizer takes its inputs on the host")

        def trace(builder: _native.Builder, handles: "list[_native._Value]") -> object:
            graph = Graph(builder)
            values = [Value(graph, *handle) for handle in handles]
            token = traced_graph.set(graph)
            try:
                result = loss(graph, dict(zip(arrays, values, strict=True)))
            finally:
                traced_graph.reset(token)
            if not isinstance(result, Value):
                raise ArgumentError(f"the loss must be a Value, not {type(result).__name__}")
            return graph._handle_of(result)

        # NumPy knows bfloat16 only through ml_dtypes, and no array here has that dtype.
        wire = "bfloat16" if gradient_dtype == "bfloat16" else np.dtype(gradient_dtype).name
        rule = _METHODS.index(method), learning_rate, momentum, beta2, epsilon, weight_decay
        schedule = warmup_steps, cosine_steps, final_rate
        self._native = _native.create_optimizer(
            trace,
            tuple((name, x, name in skipped) for name, x in arrays.items()),
            (*rule, clip_norm, *schedule, shard, wire, bucket_bytes),
            options,
        )
        self._shapes = {name: x.shape for name, x in arrays.items()}
        self._lock = threading.Lock()

    def step(self, *inputs: Tensor) -> Step:
        """Trains on this rank's part of a batch; a rank that has none may give no inputs.

        If the loss or a gradient is not finite, it raises InputError, and nothing has changed.
        """
        arrays = tuple(as_array(f"argument {i}", item) for i, item in enumerate(inputs))
        with self._lock:
            loss, norm, rate, outputs = _native.take_step(self._native, arrays)
        return Step(loss, norm, rate, dict(outputs))

    def parameters(self) -> dict[str, NDArray[np.float32]]:
        """Copies of them, as they are now. Any rank may ask by itself."""
        arrays = {name: np.empty(shape, np.float32) for name, shape in self._shapes.items()}
        with self._lock:
            for index, array in enumerate(arrays.values()):
                _native.read_parameter(self._native, index, array)
        return arrays

    def state(self) -> bytes:
        """All that `restore` needs to go on exactly, with any ranks, device or sharding."""
        with self._lock:
            return _native.export_state(self._native)

    def restore(self, state: bytes) -> None:
        """Takes what `state` gave, for the same parameters and method."""
        with self._lock:
            _native.import_state(self._native, state)

    @property
    def steps(self) -> int:
        """How many have been taken."""
        return _native.count_steps_and_bytes(self._native)[0]

    @property
    def memory(self) -> int:
        """The bytes that this rank holds of the method's state."""
        return _native.count_steps_and_bytes(self._native)[1]

    def placement(self) -> dict[str, Any]:
        """As `Model.placement`, for the two models of a step: "gradients" and "update"."""
        return {
            name: json.loads(_native.describe_phase(self._native, phase))
            for phase, name in enumerate(["gradients", "update"])
        }


def _as_float32(value: ArrayLike) -> NDArray[Any]:
    """What is not a float is left for the library to refuse."""
    array = np.asarray(value)
    return np.require(array, np.float32 if array.dtype.kind == "f" else None, ["C", "A"])
