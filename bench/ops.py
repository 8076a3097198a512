"""Times proa.jit beside NumPy and eager Paddle, on a fused chain and on each class of op.

All three run on one thread, and each call makes a new result. A time is the least of several.
"""

import argparse
import math
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle

import proa
from report import print_table

WIDTH = 1000

# What NumPy and proa run, and what Paddle does, on two matrices and some indices of rows.
CLASSES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "unary": (lambda x, *_: np.abs(x), lambda x, *_: x.abs()),
    "broadcast": (lambda x, y, _: x + y[0], lambda x, y, _: x + y[0]),
    "reduction": (lambda x, *_: x.sum(1), lambda x, *_: x.sum(1)),
    "transpose": (lambda x, *_: x.T.copy(), lambda x, *_: x.T.contiguous()),
    "gather": (lambda x, _, i: np.take(x, i, 0), lambda x, _, i: paddle.gather(x, i)),
    "sort": (lambda x, *_: np.sort(x), lambda x, *_: x.sort()),
}


def chain(x: Any) -> Any:
    return np.maximum(x * 2 + 1, 0) * x - 3


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    timer = timeit.Timer(partial(function, *arguments))
    calls = math.ceil(0.01 / min(timer.repeat(2, 1)))
    return min(timer.repeat(4, calls)) / calls


def measure_chain(count: int) -> dict[str, str]:
    x = np.random.default_rng(0).standard_normal(count, np.float32)
    jitted = proa.jit(chain, threads=1)
    np.testing.assert_allclose(jitted(x)[:WIDTH], chain(x[:WIDTH]), atol=1e-5)
    own = seconds(jitted, x)
    return {
        "elements": f"{count:,}",
        "proa µs": f"{own * 1e6:,.1f}",
        "vs numpy": f"{seconds(chain, x) / own:.2f}x",
        "of a copy's speed": f"{seconds(np.copy, x) / own:.0%}",
    }


def speedup(name: str, dtype: str, count: int) -> str:
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((2, count // WIDTH, WIDTH)) * 100).astype(dtype)
    arrays = x, y, random.permutation(len(x))
    function, in_paddle = CLASSES[name]
    jitted = proa.jit(function, threads=1)
    np.testing.assert_allclose(jitted(*arrays), function(*arrays), rtol=1e-2, atol=0.1)
    best = seconds(function, *arrays)
    try:
        best = min(best, seconds(in_paddle, *map(paddle.to_tensor, arrays)))
    except RuntimeError as error:
        if "kernel" not in str(error):  # it has few for float16
            raise
    return f"{best / seconds(jitted, *arrays):.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[100_000, 4_000_000])
    sizes = parser.parse_args().sizes
    print_table("A chain of five ops on float32", [measure_chain(10**n) for n in (3, 5, 6, 7, 8)])
    dtypes = ("float32", "float16", "int64")
    print_table(
        "Speed against the faster of NumPy and Paddle",
        [
            {"class": name, "elements": f"{count:,}"} | {t: speedup(name, t, count) for t in dtypes}
            for name in CLASSES
            for count in sizes
        ],
    )


if __name__ == "__main__":
    main()
