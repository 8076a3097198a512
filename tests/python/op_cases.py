"""Programs of an op or two. Tests list them without Paddle, which is imported when one is built."""

import importlib
from functools import partial

import numpy as np

# Each program runs once with each of these values for the letters in its shapes.
SIZES = [{"n": 1, "h": 9, "w": 14}, {"n": 3, "h": 12, "w": 7}]


class Case:
    """An input is written as "n,3,h,w" or "int64:n,2". A letter is a dim that changes. Its values
    are normally distributed, unless it has a shaper, which turns those into others."""

    def __init__(self, build, *inputs, shapers=()):
        self.build = build
        self.shapers = {f"x{number}": shaper for number, shaper in enumerate(shapers) if shaper}
        self.inputs = {}
        for number, text in enumerate(inputs or ["n,4,h,w"]):
            dtype, _, dims = text.rpartition(":")
            self.inputs[f"x{number}"] = dtype or "float32", dims.split(",") if dims else []

    def declared_inputs(self):
        return [
            (name, [int(dim) if dim.isdigit() else -1 for dim in dims], dtype)
            for name, (dtype, dims) in self.inputs.items()
        ]

    def feeds(self):
        random = np.random.default_rng(1)

        def draw(name, sizes):
            dtype, dims = self.inputs[name]
            values = random.normal(0, 3, [int(sizes.get(dim, dim)) for dim in dims])
            return np.asarray(self.shapers.get(name, np.asarray)(values), dtype)

        return [{name: draw(name, sizes) for name in self.inputs} for sizes in SIZES]


class Lazy:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        return getattr(importlib.import_module(self._module), name)


P, F = Lazy("paddle"), Lazy("paddle.nn.functional")
_random = np.random.default_rng(0)


def reseed():
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def w(*shape, least=-1.0, dtype="float32"):
    """A weight."""
    values = P.nn.initializer.Assign(_random.uniform(least, 1, shape).astype(dtype))
    return P.static.create_parameter(shape, dtype, default_initializer=values)


# ---- As Paddle's Python API writes them ----------------------------------------------------------


def batch_norm(x, channels=4, **options):
    mean, variance = w(channels), w(channels, least=0.1)
    options = {"weight": w(channels), "bias": w(channels)} | options
    return F.batch_norm(x, mean, variance, **options)


NHWC = {"data_format": "NHWC"}

API_CASES = {
    "activations": Case(
        lambda x: [f(x) for f in (F.relu, F.relu6, F.sigmoid, F.silu, F.swish, F.hardswish)]
    ),
    "hardsigmoid": Case(lambda x: [F.hardsigmoid(x), F.hardsigmoid(x, 0.3, 0.4)]),
    "arithmetic": Case(lambda x, y: [x + y, x - y, x * y, x / y], "n,1,h,w", "4,1,w"),
    "arithmetic with numbers": Case(lambda x: [2 - x * 3, 1 / (x * x + 1), (x * x).sqrt() / 3]),
    "arithmetic at rank 0": Case(lambda x, y: [x * y, y + y], "n,5", ""),
    "integer arithmetic": Case(lambda x, y: (x + y) * y - x * 3, "int64:n,5", "int64:5"),
    "float64": Case(lambda x: F.softmax(x @ w(5, 3, dtype="float64")), "float64:n,5"),
    "clip": Case(lambda x: [P.clip(x, -1, 2), P.clip(x, min=0.5), P.clip(x, max=float("inf"))]),
    "dropout": Case(lambda x: F.dropout(x, 0.2, training=False, mode="downscale_in_infer")),
    "conv with bias": Case(lambda x: F.conv2d(x, w(5, 4, 3, 3), w(5), padding=1)),
    "conv channels last": Case(lambda x: F.conv2d(x, w(5, 4, 3, 2), w(5), **NHWC), "n,h,w,4"),
    "conv depthwise": Case(lambda x: F.conv2d(x, w(8, 1, 5, 5), padding=2, stride=2, groups=4)),
    "conv1d": Case(lambda x: F.conv1d(x, w(5, 4, 3), w(5), padding=1), "n,4,w"),
    "conv3d": Case(lambda x: F.conv3d(x, w(3, 2, 2, 3, 3), padding=[0, 1, 1]), "n,2,4,h,w"),
    "conv by an input": Case(lambda x, y: F.conv2d(x, y), "n,4,h,w", "3,4,2,2"),
    "conv_transpose": Case(lambda x: F.conv2d_transpose(x, w(4, 3, 2, 2), w(3), stride=2)),
    "conv_transpose depthwise": Case(lambda x: F.conv2d_transpose(x, w(4, 1, 3, 3), groups=4)),
    "batch_norm": Case(batch_norm),
    "batch_norm channels last": Case(partial(batch_norm, **NHWC), "n,h,w,4"),
    "batch_norm of a matrix": Case(partial(batch_norm, data_format="NC"), "n,4"),
    "batch_norm without scale": Case(partial(batch_norm, weight=None, bias=None)),
    "layer_norm": Case(lambda x: F.layer_norm(x, [4, 6], w(24), w(24), 1e-3), "n,h,4,6"),
    "layer_norm without scale": Case(lambda x: F.layer_norm(x, [6]), "n,h,6"),
    "max_pool": Case(lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True)),
    "avg_pool": Case(lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False)),
    "pool1d": Case(lambda x: F.avg_pool1d(x, 3, 2), "n,4,w"),
    "pool3d": Case(lambda x: F.max_pool3d(x, 2, [1, 2, 2]), "n,2,4,h,w"),
    "adaptive_avg_pool": Case(lambda x: [F.adaptive_avg_pool2d(x, size) for size in (1, (2, 5))]),
    "interpolate by scale": Case(lambda x: F.interpolate(x, scale_factor=[2, 1.5])),
    "interpolate by inexact scales": Case(
        lambda x: F.interpolate(x, None, [0.7, 1.3]), "n,1,10,30"
    ),
    "interpolate to a size": Case(lambda x: F.interpolate(x, size=[5, 20])),
    "interpolate like another": Case(
        lambda x, y: F.interpolate(x, size=P.shape(y)[2:]), "n,4,3,5", "n,1,h,w"
    ),
    "linear": Case(lambda x: F.linear(x, w(6, 5), w(5)), "n,h,6"),
    "matmul broadcast": Case(lambda x, y: x @ y, "n,1,h,5", "3,5,w"),
    "matmul transposed": Case(lambda x, y: P.matmul(x, y, True, True), "n,5,h", "w,5"),
    "matmul of vectors": Case(lambda x, y: [x @ y, y @ x.mT, y @ y], "n,h,5", "5"),
    "bmm": Case(lambda x, y: P.bmm(x, y), "n,h,5", "n,5,w"),
    "softmax": Case(lambda x: [F.softmax(x, axis) for axis in (0, 1, -2, -1)]),
    "mean": Case(lambda x: [x.mean([2, 3], True), x.mean(1), x.mean([0, -1]), (x * x).mean()]),
    "max": Case(lambda x: [x.max(-1), x.max([1, 2], True), x.max()]),
    "shape": Case(lambda x: [P.shape(x), P.shape(x)[2] * 2 + 1]),
    "reshape by shape": Case(lambda x: x.reshape([P.shape(x)[0], P.shape(x)[2] * 2, -1])),
    "reshape and transpose": Case(lambda x: x.reshape([0, 2, 2, -1]).transpose([0, 2, 1, 3])),
    "reshape of nothing": Case(lambda x: [x.reshape([0, -1]), x.reshape([-1, 3])], "2,0,4"),
    "flatten": Case(lambda x: [x.flatten(), x.flatten(1, 2), x.flatten(-2)]),
    "squeeze": Case(lambda x: [x.squeeze(), x.squeeze([1, 2]), x.squeeze(-1)], "2,1,3,1"),
    "unsqueeze": Case(lambda x: [x.unsqueeze([0, -1]), x.unsqueeze([2, 1])], "n,5"),
    "indexing": Case(lambda x: [x[0], x[:, -1], x[:, 1:3, 2:], x[..., :-2], x[:, :, -1, -3:99]]),
    "indexing by shape": Case(
        lambda x, y: x[:, : P.shape(y)[0] + 1, P.shape(y)[0] - 2 :], "n,h,w", "n,2"
    ),
    "concat": Case(lambda x: [P.concat([x, F.relu(x), x], axis) for axis in (0, 1, -1)]),
    "stack": Case(lambda x: [P.stack([x, F.relu(x)], axis) for axis in (0, 2, -1)]),
    "split": Case(lambda x: [*P.split(x, 2, 1), *P.split(x, [2, -1, 1], -1)]),
    "unbind": Case(lambda x: P.unbind(x, 1)),
    "flip": Case(lambda x: P.flip(x, [1, -1])),
    "expand": Case(lambda x: [x.expand([2, -1, 3]), x.expand([P.shape(x)[0], 4])], "n,1"),
    "full": Case(lambda x: [P.full_like(x, 2.5), P.full([P.shape(x)[0], 2], 7, "int32")]),
    "infinity": Case(lambda x: F.softmax(P.concat([x, P.full_like(x, float("-inf"))], -1))),
    "assign": Case(lambda x: P.assign(x) * P.assign(np.array([1.5, -2], "float32")), "n,2"),
    "moving other dtypes": Case(
        lambda x, y: [x.transpose([1, 0]), P.concat([y, y], 1)], "bool:n,3", "int32:n,3"
    ),
}


# ---- As legacy ops, which Paddle can also translate to PIR ---------------------------------------


def op(kind, results=None, result="", **arguments):
    """Appends a legacy op, and returns its main result, or a list of `results` of them."""
    block = P.static.default_main_program().global_block()
    proto = P.base.framework.OpProtoHolder.instance().get_op_proto(kind)
    slots = {slot.name for slot in proto.inputs}
    inputs = {name: value for name, value in arguments.items() if name in slots}
    attrs = {name: value for name, value in arguments.items() if name not in slots}
    outputs = {
        slot.name: [block.create_var(dtype="float32") for _ in range(results or 1)]
        for slot in proto.outputs
    }
    if kind == "batch_norm":
        outputs |= {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
    block.append_op(type=kind, inputs=inputs, outputs=outputs, attrs=attrs)
    main = outputs[result or next(name for name in ("Out", "Output", "Y") if name in outputs)]
    return main if results else main[0]


def ints(*values):
    return op("assign_value", shape=[len(values)], dtype=2, values=list(values))


def each(*values):
    """A list of tensors of one element."""
    return [op("fill_constant", shape=[1], dtype=2, value=float(value)) for value in values]


def real(value):
    return op("fill_constant", shape=[1], dtype=5, value=value)


def dim(x, axis):
    return op("slice", Input=op("shape", Input=x), axes=[0], starts=[axis], ends=[axis + 1])


def conv(x, kind="conv2d", shape=(6, 4, 3, 2), **attrs):
    return op(kind, Input=x, Filter=w(*shape), **attrs)


def deconv(x, shape=(4, 3, 3, 2), **attrs):
    return conv(x, "conv2d_transpose", shape, **attrs)


def pool(x, **attrs):
    """A max pool, and both kinds of average."""
    kinds = [("max", True), ("avg", True), ("avg", False)]
    attrs = {"ksize": [3, 2], "strides": [2, 2]} | attrs
    return [op("pool2d", X=x, pooling_type=k, exclusive=e, **attrs) for k, e in kinds]


def resize(x, kind="nearest_interp_v2", **arguments):
    arguments = {"interp_method": "nearest", "align_corners": False} | arguments
    return op(kind, X=x, **arguments)


def legacy_batch_norm(x, **attrs):
    weights = {"Scale": w(4), "Bias": w(4), "Mean": w(4), "Variance": w(4, least=0.1)}
    return op("batch_norm", X=x, **weights, **{"is_test": True, "epsilon": 1e-3} | attrs)


def reshape(x, shape, **tensors):
    return op("reshape2", X=x, shape=shape, **tensors)


def cut(x, axes, starts, ends, **arguments):
    return op("slice", Input=x, axes=axes, starts=starts, ends=ends, **arguments)


def dropout(x, mode):
    return op("dropout", X=x, dropout_prob=0.2, dropout_implementation=mode, is_test=True)


def small_network(x):
    x = op("hard_swish", X=legacy_batch_norm(conv(x, shape=(4, 4, 3, 3), paddings=[1, 1])))
    x = op("elementwise_add", X=resize(pool(x)[0], scale=[2.0, 2.0]), Y=w(4), axis=1)
    x = op("concat", X=[x, op("relu", X=x)], axis=1)
    x = op("transpose2", X=reshape(x, [0, 0, -1]), axis=[0, 2, 1])
    return op("softmax", X=op("matmul_v2", X=cut(x, [1], [1], [-1]), Y=w(8, 5)), axis=-1)


ARITHMETIC = ["elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div"]
SAME, VALID = {"padding_algorithm": "SAME"}, {"padding_algorithm": "VALID"}

LEGACY_CASES = {
    "small network": Case(small_network),
    "activations": Case(lambda x: [op(kind, X=x) for kind in ("relu", "relu6", "sigmoid", "silu")]),
    "ignored attributes": Case(
        lambda x: [
            op("hard_swish", X=x, threshold=4.0, scale=2.0, offset=1.0),
            op("swish", X=x, beta=2.0),
            op("relu6", X=x, threshold=2.0),
        ]
    ),
    "hard_sigmoid": Case(lambda x: op("hard_sigmoid", X=x, slope=0.3, offset=0.4)),
    "sqrt": Case(lambda x: op("sqrt", X=op("relu", X=op("assign", X=x)))),
    "arithmetic": Case(lambda x, y: [op(k, X=x, Y=y) for k in ARITHMETIC], "n,4,h,w", "h,1"),
    "arithmetic at an axis": Case(lambda x: [op(k, X=x, Y=w(4), axis=1) for k in ARITHMETIC]),
    "sum is add_n": Case(lambda x: op("sum", X=[x, op("relu", X=x), x])),
    "mean is mean_all": Case(lambda x: op("mean", X=op("relu", X=x))),
    "scale": Case(
        lambda x: [
            op("scale", X=x, scale=1.5, bias=2.0, bias_after_scale=after) for after in (True, False)
        ]
    ),
    "scale of integers": Case(lambda x: op("scale", X=x, scale=3.0, bias=-2.0), "int32:n,5"),
    "scale by a tensor": Case(
        lambda x, y: [op("scale", X=x, ScaleTensor=s, scale=9.0, bias=1.0) for s in (y, real(2.0))],
        "n,5",
        "1",
    ),
    "clip by tensors": Case(lambda x: op("clip", X=x, Min=real(-1.0), min=0.0, max=2.0)),
    "dropout": Case(lambda x: [dropout(x, "downgrade_in_infer"), dropout(x, "upscale_in_train")]),
    "conv two paddings": Case(partial(conv, paddings=[1, 2], strides=[2, 1])),
    "conv four paddings": Case(partial(conv, paddings=[0, 1, 2, 3], dilations=[2, 3])),
    "conv VALID": Case(partial(conv, paddings=[1, 1], **VALID)),
    "conv SAME": Case(partial(conv, strides=[2, 3], **SAME)),
    "conv SAME forgets dilation": Case(partial(conv, dilations=[2, 2], **SAME)),
    "conv groups": Case(partial(conv, shape=(6, 2, 3, 3), groups=2)),
    "conv channels last": Case(partial(conv, strides=[2, 1], **SAME, **NHWC), "n,h,w,4"),
    "depthwise": Case(partial(conv, kind="depthwise_conv2d", shape=(4, 1, 3, 3), groups=4)),
    "deconv": Case(partial(deconv, strides=[2, 3], paddings=[1, 0, 0, 1], dilations=[1, 2])),
    "deconv groups": Case(partial(deconv, strides=[2, 2], groups=2)),
    "deconv SAME": Case(partial(deconv, strides=[2, 2], **SAME)),
    "deconv output_padding": Case(partial(deconv, strides=[2, 3], output_padding=[1, 2])),
    "deconv output_size": Case(partial(deconv, strides=[2, 3], output_size=[12, 19]), "n,4,5,6"),
    "deconv channels last": Case(partial(deconv, strides=[2, 2], **NHWC), "n,h,w,4"),
    "pool": Case(partial(pool, paddings=[1, 1])),
    "pool four paddings": Case(partial(pool, paddings=[0, 2, 1, 0])),
    "pool ceil_mode": Case(partial(pool, ksize=[3, 3], paddings=[1, 1], ceil_mode=True)),
    "pool outside the image": Case(
        partial(pool, ksize=[1, 1], strides=[4, 4], ceil_mode=True), "n,4,4,8"
    ),
    "pool of too small an image": Case(partial(pool, ksize=[2, 2]), "n,4,n,w"),
    "pool SAME": Case(partial(pool, **SAME)),
    "pool SAME and ceil_mode": Case(partial(pool, strides=[1, 1], ceil_mode=True, **SAME)),
    "pool VALID": Case(partial(pool, paddings=[1, 1], **VALID)),
    "pool global": Case(partial(pool, paddings=[1, 1], global_pooling=True)),
    # Paddle 3.3.1 forgets that a max pool is adaptive, so only the averages have an oracle.
    "pool adaptive": Case(lambda x: pool(x, ksize=[4, 5], paddings=[1, 1], adaptive=True)[1:]),
    "pool adaptive to one": Case(lambda x: pool(x, ksize=[1, 1], adaptive=True)[1:]),
    "pool channels last": Case(partial(pool, **NHWC), "n,h,w,4"),
    "resize by scale": Case(
        lambda x: [resize(x, scale=s) for s in ([2.0, 2.0], [1.5, 0.4], [2.7, 1.0], [0.15, 3.0])]
    ),
    "resize by inexact scales": Case(
        lambda x: [resize(x, scale=[s, s]) for s in (0.7, 0.9, 1.1, 1.3, 2.1)], "n,1,10,30"
    ),
    "resize by attributes": Case(partial(resize, out_h=5, out_w=17, align_mode=0)),
    "resize aligned": Case(partial(resize, out_h=5, out_w=17, align_corners=True)),
    "resize: scale tensor beats scale": Case(lambda x: resize(x, Scale=real(3.0), scale=[2.0] * 2)),
    "resize: OutSize beats scale": Case(lambda x: resize(x, OutSize=ints(13, 9), scale=[2.0] * 2)),
    "resize: list beats all": Case(
        lambda x: resize(x, SizeTensor=[dim(x, 3), *each(6)], OutSize=ints(3, 3), scale=[2.0] * 2)
    ),
    "resize channels last": Case(partial(resize, scale=[2.0, 3.0], data_layout="NHWC"), "n,h,w,4"),
    "batch_norm": Case(legacy_batch_norm),
    "batch_norm channels last": Case(partial(legacy_batch_norm, data_layout="NHWC"), "n,h,w,4"),
    "layer_norm": Case(
        lambda x: op("layer_norm", X=x, Scale=w(12), Bias=w(12), begin_norm_axis=1), "n,3,4"
    ),
    "matmul_v2": Case(
        lambda x: op("matmul_v2", X=x, Y=w(3, 5), trans_x=True, trans_y=True), "n,5,h"
    ),
    "matmul with alpha": Case(
        lambda x: op("matmul", X=x, Y=w(3, 5), transpose_Y=True, alpha=0.5), "n,h,5"
    ),
    "mul": Case(lambda x: op("mul", X=x, Y=w(12, 5)), "n,3,4"),
    "mul split late": Case(
        lambda x: op("mul", X=x, Y=w(2, 2, 3, 5), x_num_col_dims=2, y_num_col_dims=2), "n,3,4"
    ),
    "reduce_mean": Case(lambda x: op("reduce_mean", X=x, dim=[1, -1], keep_dim=True)),
    "reduce_all beats dim": Case(lambda x: op("reduce_max", X=x, dim=[1], reduce_all=True)),
    "reshape": Case(lambda x: [reshape(x, [0, -1, 2]), reshape(x, [-1, 0, 0])]),
    "reshape: tensor beats attribute": Case(lambda x: reshape(x, [-1, 2], Shape=ints(-1, 4))),
    "reshape: list beats tensor": Case(
        lambda x: reshape(x, [-1, -1], Shape=ints(-1, 4), ShapeTensor=[dim(x, 3), *each(-1)])
    ),
    "reshape of nothing": Case(lambda x: [reshape(x, s) for s in ([0, 5], [-1, 3])], "2,0,4"),
    "flatten": Case(lambda x: op("flatten_contiguous_range", X=x, start_axis=1, stop_axis=-2)),
    "squeeze2": Case(lambda x: op("squeeze2", X=x, axes=[1, 2]), "n,1,3,1"),
    "unsqueeze2": Case(lambda x: op("unsqueeze2", X=x, axes=[1, -1])),
    "slice": Case(lambda x: cut(x, [1, 2, 3], [-3, 2, -99], [2**31 - 1, -1, 5])),
    "slice of nothing": Case(lambda x: cut(x, [1], [3], [2])),
    "slice and decrease": Case(lambda x: cut(x, [0, 2], [0, -2], [1, -1], decrease_axis=[0, 2])),
    "slice: tensor beats list": Case(
        lambda x: cut(
            x,
            [2],
            [-1],
            [-1],
            StartsTensor=ints(2),
            StartsTensorList=each(1),
            EndsTensorList=[dim(x, 3)],
            infer_flags=[-1],
        )
    ),
    "concat by a tensor": Case(lambda x: op("concat", X=[x, x], AxisTensor=each(-1), axis=0)),
    "stack": Case(lambda x: op("stack", X=[x, op("relu", X=x)], axis=1)),
    "split by number": Case(lambda x: op("split", 2, X=x, num=2, axis=1)),
    "split by sections": Case(lambda x: op("split", 3, X=x, sections=[2, -1, 1], axis=2)),
    "expand: tensor beats list": Case(
        lambda x: op("expand_v2", X=x, Shape=ints(2, 3), expand_shapes_tensor=each(2, 5)), "2,1"
    ),
    "fill_constant: text beats value": Case(
        lambda x: op(
            "elementwise_mul",
            X=x,
            Y=op("fill_constant", shape=[1], dtype=5, value=1.0, str_value="2.5e-1"),
        )
    ),
    "fill_constant: tensor beats list": Case(
        lambda x: op(
            "fill_constant",
            ShapeTensor=op("shape", Input=x),
            ShapeTensorList=each(1, 1, 1, 1),
            dtype=3,
            value=4.0,
        )
    ),
    "fill_any_like": Case(lambda x: op("fill_any_like", X=x, value=1.5)),
}

# Paddle runs these, but cannot translate them to PIR.
LEGACY_ONLY_CASES = {
    "lower rank first": Case(lambda x: op("elementwise_sub", X=w(4), Y=x, axis=1)),
    "first nearest_interp": Case(
        lambda x: [
            resize(x, "nearest_interp", scale=1.5),
            resize(x, "nearest_interp", out_h=5, out_w=17),
            resize(x, "nearest_interp", OutSize=ints(13, 9), scale=2.0),
        ]
    ),
}

# With what the error must say.
REFUSED_CASES = {
    "gaussian_random": Case(lambda x: op("sum", X=[x, op("gaussian_random", shape=[3])]), "3"),
    "side result of layer_norm": Case(lambda x: op("layer_norm", X=x, result="Mean")),
    "a negative power": Case(lambda x: op("matrix_power", X=x, n=-1), "3,3"),
    "'axis' must be known before the model runs": Case(
        lambda x, y: op("concat", X=[x, x], AxisTensor=y), "n,4", "int32:1"
    ),
    "the rank would depend on the input": Case(lambda x: op("squeeze2", X=x, axes=[])),
    "complex64": Case(lambda x: op("tanh", X=x), "complex64:n,4"),
}

ALL_LEGACY_CASES = LEGACY_CASES | LEGACY_ONLY_CASES | REFUSED_CASES
