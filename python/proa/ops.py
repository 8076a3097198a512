"""Every op of CINN and Paddle, by name: `proa.ops.conv2d(x, w, stride=[2, 2])`.

Where the two differ, a name means CINN's op, and `proa.ops.paddle.NAME` is Paddle's. On Values, and
anywhere under `proa.jit`, an op joins the graph. On arrays alone it is compiled and run at once.
"""

from collections.abc import Callable
from typing import Any

from proa import _ops

paddle = _ops.KnownOps("paddle.")


def __getattr__(name: str) -> Callable[..., Any]:
    return _ops.KnownOps().__getattr__(name)


def __dir__() -> list[str]:
    return [*_ops.names(), "paddle"]
