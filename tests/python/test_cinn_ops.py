"""CINN's ops in each of their dtypes, Paddle's arithmetic bit for bit, and 16-bit floats."""

import ml_dtypes
import numpy as np
import pytest

import proa
from cinn_cases import CASES, names_in, operands
from oracle import OP_TOLERANCE, Child
from proa import ops

# As a share of the largest expected value. A 16-bit float may be two roundings away.
TOLERANCES = {"float64": 1e-13, "float32": OP_TOLERANCE, "float16": 2**-9, "bfloat16": 2**-6}


@pytest.fixture(scope="module")
def oracle():
    with Child("cinn_cases") as child:
        yield child


def run(call, arrays, **names):
    """Through jit, so that the dims are not fixed unless the op needs that."""
    results = proa.jit(lambda arrays: eval(f"ops.{call}", {"ops": ops} | names | arrays))(arrays)
    return results if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.call[:50])
def test_op(oracle, case):
    for dtype, wanted in oracle.answers(case).items():
        results = run(case.call, names_in(case.call, operands(dtype)), dtype=dtype)
        for actual, expected in zip(results, wanted, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), dtype
            if tolerance := TOLERANCES.get(expected.dtype.name):
                actual, expected = actual.astype(float), expected.astype(float)
                room = tolerance * np.abs(expected).max(initial=0)
                np.testing.assert_allclose(actual, expected, 0, room, False, dtype)
            else:
                np.testing.assert_array_equal(actual, expected, dtype)


def test_every_row_of_the_table_has_a_case():
    names = proa._native.Builder.op_names()
    assert len(set(names)) == len(names)
    assert set(names[: names.index("full")]) <= {case.call.split("(")[0] for case in CASES}


# ---- maximum, minimum, remainder, floor_divide and pow ----

ARITHMETIC = {
    "maximum": lambda x, y: np.where((x > y) | (x != x), x, y),
    "minimum": lambda x, y: np.where((x < y) | (x != x), x, y),
    "remainder": lambda x, y: np.where(np.fmod(x, y) == 0, np.fmod(x, y), np.remainder(x, y)),
    "floor_divide": np.floor_divide,
    "elementwise_pow": np.power,
}
each_op = pytest.mark.parametrize("name", ARITHMETIC)
each_dtype = pytest.mark.parametrize("dtype", [*TOLERANCES, "int32", "int64"])


@np.errstate(all="ignore")
def awkward_numbers(dtype):
    if dtype.startswith("int"):
        return np.array([1, -1, 2, -2, 3, -3, 7, -7, 31, 39, 40, 63, 100, 2**31 - 1, 0], dtype)
    random = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 0.1, -0.1, 3, -6, 2, 0.5, 1e-30, 1e30, np.inf, -np.inf, np.nan]
    return np.r_[special, random.normal(size=60) * 10.0 ** random.integers(-4, 5, 60)].astype(dtype)


def assert_same_bits(actual, expected, units=0):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    is_number = expected == expected
    np.testing.assert_array_equal(actual == actual, is_number)
    bits = [x[is_number].view(f"i{x.itemsize}").astype(object) for x in (actual, expected)]
    assert np.abs(bits[0] - bits[1]).max(initial=0) <= units


@np.errstate(all="ignore")
def answer(oracle, name, x, y):
    """Where Paddle has no kernel for a 16-bit float, its rule is applied in float32."""
    if results := oracle.in_paddle(f"paddle._C_ops.{name}(x, y)", {"x": x, "y": y}):
        return results[0]
    if name.endswith("imum") and y.ndim > x.ndim:
        x, y = y, x
    return np.asarray(ARITHMETIC[name](x.astype(np.float32), y.astype(np.float32))).astype(x.dtype)


@each_op
@each_dtype
def test_arithmetic_is_paddles(oracle, name, dtype, each_isa):
    xs = awkward_numbers(dtype)
    ys = xs[:-1] if dtype.startswith("int") and name in ("remainder", "floor_divide") else xs
    pairs = [(xs[:, None], ys), (xs, ys[:, None]), (xs[:, None], ys[None])]
    pairs += [(xs[1, ...], ys), (xs, ys[0, ...]), (xs, ys[1, ...]), (xs[1, ...], ys[0, ...])]
    pairs += [(xs[:0, None], ys), (xs[:1], ys[:0]), (xs[:0], ys[0, ...])]
    units = int(name == "elementwise_pow" and dtype in TOLERANCES)  # pow is not correctly rounded
    for x, y in pairs:
        expected = answer(oracle, name, x, y)
        assert_same_bits(proa.jit(getattr(ops, name))(x, y), expected, units)
        assert_same_bits(proa.jit(lambda x, y=y: getattr(ops, name)(x, y))(x), expected, units)


@each_op
@each_dtype
def test_the_legacy_axis_places_the_lower_rank(oracle, name, dtype):
    random, op = np.random.default_rng(0), getattr(ops, name)
    big, small = (random.integers(1, 6, shape).astype(dtype) for shape in [(2, 3, 4, 5), (3, 1)])
    placed = small[None, :, :, None]
    assert_same_bits(op(big, small, axis=1), answer(oracle, name, big, placed))
    assert_same_bits(op(small, big, axis=1), answer(oracle, name, placed, big))
    with pytest.raises(proa.ArgumentError, match=f"{name} .* ranks 4 and 2 cannot meet at axis 3"):
        op(big, small, axis=3)
    with pytest.raises(proa.ArgumentError, match=r"do not broadcast \(2 should be 1 or 3\)"):
        op(big, small, axis=0)
    with pytest.raises(proa.ArgumentError, match="do not broadcast"):
        op(big[:0], big)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_a_tie_at_a_legacy_axis_goes_by_the_ranks_as_given(name):
    plus, minus = np.zeros(2), -np.zeros((2, 3))
    assert not np.signbit(getattr(ops, name)(plus, minus, axis=0)).any()
    assert not np.signbit(getattr(ops, name)(minus, plus, axis=0)).any()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", ["divide", "floor_divide", "remainder"])
def test_integer_division_never_traps(name, dtype, each_isa):
    op, least = getattr(ops, name), np.full(100, np.iinfo(dtype).min, dtype)
    for y in (np.array(-1, dtype), np.full((2, 100), -1, dtype)):
        for function in (op, proa.jit(op), lambda x, y: proa.jit(lambda x: op(x, y))(x)):
            assert (function(least, y) == (0 if name == "remainder" else least)).all()
            with pytest.raises(proa.Error, match=f"{name} .* divided by zero"):
                function(least, np.asarray(y + 1))


# ---- Conversions ----


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@np.errstate(all="ignore")
def test_every_16_bit_float_widens_and_every_boundary_rounds(dtype, each_isa):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    for wide in (np.float32, np.float64):
        assert_same_bits(ops.cast(every, dtype=wide), every.astype(np.float32).astype(wide))

    # Rounding is monotonic, so it is right everywhere if it is right around each tie.
    finite = np.sort(every[np.isfinite(every)].astype(np.float64))
    ends = np.r_[2 * finite[0] - finite[1], finite, 2 * finite[-1] - finite[-2]]
    ties = ((ends[:-1] + ends[1:]) / 2).astype(np.float32)
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    numbers = np.concatenate([ties, *near, every.astype(np.float32)])
    assert_same_bits(ops.cast(numbers, dtype=dtype), numbers.astype(dtype))
    for side, neighbours in zip((-np.inf, np.inf), near, strict=True):
        closer = np.nextafter(ties.astype(np.float64), side)[ties != 0]
        assert_same_bits(ops.cast(closer, dtype=dtype), neighbours[ties != 0].astype(dtype))
