"""Times proa.jit beside NumPy and eager Paddle, on a fused chain and on each class of op, and
its sparse products and Fourier transforms beside SciPy's and NumPy's.

All run on one thread unless a table says otherwise, and each call makes a new result. A time is the
least of several.
"""

import argparse
import math
import timeit
from collections.abc import Callable
from functools import cache, partial
from operator import matmul
from typing import Any

import numpy as np
import paddle
import scipy.sparse

import proa
from report import print_table

WIDTH = 1000

# What NumPy and proa run, and what Paddle does, on two matrices and some indices of rows.
OPS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "abs": (lambda x, *_: np.abs(x), lambda x, *_: x.abs()),
    "square": (lambda x, *_: x * x, lambda x, *_: x.square()),
    "add a row": (lambda x, y, _: x + y[0], lambda x, y, _: x + y[0]),
    "times a column": (lambda x, y, _: x * y[:, :1], lambda x, y, _: x * y[:, :1]),
    "sum of rows": (lambda x, *_: x.sum(1), lambda x, *_: x.sum(1)),
    "max of columns": (lambda x, *_: x.max(0), lambda x, *_: x.max(0)),
    "argmax of rows": (lambda x, *_: x.argmax(1), lambda x, *_: x.argmax(1)),
    "transpose": (lambda x, *_: x.T.copy(), lambda x, *_: x.T.contiguous()),
    "gather rows": (lambda x, _, i: np.take(x, i, 0), lambda x, _, i: paddle.gather(x, i)),
    "gather columns": (
        lambda x, _, i: np.take(x.reshape(WIDTH, -1), i, 1),
        lambda x, _, i: paddle.gather(x.reshape([WIDTH, -1]), i, 1),
    ),
    "sort rows": (lambda x, *_: np.sort(x), lambda x, *_: x.sort()),
    "argsort rows": (lambda x, *_: np.argsort(x), lambda x, *_: x.argsort()),
}

# Rows and columns of a square matrix, and its mean entries in a row.
SPARSE = (4096, 40), (50_000, 16), (2000, 300)

TRANSFORMS: list[tuple[Callable[..., Any], tuple[int, ...]]] = [
    (np.fft.fft, (100, 1024)),
    (np.fft.fft, (100, 1000)),
    (np.fft.fft, (100, 1001)),
    (np.fft.fft, (100, 1009)),
    (np.fft.fft, (1 << 17,)),
    (np.fft.rfft, (200, 512)),
    (np.fft.irfft, (200, 257)),
    (np.fft.fft2, (256, 256)),
]


def chain(x: Any) -> Any:
    return np.maximum(x * 2 + 1, 0) * x - 3


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    timer = timeit.Timer(partial(function, *arguments))
    once = min(timer.repeat(2, 1))
    if once > 0.1:
        return once
    calls = math.ceil(0.003 / once)
    return min(timer.repeat(5, calls)) / calls


def measure_chain(count: int) -> dict[str, str]:
    x = np.resize(np.random.default_rng(0).standard_normal(WIDTH, np.float32), count)
    jitted = proa.jit(chain, threads=1)
    np.testing.assert_allclose(jitted(x)[:WIDTH], chain(x[:WIDTH]), atol=1e-5)
    own = seconds(jitted, x)
    return {
        "elements": f"{count:,}",
        "proa µs": f"{own * 1e6:,.1f}",
        "vs numpy": f"{seconds(chain, x) / own:.2f}x",
        "of a copy's speed": f"{seconds(np.copy, x) / own:.0%}",
    }


@cache
def operands(dtype: str, count: int) -> tuple[Any, ...]:
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((2, count // WIDTH, WIDTH)) * 40).astype(dtype)
    return x, y, random.permutation(len(x))


def speedup(name: str, dtype: str, count: int) -> str:
    arrays = operands(dtype, count)
    function, in_paddle = OPS[name]
    jitted = proa.jit(function, threads=1)
    got, wanted = jitted(*arrays)[:WIDTH], function(*arrays)[:WIDTH]
    if name.startswith("argsort"):  # NumPy's is not stable
        got, wanted = (np.take_along_axis(arrays[0][:WIDTH], each, 1) for each in (got, wanted))
    np.testing.assert_allclose(got, wanted, rtol=1e-2, atol=0.1)
    best = seconds(function, *arrays)
    try:
        best = min(best, seconds(in_paddle, *map(paddle.to_tensor, arrays)))
    except RuntimeError as error:
        if "kernel" not in str(error):  # it has few for float16
            raise
    return f"{best / seconds(jitted, *arrays):.2f}x"


def against_itself(function: Callable[..., Any], *arguments: Any, threads: int = 1) -> str:
    """The speed of a function once it is traced."""
    jitted = proa.jit(function, threads=threads)
    np.testing.assert_allclose(jitted(*arguments), function(*arguments), atol=1e-2)
    return f"{seconds(function, *arguments) / seconds(jitted, *arguments):.2f}x"


def measure_sparse(side: int, per_row: int, dtype: str) -> dict[str, str]:
    random = np.random.default_rng(0)
    places = random.integers(0, side, (2, side * per_row), np.int32)
    values = random.standard_normal(side * per_row).astype(dtype)
    matrix = scipy.sparse.csr_array((values, places), (side, side))
    row = {"matrix": f"{side:,} x {per_row}", "dtype": dtype}
    for name, shape in ("vector", [side]), ("16 columns", [side, 16]), ("64 columns", [side, 64]):
        dense = random.standard_normal(shape).astype(dtype)
        row[name] = " / ".join(against_itself(matmul, matrix, dense, threads=n) for n in (1, 2))
    return row


def measure_transform(transform: Callable[..., Any], shape: tuple[int, ...]) -> dict[str, str]:
    row = {"transform": transform.__name__, "shape": str(list(shape))}
    for dtype in "float32", "float64":
        x, y = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
        row[dtype] = against_itself(transform, x if transform is np.fft.rfft else x + 1j * y)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 4_000_000])
    sizes = parser.parse_args().sizes
    print_table("A chain of five ops on float32", [measure_chain(10**n) for n in (3, 5, 6, 7, 8)])
    dtypes = ("float32", "float16", "int64")
    print_table(
        f"Speed against the faster of NumPy and Paddle, at {sizes} elements",
        [
            {"op": name} | {t: " / ".join(speedup(name, t, n) for n in sizes) for t in dtypes}
            for name in OPS
        ],
    )
    print_table(
        "CSR times dense against SciPy, on one thread / two",
        [measure_sparse(*size, dtype) for size in SPARSE for dtype in ("float32", "float64")],
    )
    print_table("Fourier transforms against NumPy", [measure_transform(*t) for t in TRANSFORMS])


if __name__ == "__main__":
    main()
