"""The devices that there are, and arrays that stay on one."""

import json
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from proa import _native
from proa._errors import InputError
from proa._sparse import is_sparse


def devices() -> dict[str, list[dict[str, Any]]]:
    """As `proa devices --json`: "devices", "engines", "absent" GPUs, and plug-ins' "faults"."""
    listing: dict[str, list[dict[str, Any]]] = json.loads(_native.list_devices())
    return listing


class DeviceArray:
    """A dense array in a device's memory, from `to_device` or a model. It never changes."""

    def __init__(self, memory: _native.Memory, device: str) -> None:
        _, self.dtype, shape, _ = memory.describe()
        self.shape = tuple(shape)
        self.device = _full_name(device)
        self._memory = memory

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return self._memory.download()

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"the array is on {self.device}; call .numpy() for a copy on the host")

    def __repr__(self) -> str:
        return f"<proa.DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"


def to_device(array: Any, device: str) -> DeviceArray:
    """Copies an array to a device. One that is there already is returned as it is."""
    if isinstance(array, DeviceArray):
        if array.device == _full_name(device):
            return array
        array = array.numpy()
    return DeviceArray(_upload(as_array("array", array), device), device)


def as_array(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return value
    if is_sparse(value):
        raise InputError(f"input {name!r} is sparse, but the model takes it dense")
    if isinstance(value, DeviceArray):
        raise InputError(
            f"input {name!r} is on {value.device}, but the model takes it on the host; "
            "call .numpy(), or load the model with inputs_on_device=True"
        )
    try:
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input {name!r} cannot be read as an array: {error}") from error


def as_memory(name: str, value: Any, device: str) -> _native.Memory:
    """An array on the host is copied over."""
    if not isinstance(value, DeviceArray):
        return _upload(as_array(name, value), device)
    if value.device != _full_name(device):
        raise InputError(
            f"input {name!r} is on {value.device}, but the model is on {_full_name(device)}; "
            "proa.to_device moves it"
        )
    return value._memory


def _upload(array: NDArray[Any], device: str) -> _native.Memory:
    dense = np.require(array, array.dtype.newbyteorder("="), ("C_CONTIGUOUS", "ALIGNED"))
    return _native.upload(device, (dense, dense.dtype.name))


def _full_name(device: str) -> str:
    """One spelling for each device. The library refuses what is no name at all."""
    kind, _, number = device.partition(":")
    number = number.lstrip("0")
    return f"{kind}:{number}" if number else kind
