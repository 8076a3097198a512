"""The arguments that several calls take."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from proa._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["fp32", "fast"]
Placement: TypeAlias = Literal["auto", "device", "strict"]
Names: TypeAlias = str | Iterable[str]


class Target(TypedDict, total=False):
    """The options that are given by keyword alone. `load` describes them."""

    engine: str | None
    placement: Placement
    cpu_ops: Names
    inputs_on_device: bool
    outputs_on_device: bool
    max_memory: int | None
    timeout: float | None


class Options(NamedTuple):
    """proa_options, in its order."""

    device: str
    threads: int
    precision: str
    skip_passes: str
    engine: str | None
    placement: str
    cpu_ops: str
    inputs_on_device: bool
    outputs_on_device: bool
    max_memory: int
    timeout: float


def gather(
    device: str, threads: int | None, precision: str, skip_passes: Names, target: Target
) -> Options:
    if unknown := target.keys() - Target.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}")
    return Options(
        device,
        threads or 0,
        precision,
        joined(skip_passes),
        target.get("engine"),
        target.get("placement", "auto"),
        joined(target.get("cpu_ops", ())),
        target.get("inputs_on_device", False),
        target.get("outputs_on_device", False),
        *limits(target.get("max_memory"), target.get("timeout")),
    )


def limits(max_memory: int | None, timeout: float | None) -> tuple[int, float]:
    """As the C API takes them, with 0 for no limit."""
    if max_memory is not None and not 1 <= max_memory < 2**62:
        raise ArgumentError(f"max_memory must be a positive number of bytes, not {max_memory!r}")
    if timeout is not None and not timeout > 0:
        raise ArgumentError(f"timeout must be a positive number of seconds, not {timeout!r}")
    return int(max_memory or 0), timeout or 0


def joined(names: Names) -> str:
    return names if isinstance(names, str) else ",".join(names)


def encoded(path: Path) -> bytes:
    text = os.fsencode(path)
    if b"\0" in text:
        raise ArgumentError("a path cannot hold a NUL; for a model's contents, use load_bytes")
    return text
