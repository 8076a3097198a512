"""What a pickle needs to know of a model's files, which it names and does not hold."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from proa._errors import FileError

_EXTENSIONS = (b".pdiparams", b".pdmodel", b".onnx", b".onnx.data", b".yml")
_SUFFIXES = (*_EXTENSIONS, b"inference.json", b"model.json")  # a folder may hold other JSON


def lasting_name(model: bytes) -> bytes:
    """One that means the same from any working folder."""
    return model if model.startswith((b"hf:", b"/")) else os.path.join(os.getcwdb(), model)


def _stamp(file: bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _files_of(model: bytes) -> list[bytes]:
    """It may be a folder, a program or a prefix. Some of these will not exist."""
    try:
        names = [name for name in os.listdir(model) if name.lower().endswith(_SUFFIXES)]
    except OSError:
        stems = model, os.path.splitext(model)[0]
        return [model, *(stem + end for stem in stems for end in (b".json", *_EXTENSIONS))]
    return [os.path.join(model, name) for name in names]


class Stamps:
    """The state of some models' files when they were loaded. Those of the hub never change."""

    def __init__(self, models: Iterable[bytes | None]) -> None:
        local = [model for model in models if model and model.startswith(b"/")]
        stamps = {file: _stamp(file) for model in local for file in _files_of(model)}
        self._stamps = {file: stamp for file, stamp in stamps.items() if stamp}

    def check(self) -> None:
        for file, stamp in self._stamps.items():
            if _stamp(file) != stamp:
                raise FileError(
                    f"{os.fsdecode(file)} has changed since it was loaded, so a pickle would hold "
                    "another model"
                )


class Reloadable(ABC):
    """Pickles as all but its `_native`, which `_load` makes again."""

    _stamps: Stamps

    @abstractmethod
    def _load(self) -> None: ...

    def __getstate__(self) -> dict[str, Any]:
        self._stamps.check()
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()
