"""Gradients."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from proa._errors import ArgumentError
from proa._jit import jit, sequence_like
from proa._value import Value, located


def grad(of: Value | Callable[..., Any], by: Any = 0, **options: Any) -> Any:
    """The gradient of the sum of a Value, by a Value or by each in a nest of lists and dicts.

    Given a function, it is a function for the gradient of that one's result. `by` is then the place
    of an argument, or a tuple of places, and the options are those of `jit`.
    """
    if isinstance(of, Value) and not options:
        graph = of._graph
        handles = list(map(graph._handle_of, _leaves(by)))
        results = graph._labelled().grad(of._handle, handles)
        return _rebuilt(by, (Value(graph, *result) for result in results))
    if not callable(of):
        raise located(ArgumentError, "grad takes a Value, or else a function and options")

    @functools.wraps(of)
    def gradient(*arguments: Any, **named: Any) -> Any:
        given = list(arguments)
        for place in by if isinstance(by, tuple) else [by]:
            if not isinstance(place, int) or not -len(given) <= place < len(given):
                raise located(ArgumentError, f"there is no argument {place!r}")
            # New Values, since the function may reach the old ones in other ways too.
            given[place] = _rebuilt(given[place], (x * 1 for x in _leaves(given[place])))
        wanted = tuple(given[place] for place in by) if isinstance(by, tuple) else given[by]
        return grad(of(*given, **named), wanted)

    return jit(gradient, **options)


def stop_gradient(x: Any) -> Any:
    """The same elements, which `grad` takes to be constant."""
    return x._graph.op("stop_gradient", x) if isinstance(x, Value) else x


def _leaves(nest: Any) -> Iterator[Value]:
    if isinstance(nest, Value):
        yield nest
    elif isinstance(nest, dict | list | tuple):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from _leaves(item)
    else:
        raise located(
            ArgumentError, f"a gradient is by a Value, and not by a {type(nest).__name__}"
        )


def _rebuilt(nest: Any, leaves: Iterator[Value]) -> Any:
    if isinstance(nest, dict):
        return {key: _rebuilt(item, leaves) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return sequence_like(type(nest), [_rebuilt(item, leaves) for item in nest])
    return next(leaves)
