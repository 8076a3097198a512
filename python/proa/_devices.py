"""The devices that there are, and arrays that stay on one."""

import json
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from proa import _native
from proa._errors import InputError
from proa._sparse import is_sparse

# The devices whose memory other libraries can share, by their numbers in DLPack.
_DLPACK_KINDS = {"cuda": 2, "hip": 10}
_DLPACK_HOST = (1, 0)


def devices() -> dict[str, list[dict[str, Any]]]:
    """As `proa devices --json`: "devices", "engines", "collectives", "absent" and "faults"."""
    listing: dict[str, list[dict[str, Any]]] = json.loads(_native.list_devices())
    return listing


def compilation_count() -> int:
    """How many GPU kernels this process has compiled, as opposed to reading them from the cache."""
    return _native.count_compilations()


class DeviceArray:
    """A dense array in a device's memory, from `to_device` or a model. proa never changes it."""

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

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, number = self.device.partition(":")
        if kind not in _DLPACK_KINDS:
            raise BufferError(f"no other library can share {self.device}'s memory; call .numpy()")
        return _DLPACK_KINDS[kind], int(number or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Lends the memory. Its elements are all written by now, so no stream has to wait."""
        if dl_device is not None and tuple(dl_device) == _DLPACK_HOST:
            if copy is False:
                raise BufferError(f"the array is on {self.device}, so the host needs a copy")
            return self.numpy().__dlpack__()
        place = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != place:
            raise BufferError(f"the array is lent only on {self.device}, or as a copy on the host")
        return _native.lend(_upload(self.numpy(), self.device) if copy else self._memory, place)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"the array is on {self.device}; call .numpy() for a copy on the host")

    def __repr__(self) -> str:
        return f"<proa.DeviceArray {self.dtype}{list(self.shape)} on {self.device}>"


def to_device(array: Any, device: str) -> DeviceArray:
    """Copies an array to a device. One that is there already, in any library, is not copied."""
    array = _adopt("array", array)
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
    if place := value.device if isinstance(value, DeviceArray) else _gpu_of(value):
        raise InputError(
            f"input {name!r} is on {place}, but the model takes it on the host; "
            "call .numpy(), or load the model with inputs_on_device=True"
        )
    try:
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input {name!r} cannot be read as an array: {error}") from error


def as_memory(name: str, value: Any, device: str) -> _native.Memory:
    """An array on the host is copied over."""
    value = _adopt(name, value)
    if not isinstance(value, DeviceArray):
        return _upload(as_array(name, value), device)
    if value.device != _full_name(device):
        raise InputError(
            f"input {name!r} is on {value.device}, but the model is on {_full_name(device)}; "
            "proa.to_device moves it"
        )
    return value._memory


def _gpu_of(value: Any) -> str | None:
    """The GPU that another library's array is on, if it is one whose memory proa can share."""
    if isinstance(value, DeviceArray) or not hasattr(value, "__dlpack_device__"):
        return None
    code, number = value.__dlpack_device__()
    kinds = (kind for kind, known in _DLPACK_KINDS.items() if known == code)
    return next((_full_name(f"{kind}:{number}") for kind in kinds), None)


def _adopt(name: str, value: Any) -> Any:
    """Such an array as a DeviceArray on the same memory, and anything else as it is."""
    if not (device := _gpu_of(value)):
        return value
    try:
        memory = _native.borrow(device, lambda stream: value.__dlpack__(stream=stream))
    except BufferError as error:
        raise InputError(f"input {name!r} cannot be shared: {error}") from error
    return DeviceArray(memory, device)


def _upload(array: NDArray[Any], device: str) -> _native.Memory:
    dense = np.require(array, array.dtype.newbyteorder("="), ("C_CONTIGUOUS", "ALIGNED"))
    return _native.upload(device, dense)


def _full_name(device: str) -> str:
    """One spelling for each device. The library refuses what is no name at all."""
    kind, _, number = device.partition(":")
    number = number.lstrip("0")
    return f"{kind}:{number}" if number else kind
