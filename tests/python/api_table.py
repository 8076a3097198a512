"""Reads the tables of cases. A line is an expression, whose inputs are named in INPUTS."""

import ast
from pathlib import Path

import numpy as np

import op_cases
from op_cases import Case, Lazy, P


def unit(values):
    return 0.5 + np.tanh(values / 4) * 0.45


def nonzero(values):
    return np.where(np.abs(values) < 1, 2, values)


def with_specials(values):
    values[0, 1], values[-1, 3], values[0, 4] = np.nan, np.inf, -np.inf
    return values


# A type as `Case` takes it, and what to make of normally distributed values.
INPUTS = {
    "x": ("n,4,h,w", None),
    "y": ("n,4,h,w", None),
    "t": ("n,h,w,4", None),
    "f": ("2,4,5,6", None),
    "z": ("n,4,3,h,w", None),
    "q": ("n,4,w", None),
    "r": ("n,h,6", None),
    "m": ("n,6", None),
    "u": ("n,6", unit),
    "g": ("n,6", with_specials),
    "v": ("6", None),
    "s": ("", None),
    "e": ("2,0,3", None),
    "d": ("float64:n,6", None),
    "i": ("int64:n,6", None),
    "j": ("int64:n,6", nonzero),
    "k": ("int32:n,6", None),
    "at": ("int64:3", lambda values: np.abs(values * 7) % 4),
    "b": ("bool:n,4,h,w", lambda values: values > 0),
    "c": ("bool:n,4,h,w", lambda values: values > 0),
    "grid": ("n,5,3,2", lambda values: values / 3),
}


def put(tensor, index, value):
    """`tensor[index] = value` on a copy, as paddle.jit.save writes it."""
    return P.static.setitem(tensor.clone(), index, value)


def later(tensor, change):
    """What is read from a tensor before and after `change` has written to it."""
    tensor = tensor * 2
    before = tensor + 1
    return before, P.assign(change(tensor)), tensor + 1


NAMES = vars(op_cases) | {
    "nn": Lazy("paddle.nn"),
    "ix": np.s_,
    "put": put,
    "later": later,
    "N": lambda tensor: P.shape(tensor)[0],
    "INF": float("inf"),
    "PADDINGS": ["constant", "reflect", "replicate", "circular"],
}


def flatten(tree):
    return [x for item in tree for x in flatten(item)] if isinstance(tree, list | tuple) else [tree]


def case_of(line):
    words = {node.id for node in ast.walk(ast.parse(line)) if isinstance(node, ast.Name)}
    names = [name for name in INPUTS if name in words]

    def build(*inputs):
        # Else biases would all be 0, and scales 1.
        uniform = P.nn.initializer.Uniform(-0.6, 0.6)
        P.seed(0)
        P.nn.initializer.set_global_initializer(uniform, uniform)
        try:  # Paddle cannot load a program that begins or ends with some ops, hence the copies.
            given = {name: P.assign(tensor) for name, tensor in zip(names, inputs, strict=True)}
            return [P.assign(output) for output in flatten(eval(line, NAMES | given))]
        finally:
            P.nn.initializer.set_global_initializer(None)

    types, shapers = zip(*(INPUTS[name] for name in names), strict=True)
    return Case(build, *types, shapers=shapers)


def read_table(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return {line: case_of(line) for line in lines if line and not line.startswith("#")}


TABLE, LEGACY_TABLE = read_table("api_table.txt"), read_table("legacy_table.txt")
