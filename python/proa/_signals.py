"""NumPy's calls for complex numbers and Fourier transforms, on Values."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from proa._errors import ArgumentError
from proa._numpy import ops
from proa._value import FUNCTIONS, Value, located


def _as_complex(a: Value) -> Value:
    return a.astype(np.result_type(a.dtype if a.dtype.kind in "fc" else np.float64, np.complex64))


def _angle(z: Value, deg: bool = False) -> Any:
    angle = ops.angle(z) if z.dtype.kind == "c" else np.arctan2(0, z)
    return angle * (180 / np.pi) if deg else angle


def _resized(a: Value, axis: int, length: int) -> Any:
    """Cut, or padded with zeros."""
    if length < 1:
        raise located(ArgumentError, f"a transform cannot have the length {length}")
    axis = range(a.ndim)[axis]
    padding = max(length - a._fixed_dim(axis), 0)
    widths = [(0, padding * (each == axis)) for each in range(a.ndim)]
    return np.pad(a, widths)[(slice(None),) * axis + (slice(length),)]


def _transform(
    name: str,
    a: Value,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = None,
) -> Any:
    axes = list(range(-len(s) if s else -a.ndim, 0) if axes is None else axes)
    lengths = list(zip(axes, s, strict=True)) if s else []
    options = {"axes": axes, "normalization": norm or "backward", "forward": name[0] != "i"}
    if name == "irfft" and lengths:
        options["last_dim_size"] = lengths.pop()[1] or -1  # to the op, 0 is the default
    for axis, length in lengths:
        a = _resized(a, axis, length)
    if name == "rfft":
        if a.dtype.kind == "c":
            raise located(ArgumentError, f"rfft takes real numbers, and not {a.dtype}")
        return ops.fft_r2c(a if a.dtype.kind == "f" else a.astype(np.float64), **options)
    return (ops.fft_c2r if name == "irfft" else ops.fft_c2c)(_as_complex(a), **options)


def _along_one_axis(
    name: str, a: Value, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Any:
    return _transform(name, a, None if n is None else [n], [axis], norm)


def _along_two_axes(
    name: str, a: Value, s: Any = None, axes: Any = (-2, -1), norm: str | None = None
) -> Any:
    return _transform(name, a, s, axes, norm)


FUNCTIONS.update({np.real: ops.real, np.imag: ops.imag, np.angle: _angle})
FUNCTIONS.update(
    (getattr(np.fft, name + suffix), partial(rule, name))
    for name in ("fft", "ifft", "rfft", "irfft")
    for suffix, rule in {"": _along_one_axis, "2": _along_two_axes, "n": _transform}.items()
)
