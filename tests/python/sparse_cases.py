"""Paddle's sparse programs, with the answers of its eager mode. This runs in a child process."""

import os
import warnings

import numpy as np

os.environ.setdefault("GLOG_minloglevel", "2")
warnings.simplefilter("ignore")

import paddle  # noqa: E402
from paddle import _C_ops, sparse  # noqa: E402

UNARY = [
    "abs",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "expm1",
    "isnan",
    "log1p",
    "neg",
    "sin",
    "sinh",
    "square",
    "tan",
    "tanh",
]
F = sparse.nn.functional
dense = _C_ops.sparse_to_dense


def coo(x, sparse_dim=2):
    return _C_ops.sparse_to_sparse_coo(x, sparse_dim)


def fields(x):
    return [_C_ops.sparse_indices(x), _C_ops.sparse_values(x)]


def unary(x, y):
    others = [F.relu(coo(x)), F.relu6(coo(x * 20)), F.leaky_relu(coo(x), 0.2)]
    others += [sparse.pow(coo(x), 3), sparse.sqrt(sparse.abs(coo(x))), sparse.divide(coo(x), 4.0)]
    others += [_C_ops.sparse_scale(coo(x), 2.0, 1.0, True)]
    return [
        _C_ops.sparse_values(each)
        for each in [*others, *(getattr(sparse, n)(coo(x)) for n in UNARY)]
    ]


def binary(x, y):
    ops = sparse.add, sparse.subtract, sparse.multiply, sparse.divide
    return [field for op in ops for field in fields(op(coo(x), coo(y)))]


def conversions(x, y):
    return [*fields(coo(x)), *fields(coo(x, 1)), dense(coo(x)), dense(coo(y, 1))]


def coalesce(x, y):
    indices = paddle.cast(paddle.abs(x[:2]) * 3, "int64")
    made = sparse.sparse_coo_tensor(indices, y[0] + 2, [3, 3])
    return fields(sparse.coalesce(made))


def cast(x, y):
    return fields(sparse.cast(coo(x), "int32", "float64"))


def softmax(x, y):
    return [fields(F.softmax(coo(x), axis))[1] for axis in (0, -1)]


def transpose(x, y):
    return fields(sparse.transpose(coo(x), [1, 0]))


def products(x, y):
    if paddle.in_dynamic_mode():  # Paddle has no CPU kernel for these
        return [x @ y[0], 2 * y + 3 * (x @ y)]
    return [sparse.mv(coo(x), y[0]), sparse.addmm(y, coo(x), y, 2.0, 3.0)]


def _save(prefix, build, shape):
    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program):
        inputs = [paddle.static.data(name, shape) for name in "xy"]
        outputs = build(*inputs)
    inputs = [each for each in inputs if not each.use_empty()]
    paddle.static.save_inference_model(
        str(prefix), inputs, outputs, paddle.static.Executor(), program=program
    )
    paddle.disable_static()


def export(name, prefix, x, y):
    """Saves a case, and returns its answers."""
    _save(prefix, globals()[name], x.shape)
    return [np.array(each) for each in globals()[name](paddle.to_tensor(x), paddle.to_tensor(y))]


def export_selected_rows(prefix):
    """The values of sqrt(2 x), once its rows are merged."""

    def build(x, y):
        x.set_type(paddle.base.libpaddle.pir.create_selected_rows_type_by_dense_tensor(x.type()))
        merged = _C_ops.merge_selected_rows(_C_ops.scale(x, 2.0, 0.0, True))
        return [_C_ops.get_tensor_from_selected_rows(_C_ops.sqrt(merged))]

    _save(prefix, build, [4, 3])
