"""A graph in no framework's terms, which knows the shape of each value and whether it is exact.

It runs twice, so a dim here is a pair of sizes.
"""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

MAX_ELEMENTS = 40_000
EPSILON = 0.001  # of the norms; a smaller one would magnify the rounding in a flat row
ONE = (1, 1)
EXACT_UNARIES = ["relu", "abs", "negative", "relu6"]


def fixed(*sizes):
    return tuple((size, size) for size in sizes)


def is_fixed(dim):
    return dim[0] == dim[1]


def each(function, *dims):
    return tuple(map(function, *dims))


def product(dims):
    return each(lambda *sizes: math.prod(sizes), ONE, *dims)


def replaced(shape, axis, *dims):
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def broadcast(*shapes):
    """None if they do not fit."""
    try:
        runs = [np.broadcast_shapes(*([dim[run] for dim in s] for s in shapes)) for run in (0, 1)]
    except ValueError:
        return None
    return tuple(zip(*runs, strict=True))


@dataclass(eq=False)
class Value:
    name: str
    shape: tuple
    dtype: str
    is_exact: bool

    @property
    def rank(self):
        return len(self.shape)


@dataclass
class Block:
    arguments: list = field(default_factory=list)
    nodes: list = field(default_factory=list)
    results: list = field(default_factory=list)


@dataclass
class Node:
    op: str
    operands: tuple
    attributes: dict
    results: list


class Unfit(Exception):
    """A step does not suit the value that it was tried on."""


def require(condition):
    if not condition:
        raise Unfit


class Graph:
    def __init__(self):
        self.names = (f"v{number}" for number in itertools.count())
        self.main = self.block = Block()

    def value(self, shape, dtype="float32", exact=False):
        return Value(next(self.names), tuple(shape), dtype, exact)

    def add(self, op, *operands, shape=None, dtype=None, exact=False, **attributes):
        """`exact` says that the op does not round. The result is like the first operand."""
        shape = operands[0].shape if shape is None else shape
        require(all(min(dim) > 0 for dim in shape) and len(shape) <= 5)
        require(max(product(shape)) <= MAX_ELEMENTS)
        exact = exact and all(operand.is_exact for operand in operands)
        result = self.value(shape, dtype or operands[0].dtype, exact)
        self.block.nodes.append(Node(op, operands, attributes, [result]))
        return result

    def constant(self, array, dtype="float32"):
        array = np.asarray(array, dtype)
        value = self.value(fixed(*array.shape), dtype, exact=True)
        node = Node("constant", (), {"array": array}, [value])
        is_weight = array.ndim and dtype == "float32"
        (self.main if is_weight else self.block).nodes.append(node)
        return value

    def control(self, op, operands, like, **blocks):
        results = [self.value(value.shape, value.dtype) for value in like]
        self.block.nodes.append(Node(op, operands, blocks, results))
        return results

    # ---- Elementwise

    def unary(self, kind, x):
        return self.add("unary", x, kind=kind, exact=kind in EXACT_UNARIES)

    def binary(self, kind, x, y):
        if not isinstance(y, Value):
            y = self.constant(y, x.dtype)
        is_test = kind in ("less", "greater_equal", "equal", "and", "or")
        exact = is_test or kind in ("maximum", "minimum") or x.dtype == "int64"
        shape = broadcast(x.shape, y.shape)
        require(shape is not None)
        dtype = "bool" if is_test else None
        return self.add("binary", x, y, shape=shape, dtype=dtype, exact=exact, kind=kind)

    def cast(self, x, dtype="float32"):
        return self.add("cast", x, dtype=dtype, exact=True, to=dtype)

    def where(self, mask, x, y):
        shape = broadcast(mask.shape, x.shape, y.shape)
        require(shape is not None)
        return self.add("where", mask, x, y, shape=shape, dtype=x.dtype, exact=True)

    # ---- Products and reductions

    def matmul(self, x, y):
        batch = broadcast(x.shape[:-2], y.shape[:-2])
        require(batch is not None)
        return self.add("matmul", x, y, shape=(*batch, *x.shape[-2:-1], *y.shape[1:][-1:]))

    def reduce(self, kind, x, axes, keep=False):
        axes = sorted(axes)
        shape = [ONE if i in axes else d for i, d in enumerate(x.shape) if keep or i not in axes]
        exact = kind in ("max", "min")
        return self.add("reduce", x, shape=shape, exact=exact, kind=kind, axes=axes, keep=keep)

    # ---- Sizes

    def size(self, x, axis):
        """A dim as an int64 vector of one element."""
        size = self.add("size", x, shape=[ONE], dtype="int64", axis=axis)
        size.is_exact = True
        return size

    def sizes(self, parts):
        """An int64 vector, from numbers and vectors of one element."""
        if not any(isinstance(part, Value) for part in parts):
            return self.constant(parts, "int64")
        return self.concat(
            [p if isinstance(p, Value) else self.constant([p], "int64") for p in parts], 0
        )

    def sizes_of(self, x):
        return [d[0] if is_fixed(d) else self.size(x, axis) for axis, d in enumerate(x.shape)]

    # ---- Moving data

    def transpose(self, x, order):
        return self.add("transpose", x, shape=[x.shape[i] for i in order], exact=True, order=order)

    def concat(self, parts, axis):
        dim = each(lambda *sizes: sum(sizes), *(part.shape[axis] for part in parts))
        shape = replaced(parts[0].shape, axis, dim)
        return self.add("concat", *parts, shape=shape, exact=True, axis=axis)

    def gather(self, x, at, axis):
        shape = replaced(x.shape, axis, *at.shape)
        return self.add("gather", x, at, shape=shape, exact=True, axis=axis)


def describe(block, indent=""):
    def listed(values):
        return ", ".join(value.name for value in values)

    lines = [f"{indent}{value.name}: {value.shape}" for value in block.arguments]
    for node in block.nodes:
        blocks = [item for item in node.attributes.values() if isinstance(item, Block)]
        rest = {k: v for k, v in node.attributes.items() if not blocks and np.size(v) < 8}
        call = f"{node.op}({listed(node.operands)}) {rest or ''}"
        lines.append(f"{indent}{listed(node.results)} = {call} {node.results[0].shape}")
        lines += [describe(inner, indent + "    ") for inner in blocks]
    return "\n".join([*lines, f"{indent}give {listed(block.results)}"])
