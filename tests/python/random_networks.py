"""Seeded random networks, which random_onnx and random_paddle write out.

Rounding must not decide an outcome, so only exact values are compared, save where both outcomes are
then nearly the same.

`python random_networks.py SEED` prints one.
"""

import math
import random
import sys

import numpy as np

from neutral_graph import (
    EPSILON,
    EXACT_UNARIES,
    ONE,
    Block,
    Graph,
    Node,
    Unfit,
    broadcast,
    describe,
    each,
    fixed,
    is_fixed,
    product,
    replaced,
    require,
)

UNARIES = [*EXACT_UNARIES, "sigmoid", "tanh", "hardswish", "hardsigmoid", "swish", "leaky_relu"]
UNARIES += ["softplus", "elu", "erf", "sin"]


STEPS = []


def step(weight):
    """Registers a method that takes a float tensor, and gives one or several."""

    def register(method):
        STEPS.extend([method] * weight)
        return method

    return register


class Network(Graph):
    def __init__(self, seed):
        super().__init__()
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.depth = 0
        self.make_inputs()
        self.tensors = list(self.main.arguments)  # what the next step may use
        self.choose_outputs(self.grow(self.random.randint(3, 14)))
        self.feeds = [
            {v.name: self.normal([dim[run] for dim in v.shape]) for v in self.main.arguments}
            for run in (0, 1)
        ]

    # ---- Plumbing

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def normal(self, sizes, scale=1.0):
        return np.asarray(self.numbers.normal(0, scale, sizes), np.float32)

    def channels(self):
        return self.pick(1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 40)

    def axis(self, x):
        require(x.rank)
        return self.random.randrange(x.rank)

    def weight(self, *sizes, scale=1.0):
        return self.constant(self.normal(sizes, scale))

    def make_inputs(self):
        def dim(low, high):
            first, second = (self.random.randint(low, high) for _ in range(2))
            return (first, second if self.chance(0.6) else first)

        rank = self.pick(2, 3, 3, 4, 4, 4, 4, 4, 5)
        sides = [dim(2, {2: 0, 3: 40, 4: 19, 5: 6}[rank]) for _ in range(rank - 2)]
        shape = (dim(1, 3), *fixed(self.channels()), *sides)
        if rank == 3 and self.chance(0.5):
            shape = (shape[0], shape[2], shape[1])
        self.main.arguments.append(self.value(shape, exact=True))
        for _ in range(self.pick(0, 0, 1, 2)):
            other = [ONE if self.chance(0.2) else dim for dim in shape[self.pick(0, 0, 0, 1) :]]
            self.main.arguments.append(self.value(other, exact=True))

    def choose_outputs(self, made):
        """Whatever would be dead otherwise, and a few values that are not."""
        used = set()
        for node in reversed(self.main.nodes):
            if any(value in used or value in made for value in node.results):
                used.update(node.operands)
        computed = [node.results[0] for node in self.main.nodes if node.op != "constant"]
        outputs = [value for value in made if value not in used or self.chance(0.1)]
        outputs += [value for value in computed if value.dtype != "float32" and value.is_exact][::8]
        outputs += [self.affine(value) for value in self.main.arguments if value not in used]
        self.main.results = outputs

    def grow(self, count):
        """Takes random steps, mostly from the newest value. Returns the new values."""
        first = len(self.tensors)
        while len(self.tensors) < first + count:
            x = self.tensors[-1] if self.chance(0.7) else self.pick(*self.tensors)
            kept = len(self.block.nodes)
            try:
                made = self.pick(*STEPS)(self, x)
                self.tensors += made if isinstance(made, list) else [made]
            except Unfit:
                del self.block.nodes[kept:]
        return self.tensors[first:]

    def partner(self, x, fits, otherwise):
        """Another value, so that branches of the network meet again."""
        others = [y for y in self.tensors if y is not x and fits(y)]
        return self.pick(*others) if others and self.chance(0.8) else otherwise()

    # ---- Elementwise

    def operand_for(self, x, exact=False):
        def weight():
            sizes = [dim[0] if is_fixed(dim) and self.chance(0.6) else 1 for dim in x.shape]
            return self.weight(*sizes[self.random.randint(0, x.rank) :])

        def fits(y):
            return broadcast(x.shape, y.shape) is not None and y.is_exact >= exact

        return self.partner(x, fits, weight)

    @step(5)
    def activation(self, x):
        return self.unary(self.pick("relu", *UNARIES), x)

    @step(2)
    def affine(self, x):
        scale, bias = self.pick((0.5, 0.0), (-1.25, 0.0), (0.75, 0.3), (-1.25, 0.3))
        return self.add("affine", x, scale=scale, bias=bias)

    @step(1)
    def clip(self, x):
        return self.add("clip", x, exact=True, low=self.pick(-1.0, 0.0), high=self.pick(0.5, 6.0))

    @step(7)
    def arithmetic(self, x):
        kind = self.pick("add", "add", "subtract", "multiply", "divide", "maximum", "minimum")
        x, y = self.random.sample([x, self.operand_for(x)], 2)
        if kind == "divide":
            y = self.binary("add", self.unary("abs", y), 1)
        return self.binary(kind, x, y)

    @step(1)
    def activation_in_pieces(self, x):
        match self.pick("gelu", "hardswish", "swish"):
            case "gelu":
                gate = self.unary("erf", self.binary("divide", x, math.sqrt(2)))
                gate = self.binary("multiply", self.binary("add", gate, 1), 0.5)
            case "hardswish":
                gate = self.binary("divide", self.unary("relu6", self.binary("add", x, 3)), 6)
            case _:
                gate = self.unary("sigmoid", x)
        return self.binary("multiply", x, gate)

    def mask(self, x):
        require(x.is_exact)
        kinds = ("less", "greater_equal", "equal")
        mask = self.binary(self.pick(*kinds), x, self.operand_for(x, exact=True))
        if self.chance(0.3):
            mask = self.binary(self.pick("and", "or"), mask, self.binary("less", x, 0.5))
        return self.add("unary", mask, exact=True, kind="not") if self.chance(0.2) else mask

    @step(3)
    def select(self, x):
        y = self.operand_for(x)
        if self.chance(0.4):
            return self.where(self.binary("less", x, y), *self.random.sample([x, y], 2))
        mask = self.mask(self.pick(*self.tensors))
        if self.chance(0.3):
            return self.binary("multiply", x, self.cast(mask))
        return self.where(mask, x, y)

    # ---- Layers

    def windows(self, x, kernels):
        """Attributes for a window over the axes after the second."""
        require(x.rank > 2)
        is_square = self.chance(0.6)

        def per_axis(*choices):
            drawn = [self.pick(*choices) for _ in x.shape[2:]]
            return drawn[:1] * len(drawn) if is_square else drawn

        kernel = per_axis(*kernels)
        pads = [min(k // 2, most) for k, most in zip(kernel, per_axis(0, 1, 9, 9), strict=True)]
        return kernel, per_axis(1, 1, 1, 2, 3), pads, per_axis(1, 1, 1, 1, 2)

    def slid(self, x, count, *attributes):
        """The spatial dims, from a function of one axis's size and attributes."""
        axes = zip(x.shape[2:], *attributes, strict=True)
        return [tuple(count(size, *rest) for size in dim) for dim, *rest in axes]

    def channels_of(self, x, axis=1):
        require(x.rank > max(axis, 0) and is_fixed(x.shape[axis]))
        return x.shape[axis][0]

    @step(8)
    def conv(self, x):
        kernel, strides, pads, dilations = self.windows(x, (1, 1, 2, 3, 3, 3, 5))
        inputs = self.channels_of(x)
        groups = self.pick(1, 1, 1, inputs, math.gcd(inputs, 4))
        outputs = groups * self.pick(1, 1, 2) if groups > 1 else self.pick(inputs, self.channels())
        scale = (inputs // groups * math.prod(kernel)) ** -0.5
        if self.chance(0.85):
            op, weights = "conv", (outputs, inputs // groups)

            def count(n, k, s, p, d):
                return (n + 2 * p - d * (k - 1) - 1) // s + 1
        else:
            op, weights = "conv_transpose", (inputs, outputs // groups)

            def count(n, k, s, p, d):
                return (n - 1) * s - 2 * p + d * (k - 1) + 1

        operands = [x, self.weight(*weights, *kernel, scale=scale)]
        operands += [self.weight(outputs)] * self.pick(0, 1)
        sides = self.slid(x, count, kernel, strides, pads, dilations)
        shape = (x.shape[0], *fixed(outputs), *sides)
        attributes = {"strides": strides, "pads": pads, "dilations": dilations, "group": groups}
        return self.add(op, *operands, shape=shape, **attributes)

    @step(4)
    def conv_block(self, x):
        y = self.activation(self.batch_norm(self.conv(x)))
        return self.binary("add", x, y) if x.shape == y.shape else y

    @step(4)
    def pool(self, x):
        kernel, strides, pads, _ = self.windows(x, (1, 2, 2, 3, 3))
        kind, ceil = self.pick("max", "average", "padded average"), self.chance(0.3)

        def count(n, k, s, p):
            steps = (n + 2 * p - k + ceil * (s - 1)) // s
            require(n + 2 * p >= k and steps * s < n + p)  # frameworks differ beyond the image
            return steps + 1

        shape = (*x.shape[:2], *self.slid(x, count, kernel, strides, pads))
        attributes = {"kernel": kernel, "strides": strides, "pads": pads, "ceil": ceil}
        return self.add("pool", x, shape=shape, exact=kind == "max", kind=kind, **attributes)

    @step(1)
    def squeeze_and_excite(self, x):
        require(x.rank > 2)
        gate = self.conv(self.reduce("mean", x, range(2, x.rank), keep=True))
        return self.binary("multiply", x, self.unary("hardsigmoid", gate))

    @step(2)
    def batch_norm(self, x):
        channels = self.channels_of(x)
        variance = self.constant(self.numbers.uniform(0.5, 2, channels))
        return self.add("batch_norm", x, *(self.weight(channels) for _ in range(3)), variance)

    @step(1)
    def instance_norm(self, x):
        channels = self.channels_of(x)
        require(x.rank > 2 and min(product(x.shape[2:])) > 1)
        return self.add("instance_norm", x, self.weight(channels), self.weight(channels))

    @step(3)
    def layer_norm(self, x):
        width = self.channels_of(x, -1)
        scale, bias = self.weight(width), self.weight(width)
        if x.rank > 1 and self.chance(0.5):
            return self.add("layer_norm", x, scale, bias)
        if self.chance(0.6):  # or else it is an RMS norm
            x = self.binary("subtract", x, self.reduce("mean", x, [x.rank - 1], keep=True))
        variance = self.reduce("mean", self.binary("multiply", x, x), [x.rank - 1], keep=True)
        x = self.binary("divide", x, self.unary("sqrt", self.binary("add", variance, EPSILON)))
        return self.binary("add", self.binary("multiply", x, scale), bias)

    @step(2)
    def softmax(self, x):
        return self.add("softmax", x, axis=self.axis(x), log=self.chance(0.2))

    @step(4)
    def linear(self, x):
        width = self.channels_of(x, -1)
        columns = [self.pick(width, self.channels())] * self.pick(0, 1, 1, 1, 1, 1)
        y = self.matmul(x, self.weight(width, *columns, scale=width**-0.5))
        return self.binary("add", y, self.weight(*columns)) if self.chance(0.6) else y

    @step(3)
    def product_or_attention(self, x):
        require(x.rank > 1)
        keys = self.partner(x, lambda y: y.rank > 1 and y.shape[-1] == x.shape[-1], lambda: x)
        order = [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2]
        scores = self.matmul(x, self.transpose(keys, order))
        scores = self.binary("multiply", scores, 1 / max(x.shape[-1]))
        if self.chance(0.4):
            return scores
        if self.chance(0.3):
            scores = self.binary("add", scores, self.operand_for(scores))
            require(scores.shape[-1] == keys.shape[-2])
        return self.matmul(self.add("softmax", scores, axis=-1, log=False), keys)

    # ---- Reductions

    def shrunk(self, total, count):
        """Keeps values near 1, where the activations are not flat."""
        return self.binary("multiply", total, 1 / max(count))

    @step(4)
    def reduction(self, x):
        axes = {self.axis(x) for _ in range(self.pick(1, 1, 2, 3))}
        kind = self.pick("mean", "sum", "max", "min")
        y = self.reduce(kind, x, axes, keep=self.chance(0.6))
        return self.shrunk(y, product(x.shape[axis] for axis in axes)) if kind == "sum" else y

    @step(1)
    def cumsum(self, x):
        axis = self.axis(x)
        return self.shrunk(self.add("cumsum", x, axis=axis), x.shape[axis])

    @step(1)
    def top_k(self, x):
        axis = self.axis(x)
        k = self.random.randint(1, min(x.shape[axis]))
        shape = replaced(x.shape, axis, *fixed(k))
        return self.add("top_k", x, shape=shape, exact=True, axis=axis, k=k)

    @step(2)
    def look_up_argmax(self, x):
        require(x.is_exact)
        axis = self.axis(x)
        at = self.add(
            "argmax", x, shape=replaced(x.shape, axis), dtype="int64", exact=True, axis=axis
        )
        return self.gather(self.weight(max(x.shape[axis]), self.channels()), at, 0)

    @step(1)
    def masked_sum(self, x):
        """The number of elements that are selected depends on the data."""
        mask = self.mask(x)
        require(x.rank and mask.shape == x.shape)
        return self.shrunk(self.add("masked_sum", x, mask, shape=()), product(x.shape))

    # ---- Sizes

    def computed_size(self):
        """Such a vector, and its value as a dim."""
        x = self.pick(*self.tensors)
        axis = self.axis(x)
        size, dim = self.size(x, axis), x.shape[axis]
        for _ in range(self.pick(0, 1, 2)):
            kind, function = self.pick(
                ("add", int.__add__),
                ("subtract", int.__sub__),
                ("multiply", int.__mul__),
                ("quotient", int.__floordiv__),
                ("remainder", int.__mod__),
                ("minimum", min),
            )
            number = self.random.randint(1, 4)
            size, dim = self.binary(kind, size, number), each(function, dim, (number, number))
            require(min(dim) >= 0)
        return size, dim

    @step(2)
    def arithmetic_on_a_size(self, x):
        if self.chance(0.5):
            return self.binary("add", x, self.shrunk(self.cast(self.computed_size()[0]), (16,)))
        require(x.rank)
        positions = self.add("arange", self.size(x, x.rank - 1), shape=x.shape[-1:])
        return self.binary("add", x, self.shrunk(self.cast(positions), x.shape[-1]))

    # ---- Moving data

    @step(4)
    def shuffle_axes(self, x):
        require(x.rank > 1)
        return self.transpose(x, self.random.sample(range(x.rank), x.rank))

    @step(4)
    def reshape(self, x):
        """Splits an axis or merges two."""
        axis, sizes = self.axis(x), self.sizes_of(x)
        dim, factor = x.shape[axis], self.pick(2, 3, 4)
        if dim[0] % factor == dim[1] % factor == 0:
            shape = replaced(x.shape, axis, (factor, factor), each(lambda n: n // factor, dim))
            sizes[axis : axis + 1] = [factor, -1]
        else:
            require(axis + 1 < x.rank)
            shape = (*x.shape[:axis], product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
            merged = self.binary("multiply", self.size(x, axis), self.size(x, axis + 1))
            sizes[axis : axis + 2] = [self.pick(-1, merged)]
        if self.chance(0.5):
            sizes[:axis] = [0] * axis
        return self.add("reshape", x, self.sizes(sizes), shape=shape, exact=True)

    @step(2)
    def squeeze_or_unsqueeze(self, x):
        if ONE in x.shape and self.chance(0.7):
            axis = x.shape.index(ONE)
            return self.add("squeeze", x, shape=replaced(x.shape, axis), exact=True, axis=axis)
        axis = self.random.randint(0, x.rank)
        shape = (*x.shape[:axis], ONE, *x.shape[axis:])
        return self.add("unsqueeze", x, shape=shape, exact=True, axis=axis)

    @step(2)
    def expand(self, x):
        require(ONE in x.shape)
        axis, sizes = x.shape.index(ONE), self.sizes_of(x)
        sizes[axis], dim = self.computed_size()
        shape = replaced(x.shape, axis, dim)
        return self.add("expand", x, self.sizes(sizes), shape=shape, exact=True)

    @step(1)
    def tile(self, x):
        require(x.rank)
        times = [self.pick(1, 1, 2, 3) for _ in x.shape]
        shape = [product([dim, (n, n)]) for dim, n in zip(x.shape, times, strict=True)]
        return self.add("tile", x, shape=shape, exact=True, times=times)

    @step(4)
    def slice(self, x):
        axis, stride = self.axis(x), self.pick(1, 1, 1, 2, 3, -1, -2)
        start, end = self.pick(0, 1, 2, -3), self.pick(-1, -2, 3, 5, 999)
        if stride < 0:
            start, end = self.pick(-1, -2, 999), self.pick(0, -999)
        size, ends = self.constant([end], "int64"), (end, end)
        if stride > 0 and self.chance(0.3):
            size, ends = self.computed_size()
        dim = each(lambda n, end: len(range(n)[start:end:stride]), x.shape[axis], ends)
        shape = replaced(x.shape, axis, dim)
        attributes = {"axis": axis, "start": start, "stride": stride}
        return self.add("slice", x, size, shape=shape, exact=True, **attributes)

    @step(4)
    def join(self, x):
        axis = self.pick(self.axis(x), min(1, x.rank - 1))

        def fits(y):
            return y.rank == x.rank and replaced(y.shape, axis) == replaced(x.shape, axis)

        parts = [x]
        parts += [self.partner(x, fits, lambda: self.activation(x)) for _ in range(self.pick(1, 2))]
        self.random.shuffle(parts)
        return self.concat(parts, axis)

    @step(3)
    def split(self, x):
        axis = self.axis(x)
        size = self.channels_of(x, axis)
        require(size > 1)
        cuts = sorted({self.pick(size // 2, self.random.randrange(1, size)) for _ in range(2)})
        sections = np.diff([0, *cuts, size]).tolist()
        shapes = [replaced(x.shape, axis, *fixed(section)) for section in sections]
        parts = [self.value(shape, exact=x.is_exact) for shape in shapes]
        self.block.nodes.append(Node("split", (x,), {"axis": axis, "sections": sections}, parts))
        return parts

    @step(2)
    def take(self, x):
        axis = self.axis(x)
        at = self.numbers.integers(min(x.shape[axis]), size=self.pick((), 1, 3, 7))
        return self.gather(x, self.constant(at, "int64"), axis)

    @step(3)
    def pad(self, x):
        require(x.rank > 2)
        mode = self.pick("constant", "constant", "reflect", "edge")
        pads = [[self.random.randint(0, min(2, min(d) - 1)) for _ in "ab"] for d in x.shape[2:]]
        shape = (*x.shape[:2], *self.slid(x, lambda n, ends: n + sum(ends), pads))
        fill = self.pick(0.0, 0.0, -1.5)
        return self.add("pad", x, shape=shape, exact=True, pads=pads, mode=mode, fill=fill)

    @step(3)
    def resize(self, x):
        require(x.rank == 4)
        mode = self.pick("nearest", "nearest", "linear", "linear", "cubic")
        options = {"mode": mode, "align_corners": mode != "nearest" and self.chance(0.3)}
        if self.chance(0.6):
            scales = self.pick([2.0, 2.0], [2.0, 2.0], [0.5, 0.5], [4.0, 1.0], [1.5, 3.0])
            shape = (*x.shape[:2], *self.slid(x, lambda n, scale: int(n * scale), scales))
            return self.add("resize", x, shape=shape, scales=scales, **options)
        sizes, dims = zip(self.computed_size(), self.computed_size(), strict=True)
        return self.add("resize", x, self.sizes(sizes), shape=(*x.shape[:2], *dims), **options)

    # ---- Control flow

    def nest(self, arguments, build):
        """A block whose results are what `build` returns."""
        require(self.depth < 2)
        outer, tensors = self.block, self.tensors
        block = self.block = Block(arguments)
        self.tensors, self.depth = list(tensors), self.depth + 1
        try:
            block.results = build()
        finally:
            self.block, self.tensors, self.depth = outer, tensors, self.depth - 1
        return block

    def vary(self, x):
        """Takes a few steps from x, and comes back to its shape."""
        self.tensors.append(x)
        y = self.grow(self.pick(1, 2, 3))[-1]
        if broadcast(x.shape, y.shape) != x.shape:
            y = self.reduce("mean", y, range(y.rank))
        return self.binary("add", self.binary("multiply", x, 0.5), self.unary("tanh", y))

    @step(2)
    def branch(self, x):
        if self.chance(0.5):
            size, dim = self.computed_size()
            condition = self.binary("less", size, max(dim))
        else:
            require(x.rank)
            condition = self.binary("less", self.reduce("mean", x, range(x.rank)), 0.0123)
        like = [x, *self.random.sample(self.tensors, self.pick(0, 1))]
        then = self.nest([], lambda: [self.vary(v) for v in like])
        otherwise = self.nest([], lambda: [self.pick(self.vary, self.affine)(v) for v in like])
        return self.control("branch", (condition,), like, then=then, otherwise=otherwise)

    @step(2)
    def loop(self, x):
        """The body takes the number of the step, and then the carried values."""
        steps, count = self.computed_size()
        if max(count) > 6:
            steps = self.constant([self.pick(0, 1, 3)], "int64")
        like = [x, *self.random.sample(self.tensors, self.pick(0, 1))]
        number = self.value([ONE], "int64", exact=True)
        carried = [self.value(value.shape) for value in like]

        def body():
            self.tensors += carried
            if len(carried) == 2 and carried[0].shape == carried[1].shape and self.chance(0.5):
                return [carried[1], self.vary(carried[0])]
            first, *rest = (self.vary(value) for value in carried)
            drift = self.reduce("sum", self.shrunk(self.cast(number), (8,)), [0])
            return [self.binary("add", first, drift), *rest]

        return self.control("loop", (steps, *like), like, body=self.nest([number, *carried], body))

    @step(1)
    def growing_loop(self, x):
        """The carried value is longer after each step."""
        axis, (steps, count) = self.axis(x), self.computed_size()
        require(max(count) <= 4 and not is_fixed(x.shape[axis]) and max(product(x.shape)) < 8000)
        number, so_far = self.value([ONE], "int64"), self.value(x.shape)
        body = self.nest([number, so_far], lambda: [self.concat([so_far, self.vary(x)], axis)])
        dim = each(lambda size, n: size * (n + 1), x.shape[axis], count)
        like = [self.value(replaced(x.shape, axis, dim))]
        return self.control("loop", (steps, x), like, body=body)


if __name__ == "__main__":
    print(describe(Network(int(sys.argv[1])).main))
