"""Ops as functions."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from proa import _native
from proa._builder import Builder
from proa._value import graph_of, traced_graph


@cache
def names() -> frozenset[str]:
    """Listing them takes longer than loading a small model."""
    return frozenset(filter(str.isidentifier, _native.Builder.op_names()))


class _Op:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<proa.ops.{self._name}>"

    def __call__(self, *operands: Any, **attributes: Any) -> Any:
        graph = graph_of([*operands, *attributes.values()]) or traced_graph.get()
        if graph:
            return graph.op(self._name, *operands, **attributes)
        builder, arrays = Builder(), []

        def as_input(item: Any) -> Any:
            if isinstance(item, list | tuple):
                return list(map(as_input, item))
            if not isinstance(item, np.ndarray):
                return item
            arrays.append(item)
            return builder.input(f"operand {len(arrays)}", item.dtype, item.shape)

        results = builder.op(self._name, *map(as_input, operands), **attributes)
        for index, result in enumerate(results if isinstance(results, tuple) else [results]):
            builder.output(f"result {index}", result)
        return builder.compile()(*arrays)


class Ops:
    """Takes any attribute for an op's name."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _Op(self._prefix + name)


class KnownOps(Ops):
    """Has an attribute for each op, and no others."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in names():
            raise AttributeError(f"there is no op named {name!r}")
        return super().__getattr__(name)
