"""The fast paths of single ops against NumPy, at the sizes where they change course."""

import numpy as np
import pytest

import proa
from oracle import assert_same

pytestmark = pytest.mark.usefixtures("each_isa")

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]


def any_bits(random, shape, dtype):
    """Floats have NaNs of both signs, infinities and both zeros among them."""
    if dtype == "bool":
        return random.random(shape) < 0.5
    x = random.integers(0, 256, [*shape, np.dtype(dtype).itemsize], np.uint8).view(dtype)[..., 0]
    if dtype in FLOATS:
        specials = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        specials = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
    return np.where(random.random(shape) < 0.05, random.choice(np.array(specials, dtype), shape), x)


def small(random, shape, dtype):
    return random.integers(-9, 10, shape).astype(dtype)


def bits(x):
    return x.view(f"u{x.itemsize}")


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_sorting_at_each_length(dtype):
    random = np.random.default_rng(0)
    both = proa.jit(lambda x: (np.sort(x), np.argsort(x)), threads=3)
    falling = proa.jit(lambda x: proa.ops.argsort(x, axis=-1, descending=True)[0])
    for length in *range(1, 20), 31, 32, 33, 63, 64, 65, 129, 256, 257, 512, 513, 1025, 2049:
        for make in any_bits, small:
            x = make(random, (37 if length < 70 else 2, length), dtype)
            values, order = both(x)
            assert_same(order, np.argsort(x, kind="stable"))
            assert_same(values, np.take_along_axis(x, order, 1))
            assert_same(np.sort(bits(values)), np.sort(bits(x)))
            assert_same(bits(falling(x)), bits(values)[:, ::-1])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_sorting_long_lines_in_awkward_orders(dtype):
    random = np.random.default_rng(1)
    both = proa.jit(lambda x: (np.sort(x), np.argsort(x)), threads=3)
    ramp = np.arange(70_001)
    lines = [ramp, ramp[::-1], ramp * 0, ramp % 2, ramp % 7777, abs(ramp - 35_000), 1 << ramp % 63]
    lines.append(random.permutation(ramp) + (ramp % 3 << 60))  # their top bits tie
    for x in *(line.astype(dtype) for line in lines), any_bits(random, ramp.shape, dtype):
        values, order = both(x)
        assert_same(order, np.argsort(x, kind="stable"))
        assert_same(values, x[order])


def test_sorting_finds_the_lines_that_do_not_fit_an_int32():
    edges = [2**31 - 1, -(2**31), 2**31, -(2**31) - 1, 2**63 - 1]
    sort = proa.jit(lambda x: np.sort(x), threads=1)
    for edge in edges:
        x = small(np.random.default_rng(2), (9, 100), "int64")
        x[4, 50] = edge
        assert_same(sort(x), np.sort(x))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_transposes_and_gathers_of_each_width(dtype):
    random = np.random.default_rng(3)
    turn, take = proa.jit(lambda x: x.T.copy()), proa.jit(lambda x, i: np.take(x, i, 1))
    for shape in (1, 5), (2, 2), (7, 9), (16, 17), (33, 15), (130, 71):
        x = random.integers(0, 250, shape).astype(dtype)
        assert_same(turn(x), x.T)
        for index_dtype in np.int32, np.int64:
            indices = random.integers(-shape[1], shape[1], 23, index_dtype)
            assert_same(take(x, indices), x[:, indices])
            for indices[11] in shape[1], -shape[1] - 1:
                with pytest.raises(proa.Error, match=f"index {indices[11]} is out of range"):
                    take(x, indices)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
def test_maps_of_each_dtype(dtype):
    def maps(x, y):
        arithmetic = x + y, x - y, x * y, -x, abs(x), np.sign(x), np.floor(x), x * y[:, :1]
        choices = np.maximum(x, y), np.minimum(x, y), np.where(x < y, x, y)
        tests = x == y, x != y, x < y, x <= y, x.astype(bool)
        if x.dtype.kind == "f":
            return *arithmetic, *choices, *tests, x / y, np.sqrt(x), np.ceil(x), np.rint(x)
        return *arithmetic, *choices, *tests, x & y, x | y, x ^ y, ~x, x << (y & 7), x >> (y & 7)

    random, jitted = np.random.default_rng(4), proa.jit(maps)
    for shape in (1, 1), (3, 21), (2, 2051):
        for make in any_bits, small:
            x, y = make(random, (2, *shape), dtype)
            with np.errstate(all="ignore"):
                for got, wanted in zip(jitted(x, y), maps(x, y), strict=True):
                    assert_same(got, wanted)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("most", [9, 2**30 - 1, 2**30, 2**31 - 1])
def test_integers_that_are_divided_as_doubles(dtype, most):
    x, y = np.random.default_rng(8).integers(-most - 1, most + 1, (2, 999), dtype)
    x[:6], y[:6] = [-most - 1, most, most - 1] * 2, [-1, 1, most, most, -most - 1, -most]
    y[y == 0] = 3
    divide = proa.jit(lambda x, y: (x // y, x % y))
    with np.errstate(over="ignore"):
        assert_same(divide(x, y), np.stack([x // y, x % y]))
    y[500] = 0
    with pytest.raises(proa.Error, match="divided by zero"):
        divide(x, y)


@pytest.mark.parametrize("function", [np.abs, np.negative])
def test_the_sign_of_every_float16(function):
    x = np.arange(1, 1 << 16, dtype=np.uint16).view(np.float16)
    jitted = proa.jit(lambda x: function(x))
    assert_same(bits(jitted(x)), bits(function(x)))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32", "float64"])
def test_reductions_of_each_dtype(dtype):
    def extremes(x):
        return x.max(1), x.min(1), x.argmax(1), x.argmin(1), x.any(1), x.max(0), x.argmin(0)

    def totals(x):
        return x.sum(1), x.sum(), x.mean(1), x.mean(0), x.cumsum(1)

    random = np.random.default_rng(5)
    for function, makers in (extremes, (any_bits, small)), (totals, (small,)):
        jitted = proa.jit(function, threads=3)
        for length in 1, 15, 16, 17, 33, 127, 128, 300, 9001:
            for make in makers:
                x = make(random, (19, length), dtype)
                with np.errstate(invalid="ignore"):
                    for got, wanted in zip(jitted(x), function(x), strict=True):
                        assert_same(got, wanted)


def test_a_chain_that_streams_from_memory():
    x = small(np.random.default_rng(6), (2 << 20) + 77, "float32")
    y = x[::-1].astype(np.int8)
    assert_same(proa.jit(lambda x, y: abs(x * 2 + y) * x, threads=2)(x, y), abs(x * 2 + y) * x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_csr_rows_of_every_length_times_a_vector(dtype):
    random = np.random.default_rng(7)
    lengths = random.permutation([*range(70), 0, 0, 1023, 1024, 2048, 5000])
    crows = np.cumsum([0, *lengths], dtype=np.int32)
    columns = random.integers(0, 9000, crows[-1], np.int32)
    values = small(random, crows[-1], dtype)
    values[crows[40]] = np.inf  # which no other row may see
    x = proa.Sparse("csr", (len(lengths), 9000), values, columns, crows)
    product = proa.jit(lambda x, y: x @ y, threads=3)
    for shape in [9000], [9000, 37]:  # the second is large enough to be prefetched
        y = random.integers(1, 9, shape).astype(dtype)
        assert_same(product(x, y), x.to_scipy() @ y)


def test_a_jit_notices_when_its_arguments_change():
    double = proa.jit(lambda x, y=2: x * y)
    x = np.arange(6, dtype=np.float32)
    calls = [(x,), (x.astype(np.int8),), (x.reshape(2, 3),), (x, x), (x, 3), (x[:0],), (x[1],)]
    for arguments in calls + calls:
        for before in calls:
            double(*before)
            assert_same(double(*arguments), arguments[0] * (*arguments, 2)[1])
