"""Branches, loops and tensor arrays, against Paddle."""

import re

import numpy as np
import pytest
import scipy.sparse

import proa
import six_kinds
from control_cases import CASES, PIR_CASES
from oracle import OP_TOLERANCE, assert_agrees
from six_kinds import ABSENT, COO, COUNT, CSR, FLAG, MATRIX, Writer

IMAGE, BOX = np.ones((1, 1, 2, 2), np.float32), np.float32([[0, 0, 1, 1]])


@pytest.mark.parametrize(
    ("name", "legacy"), [(name, False) for name in PIR_CASES] + [(name, True) for name in CASES]
)
def test_agrees_with_paddle(paddle, tmp_path, name, legacy):
    program = paddle.export_control_case(name, legacy, tmp_path)
    feeds = PIR_CASES[name].feeds() * 2
    answers = paddle.run(program, feeds)
    for skipped in ([], *([name] for name in proa.passes()), proa.passes()):
        assert_agrees(proa.load(program, skip_passes=skipped), feeds, answers, OP_TOLERANCE)


def test_every_kind_of_value_goes_through(tmp_path):
    program = six_kinds.write(tmp_path)
    for skipped in ([], *([name] for name in proa.passes()), proa.passes()):
        six_kinds.check(proa.load(program, skip_passes=skipped))


def test_any_value_may_be_absent_without_harm(tmp_path):
    program = six_kinds.write(tmp_path)
    text, feed = program.read_text(), six_kinds.feeds()[-1]
    ids = list(re.finditer(r'(?<="[%#]": )-?[1-9]\d*', text))
    refused = 0
    for found in ids:
        program.write_text(f"{text[: found.start()]}0{text[found.end() :]}")
        try:
            proa.load(program, threads=1).run(feed)
        except proa.Error:
            refused += 1
    assert len(ids) / 2 < refused < len(ids)


def test_paddle_saves_a_sparse_result_of_a_branch(paddle, tmp_path):
    model = proa.load(paddle.export_control_case("sparse branch", False, tmp_path))
    x = np.arange(-2, 8, dtype=np.float32).reshape(2, 5)
    np.testing.assert_array_equal(model(x), np.maximum(x, 0))
    np.testing.assert_array_equal(model(-x), -2 * x)


def started():
    w = Writer()
    ports = {"x": MATRIX, "flag": FLAG, "turns": COUNT}
    return w, *(w.op("data", declared, name=name) for name, declared in ports.items())


@pytest.mark.parametrize("form", ["coo", "csr"])
def test_a_sparse_value_may_change_shape_and_be_used_for_that_alone(tmp_path, form):
    w, x, _, turns = started()

    def sparse(y):
        return w.op(f"dense_to_{form}_sp", {"coo": COO, "csr": CSR}[form], y)

    def lengthen(_, y):
        parts = w.combine(w.op(f"{form}_to_dense_sp", MATRIX, y), x)
        return [sparse(w.op("concat", MATRIX, parts, axis=0))]

    [y] = w.repeat(turns, lengthen, sparse(x))
    [z] = w.repeat(turns, lengthen, y)
    model = proa.load(w.save(tmp_path, y=y, shape=w.op("shape64", COUNT, z)))
    eye = np.eye(3, 8, dtype=np.float32)
    for count in range(3):
        y, shape = model(eye, np.array([True]), np.int64([count]))
        np.testing.assert_array_equal(y.to_scipy().toarray(), np.tile(eye, (count + 1, 1)))
        assert shape.tolist() == [3 + 6 * count, 8]


def test_a_branch_on_sizes_may_differ_in_rank(tmp_path):
    w, x, *_ = started()
    rows = w.like("slice", w.op("shape64", COUNT, x), axes=[0], starts=[0], ends=[1])
    is_one = w.op("equal", FLAG, rows, w.constant(np.int64([1])))
    [y] = w.branch(is_one, lambda: [w.op("squeeze", six_kinds.dense(8), x, axis=[0])], lambda: [x])
    model, rest = proa.load(w.save(tmp_path, y=y)), (np.array([True]), np.int64([0]))
    eye = np.eye(8, dtype=np.float32)
    np.testing.assert_array_equal(model(eye[:1], *rest), eye[0], strict=True)
    with pytest.raises(proa.InputError, match="its branches differ in rank"):
        model(eye, *rest)


def test_a_huge_sparse_value_takes_no_memory_in_a_loop(tmp_path):
    w, *_, turns = started()
    x = w.op("data", six_kinds.typed(COO["#"], [-1, -1]), name="sparse")
    [y] = w.repeat(turns, lambda _, y: [w.like("add_coo_coo_sp", y, x)], x)
    x = scipy.sparse.coo_array((np.float32([1]), ([10**9], [10**9])))
    model = proa.load(w.save(tmp_path, y=y))
    y = model(np.ones((1, 8), np.float32), np.array([True]), np.int64([2]), x)
    assert (y.shape, y.values.tolist(), y.indices.tolist()) == (x.shape, [3], [[10**9]] * 2)


def test_a_block_writes_to_a_member_of_a_vector_around_it(tmp_path):
    w, x, _, turns = started()
    axis = w.constant(np.int64([0]))
    halves = w.op("split_with_num", six_kinds.vector(MATRIX, MATRIX), x, axis, num=2)

    def add_second_to_first(_):
        w.like("add_", *w.split(halves))
        return []

    w.repeat(turns, add_second_to_first)
    model = proa.load(w.save(tmp_path, y=w.op("concat", MATRIX, halves, axis)))
    y = model(np.ones((2, 8), np.float32), np.array([True]), np.int64([3]))
    assert y.tolist() == [[4] * 8, [1] * 8]


def forms_differ(w, x, flag, _):
    return w.branch(flag, lambda: [w.op("dense_to_coo_sp", COO, x)], lambda: [x])[0]


def widths_differ(w, x, flag, _):
    return w.branch(flag, lambda: [w.combine(x, x)], lambda: [w.combine(x, x, x)])[0]


def carried_pair(w, x, turns):
    return w.repeat(turns, lambda _, pair: [pair], w.combine(x, ABSENT))[0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (forms_differ, "if .*may be coo or dense"),
        (widths_differ, "if .*gives 3 tensors, not 2"),
        (lambda w, x, _, n: w.split(carried_pair(w, x, n))[1], "'%.*' is absent"),
        (lambda w, x, _, n: w.like("relu", w.split(carried_pair(w, x, n))[1]), "'x' is missing"),
        (
            lambda w, x, _, n: w.op("add_n", MATRIX, carried_pair(w, x, n)),
            "add_n .*member 1 of 'inputs' is absent",
        ),
        (lambda w, x, *_: w.like("sequence_pool", x, pooltype="SUM"), "sequence_pool.*LoD"),
        (lambda w, x, *_: w.like("lod_reset", x, target_lod=[0, 1]), "lod_reset.*LoD"),
        (
            lambda w, x, *_: w.like("roi_align", w.constant(IMAGE), w.constant(BOX), ABSENT),
            "roi_align .*LoD",
        ),
    ],
)
def test_refusal_names_the_cause(tmp_path, build, message):
    w, *inputs = started()
    with pytest.raises(proa.Error, match=message):
        proa.load(w.save(tmp_path, y=build(w, *inputs)))
