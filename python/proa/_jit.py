"""Tracing a function of arrays into a model."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import numpy as np

from proa._builder import Builder
from proa._devices import DeviceArray, as_array
from proa._errors import ArgumentError, Error, InputError
from proa._sparse import Sparse, as_sparse, is_sparse
from proa._value import NeedsShapes, Value, traced_graph

Function: TypeAlias = Callable[..., Any]

# All that a trace depends on, but for the arrays' shapes. It is one of
#   (np.ndarray, dtype, rank)
#   (Sparse, dtype, rank, storage)
#   (dict, keys, outlines of the items)
#   (tuple, type, outlines of the items), which serves for lists too
#   (None, type, constant, its text if it is a float, since -0.0 == 0.0)
Outline: TypeAlias = tuple[Any, ...]

MOST_OUTLINES = 128  # it takes a changing constant to reach this
MOST_SHAPES = 16


@dataclass(frozen=True, slots=True)
class Compiled:
    run: Callable[[list[Any]], list[Any]]  # from the arrays to the model's outputs
    assemble: Callable[[list[Any]], Any]  # from those to the function's result
    arity: int | None  # if each argument is an array, which `run` refuses when it does not fit

    def __call__(self, arrays: list[Any]) -> Any:
        return self.assemble(self.run(arrays))


@overload
def jit(function: Function, /, **options: Any) -> Function: ...
@overload
def jit(**options: Any) -> Callable[[Function], Function]: ...
def jit(function: Function | None = None, /, **options: Any) -> Any:
    """Compiles a function of arrays, as it is called, into one model. Takes the options of `load`.

    The function is traced once for each combination of dtypes, ranks and other arguments, or for
    each of shapes too if it needs them. Called on Values, it joins their graph.
    """
    if function is None:
        return functools.partial(jit, **options)

    @functools.lru_cache(MOST_OUTLINES)
    def for_any_shapes(outlines: Outline, keywords: Outline | None) -> Compiled | None:
        try:
            return _compile(function, outlines, keywords, None, options)
        except (NeedsShapes, Error):  # a true error comes again with the shapes
            return None

    @functools.lru_cache(MOST_SHAPES)
    def for_shapes(outlines: Outline, keywords: Outline | None, *shapes: Any) -> Compiled:
        return _compile(function, outlines, keywords, iter(shapes), options)

    recent: Compiled | None = None

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        nonlocal recent
        if (guess := recent) and guess.arity == len(arguments) and not named:
            try:  # a model checks its inputs faster than they can be outlined
                return guess.assemble(guess.run([*arguments]))
            except (InputError, TypeError):
                pass
        arrays: list[Any] = []
        try:
            outlines = tuple([_outline(argument, arrays) for argument in arguments])
            keywords = _outline(named, arrays) if named else None
        except _IsTraced:
            pass
        else:
            if compiled := for_any_shapes(outlines, keywords):
                recent = compiled
                try:
                    return compiled(arrays)
                except InputError:
                    pass  # with the shapes known, the line at fault raises it
            return for_shapes(outlines, keywords, *[array.shape for array in arrays])(arrays)
        return function(*arguments, **named)

    return call


class _IsTraced(Exception):
    """An argument is a Value."""


def _outline(item: Any, arrays: list[Any]) -> Outline:
    """Adds the item's arrays to the list."""
    if isinstance(item, (np.ndarray, DeviceArray)):
        arrays.append(item)
        return np.ndarray, item.dtype, item.ndim
    if isinstance(item, tuple | list):
        return tuple, type(item), tuple([_outline(each, arrays) for each in item])
    if isinstance(item, dict):
        return dict, tuple(item), tuple([_outline(each, arrays) for each in item.values()])
    if isinstance(item, Value):
        raise _IsTraced
    if is_sparse(item):
        arrays.append(sparse := as_sparse(item))
        return Sparse, sparse.dtype, sparse.ndim, sparse._storage
    if isinstance(item, np.generic) or hasattr(type(item), "__dlpack__"):
        return _outline(as_array(f"argument {len(arrays)}", item), arrays)
    if type(item).__hash__ is None:
        raise ArgumentError(f"a {type(item).__name__} is neither an array nor a hashable constant")
    return None, type(item), item, isinstance(item, float | complex) and repr(item)


def sequence_like(kind: Any, items: Iterable[Any]) -> Any:
    return getattr(kind, "_make", kind)(items)  # a named tuple has _make


def _compile(
    function: Function,
    outlines: Outline,
    keywords: Outline | None,
    shapes: Iterator[Any] | None,
    options: dict[str, Any],
) -> Compiled:
    builder = Builder()
    builder._hides_shapes = shapes is None
    inputs: list[Value] = []
    outputs: list[Any] = []

    def stand_in(outline: Outline) -> Any:
        tag, detail, content = outline[:3]
        if tag is np.ndarray or tag is Sparse:
            shape = next(shapes) if shapes else [None] * content
            storage = outline[3] if tag is Sparse else ()
            inputs.append(builder.input(f"argument {len(inputs)}", detail, shape, *storage))
            return inputs[-1]
        if tag is dict:
            return dict(zip(detail, map(stand_in, content), strict=True))
        return sequence_like(detail, map(stand_in, content)) if tag is tuple else content

    def assembler(result: Any) -> Callable[[list[Any]], Any]:
        """What makes a result like this one from the model's outputs."""
        if isinstance(result, Value | np.ndarray):
            builder.output(f"result {len(outputs)}", result)
            outputs.append(result)
            return operator.itemgetter(len(outputs) - 1)
        if isinstance(result, dict):
            named = {key: assembler(item) for key, item in result.items()}
            return lambda arrays: {key: part(arrays) for key, part in named.items()}
        if isinstance(result, tuple | list):
            kind, parts = type(result), list(map(assembler, result))
            return lambda arrays: sequence_like(kind, [part(arrays) for part in parts])
        return lambda arrays: result

    arguments, named = list(map(stand_in, outlines)), stand_in(keywords) if keywords else {}
    token = traced_graph.set(builder)
    try:
        assemble = assembler(function(*arguments, **named))
    finally:
        traced_graph.reset(token)
    model = builder.compile(**options)
    if not model._is_plain:
        return Compiled(model._run, assemble, None)
    is_plain = not keywords and all(outline[0] is np.ndarray for outline in outlines)
    return Compiled(model._native.run, assemble, len(outlines) if is_plain else None)
