"""SelectedRows, COO and CSR, against SciPy, NumPy and Paddle."""

import json
import sys

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import proa
from oracle import Child
from proa import Sparse, sparse
from project import execute

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
NUMBERS = ["float16", "float32", "float64", "int32", "int64"]
FORMS = ["coo", "csr", "selected_rows"]
apply = proa.jit(lambda function, *operands: function(*operands))


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = TOLERANCES.get(expected.dtype.name, 0)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def places_of(x):
    if x.form != "csr":
        return tuple(np.atleast_2d(x.indices))
    counts = np.diff(x.crows.reshape(*x.shape[:-2], x.shape[-2] + 1))
    rows = np.repeat(np.arange(counts.size), counts.ravel())
    return (*np.unravel_index(rows, counts.shape if rows.size else [1] * counts.ndim), x.indices)


def dense_of(x):
    dense = np.zeros(x.shape, x.dtype)
    np.add.at(dense, places_of(x), x.values)
    return dense


def assert_coalesced(x):
    places = list(zip(*places_of(x), strict=True))
    assert places == sorted(set(places))


def numbers(random, shape, dtype):
    """Eighths, or whole numbers, so that no sum depends on its order."""
    whole = random.integers(-7, 8, shape)
    return (whole / 8 if np.dtype(dtype).kind == "f" else whole).astype(dtype)


def scattered(random, form, shape, dtype, index_dtype=np.int64, sparse_rank=None):
    """Its entries repeat, and are out of order."""
    sparse_rank = 1 if form == "selected_rows" else sparse_rank or len(shape)
    size = int(np.prod(shape[:sparse_rank]))
    places = np.array([random.integers(0, max(n, 1), size // 2 + bool(size)) for n in shape])
    places = places[:sparse_rank].astype(index_dtype)
    values = numbers(random, (places.shape[1], *shape[sparse_rank:]), dtype)
    if form != "csr":
        return Sparse(form, shape, values, places if form == "coo" else places[0])
    counts = np.zeros((*shape[:-2], shape[-2] + 1), index_dtype)
    np.add.at(counts[..., 1:], tuple(places[:-1]), 1)
    return Sparse(form, shape, values, places[-1], counts.cumsum(-1, index_dtype).ravel())


@st.composite
def makers(draw, forms=FORMS, matrices=False):
    """A function that makes sparse arrays of one type, and the generator that it uses."""
    form = draw(st.sampled_from(forms))
    ranks = (2, 3) if matrices or form == "csr" else (1, 4)
    shape = tuple(draw(st.lists(st.integers(0, 5), min_size=ranks[0], max_size=ranks[1])))
    sparse_rank = draw(st.integers(1, len(shape))) if form == "coo" and not matrices else None
    dtypes = draw(st.sampled_from(NUMBERS)), draw(st.sampled_from([np.int32, np.int64]))
    random = np.random.default_rng(draw(st.integers(0, 999)))
    return lambda: scattered(random, form, shape, *dtypes, sparse_rank), random


# ---- Conversions ----


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "dtype", [*NUMBERS, "bool", "int8", "uint8", "int16", "uint64", "complex64"]
)
def test_each_dtype_goes_there_and_back(form, dtype):
    random = np.random.default_rng(0)
    x = numbers(random, (6, 7), dtype) * (random.random((6, 7)) < 0.3)
    x[2] = 0
    converted = getattr(sparse, f"to_{form}")(x)
    assert (converted.form, converted.shape) == (form, x.shape)
    assert_close(converted.values, x[x.any(1)] if form == "selected_rows" else x[x != 0])
    assert_close(dense_of(converted), x)
    assert_close(sparse.to_dense(converted), x)


@seeded
@given(makers())
def test_conversions_keep_the_sum_at_each_place(maker):
    x = maker[0]()
    expected = dense_of(x)
    assert_close(sparse.to_dense(x), expected)
    results = [sparse.coalesce(x), sparse.to_coo(expected, x.ndim - x.values.ndim + 1)]
    if x.form == "coo" and x.values.ndim == 1 and x.ndim in (2, 3):
        results += [sparse.to_csr(x), sparse.to_csr(expected)]
    for result in results:
        assert_coalesced(result)
    for result in [*results, sparse.to_coo(x)]:
        assert_close(dense_of(result), expected)


def test_complex_entries_add_up():
    x = Sparse("coo", (3,), [1 + 2j, 5j, 3 - 1j], [[2, 0, 2]])
    assert_close(dense_of(apply(np.multiply, x, x)), dense_of(x) ** 2)


@pytest.mark.parametrize("kind", ["coo_array", "csr_array", "csc_array", "csr_matrix", "lil_array"])
def test_scipy_comes_and_goes(kind):
    x = getattr(scipy.sparse, kind)(scipy.sparse.random(9, 13, 0.2, random_state=1))
    result, expected = sparse.to_csr(x).to_scipy(), x.tocsr()
    for field in "indptr", "indices", "data":
        assert_close(getattr(result, field), getattr(expected, field))
    assert_close(sparse.to_coo(x).to_scipy().toarray(), x.toarray())


@pytest.mark.parametrize("form", FORMS)
def test_any_form_becomes_one_of_scipys(form):
    x = scattered(np.random.default_rng(0), form, (3, 4, 5), "float32")
    assert_close(x.to_scipy().toarray(), dense_of(x))


def test_scipy_is_optional():
    script = """if True:
        import sys; sys.modules["scipy"] = None
        import numpy, proa
        x = proa.sparse.to_csr(numpy.eye(3))
        try: x.to_scipy()
        except proa.UnsupportedError as error: print(x.crows, error)"""
    assert "[0 1 2 3] to_scipy needs" in execute(sys.executable, "-c", script).stdout


def test_a_huge_shape_takes_no_memory():
    n = 10**9
    x = Sparse("coo", (n, n), [1.0, 2.0, 4.0], [[n - 1, 5, n - 1], [7, n - 1, 7]])
    result = proa.jit(lambda x: x + x)(x)
    assert (result.indices.tolist(), result.values.tolist()) == ([[5, n - 1], [n - 1, 7]], [4, 10])


@pytest.mark.parametrize("shape", [(2**32, 2**32), (2**40, 2**40), (2**21, 2**21, 2**21 + 1)])
def test_a_shape_with_too_many_places_is_refused(shape):
    x = Sparse("coo", shape, [1.0], [[size - 1] for size in shape])
    builder = proa.Builder()
    builder.output("y", sparse.coalesce(builder.input("x", float, [None] * x.ndim, "coo")))
    with pytest.raises(proa.InputError, match=r"coalesce.*product of the sparse dims"):
        builder.compile()(x)
    with pytest.raises(proa.Error, match=r"too large|product of the sparse dims"):
        sparse.coalesce(x)


# ---- Arithmetic ----


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_unary_functions(form, dtype):
    x = scattered(np.random.default_rng(1), form, (6, 5), dtype)
    names = "abs arcsin arcsinh arctan arctanh expm1 isnan log1p negative sin sinh sqrt square tan"
    functions = [getattr(np, name) for name in [*names.split(), "tanh"]]
    functions += [lambda x: 2 * x * 0.25, lambda x: x / 4, lambda x: x.astype(np.float64)]
    results = proa.jit(lambda x: [function(x) for function in functions])(x)
    with np.errstate(all="ignore"):
        for function, result in zip(functions, results, strict=True):
            assert_close(dense_of(result), function(dense_of(x)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtypes", [("f4", "i4"), ("f4", "bool"), ("i4", "bool"), ("bool", "f4")])
def test_entries_add_up_before_a_cast(form, dtypes):
    x = scattered(np.random.default_rng(1), form, (60, 20), dtypes[0])
    assert_close(dense_of(apply(lambda x: x.astype(dtypes[1]), x)), dense_of(x).astype(dtypes[1]))


@seeded
@given(makers())
def test_scaling_by_numbers_and_dense_arrays(maker):
    x, random = maker[0](), maker[1]
    operands = numbers(random, x.shape, x.dtype), x.dtype.type(4)

    def scale(x, y, four):
        return x * y, y.sum(0, x.dtype) * x, four * x, x / four, x**2, x * 1j

    for result, expected in zip(
        apply(scale, x, *operands), scale(dense_of(x), *operands), strict=True
    ):
        assert_close(dense_of(result), expected)


@seeded
@given(makers())
def test_transposes(maker):
    x, random = maker[0](), maker[1]
    count = x.ndim - x.values.ndim + 1
    order = [*random.permutation(count).tolist(), *range(x.ndim - 1, count - 1, -1)]
    result = apply(np.transpose, x, order)
    assert result.form == x.form
    assert_close(dense_of(result), dense_of(x).transpose(order))


@seeded
@given(makers(), st.sampled_from([np.add, np.subtract, np.multiply, np.divide]))
def test_binary_functions(maker, function):
    x, y = maker[0](), maker[0]()
    result = apply(function, x, y)
    assert result.form == x.form
    assert_coalesced(result)
    with np.errstate(all="ignore"):
        assert_close(dense_of(result), function(dense_of(x), dense_of(y)))


@seeded
@given(makers(), st.integers(0, 3))
def test_softmax(maker, axis):
    x = maker[0]()
    x = sparse.coalesce(Sparse(x.form, x.shape, x.values * np.float32(30), x.indices, x.crows))
    logits = np.full(x.shape, -np.inf, x.dtype)
    logits[places_of(x)] = x.values
    with np.errstate(all="ignore"):
        expected = scipy.special.softmax(logits, axis % x.ndim) if logits.size else logits
    assert_close(sparse.softmax(x, axis % x.ndim).values, expected[places_of(x)])


@seeded
@given(makers(["coo", "csr"], matrices=True), st.integers(0, 4))
def test_products(maker, n):
    x, random = maker[0](), maker[1]
    *batch, rows, columns = x.shape
    for shape in [columns], [columns, n], [*batch, columns, n]:
        y = numbers(random, shape, x.dtype)
        assert_close(sparse.matmul(x, y), dense_of(x) @ y)
    for shape in [rows], [n, rows], [*batch, n, rows]:
        y = numbers(random, shape, x.dtype)
        assert_close(apply(np.matmul, y, x), y @ dense_of(x))
    a, b = (numbers(random, [*batch, *shape], x.dtype) for shape in ([rows, n], [n, columns]))
    assert_close(sparse.masked_matmul(a, b, x).values, (a @ b)[places_of(x)])
    assert_close(sparse.mask_as(a @ b, x).values, (a @ b)[places_of(x)])


@pytest.mark.usefixtures("each_isa")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_the_csr_kernel_at_each_width_and_thread_count(dtype, index_dtype):
    random = np.random.default_rng(2)
    x = scattered(random, "csr", (301, 200), dtype, index_dtype)
    one, many = (proa.jit(lambda x, y: x @ y, threads=threads) for threads in (1, 3))
    for width in 1, 2, 3, 8, 13, 16, 39, 64, 127, 255:
        y = (random.standard_normal((200, width)) / 8).astype(dtype)
        assert_close(one(x, y), x.to_scipy() @ y)
        np.testing.assert_array_equal(many(x, y), one(x, y))


def test_add_n_is_sparse_until_a_term_is_dense():
    random = np.random.default_rng(3)
    x, y = (scattered(random, "selected_rows", (9, 2), "float32") for _ in range(2))
    total = dense_of(x) + dense_of(y)
    assert_close(dense_of(proa.ops.add_n([x, y])), total)
    assert_close(proa.ops.add_n([x, y, total]), 2 * total)


# ---- Ports and constants ----


@pytest.mark.parametrize("form", FORMS)
def test_inputs_constants_and_outputs(form):
    random = np.random.default_rng(4)
    x, constant = (scattered(random, form, (5, 3), "float32") for _ in range(2))
    builder = proa.Builder()
    total = builder.input("x", "float32", [None, 3], form, np.int32) + builder.constant(constant)
    builder.output("total", total)
    builder.output("shifted", sparse.to_dense(total) + builder.input("y", "float32", [None]))
    model = builder.compile()
    assert model.inputs[0] == proa.Port("x", np.dtype("float32"), (None, 3), form)
    assert [port.form for port in model.outputs] == [form, "dense"]
    results = model.run({"x": x, "y": np.ones(3, "float32")})
    assert_close(dense_of(results["total"]), dense_of(x) + dense_of(constant))
    assert_close(results["shifted"], dense_of(x) + dense_of(constant) + 1)
    with pytest.raises(proa.InputError, match=f"'x' is dense, but the model takes {form}"):
        model(dense_of(x), np.ones(3, "float32"))
    with pytest.raises(proa.InputError, match=r"input 'x'.*wrong shape \(4 should be 3\)"):
        model(Sparse(form, (5, 4), x.values, x.indices, x.crows), np.ones(3, "float32"))


ONES = np.ones(3)
MALFORMED = [
    (Sparse("coo", (2, 3), ONES, [[0, 1, 1], [0, 3, 1]]), "entry 1 has index 3, .* size 3"),
    (Sparse("coo", (2, 3), ONES, [[0, 1, -1], [0, 1, 1]]), "entry 2 has index -1, .* size 2"),
    (Sparse("coo", (0, 3), ONES, [[0, 0, 0], [0, 1, 1]]), "entry 0 has index 0, .* size 0"),
    (Sparse("coo", (2, 3), ONES, [[0, 1], [0, 1]]), r"differ in number \(3 should be 2\)"),
    (Sparse("coo", (2, 3), ONES, [[0, 1, 1]]), r"1 should be 2|is \[1, 3\], but .* \[2, "),
    (Sparse("selected_rows", (2, 3), np.eye(3), [0, 1, 2]), "entry 2 has index 2"),
    (Sparse("selected_rows", (3, 2), np.eye(3), [0, 1, 2]), r"3 should be 2|but .* \[., 2\]"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2**40], [0, 1, 3]), f"entry 2 has column {2**40}"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2], [1, 1, 3]), r"crows\[0\] is 1, .* from 0 to 0"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2], [0, 2, 1]), r"crows\[2\] is 1, .* from 2 to 3"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2], [0, 2**40, 3]), rf"crows\[1\] is {2**40}"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2], [0, 1, 2]), "counts 2 entries, but there are 3"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2], [0, 3]), r"wrong length \(2 should be 3\)"),
    (Sparse("csr", (2, 1, 3), ONES, [0, 1, 2], [0, 1, 1, 3]), r"crows\[2\] is 1"),
    (Sparse("csr", (2, 3), ONES, [0, 1, 2.5], [0, 1, 3]), "must be integers, not float64"),
]


@pytest.mark.parametrize(("x", "message"), MALFORMED)
def test_malformed_fields_are_named(x, message):
    use = sparse.to_dense if x.form == "selected_rows" else lambda x: sparse.matmul(x, ONES)
    with pytest.raises(proa.Error, match=message):
        use(x)
    builder = proa.Builder()
    with pytest.raises(proa.Error, match=message) as raised:
        builder.output("y", use(builder.constant(x)))
        builder.compile()()
    assert "integers" in message or f"{x.form}" in str(raised.value)


def test_a_bad_index_is_found_among_many():
    columns = np.zeros(1000, np.int32)
    columns[500] = -(2**31)
    with pytest.raises(proa.InputError, match=f"entry 500 has column {-(2**31)}"):
        sparse.matmul(Sparse("csr", (1, 3), np.ones(1000), columns, [0, 1000]), ONES)


EYE = scipy.sparse.csr_array(np.eye(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: proa.ops.exp(EYE), "exp.*an operand is csr, where dense is needed"),
        (lambda: proa.ops.coalesce_sp(ONES), "coalesce_sp.*dense, where sparse is needed"),
        (lambda: apply(np.cos, EYE), "cos is not supported on sparse"),
        (lambda: apply(np.add, EYE, ONES), "add is not supported on sparse and dense"),
        (lambda: apply(np.add, EYE, EYE[:2]), r"add_coo.*shapes differ \(2 should be 3\)"),
        (lambda: sparse.matmul(EYE, np.ones(4)), r"matmul.*differ \(4 should be 3\)"),
        (lambda: sparse.matmul(EYE, np.ones(3, "float32")), "mix float64 and float32"),
        (lambda: sparse.softmax(EYE, 2), "softmax.*no axis 2"),
        (lambda: apply(np.transpose, EYE, [0, 0]), "transpose.*axis 0 is repeated"),
        (lambda: apply(np.transpose, sparse.to_selected_rows(EYE.toarray())), "cannot become"),
        (lambda: sparse.to_csr(ONES), "csr cannot have 1 sparse axes"),
        (lambda: sparse.to_coo(ONES, 2), "2 sparse axes at rank 1"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(proa.Error, match=message):
        call()


# ---- Paddle's programs ----


@pytest.fixture(scope="module")
def exporter():
    with Child("sparse_cases") as child:
        yield child


@pytest.mark.parametrize(
    "name",
    ["unary", "binary", "conversions", "coalesce", "cast", "softmax", "products", "transpose"],
)
def test_saved_programs_agree_with_paddle(exporter, tmp_path, name):
    random = np.random.default_rng(5)
    feed = {key: numbers(random, (6, 6), "float32") * (random.random((6, 6)) < 0.5) for key in "xy"}
    feed["x"][3] = 0
    expected = exporter.export(name, tmp_path / "case", feed["x"], feed["y"])
    model = proa.load(tmp_path / "case")
    results = model.run({port.name: feed[port.name] for port in model.inputs})
    for actual, wanted in zip(results.values(), expected, strict=True):
        assert_close(actual, wanted)


def test_a_saved_program_takes_selected_rows(exporter, tmp_path):
    exporter.export_selected_rows(tmp_path / "case")
    model = proa.load(tmp_path / "case")
    values = np.arange(9, dtype="float32").reshape(3, 3)
    x = Sparse("selected_rows", (100, 3), values, [70, 4, 70])
    expected = np.sqrt(2 * np.stack([values[1], values[0] + values[2]]))
    assert_close(model(x), expected)
    assert_close(proa.jit(lambda x: model(x * 4))(x), 2 * expected)


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_a_program_may_have_sparse_ports(tmp_path, form):
    """Paddle cannot save one, so this is written by hand."""
    kind = {"#": f"1.t_sparse_{form}_tensor", "D": [{"#": "0.t_f64"}, [-1, 3]]}

    def op(name, port, operands, result):
        named = [{"N": "name", "AT": {"#": "0.a_str", "D": port}}] if port else []
        operands = [{"%": operand} for operand in operands]
        return {"#": f"1.{name}", "A": named, "I": operands, "O": [{"%": result, "TT": kind}]}

    ops = [op("data", "x", [], 1), op(f"relu_{form}_sp", "", [1], 2), op("fetch", "y", [2], 3)]
    program = {"regions": [{"blocks": [{"ops": ops}]}]}
    header = {"magic": "pir", "version": 4}
    (tmp_path / "case.json").write_text(json.dumps({"base_code": header, "program": program}))
    x = numbers(np.random.default_rng(6), (4, 3), "float64")
    result = proa.load(tmp_path / "case.json")(scipy.sparse.csc_array(x))
    assert result.form == form
    assert_close(result.to_scipy().toarray(), np.maximum(x, 0))
