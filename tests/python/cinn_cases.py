"""Each op of CINN: a call, its dtypes, and the same in Paddle and in NumPy.

Paddle answers where it has a kernel for the dtype, and else NumPy, or else Paddle in float32.
"""

import zlib
from typing import NamedTuple

import ml_dtypes
import numpy as np

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
NUMBERS = FLOATS + INTEGERS
BITS = ("bool", *INTEGERS)
ALL = ("bool", *NUMBERS)


class Case(NamedTuple):
    call: str
    dtypes: tuple[str, ...]
    paddle: str | None
    numpy: str | None = None


def alike(op, arguments, dtypes, paddle=None, numpy=None):
    calls = (op, f"paddle.{paddle or op}", f"np.{numpy or op}")
    call, *answers = (f"{function}({arguments})" for function in calls)
    return Case(call, dtypes, *answers)


def by_numpy(call, dtypes, numpy):
    return Case(call, dtypes, None, numpy)


# ruff: noqa: E501
# fmt: off
CASES = [
    alike("elementwise_add", "x, y", ALL, "add", "add"),
    alike("elementwise_mul", "x, y", ALL, "multiply", "multiply"),
    by_numpy("elementwise_add(x, three, axis=1)", NUMBERS, "x + three[:, None]"),
    alike("subtract", "x, y", NUMBERS),
    alike("divide", "x, y", FLOATS),
    by_numpy("divide(x, y)", INTEGERS, "np.trunc(x / y)"),
    alike("floor_divide", "x, y", NUMBERS),
    alike("mod", "x, y", NUMBERS),
    alike("remainder", "x, y", NUMBERS),
    alike("max", "x, y", ALL, "maximum", "maximum"),
    alike("min", "x, y", ALL, "minimum", "minimum"),
    alike("pow", "positive, small", NUMBERS, numpy="power"),
    alike("atan2", "x, y", FLOATS, numpy="arctan2"),
    *(alike(f"logical_{name}", "x, y", ALL) for name in ("and", "or", "xor")),
    *(alike(f"bitwise_{name}", "x, y", BITS) for name in ("and", "or", "xor")),
    *(alike(name, "x, y", ALL) for name in ("equal", "not_equal", "greater_equal", "less_equal")),
    *(alike(f"{name}_than", "x, y", ALL, numpy=name) for name in ("greater", "less")),
    alike("left_shift", "x, small", INTEGERS, "bitwise_left_shift"),
    alike("right_shift", "x, small", INTEGERS, "bitwise_right_shift"),
    by_numpy("logical_right_shift(x, small)", INTEGERS, "unsigned(x) >> unsigned(small)"),
    Case("broadcast_to(y, out_shape=[2, 3, 4])", ALL, "y.expand([2, 3, 4])", "np.broadcast_to(y, x.shape)"),
    by_numpy("broadcast_to(three, [2, 3, 4], [1])", ALL, "np.broadcast_to(three[:, None], x.shape)"),

    *(alike(name, "x", FLOATS) for name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")),
    *(alike(name, "positive", FLOATS) for name in ("sqrt", "log", "log2", "log10")),
    *(alike(name, "x", FLOATS) for name in ("floor", "ceil", "round", "trunc")),
    *(alike(f"a{name}", "unit", FLOATS, numpy=f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")),
    alike("acosh", "positive", FLOATS, numpy="arccosh"),
    *(alike(name, "special", NUMBERS) for name in ("isnan", "isinf", "isfinite")),
    alike("sign", "x", NUMBERS),
    alike("abs", "x", NUMBERS),
    alike("bitwise_not", "x", BITS),
    alike("logical_not", "x", ALL),
    Case("erf(x)", FLOATS, "paddle.erf(x)"),
    Case("rsqrt(positive)", FLOATS, "paddle.rsqrt(positive)"),
    Case("sigmoid(x)", FLOATS, "F.sigmoid(x)"),
    Case("gelu(x)", FLOATS, "F.gelu(x)"),
    Case("negative(x)", NUMBERS, "paddle.neg(x)", "-x"),
    by_numpy("identity(x)", ALL, "x"),
    by_numpy("cbrt(x)", FLOATS, "np.cbrt(x)"),
    by_numpy("popc(x)", INTEGERS, "np.bitwise_count(unsigned(x))"),
    by_numpy("clz(x)", INTEGERS, "8 * x.itemsize - np.vectorize(lambda n: int(n).bit_length())(unsigned(x))"),
    Case("scale(x, 2, bias=3)", NUMBERS, "paddle.scale(x, 2, 3)", "x * 2 + 3"),
    Case("scale(x, 2, bias=3, bias_after_scale=False)", NUMBERS, "paddle.scale(x, 2, 3, False)", "(x + 3) * 2"),
    Case("sum([x, like_x, x])", NUMBERS, "paddle.add_n([x, like_x, x])", "x + like_x + x"),
    Case("isclose(x, like_x, rtol=0.55, atol=1.0)", FLOATS, "paddle.isclose(x, like_x, 0.55, 1.0)"),
    *(by_numpy(f"cast(positive, dtype='{to}')", ALL, f"positive.astype('{to}')") for to in ALL),

    by_numpy("const_scalar(1, dtype)", ALL, "np.array(1)"),
    Case("fill_constant([2, 3], 5, dtype)", ALL, "paddle.full([2, 3], 5, dtype)", "np.full([2, 3], 5)"),
    by_numpy("fill_constant([1], 2**53 + 1, dtype)", ("int64",), "np.array([2**53 + 1])"),
    by_numpy("assign_value([1, 0, 7], dtype)", ALL, "np.array([1, 0, 7])"),
    by_numpy("assign_value([1, 0, 7, 2], dtype, shape=[2, 2])", ALL, "np.array([[1, 0], [7, 2]])"),
    Case("arange(2, 11, 3, dtype)", NUMBERS, "paddle.arange(2, 11, 3, dtype)", "np.arange(2, 11, 3)"),

    Case("relu(x)", NUMBERS, "F.relu(x)", "np.maximum(x, 0)"),
    Case("relu6(x)", NUMBERS, "F.relu6(x)", "np.clip(x, 0, 6)"),
    Case("select(mask, x, like_x)", ALL, "paddle.where(mask, x, like_x)", "np.where(mask, x, like_x)"),
    Case("dropout_infer(x, dropout_prob=0.25)", FLOATS, "F.dropout(x, 0.25, training=False, mode='downscale_in_infer')"),
    by_numpy("dropout_infer(x, 0.25, 'upscale_in_train')", FLOATS, "x"),
    Case("softmax(x, axis=1)", FLOATS, "F.softmax(x, 1)"),
    Case("softmax(x, axes=[1], mode='fast', data_format='AnyLayout')", FLOATS, "F.softmax(x, 1)"),
    by_numpy("relu6(x, threshold=6.0)", FLOATS, "np.clip(x, 0, 6)"),
    by_numpy("broadcast_to(x, [4, 5, 2, 3], [2, 3, 0])", FLOATS, "np.broadcast_to(x.transpose(2, 0, 1)[:, None], (4, 5, 2, 3))"),
    by_numpy("squeeze(y, axes=[1])", FLOATS, "np.squeeze(y, 1)"),
    by_numpy("fill_constant([2], 5, dtype, force_cpu=False)", FLOATS, "np.full([2], 5)"),
    by_numpy("slice(x, [2], [1], [3], infer_flags=[1], strides=[1], decrease_axis=[])", FLOATS, "x[..., 1:3]"),
    by_numpy("mul(x, matrix, x_num_col_dims=1, y_num_col_dims=1, is_infer=False)", FLOATS, "x.reshape(2, 12) @ matrix"),
    Case("conv2d(image, filters, conv_type='forward', padding_algorithm='VALID', output_shape=[])", FLOATS, "F.conv2d(image, filters)"),
    Case("batch_norm(x, three, shift, three, spread, epsilon=0.125, momentum=0.9)", FLOATS, "F.batch_norm(x, three, spread, three, shift, epsilon=0.125)"),
    Case("conv2d(image, filters, stride=[2, 1], padding=[1, 2], dilation=[1, 2])", FLOATS, "F.conv2d(image, filters, None, [2, 1], [1, 2], [1, 2])"),
    Case("depthwise_conv2d(image, depthwise, padding=[1, 1])", FLOATS, "F.conv2d(image, depthwise, padding=1, groups=8)"),
    Case(
        "conv2d_NCHWc(ops.layout_transform(image, 'NCHW', 'NCHW4c'), ops.layout_transform(filters, 'OIHW', 'OIHW4i2o'), stride=[1, 2], padding=[1, 1])",
        FLOATS, "F.conv2d(image, filters, None, [1, 2], 1).reshape([2, 3, 2, 6, 4]).transpose([0, 1, 3, 4, 2])"),
    Case("pool1d(x, [2], stride_size=[1], padding_size=[1, 0])", FLOATS, "F.max_pool1d(x, 2, 1, [1, 0])"),
    Case("pool1d(x, [2], stride_size=[2], pool_type='avg', data_format='NWC')", FLOATS, "F.avg_pool1d(x.transpose([0, 2, 1]), 2).transpose([0, 2, 1])"),
    Case("pool2d(image, [3, 3], stride_size=[2, 2], padding_size=[0, 1, 2, 0])", FLOATS, "F.max_pool2d(image, 3, 2, [0, 2, 1, 0])"),
    Case("pool2d(image, [3, 3], stride_size=[2, 2], padding_size=[1, 1, 1, 1], pool_type='avg', exclusive=False)", FLOATS, "F.avg_pool2d(image, 3, 2, 1, exclusive=False)"),
    Case("pool3d(volume, [2, 2, 2], stride_size=[2, 2, 2], pool_type='avg', ceil_mode=True)", FLOATS, "F.avg_pool3d(volume, 2, ceil_mode=True)"),
    Case("matmul(x, like_x, trans_b=True, alpha=2)", NUMBERS, "2 * paddle.matmul(x, like_x, False, True)", "2 * (x @ like_x.mT)"),
    Case("mul(x, matrix, x_num_col_dims=1)", NUMBERS, "x.reshape([2, 12]) @ matrix", "x.reshape(2, 12) @ matrix"),

    alike("reshape", "x, [4, -1]", ALL),
    alike("squeeze", "y, 1", ALL),
    alike("expand_dims", "x, (0, 2)", ALL, "unsqueeze"),
    alike("transpose", "x, [2, 0, 1]", ALL),
    alike("reverse", "x, [0, 2]", ALL, "flip", "flip"),
    alike("concat", "[x, like_x], 1", ALL, numpy="concatenate"),
    alike("split", "x, 2, 2", ALL),
    Case("split(x, [1, -1], axis=2)", ALL, "paddle.split(x, [1, -1], 2)", "np.split(x, [1], 2)"),
    Case("tril(x, diagonal=1)", ALL, "paddle.tril(x, 1)", "np.tril(x, 1)"),
    Case("slice(x, [1, 2], [1, -1], [3, 0], strides=[1, -2])", ALL, "x[:, 1:3, -1:0:-2]", "x[:, 1:3, -1:0:-2]"),
    by_numpy("slice(x, [2], [3], [-1], [-1])", ALL, "x[..., 3:-1:-1]"),
    by_numpy("slice_assign(x, y, [2], [1], [2])", ALL, "assigned(x, np.s_[..., 1:2], y)"),
    Case("gather(x, index, 2)", ALL, "paddle.gather(x, index, 2)", "x[..., index]"),
    Case("gather(x, places, 2)", ALL, "paddle.take_along_axis(x, places, 2)", "np.take_along_axis(x, places, 2)"),
    by_numpy("scatter_assign(x, updates, index, 2)", ALL, "assigned(x, np.s_[..., index], updates)"),
    Case("scatter_add(x, updates, index, 2)", NUMBERS, "paddle.index_add(x, index, 2, updates)", "added(x, np.s_[..., index], updates)"),
    by_numpy("layout_transform(image, 'NCHW', 'NHWC')", ALL, "image.transpose(0, 2, 3, 1)"),
    by_numpy("layout_transform(image, 'NCHW', 'NCHW8c')", ALL, "image[:, None].transpose(0, 1, 3, 4, 2)"),
    by_numpy("layout_transform(volume, 'NCHW4c', 'NHWC')", ALL, "volume.transpose(0, 2, 3, 1, 4).reshape(1, 3, 5, 8)"),
    by_numpy(
        "layout_transform(volume, 'NCHW4c', 'NCHW2c')", ALL,
        "volume.reshape(1, 2, 3, 5, 2, 2).transpose(0, 1, 4, 2, 3, 5).reshape(1, 4, 3, 5, 2)"),

    Case("reduce_sum(x, dim=[0, 2], keep_dim=True)", NUMBERS, "x.sum([0, 2], keepdim=True)", "x.sum((0, 2), keepdims=True)"),
    alike("reduce_prod", "x, 1", NUMBERS, "prod", "prod"),
    alike("reduce_max", "x, -1", NUMBERS, "max", "max"),
    alike("reduce_min", "x", NUMBERS, "min", "min"),
    alike("reduce_all", "x, 0", ALL, "all", "all"),
    alike("reduce_any", "x, 0", ALL, "any", "any"),

    Case("cross_entropy(x, places[..., 0], label_smoothing=0.125)", FLOATS[:2], "F.cross_entropy(x, places[..., 0], reduction='none', label_smoothing=0.125).reshape([2, 3])"),
    Case("cross_entropy(x, places[:, :2].reshape([2, 4]) % 3, axis=1, ignore_index=1)", FLOATS[:2], "F.cross_entropy(x, places[:, :2].reshape([2, 4]) % 3, axis=1, ignore_index=1, reduction='none').reshape([2, 4])"),
    Case("cross_entropy(x, positive)", FLOATS[:2], "F.cross_entropy(x, positive, soft_label=True, reduction='none').reshape([2, 3])"),
    Case("stop_gradient(x)", FLOATS, "x.detach()"),
    Case("mse_loss(x, like_x)", FLOATS, "F.mse_loss(x, like_x, 'none')"),
    Case("ctc_loss(x, places[:, 0] % 3 + 1)", FLOATS[:2], "F.ctc_loss(x.transpose([1, 0, 2]), (places[:, 0] % 3 + 1).astype('int32'), paddle.to_tensor([3, 3]), paddle.to_tensor([2, 2]), reduction='none')"),
]
# fmt: on

GIVE_BOOLS = ("logical_", "equal", "not_", "greater_", "less_", "is", "reduce_all", "reduce_any")


def result_dtype(case, dtype):
    if case.call.startswith("cast"):
        return np.dtype(case.call.split("'")[1])
    gives_bools = case.call.startswith(GIVE_BOOLS) and "shift" not in case.call
    return np.dtype(bool if gives_bools else dtype)


def operands(dtype):
    random = np.random.default_rng(zlib.crc32(dtype.encode()))

    def some(*shape, least=0 if dtype[0] == "u" else -8, most=8):
        numbers = random.uniform(least, most, shape)
        if dtype == "bool":
            return numbers > (least + most) / 2
        return np.asarray(numbers if dtype in FLOATS else numbers.astype(int), dtype)

    x, y = some(2, 3, 4), some(2, 1, 1, least=1)
    if dtype != "bool" and dtype[0] != "u":
        y[0] = -y[0]
    special = np.array([0, 1, np.inf, -np.inf, np.nan], dtype) if dtype in FLOATS else x
    shapes = {"like_x": x.shape, "three": [3], "shift": [3], "updates": (2, 3, 3)}
    shapes |= {"matrix": (12, 5), "image": (2, 8, 6, 7), "volume": (1, 2, 3, 5, 4)}
    shapes |= {"filters": (6, 8, 3, 3), "depthwise": (8, 1, 3, 3)}
    return {name: some(*shape) for name, shape in shapes.items()} | {
        "x": x,
        "y": y,
        "special": special,
        "positive": some(2, 3, 4, least=1, most=5),
        "small": some(4, least=0, most=4),
        "unit": some(2, 3, 4, least=-0.9, most=0.9),
        "spread": some(3, least=1),
        "mask": random.random(x.shape) > 0.5,
        "index": np.array([3, 0, 3]),
        "places": random.integers(0, 4, (2, 3, 2)),
    }


def names_in(expression, arrays):
    return {
        name: arrays[name] for name in compile(expression, "", "eval").co_names if name in arrays
    }


# ---- NumPy's answers ----


def _assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def _added(x, key, values):
    x = x.copy()
    np.add.at(x, key, values)
    return x


def by_numpy_alone(case, dtype):
    names = {"np": np, "assigned": _assigned, "added": _added}
    names["unsigned"] = lambda x: x.view(f"u{x.itemsize}")
    return eval(case.numpy, names | operands(dtype))


# ---- Paddle's, in a process of their own ----


def in_paddle(expression, arrays, dtype=None):
    """A list of arrays, or None if Paddle has no kernel for these dtypes."""
    import paddle

    # Paddle reads an array of uint16 as bfloat16, and has no kernels for the wider unsigned dtypes.
    if any(x.dtype.name in INTEGERS[5:] for x in arrays.values()) or dtype in INTEGERS[5:]:
        return None
    tensors = {
        name: paddle.to_tensor(x.view(np.uint16) if x.dtype == ml_dtypes.bfloat16 else x)
        for name, x in arrays.items()
    }
    names = {"paddle": paddle, "F": paddle.nn.functional, "dtype": dtype}
    try:
        results = eval(expression, names | tensors)
    except RuntimeError as error:
        if "kernel" in str(error) and "not registered" in str(error):
            return None
        raise
    results = [x.numpy() for x in (results if isinstance(results, list) else [results])]
    return [x.view(ml_dtypes.bfloat16) if x.dtype == np.uint16 else x for x in results]


def answers(case):
    """For each dtype, the results."""
    found = {}
    for dtype in case.dtypes:
        arrays = names_in(case.paddle or "0", operands(dtype))
        results = case.paddle and in_paddle(case.paddle, arrays, dtype)
        if not results and case.numpy:
            results = by_numpy_alone(case, dtype)
        elif not results:
            results = in_paddle(case.paddle, {k: x.astype(np.float32) for k, x in arrays.items()})
        results = results if isinstance(results, list) else [results]
        found[dtype] = [np.asarray(x).astype(result_dtype(case, dtype)) for x in results]
    return found
