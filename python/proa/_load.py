"""Loading and inspecting a model's files."""

import os
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from proa import _native
from proa._errors import ArgumentError
from proa._model import Model, from_source
from proa._settings import Names, Path, Precision, Target, encoded, gather

if TYPE_CHECKING:
    from typing_extensions import Unpack

Report: TypeAlias = Literal["summary", "json", "graph", "dot"]  # in the order of proa_report


def load(
    path: Path,
    device: str = "cpu",
    threads: int | None = None,
    precision: Precision = "fp32",
    skip_passes: Names = (),
    **target: "Unpack[Target]",
) -> Model:
    """Loads and compiles a model: a folder, a program file, or a prefix given to paddle.jit.save.

    "hf:OWNER/NAME[@REVISION][/FILE]" names a model on the hub, which is pulled the first time.
    `threads` bounds each run, and defaults to the CPUs that the process may use. `skip_passes`
    takes names from `passes()`, and is for finding faults.

    `devices()` lists the names for `device` and `engine`. `placement` is "auto", "device" to send
    the device all that it can take, or "strict" to refuse a model that needs more. `cpu_ops` names
    ops that stay on the CPU. With `inputs_on_device` or `outputs_on_device`, the model takes or
    gives DeviceArrays. `max_memory` (bytes) and `timeout` (seconds) limit the load, and each run.
    """
    options = gather(device, threads, precision, skip_passes, target)
    return from_source(encoded(path), options)


def load_bytes(
    program: bytes | bytearray | memoryview,
    weights: bytes | bytearray | memoryview = b"",
    device: str = "cpu",
    threads: int | None = None,
    precision: Precision = "fp32",
    skip_passes: Names = (),
    **target: "Unpack[Target]",
) -> Model:
    """As `load`, from the contents of the program file and of the .pdiparams file.

    The model keeps those, so that it can be pickled.
    """
    options = gather(device, threads, precision, skip_passes, target)
    return from_source((bytes(program), bytes(weights)), options)


def inspect(
    path: Path,
    report: Report = "summary",
    after: str | None = None,
    device: str = "cpu",
    precision: Precision = "fp32",
    skip_passes: Names = (),
    **target: "Unpack[Target]",
) -> str:
    """Describes a model as `proa inspect` does.

    A summary, as text or JSON, needs no weights and lists any unsupported ops; for a device or an
    engine, it says where each op would run. A graph is shown as it stands after the stage `after`:
    "import", a pass's name, or None for the last pass.
    """
    reports = get_args(Report)
    if report not in reports:
        raise ArgumentError(f"there is no report {report!r}; there are {', '.join(reports)}")
    options = gather(device, None, precision, skip_passes, target)
    return _native.inspect(_native.locate(encoded(path)), reports.index(report), after, options)


def pull(name: str) -> str:
    """Downloads or updates OWNER/NAME[@REVISION][/FILE] from the Hugging Face hub.

    Returns the path of the model's program in the cache.
    """
    return os.fsdecode(_native.pull(encoded(name)))


def passes() -> list[str]:
    """The compiler's passes, in the order that they run."""
    return _native.passes()
