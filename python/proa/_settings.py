"""The arguments that several calls take."""

import os
from typing import Literal, TypeAlias

from proa._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["fp32", "fast"]


def encoded(path: Path) -> bytes:
    text = os.fsencode(path)
    if b"\0" in text:
        raise ArgumentError("a path cannot hold a NUL; for a model's contents, use load_bytes")
    return text
