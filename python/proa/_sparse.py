"""Sparse arrays, as they go in and out of a model."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from proa._errors import InputError, UnsupportedError

Form: TypeAlias = Literal["dense", "selected_rows", "coo", "csr"]

# The form, the dtype of the indices, and how many of the last axes each entry spans.
Storage: TypeAlias = tuple[Form, np.dtype[Any], int]


@dataclass(frozen=True, eq=False)
class Sparse:
    """A sparse array. Its fields are checked by the model that is given them.

    The indices are [sparse axes, entries] for "coo", the columns for "csr", which also has `crows`,
    and the rows for "selected_rows". Entries at one place add up.
    """

    form: Form
    shape: tuple[int, ...]
    values: NDArray[Any]
    indices: NDArray[Any]
    crows: NDArray[Any] | None = None

    def __post_init__(self) -> None:
        if self.form not in ("selected_rows", "coo", "csr"):
            raise InputError(f"there is no sparse form {self.form!r}")
        if (self.form == "csr") == (self.crows is None):
            raise InputError("csr has crows, and the other forms have none")
        for name in ("values", "indices", "crows")[: 2 + (self.form == "csr")]:
            object.__setattr__(self, name, np.asarray(getattr(self, name)))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @staticmethod
    def from_scipy(array: Any) -> "Sparse":
        """Shares the memory of a CSR matrix. Every other format becomes COO."""
        if array.format == "csr" and array.ndim == 2:
            count = array.indptr[-1]
            fields = array.data[:count], array.indices[:count], array.indptr
            return Sparse("csr", array.shape, *fields)
        array = array.tocoo()
        indices = getattr(array, "coords", None) or (array.row, array.col)
        return Sparse("coo", array.shape, array.data, np.stack(indices))

    def to_scipy(self) -> Any:
        """A csr_array for a CSR matrix, and a coo_array for anything else."""
        try:
            from scipy import sparse
        except ImportError as error:
            raise UnsupportedError("to_scipy needs the scipy package") from error
        if self.crows is not None and self.ndim == 2:
            return sparse.csr_array((self.values, self.indices, self.crows), self.shape)
        places = np.atleast_2d(self.indices)
        if self.crows is not None:
            counts = np.diff(self.crows.reshape(self.shape[0], self.shape[1] + 1))
            rows = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
            places = np.concatenate([rows, places])
        entry, *within = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        return sparse.coo_array((self.values.ravel(), (*places[:, entry], *within)), self.shape)

    @property
    def _storage(self) -> Storage:
        is_narrow = self.indices.dtype == np.int32
        return self.form, np.dtype(np.int32 if is_narrow else np.int64), self.values.ndim - 1

    def _fields(self, index_dtype: np.dtype[Any]) -> list[NDArray[Any]]:
        """In the order of a model's ports."""
        indices = [self.indices] if self.crows is None else [self.crows, self.indices]
        converted = [_as_indices(each, index_dtype) for each in indices]
        return [*converted, self.values, np.array(self.shape, np.int64)]


def _as_indices(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if array.dtype == dtype:
        return array
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"sparse indices must be integers, not {array.dtype}")
    converted = array.astype(dtype)
    if not np.can_cast(array.dtype, dtype) and (lost := array[converted != array]).size:
        raise InputError(f"the sparse index {lost[0]} does not fit {dtype}")
    return converted


def is_sparse(item: object) -> bool:
    """Never imports SciPy: whoever holds one of its arrays has."""
    scipy = sys.modules.get("scipy.sparse")
    return isinstance(item, Sparse) or bool(scipy and scipy.issparse(item))


def as_sparse(item: Any) -> Sparse:
    return item if isinstance(item, Sparse) else Sparse.from_scipy(item)


def take_apart(name: str, item: Any, storage: Storage) -> list[NDArray[Any]]:
    """The arrays for a sparse input. SciPy converts its own to the form that is needed."""
    form, index_dtype, _ = storage
    if not is_sparse(item):
        raise InputError(f"input {name!r} is dense, but the model takes {form}")
    if not isinstance(item, Sparse):
        item = Sparse.from_scipy(item.tocsr() if form == "csr" else item.tocoo())
    if item.form != form:
        raise InputError(f"input {name!r} is {item.form}, but the model takes {form}")
    fields: list[NDArray[Any]] = item._fields(index_dtype)
    return fields


def put_together(form: Form, arrays: Iterator[NDArray[Any]]) -> Sparse:
    """Takes a sparse output's arrays from among a model's."""
    crows = next(arrays) if form == "csr" else None
    indices, values, shape = next(arrays), next(arrays), next(arrays)
    return Sparse(form, tuple(shape.tolist()), values, indices, crows)
