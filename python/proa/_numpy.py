"""NumPy's calls on Values, each in terms of ops, and with the dtype that NumPy would give."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from proa._errors import ArgumentError, UnsupportedError
from proa._ops import Ops
from proa._value import FUNCTIONS, UFUNCS, Value, graph_of, is_weak, lift, located

Rule = TypeVar("Rule", bound=Callable[..., Any])

ops = Ops()

# ---- Ufuncs. Their operands have been cast, and their results will be. ----

_SAME_NAMES = """add subtract multiply divide floor_divide remainder maximum minimum fmax fmin
    matmul negative sign square reciprocal sqrt cbrt exp expm1 log log1p log2 log10 sin cos tan sinh
    cosh tanh floor ceil trunc isnan isinf isfinite copysign nextafter equal not_equal
    less_equal greater_equal logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
    bitwise_xor left_shift right_shift erf erfinv gammaln"""
_OTHER_NAMES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "expit": "sigmoid",
    "fabs": "abs",
    "greater": "greater_than",
    "invert": "bitwise_not",
    "less": "less_than",
    "positive": "identity",
    "power": "pow",
    "rint": "round",
}
UFUNCS.update({name: getattr(ops, name) for name in _SAME_NAMES.split()})
UFUNCS.update({name: getattr(ops, op) for name, op in _OTHER_NAMES.items()})
UFUNCS["heaviside"] = lambda x, y: ops.select(x != x, x, ops.heaviside(x, y))
UFUNCS["exp2"] = lambda x: 2**x
UFUNCS["deg2rad"] = UFUNCS["radians"] = lambda x: x * (math.pi / 180)
UFUNCS["rad2deg"] = UFUNCS["degrees"] = lambda x: x * (180 / math.pi)

# ---- What functions share ----


def _rule(*functions: object) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


def _promoted(items: Iterable[Any], *others: Any) -> list[Value]:
    """The items as Values of one dtype. One of them, or of the others, is a Value."""
    items = [x if isinstance(x, Value) or is_weak(x) else np.asarray(x) for x in items]
    graph = graph_of([*items, *others])
    assert graph
    dtype = np.result_type(*(x if is_weak(x) else x.dtype for x in items))
    return [lift(graph, x, dtype) for x in items]


def _listed(numbers: Any) -> list[Any]:
    is_many = isinstance(numbers, Sequence) or (isinstance(numbers, np.ndarray) and numbers.ndim)
    return [
        x if isinstance(x, Value) else operator.index(x)
        for x in (numbers if is_many else [numbers])
    ]


def _axes(axis: Any, rank: int) -> list[int]:
    """Axes that count from 0. None means all."""
    given = range(rank) if axis is None else _listed(axis)
    axes = [each % rank for each in given if -rank <= each < rank]
    if len(set(axes)) != len(given):
        raise located(ArgumentError, f"axis {axis} is repeated, or out of range at rank {rank}")
    return axes


def _along(x: Value, axis: int | None) -> tuple[Value, int]:
    """For a function that flattens x if it has no axis."""
    return (x.ravel(), 0) if axis is None else (x, _axes(axis, x.ndim)[0])


def _indices(like: Value, given: Any) -> Value:
    index = lift(like._graph, given, np.int64 if isinstance(given, list) and not given else None)
    if index.dtype.kind not in "iu":
        raise located(ArgumentError, f"indices must be integers, not {index.dtype}")
    return index if index.dtype == np.int32 else index.astype(np.int64)


def _accumulator(function: Callable[..., Any], x: Value, dtype: Any) -> Value:
    return x.astype(function(np.ones(1, x.dtype)).dtype if dtype is None else dtype)


# ---- Elementwise ----

FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.copy] = lambda a: a
if hasattr(np, "astype"):  # NumPy 2
    FUNCTIONS[np.astype] = lambda x, dtype: x.astype(dtype)
FUNCTIONS[np.zeros_like] = lambda a, dtype=None: np.full_like(a, 0, dtype)
FUNCTIONS[np.ones_like] = lambda a, dtype=None: np.full_like(a, 1, dtype)


@_rule(np.round, np.around)
def _round(x: Value, decimals: int = 0) -> Any:
    if decimals >= 0 or x.dtype.kind not in "iu":
        return ops.round(x, decimals=decimals)
    return x.astype(np.float64).round(decimals).astype(x.dtype)


@_rule(np.full_like)
def _full_like(a: Value, fill_value: Any, dtype: Any = None) -> Any:
    return ops.expand_as(lift(a._graph, fill_value, a.dtype if dtype is None else dtype), a)


@_rule(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(condition)
    yes, no = _promoted(choices, condition)
    return ops.select(lift(yes._graph, condition, bool), yes, no)


@_rule(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        a = a if bound is None else limit(a, bound)
    return a


@_rule(np.isclose)
def _isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return ops.isclose(*_promoted([a, b]), rtol=rtol, atol=atol, equal_nan=equal_nan)


# ---- Reductions, scans and sorting ----


def _reduce(op: Any, a: Value, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = _axes(axis, a.ndim)
    return op(a, axes, keepdim=keepdims) if axes else a


def _total(
    op: Any, like: Any, a: Value, axis: Any = None, dtype: Any = None, **options: Any
) -> Any:
    return _reduce(op, _accumulator(like, a, dtype), axis, **options)


def _truth(op: Any, a: Value, axis: Any = None, **options: Any) -> Any:
    return _reduce(op, a.astype(bool), axis, **options)


def _scan(op: Any, a: Value, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis = _along(_accumulator(np.cumsum, a, dtype), axis)
    return op(a, axis=axis)


def _place(op: Any, a: Value, axis: int | None = None, *, keepdims: bool = False) -> Any:
    flat, along = _along(a, axis)
    places = op(flat, along, keepdims=keepdims)
    return places.reshape([1] * a.ndim) if keepdims and axis is None else places


def _sorted(
    which: int, a: Value, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Any:
    a, axis = _along(a, axis)
    return ops.argsort(a, axis=axis)[which]  # always stable


FUNCTIONS[np.sum] = functools.partial(_total, ops.reduce_sum, np.sum)
FUNCTIONS[np.prod] = functools.partial(_total, ops.reduce_prod, np.prod)
FUNCTIONS[np.mean] = functools.partial(_total, ops.mean, np.mean)
FUNCTIONS[np.max] = FUNCTIONS[np.amax] = functools.partial(_reduce, ops.reduce_max)
FUNCTIONS[np.min] = FUNCTIONS[np.amin] = functools.partial(_reduce, ops.reduce_min)
FUNCTIONS[np.all] = functools.partial(_truth, ops.reduce_all)
FUNCTIONS[np.any] = functools.partial(_truth, ops.reduce_any)
FUNCTIONS[np.cumsum] = functools.partial(_scan, ops.cumsum)
FUNCTIONS[np.cumprod] = functools.partial(_scan, ops.cumprod)
FUNCTIONS[np.argmax] = functools.partial(_place, ops.argmax)
FUNCTIONS[np.argmin] = functools.partial(_place, ops.argmin)
FUNCTIONS[np.sort] = functools.partial(_sorted, 0)
FUNCTIONS[np.argsort] = functools.partial(_sorted, 1)
FUNCTIONS[np.std] = lambda *arguments, **options: np.sqrt(np.var(*arguments, **options))


@_rule(np.var)
def _var(
    a: Value, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    a = _accumulator(np.mean, a, dtype)
    spread = abs(a - a.mean(axis, keepdims=True))
    variance = (spread * spread).mean(axis, keepdims=keepdims)
    if not ddof:
        return variance
    count = functools.reduce(operator.mul, (_dim(a, each) for each in _axes(axis, a.ndim)), 1)
    return variance * lift(a._graph, np.divide(count, np.maximum(count - ddof, 0)), variance.dtype)


@_rule(np.nonzero)
def _nonzero(a: Value) -> tuple[Value, ...]:
    places = ops.nonzero(a)
    return tuple(places[:, axis] for axis in range(a.ndim))


# ---- Products ----


@_rule(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = _promoted([a, b])
    if b.ndim > 2 and a.ndim > 1:
        raise located(
            UnsupportedError, "np.dot of two stacks of matrices is not supported; use np.einsum"
        )
    return a @ b if a.ndim and b.ndim else a * b


@_rule(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


@_rule(np.einsum)
def _einsum(equation: str, *operands: Any, optimize: Any = None) -> Any:
    return ops.einsum(_promoted(operands), equation=equation)


# ---- Shapes ----

FUNCTIONS[np.ravel] = lambda a: a.reshape(-1)
FUNCTIONS[np.expand_dims] = lambda a, axis: ops.expand_dims(a, _listed(axis))
FUNCTIONS[np.broadcast_to] = lambda array, shape: ops.broadcast_to(array, _listed(shape))
FUNCTIONS[np.flip] = lambda m, axis=None: ops.reverse(m, _axes(axis, m.ndim))
FUNCTIONS[np.tile] = lambda A, reps: ops.tile(A, _listed(reps))
FUNCTIONS[np.tril] = lambda m, k=0: ops.tril(m, diagonal=k)
FUNCTIONS[np.triu] = lambda m, k=0: ops.triu(m, diagonal=k)
FUNCTIONS[np.stack] = lambda arrays, axis=0: ops.stack(_promoted(arrays), axis=axis)


def _dim(x: Value, axis: int) -> Any:
    """An int, or else a Value of rank 0."""
    return ops.shape64(x)[axis] if x._dims[axis] is None else x._dims[axis]


@_rule(np.reshape)
def _reshape(a: Value, shape: Any) -> Any:
    dims = _listed(shape)
    if any(isinstance(dim, int) and dim == 0 for dim in dims) and a.size:  # Paddle would copy a dim
        raise located(ArgumentError, f"{a!r} cannot take the shape {tuple(dims)}")
    return ops.reshape(a, dims)


@_rule(np.transpose)
def _transpose(a: Value, axes: Any = None) -> Any:
    return ops.transpose(a, range(a.ndim)[::-1] if axes is None else _listed(axes))


@_rule(np.swapaxes)
def _swapaxes(a: Value, axis1: int, axis2: int) -> Any:
    [first], [second] = _axes(axis1, a.ndim), _axes(axis2, a.ndim)
    return a.transpose([{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@_rule(np.moveaxis)
def _moveaxis(a: Value, source: Any, destination: Any) -> Any:
    moved = dict(zip(_axes(destination, a.ndim), _axes(source, a.ndim), strict=True))
    rest = (axis for axis in range(a.ndim) if axis not in moved.values())
    return a.transpose([moved[i] if i in moved else next(rest) for i in range(a.ndim)])


@_rule(np.squeeze)
def _squeeze(a: Value, axis: Any = None) -> Any:
    axes = (
        [i for i in range(a.ndim) if a._fixed_dim(i) == 1] if axis is None else _axes(axis, a.ndim)
    )
    squeezed = ops.squeeze(a, axes) if axes else a
    if squeezed.ndim != a.ndim - len(axes):
        raise located(ArgumentError, f"axis {axis} of {a!r} does not have size 1")
    return squeezed


@_rule(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    parts = _promoted(arrays)
    return ops.concat([x.ravel() for x in parts] if axis is None else parts, axis or 0)


@_rule(np.vstack)
def _vstack(tup: Sequence[Any]) -> Any:
    return _concatenate([x if x.ndim > 1 else x.reshape(1, -1) for x in _promoted(tup)])


@_rule(np.hstack)
def _hstack(tup: Sequence[Any]) -> Any:
    parts = [x if x.ndim else x.ravel() for x in _promoted(tup)]
    return _concatenate(parts, int(parts[0].ndim > 1))


@_rule(np.split)
def _split(ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    if np.ndim(indices_or_sections):
        before, bounds = (slice(None),) * _axes(axis, ary.ndim)[0], [0, *indices_or_sections, None]
        return [ary[(*before, slice(*pair))] for pair in itertools.pairwise(bounds)]
    parts = ops.split_with_num(ary, axis, num=indices_or_sections)
    return list(parts) if isinstance(parts, tuple) else [parts]


@_rule(np.roll)
def _roll(a: Value, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return ops.roll(a, sum(_listed(shift)))
    shifts, axes = np.broadcast_arrays(_listed(shift), _listed(axis))
    return ops.roll(a, shifts.tolist(), axis=axes.tolist())


@_rule(np.repeat)
def _repeat(a: Value, repeats: Any, axis: int | None = None) -> Any:
    a, axis = _along(a, axis)
    if isinstance(repeats, int):
        return ops.repeat_interleave(a, repeats=repeats, axis=axis)
    return ops.repeat_interleave_with_tensor_index(a, _indices(a, repeats), axis=axis)


@_rule(np.pad)
def _pad(array: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).ravel().tolist()
    if min(widths, default=0) < 0:
        raise located(ArgumentError, f"the widths {pad_width} cannot be negative")
    filler = lift(array._graph, constant_values, array.dtype)
    mode = {"wrap": "circular", "edge": "replicate"}.get(mode, mode)
    return ops.pad(array, filler, paddings=widths, mode=mode)


# ---- Indexing ----


@_rule(np.take)
def _take(a: Value, indices: Any, axis: int | None = None) -> Value:
    a, axis = _along(a, axis)
    return a[(*[slice(None)] * axis, _indices(a, indices))]


@_rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Value:
    x, axis = _along(_promoted([arr], indices)[0], axis)
    index = _indices(x, indices)
    shape = [_dim(index if i == axis or x._dims[i] == 1 else x, i) for i in range(x.ndim)]
    x = ops.broadcast_to(x, [_dim(x, i) if i == axis else dim for i, dim in enumerate(shape)])
    picked: Value = ops.take_along_axis(x, ops.broadcast_to(index, shape), axis=axis)
    return picked


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype == bool


def _parsed_key(x: Value, key: Any) -> list[Any]:
    """None, ints, slices and Values, and one Ellipsis."""
    items = []
    for item in key if isinstance(key, tuple) else [key]:
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            item = int(item)
        elif not (item is None or item is Ellipsis or isinstance(item, slice)):
            item = (
                _indices(x, item) if isinstance(item, list) and not item else lift(x._graph, item)
            )
            if _is_mask(item) and not item.ndim:
                raise located(UnsupportedError, "a bool of rank 0 is not supported as an index")
        items.append(item)
    ellipses = sum(item is Ellipsis for item in items)
    if ellipses > 1:
        raise located(ArgumentError, "an index can have only one ellipsis")
    return items if ellipses else [*items, Ellipsis]


def _slice(x: Value, axis: int, span: slice) -> Any:
    step = 1 if span.step is None else operator.index(span.step)
    first, last = (0, 2**62) if step > 0 else (-1, -(2**62))
    start = first if span.start is None else span.start
    stop = last if span.stop is None else span.stop
    return ops.slice(x, [axis], _listed(start), _listed(stop), [step])


def _mask_indices(x: Value, axis: int, mask: Value) -> tuple[Value, ...]:
    dims = [_dim(x, axis + i) for i in range(mask.ndim)]
    ops.broadcast_to(mask, dims)  # with the reshape, this fails unless the mask has those dims
    return _nonzero(ops.reshape(mask, dims))


def _gather(x: Value, picks: dict[int, Value], place: int) -> Any:
    """Indexes some axes together. The indices' own axes go at `place` in the result."""
    if len(picks) == 1:
        [(axis, index)] = picks.items()
        flat = ops.index_select(x, index, axis=axis)
        dims = [_dim(x, i) for i in range(x.ndim)]
        dims[axis : axis + 1] = [_dim(index, i) for i in range(index.ndim)]
        return flat if index.ndim == 1 else ops.reshape(flat, dims)
    indices = ops.broadcast_tensors([index.astype(np.int64) for index in picks.values()])
    x = _moveaxis(x, list(picks), range(len(picks)))
    rank = indices[0].ndim
    x = ops.gather_nd(x, ops.stack(indices, axis=-1))
    return _moveaxis(x, range(rank), range(place, place + rank))


@_rule(operator.getitem)
def _index(x: Value, key: Any) -> Value:
    items = _parsed_key(x, key)
    used = [item for item in items if item is not None and item is not Ellipsis]
    skipped = x.ndim - sum(item.ndim if _is_mask(item) else 1 for item in used)
    if skipped < 0:
        raise located(ArgumentError, f"there are too many indices for {x!r}")
    has_arrays = any(isinstance(item, Value) for item in items)
    picks: dict[int, Value] = {}
    axis = 0
    for item in items:
        if item is Ellipsis:
            axis += skipped
        elif item is None:
            x, axis = ops.expand_dims(x, [axis]), axis + 1
        elif isinstance(item, slice):
            x, axis = _slice(x, axis, item), axis + 1
        elif not has_arrays:
            x = ops.slice(x, [axis], [item], [item + 1], decrease_axis=[axis])
        else:
            for index in _mask_indices(x, axis, item) if _is_mask(item) else [_indices(x, item)]:
                picks[axis], axis = index, axis + 1
    if not picks:
        return x
    # As in NumPy, indices that a slice, None or an ellipsis parts put their axes first.
    places = [i for i, item in enumerate(items) if isinstance(item, Value | int)]
    are_together = places[-1] - places[0] < len(places)
    gathered: Value = _gather(x, picks, min(picks) if are_together else 0)
    return gathered
