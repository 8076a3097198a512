"""The builder, NumPy's calls on its values, and jit."""

import collections
import inspect
import shutil
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import proa
from proa import ops
from project import LINE_READER, random_array, random_line, write_echo_model

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
any_shapes = hnp.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=4)
any_dtypes = st.sampled_from(["bool", "uint8", "int8", "int32", "int64", "f2", "f4", "f8"])


def assert_as_numpy(function, *arrays):
    with np.errstate(all="ignore"):
        wanted = function(*arrays)
    results = proa.jit(function)(*arrays)
    if not isinstance(wanted, tuple | list):
        wanted, results = [wanted], [results]
    for actual, expected in zip(results, map(np.asarray, wanted), strict=True):
        tolerance = 8 * np.finfo(expected.dtype).eps if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)


def small_numbers(dtype, shape):
    return np.asarray(np.random.default_rng(len(shape)).integers(1, 4, shape), dtype)


# ---- Builder ----


def test_a_built_model_is_like_a_loaded_one():
    builder = proa.Builder()
    x = builder.input("x", "float32", [None, 3])
    y = ops.relu(x @ builder.constant(np.eye(3, 2), "float32") - 1)
    assert (y.dtype, y.shape, y.ndim) == (np.float32, (None, 2), 2)
    builder.output("y", y)
    builder.output("x", x)
    builder.output("ones", builder.op("fill_constant", [2], 1, np.int8))
    model = builder.compile(threads=1)
    assert model.outputs[0] == proa.Port("y", np.dtype("float32"), (None, 2))
    outputs = model.run({"x": np.float32([[0, 3, 9]])})
    assert {k: v.tolist() for k, v in outputs.items()} == {
        "y": [[0, 2]],
        "x": [[0, 3, 9]],
        "ones": [1, 1],
    }
    with pytest.raises(proa.ArgumentError, match="has been compiled"):
        x + 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("x + x.T", r"add at .*do not broadcast \(3 should be 1 or 2\)"),
        ("x.sum(2)", "axis 2 .* rank 2"),
        ("x[2]", "out of range"),
        ("ops.arange(0, 5, 0)", "arange .*step is zero"),
        ("ops.relu6(x, threshold=5)", "'threshold' must be 6"),
        ("ops.conv2d(x, x, conv_type='backward_data')", "conv_type 'backward_data'"),
        ("x[0, 0, 0]", "too many indices"),
        ("x.reshape(0, 3)", "cannot take the shape"),
        ("np.pad(x, -1)", "cannot be negative"),
        ("x.squeeze(0)", "does not have size 1"),
        ("x[np.ones(1, bool)]", "reshape"),
        ("x + proa.Builder().constant(x.dtype.type(1))", "another builder"),
        ("np.add(x, x, out=x)", "add with out="),
        ("np.linalg.inv(x)", "inv is not supported"),
        ("ops.softmax(x, axis=2)", "softmax .* no axis 2 at rank 2"),
        ("ops.softmax(x, dim=1)", "no use for the argument 'dim'"),
        ("ops.relu(x, x)", "first 1 arguments"),
        ("ops.relu(x, x=x)", "given twice"),
        ("ops.add(x, 1)", "'y' is not a tensor"),
        ("ops.popc(x)", "float32 is not supported"),
        ("ops.cast(x, dtype='float128')", "float128"),
        ("ops.layout_transform(x, 'NC', 'NC2c')", "whole number of blocks"),
        ("ops.layout_transform(x, 'NC', 'NC2x')", "'NC2x' is not a layout"),
        ("ops.layout_transform(x, 'NC', 'NH')", "different axes"),
        ("ops.broadcast_to(x, [3, 2], [1, 1])", "repeats an axis"),
        ("builder.op('while', x)", "a block is missing"),
        ("builder.op('create_array')", "arrays of tensors"),
        ("builder.op('nonsense')", "no op of that name"),
        ("builder.input('x', 'int8', [])", "two inputs are named 'x'"),
        ("builder.input('y', 'int8', [1] * 11)", "rank 11"),
        ("builder.constant('text')", "dtype str.* is not supported"),
    ],
)
def test_an_error_comes_from_the_call_at_fault(call, words):
    builder = proa.Builder()
    x = builder.input("x", "float32", [2, 3])
    with pytest.raises(proa.Error, match=words) as caught:
        eval(call, globals(), {"builder": builder, "x": x})
    assert "at <string>:1: " in str(caught.value) or not call.startswith(("x", "np", "ops"))


def test_no_op_crashes_on_operands_that_it_does_not_expect():
    for name in proa._native.Builder.op_names():
        for shape in [(), (2, 2), (None, 2, 2, 2)]:
            for count in range(4):
                builder = proa.Builder()
                try:
                    results = builder.op(name, *[builder.input("x", "f4", shape)] * count)
                except proa.Error as error:
                    assert type(error) is not proa.Error, error
                else:
                    assert isinstance(results, proa.Value | tuple)


def test_an_op_that_works_in_place_leaves_its_operand():
    def function(x):
        return x._graph.op("relu_", x), x

    assert [y.tolist() for y in proa.jit(function)(np.array([-1.0]))] == [[0], [-1]]


def test_a_name_means_cinns_op_unless_it_says_paddle():
    x = np.arange(4.0)
    assert ops.max(x, x[::-1]).tolist() == [3, 2, 2, 3]
    assert ops.paddle.max(x) == 3
    assert "conv2d_NCHWc" in dir(ops) and not hasattr(ops, "nonsense")


def test_a_graph_calls_a_loaded_model():
    model = proa.load(LINE_READER)
    read = proa.jit(lambda pixels: model(pixels.astype("f4") / 127.5 - 1).max(-1))
    for width in (40, 96):
        pixels = (random_line(width) * 100 + 128).astype(np.uint8)
        expected = model(pixels.astype("f4") / 127.5 - 1).max(-1)
        np.testing.assert_allclose(read(pixels), expected, atol=1e-4)
    with pytest.raises(proa.Error, match="wrong shape"):
        read(pixels[:, :2])
    with pytest.raises(proa.InputError, match="float64 of rank 4"):
        proa.jit(lambda x: model.run({"x": x}))(pixels.astype("f8"))


def test_a_model_whose_files_have_changed_is_not_called(tmp_path):
    write_echo_model(tmp_path, {"x": ("float32", [2])}, {"y": "x"})
    model, [program] = proa.load(tmp_path), tmp_path.glob("*.json")
    shutil.move(shutil.copy(program, tmp_path / "copy"), program)
    with pytest.raises(proa.FileError, match="have changed"):
        proa.jit(lambda x: model(x))(np.ones(2, "f4"))


# ---- NumPy's calls ----

CALLS = """
    -x, +x, abs(x), x + 1, 2 - x, x * 2.5, x / 2, 7 // x, x % 2, x**2, 2**x, x * np.float64(2)
    x < 2, 2 < x, x <= 2, x >= 2, x == 2, x != 2, ~(x > 1), (x > 1) & (x < 3), np.ones(4) + x
    x.astype("u1") < 300, -1 == x.astype("u8"), np.heaviside(np.where(x > 2, np.nan, x - 1), 0.5)
    np.sqrt(x), np.exp(x), np.arctan(x), np.log2(x), np.rint(x / 2), np.exp2(x), np.deg2rad(x)
    np.where(x > 1, x, 0.5), np.where(x - 1, 1, 2), x.clip(1, 2), x.clip(max=2), np.isclose(x, 2)
    (x / 7).round(1), (x * 17).round(-1), np.zeros_like(x), np.full_like(x, 3, "i2"), x.copy()
    x.sum(), x.sum(1), x.sum(()), x.prod((0, -1), keepdims=True), x.sum(dtype="f8"), x.mean(0)
    x.max(), x.min(1), (x > 1).all(0), x.any(), x.var(1), x.std(ddof=1), x.var((0, 2), ddof=1)
    x.argmax(), x.argmin(1), x.argmax(keepdims=True), x.cumsum(), x.cumprod(1)
    np.sort(x), np.sort(x, None), x.argsort(1, kind="stable"), *np.nonzero(x - 1), *np.where(x > 2)
    x @ x.mT, x.dot(np.ones(4, "i1")), np.outer(x, x[0]), np.einsum("abc,abd->cd", x, x)
    x.T, x.transpose(1, 0, 2), x.swapaxes(0, -1), np.moveaxis(x, 0, -1), np.flip(x), np.flip(x, 1)
    x.reshape(-1, 2), x.ravel(), x[:1].squeeze(0), np.expand_dims(x, (0, -1)), np.tril(x, 1)
    x.reshape(x.shape[0], -1), x[:1].squeeze(), x / x.size, x * len(x), *x
    np.concatenate([x, x / 2], 1), np.concatenate([x, x], None), np.stack([x, x], -1)
    *np.split(x, 2, -1), *np.split(x, [1, 2], 1), np.broadcast_to(x, (2, 2, 3, 4)), np.tile(x, 2)
    np.roll(x, 5), np.roll(x, 1, (0, 2)), x.repeat(2, 1), x.repeat([1, 2], 0)
    np.pad(x, 1, constant_values=7), np.pad(x, (1, 0), "reflect"), np.pad(x, 1, "wrap")
    x.take([0, 5]), x.take([[1]], 2), np.take_along_axis(x, x.argmax(1, keepdims=True), 1)
    np.take_along_axis(x, np.zeros((1, 1, 2), int), 2), x[x > 1], x[:, x[0, :, 0] > 1], x[[]]
    x[0, :, [1, 2]], x[:, [0, 1], [1, 2]], x[[1], None, [[0], [2]]], x[..., x[0, 0].astype("u1")]
"""


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("calls", CALLS.strip().splitlines(), ids=lambda calls: calls.strip()[:30])
def test_numpys_calls(calls, dtype):
    assert_as_numpy(eval(f"lambda x: ({calls})"), small_numbers(dtype, (2, 3, 4)))


@quick
@given(
    st.sampled_from([np.add, np.multiply, np.divide, np.maximum, np.remainder, np.power, np.less]),
    hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=5, min_side=0, max_side=4),
    st.tuples(any_dtypes, any_dtypes),
)
def test_operands_broadcast_and_are_promoted(ufunc, shapes, dtypes):
    assert_as_numpy(ufunc, *map(small_numbers, dtypes, shapes.input_shapes))


@quick
@given(st.sampled_from([np.sum, np.any, np.all]), any_shapes, any_dtypes, st.booleans(), st.data())
def test_reductions(function, shape, dtype, keepdims, data):
    axes = data.draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    assert_as_numpy(lambda x: function(x, axes, keepdims=keepdims), small_numbers(dtype, shape))


@quick
@given(any_shapes, any_dtypes, st.data())
def test_moving_data(shape, dtype, data):
    order = data.draw(st.permutations(range(len(shape))))
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True, max_dims=7))
    assert_as_numpy(
        lambda x: (x[key], x.transpose(order).ravel(), np.stack([x, np.flip(x)], -1)),
        random_array(dtype, shape),
    )


@quick
@given(hnp.array_shapes(max_dims=4, max_side=3), st.data())
def test_indexing_by_arrays(shape, data):
    arrays = data.draw(
        hnp.integer_array_indices(shape, result_shape=hnp.array_shapes(min_side=0, max_dims=2))
    )
    key = tuple(data.draw(st.sampled_from([array, -1, slice(None)])) for array in arrays)
    assert_as_numpy(lambda x: x[key], random_array("float32", shape))


# ---- jit ----


def counted(function, **options):
    traces = []

    @proa.jit(**options)
    def jitted(*arguments, **named):
        traces.append(arguments)
        return function(*arguments, **named)

    return jitted, traces


def test_one_trace_serves_every_shape():
    function, traces = counted(lambda x, y: (x * y).sum(-1), threads=1)
    for size in range(40):
        assert function(np.ones((2, size)), np.ones(size % 2 or size)).tolist() == [size] * 2
    assert len(traces) == 1
    function(np.ones(2), np.ones(2))
    function(np.ones(2, "f4"), np.ones(2))
    assert len(traces) == 3


def test_a_function_that_reads_a_shape_is_traced_for_each_of_a_few():
    function, traces = counted(lambda x: x + x.shape[0])
    for size in (1, 2, 1, 2):
        assert function(np.zeros(size)).tolist() == [size] * size
    assert len(traces) == 3
    for size in (*range(3, 40), 1):
        function(np.zeros(size))
    assert len(traces) == 3 + 38


def test_other_arguments_are_constants():
    function, traces = counted(lambda x, by: x * by)
    x = np.ones(1, "int8")
    results = [function(x, by=by)[0] for by in (1, 1.0, True, 0.0, -0.0, 1)]
    assert [str(y) for y in results] == ["1", "1.0", "1", "0.0", "-0.0", "1"]
    assert len(traces) == 5
    assert [function(x, np.int8(by))[0] for by in (2, 3)] == [2, 3] and len(traces) == 6
    with pytest.raises(proa.ArgumentError, match="a set is neither"):
        function(x, {1})


def test_arguments_and_results_may_be_nested():
    Pair = collections.namedtuple("Pair", "a b")

    @proa.jit
    def function(pair, *, more):
        return {"sum": [pair.a + more["c"][0]], "pair": Pair(pair.b, np.zeros(1)), "n": (1, None)}

    a, b, c = (np.array([n]) for n in (1, 2, 4))
    result = function(Pair(a, b), more={"c": [c]})
    assert result == {"sum": [[5]], "pair": Pair([2], [0]), "n": (1, None)}
    assert isinstance(result["pair"], Pair) and not np.shares_memory(result["pair"].a, b)
    assert proa.jit(lambda x: None)(a) is None
    assert proa.jit(lambda: ops.arange(0, 3))().tolist() == [0, 1, 2]


def test_a_shape_error_is_raised_at_its_line():
    @proa.jit
    def function(x, y):
        x = x + 1
        return x * y

    function(np.ones(2), np.ones(2))
    line = inspect.getsourcelines(function)[1] + 3
    with pytest.raises(ValueError, match=rf"multiply at .*test_builder\.py:{line}: ") as caught:
        function(np.ones(2), np.ones(3))
    assert line in [entry.lineno + 1 for entry in caught.traceback if entry.name == "function"]


def test_an_error_of_shapes_suggests_the_nearest_that_would_do():
    builder = proa.Builder()
    x = builder.input("x", "float32", [None, None, None])
    coarse = x[:, ::8, ::8].repeat(8, 1).repeat(8, 2)
    builder.output("y", x + coarse)
    model = builder.compile()
    with pytest.raises(proa.InputError, match=r"take 16 on axis 1 of 'x' and 32 on axis 2 of 'x'$"):
        model(np.ones((3, 19, 29), np.float32))
    assert model(np.ones((3, 16, 32), np.float32)).shape == (3, 16, 32)


@pytest.mark.parametrize(
    "call",
    [
        "x.real, x.imag, x.conj(), (x * 1j).conj().imag, np.astype(x, 'i4'), np.pad(x, 4, 'edge')",
        "np.hstack([x, x]), np.hstack([x[0], 1]), np.vstack([x, x[0]]), np.vstack([x[0, 0], 1])",
    ],
)
def test_parts_and_joins(call):
    assert_as_numpy(eval(f"lambda x: ({call})"), small_numbers("f8", (2, 3)))


@pytest.mark.parametrize(("number", "dtype"), [(2**63 + 1, "uint64"), (1 + 2j, "complex64")])
def test_a_constant_may_be_any_number_of_its_dtype(number, dtype):
    assert ops.fill_constant([2], number, dtype).tolist() == [number] * 2


def test_a_value_has_no_elements():
    for function in (bool, float, np.asarray, range):
        with pytest.raises(TypeError, match="no elements"):
            proa.jit(function)(np.ones(()))


def test_a_jitted_function_joins_the_graph_that_calls_it():
    inner, traces = counted(lambda x: x + 1)
    assert proa.jit(lambda x: inner(inner(x)))(np.array(1)) == 3
    assert traces[0][0]._graph is traces[1][0]._graph


def test_threads_share_a_function():
    function = proa.jit(lambda x, n: x.sum() + len(x) * (n % 2) if n % 2 else x.sum())
    with ThreadPoolExecutor(8) as pool:
        totals = pool.map(lambda n: function(np.ones(n % 50), n % 2), range(1000))
        assert list(totals) == [n % 50 * (1 + n % 2) for n in range(1000)]


def test_a_tiny_call_is_quick():
    """The best of many short timings, against NumPy's, so that a slow or busy machine passes."""

    def function(x, y):
        return np.tanh(x * 2 + y)

    def best(function, x=np.ones(8, "f4")):  # noqa: B008
        return min(timeit.repeat(lambda: function(x, x), number=20, repeat=200))

    assert best(proa.jit(function)) < 5 * best(function)
