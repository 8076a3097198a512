"""Functions of sparse arrays: proa's, SciPy's, or Values that stand for them.

On Values they join the graph. On arrays alone they are compiled, once, and run.
"""

from typing import Any

import numpy as np

from proa._errors import UnsupportedError
from proa._jit import jit
from proa._value import UFUNCS, Value, graph_of, is_weak, lift, located

__all__ = [
    "coalesce",
    "mask_as",
    "masked_matmul",
    "matmul",
    "softmax",
    "to_coo",
    "to_csr",
    "to_dense",
    "to_selected_rows",
]


def _op(name: str, *operands: Any, **attributes: Any) -> Value:
    """Each of Paddle's sparse ops takes every form, whichever it is named for."""
    graph = graph_of(operands)
    if not graph:
        raise UnsupportedError("a sparse function takes arrays")
    result: Value = graph.op(name, *operands, **attributes)
    return result


@jit
def to_dense(x: Any) -> Any:
    """Entries at one place add up."""
    return _op("coo_to_dense_sp", x)


@jit
def to_coo(x: Any, sparse_ndim: int | None = None) -> Any:
    """The indices of a dense x cover its first `sparse_ndim` axes, or else all."""
    return _op("dense_to_coo_sp", x, sparse_dim=sparse_ndim)


@jit
def to_csr(x: Any) -> Any:
    """Of a matrix, or a batch of them."""
    return _op("dense_to_csr_sp", x)


@jit
def to_selected_rows(x: Any) -> Any:
    """Of a dense x, keeps the rows that are not all zeros."""
    return _op("to_selected_rows", x)


@jit
def coalesce(x: Any) -> Any:
    """Sorts the entries, or the selected rows, and sums those at one place."""
    return _op("coalesce_sp", x)


@jit
def matmul(x: Any, y: Any) -> Any:
    """Sparse x times dense y."""
    return _op("matmul_csr_dense_sp", x, y)


@jit
def masked_matmul(x: Any, y: Any, mask: Any) -> Any:
    """Dense x times dense y, computed only at the entries of the mask."""
    return _op("masked_matmul_sp", x, y, mask)


@jit
def mask_as(x: Any, mask: Any) -> Any:
    """Dense x at the entries of the mask."""
    return _op("mask_as_coo_sp", x, mask)


@jit
def softmax(x: Any, axis: int = -1) -> Any:
    """Among the entries of each line, as they are stored."""
    return _op("softmax_coo_sp", x, axis=axis)


# ---- NumPy's ufuncs, and so Python's operators. Each of these keeps zeros zero. ----

_UNARY = {
    **{
        name: name
        for name in ["expm1", "isnan", "log1p", "sin", "sinh", "sqrt", "square", "tan", "tanh"]
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "sinh", "tan", "tanh")},
    "absolute": "abs",
}


def _ufunc(ufunc: np.ufunc, *inputs: Any) -> Any:
    graph, name = graph_of(inputs), ufunc.__name__
    assert graph
    items = [x if is_weak(x) else lift(graph, x) for x in inputs]
    given: Any = [type(x) if is_weak(x) else x.dtype for x in items]
    dtype = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))[0]
    items = [lift(graph, x, dtype) for x in items]
    kinds = ["sparse" if x.form != "dense" else "dense" if x.ndim else "number" for x in items]
    match name, *kinds:
        case _, "sparse" if name in _UNARY:
            return _op(f"{_UNARY[name]}_coo_sp", coalesce(*items))
        case "negative", "sparse":
            return _op("scale_coo_sp", *items, scale=-1)
        case "multiply", "sparse", "number":
            return _op("multiply_sr", *items)
        case "multiply", "number" | "dense", "sparse":
            return items[1] * items[0]
        case "multiply", "sparse", "dense":
            factors = mask_as(_op("expand_as", items[1], items[0]), items[0])
            return _op("multiply_sr", items[0], _op("values_coo_sp", factors))
        case "divide", "sparse", "number":
            return _op("divide_scalar_coo_sp", items[0], scalar=items[1])
        case "power", "sparse", "number" if type(inputs[1]) in (int, float) and inputs[1] > 0:
            return _op("pow_coo_sp", coalesce(items[0]), y=inputs[1])
        case "add" | "subtract" | "multiply" | "divide", "sparse", "sparse":
            return _op(f"{name}_coo_coo_sp", *items)
        case "matmul", "sparse", "dense":
            return matmul(*items)
        case "matmul", "dense", "sparse" if items[0].ndim == 1:
            return matmul(items[1].mT, items[0])
        case "matmul", "dense", "sparse":
            return matmul(items[1].mT, items[0].mT).mT
    raise located(UnsupportedError, f"NumPy's {name} is not supported on {' and '.join(kinds)}")


UFUNCS["sparse"] = _ufunc
