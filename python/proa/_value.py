"""A graph under construction, and the values that stand for its arrays."""

import math
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from proa import _native
from proa._errors import ArgumentError, Error, UnsupportedError
from proa._sparse import Form, Sparse, as_sparse, is_sparse

Shape: TypeAlias = tuple[int | None, ...]

# How the file names of proa's and NumPy's own frames start. The last is NumPy 1.24's.
_LIBRARY_FILES = (
    *(os.path.dirname(file) + os.sep for file in (__file__, np.__file__)),
    "<__array_function__",
)
_MAKERS = {
    "coo": "sparse_coo_tensor_sp",
    "csr": "sparse_csr_tensor",
    "selected_rows": "selected_rows",
}


def _users_line() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARY_FILES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def located(kind: type[Error], message: str) -> Error:
    return kind(f"at {_users_line()}: {message}")


_stream: ContextVar[str | None] = ContextVar("stream", default=None)


@contextmanager
def stream(name: str | None) -> Iterator[None]:
    """Ops that are built inside it run on the stream of this name, if the device has streams.

    None is the default stream. proa adds the events that keep the ops in order.
    """
    if name is not None and (not isinstance(name, str) or not name.isprintable() or not name):
        raise ArgumentError(f"{name!r} cannot be the name of a stream")
    token = _stream.set(name)
    try:
        yield
    finally:
        _stream.reset(token)


class NeedsShapes(BaseException):
    """Ends a trace for any shapes. It is no Exception, lest the traced function catch it."""


class Graph:
    """All of a Builder but compiling."""

    def __init__(self, lent: _native.Builder | None = None) -> None:
        self._native = lent or _native.Builder()
        self._hides_shapes = False

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Iterable[int | None],
        form: Form = "dense",
        index_dtype: DTypeLike = np.int64,
        dense_ndim: int = 0,
    ) -> "Value":
        """Adds an input. A dim that may change from run to run is None.

        Each entry of a COO input spans its last `dense_ndim` axes.
        """
        storage = form, np.dtype(index_dtype).name, dense_ndim
        dims = [-1 if dim is None else operator.index(dim) for dim in shape]
        return Value(self, *self._labelled().input(name, np.dtype(dtype).name, dims, *storage))

    def constant(self, data: ArrayLike | Sparse, dtype: DTypeLike | None = None) -> "Value":
        """Adds a copy of an array, which may be sparse."""
        if is_sparse(data):
            sparse = as_sparse(data)
            *indices, values, shape = sparse._fields(sparse._storage[1])
            fields = np.asarray(values, dtype), *indices
            made: Value = self.op(_MAKERS[sparse.form], *fields, shape=shape.tolist())
            return made
        array = np.asarray(data, dtype)
        array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
        return Value(self, *self._labelled().constant(array))

    def output(self, name: str, value: "Value | ArrayLike") -> None:
        """Makes a value one of the model's outputs."""
        handle = self._handle_of(value)
        self._labelled().output(name, handle)

    def op(self, name: str, /, *operands: Any, **attributes: Any) -> Any:
        """Adds an op by its name. Returns its result, or a tuple of several."""
        given = [(None, operand) for operand in operands]
        named = [(key, item) for key, item in attributes.items() if item is not None]
        arguments = [(key, self._argument(key, item)) for key, item in [*given, *named]]
        results = [Value(self, *result) for result in self._labelled().op(name, arguments)]
        return results[0] if len(results) == 1 else tuple(results)

    def _call(self, model: _native.Model, inputs: Iterable[Any]) -> list["Value"]:
        handles = list(map(self._handle_of, inputs))
        return [Value(self, *result) for result in self._labelled().call(model, handles)]

    def _labelled(self) -> _native.Builder:
        """The native builder, told the line of the user's code that is running, and its stream."""
        self._native.stream(_stream.get())
        self._native.label(os.fsencode(_users_line()))
        return self._native

    def _handle_of(self, item: Any) -> object:
        value = item if isinstance(item, Value) else self.constant(item)
        if value._graph is not self:
            raise located(ArgumentError, "a value belongs to another builder, or to another trace")
        return value._handle

    def _argument(self, key: str | None, item: Any) -> Any:
        """Tensors go as a list, numbers as an array, and text as it is."""
        if isinstance(item, str):
            return item
        if isinstance(item, np.dtype | type):
            return np.dtype(item).name
        if item is None:
            return []
        items = item if isinstance(item, list | tuple | range) else [item]
        is_operand = key is None and isinstance(item, np.generic)
        if is_operand or any(
            isinstance(each, Value | np.ndarray) or is_sparse(each) for each in items
        ):
            return list(map(self._handle_of, items))
        numbers = np.array(items)
        kind = numbers.dtype.kind
        if kind == "c" or (kind == "u" and numbers.max() >= 2**63):  # no attribute holds these
            return [self._handle_of(item)]
        if kind not in "biuf":
            raise located(ArgumentError, f"{item!r} cannot be an argument of an op")
        return numbers.astype(np.int64 if np.can_cast(numbers.dtype, np.int64) else np.float64)


# The graph of the function that `jit` is tracing.
traced_graph: ContextVar[Graph | None] = ContextVar("traced_graph", default=None)

# NumPy's ufuncs by name, and its functions. _numpy.py fills them, and sparse.py adds "sparse".
UFUNCS: dict[str, Callable[..., "Value"]] = {}
FUNCTIONS: dict[object, Callable[..., Any]] = {}


def graph_of(items: Iterable[Any]) -> Graph | None:
    """That of the first Value among the items, or in a list or tuple among them."""
    for item in items:
        if isinstance(item, Value):
            return item._graph
        if isinstance(item, list | tuple) and (graph := graph_of(item)):
            return graph
    return None


def is_weak(item: object) -> bool:
    """Whether it takes the dtype of what it meets, as Python's numbers do."""
    return type(item) in (int, float, complex)


def lift(graph: Graph, item: Any, dtype: DTypeLike | None = None) -> "Value":
    if not isinstance(item, Value):
        return graph.constant(item, dtype)
    return item if dtype is None else item.astype(dtype)


def _method(function: Callable[..., Any]) -> Callable[..., "Value"]:
    return lambda self, *arguments, **options: function(self, *arguments, **options)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., "Value"], Callable[..., "Value"]]:
    return _method(ufunc), lambda self, other: ufunc(other, self)


class Value:
    """Stands for an array while a graph is built. It never changes, and has no elements yet."""

    __slots__ = ("_dims", "_graph", "_handle", "dtype", "form")

    def __init__(self, graph: Graph, handle: object, port: "_native._Port") -> None:
        self._graph = graph
        self._handle = handle
        self._dims: Shape = tuple(None if dim < 0 else dim for dim in port[2])
        self.dtype = port[1]
        self.form: Form = port[3][0] if port[3] else "dense"

    @property
    def ndim(self) -> int:
        return len(self._dims)

    @property
    def shape(self) -> Shape:
        """A dim that is known only when the model runs is None."""
        if self._graph._hides_shapes and None in self._dims:
            raise NeedsShapes
        return self._dims

    @property
    def size(self) -> int:
        return math.prod(map(self._fixed_dim, range(self.ndim)))

    def _fixed_dim(self, axis: int) -> int:
        dim = self.shape[axis] if self._dims[axis] is None else self._dims[axis]
        if dim is None:
            raise located(ArgumentError, f"axis {axis} of {self!r} has no fixed size")
        return dim

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a value of rank 0 has no length")
        return self._fixed_dim(0)

    def __iter__(self) -> Iterator["Value"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> "Value":
        picked: Value = FUNCTIONS[operator.getitem](self, key)
        return picked

    def __repr__(self) -> str:
        dims = ",".join("?" if dim is None else str(dim) for dim in self._dims)
        form = "" if self.form == "dense" else f"{self.form} "
        return f"<proa.Value {form}{self.dtype}[{dims}]>"

    def _refuse_elements(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(f"{self!r} has no elements until the model runs; np.where can choose")

    __array__ = __bool__ = __complex__ = __float__ = __index__ = __int__ = _refuse_elements

    # ---- NumPy's calls ----

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        rule = UFUNCS.get(ufunc.__name__)
        if not rule or method != "__call__" or options:
            name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            extras = "".join(f" with {option}=" for option in options)
            raise located(
                UnsupportedError, f"NumPy's {name}{extras} is not supported on a proa.Value"
            )
        if any(x.form != "dense" if isinstance(x, Value) else is_sparse(x) for x in inputs):
            return UFUNCS["sparse"](ufunc, *inputs)
        items = [x if isinstance(x, Value) or is_weak(x) else np.asarray(x) for x in inputs]
        given = [type(x) if is_weak(x) else x.dtype for x in items]
        *dtypes, result = ufunc.resolve_dtypes((*given, None))
        if len(set(dtypes)) > 1:
            raise located(
                UnsupportedError, f"{ufunc.__name__} of {dtypes[0]} and {dtypes[1]} needs a cast"
            )
        if result.kind == "b" and dtypes[0].kind in "iu":  # such as uint8 < 300
            held = range(np.iinfo(dtypes[0]).min, np.iinfo(dtypes[0]).max + 1)
            if any(type(x) is int and x not in held for x in items):
                items = [x * math.inf if type(x) is int else x for x in items]
                return ufunc(*items)
        return rule(*(lift(self._graph, x, dtypes[0]) for x in items)).astype(result)

    def __array_function__(
        self, function: Any, types: object, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        if function not in FUNCTIONS:
            raise located(
                UnsupportedError, f"NumPy's {function.__name__} is not supported on a proa.Value"
            )
        return FUNCTIONS[function](*arguments, **options)

    def astype(self, dtype: DTypeLike) -> "Value":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.form == "dense":
            return lift(self._graph, self._graph.op("cast", self, dtype=dtype))
        # Entries at one place must add up first, unless their casts would add up alike.
        keeps_sums = self.dtype != bool and np.can_cast(self.dtype, dtype, "same_kind")
        entries = self if keeps_sums else self._graph.op("coalesce_sp", self)
        return lift(self._graph, self._graph.op("cast_coo_sp", entries, value_dtype=dtype))

    def reshape(self, *shape: Any) -> "Value":
        reshaped: Value = FUNCTIONS[np.reshape](self, shape[0] if len(shape) == 1 else shape)
        return reshaped

    def transpose(self, *axes: Any) -> "Value":
        turned: Value = FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)
        return turned

    @property
    def T(self) -> "Value":
        return self.transpose()

    @property
    def mT(self) -> "Value":
        return self.swapaxes(-2, -1)

    def clip(self, min: Any = None, max: Any = None) -> "Value":
        clipped: Value = FUNCTIONS[np.clip](self, min, max)  # before 2.1, np.clip has other names
        return clipped

    def conj(self) -> "Value":
        conjugated: Value = UFUNCS["conjugate"](self)
        return conjugated

    real = property(_method(np.real))
    imag = property(_method(np.imag))

    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    argsort = _method(np.argsort)
    copy = _method(np.copy)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    dot = _method(np.dot)
    flatten = ravel = _method(np.ravel)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    prod = _method(np.prod)
    repeat = _method(np.repeat)
    round = _method(np.round)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    var = _method(np.var)

    __abs__ = _method(np.absolute)
    __invert__ = _method(np.invert)
    __neg__ = _method(np.negative)
    __pos__ = _method(np.positive)
    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.true_divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__ = _method(np.equal)  # type: ignore[assignment]
    __ne__ = _method(np.not_equal)  # type: ignore[assignment]
