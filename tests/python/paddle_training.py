"""Trains a saved PIR classifier or recogniser in Paddle, as an oracle and as the benchmark's peer.

Paddle cannot differentiate these programs as they were saved, so their ops are called again one by
one. Batch norms keep their stored statistics, and the last softmax is left to the loss.
"""

import json
import struct
from functools import partial
from itertools import pairwise

import paddle
from paddle.base.proto.framework_pb2 import VarType
from paddle.nn import functional as F


def _plain(attribute):
    data = attribute.get("D")
    return [_plain(item) for item in data] if attribute["#"] == "0.a_array" else data


def _conv(x, w, bias=None, *, strides, paddings, dilations, groups, padding_algorithm, **_):
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    return F.conv2d(x, w, bias, strides, padding, dilations, groups)


def _pool(x, size, *, adaptive, pooling_type, strides, paddings, **_):
    if adaptive:
        return F.adaptive_avg_pool2d(x, size)
    return (F.max_pool2d if pooling_type == "max" else F.avg_pool2d)(x, size, strides, paddings)


def _batch_norm(x, mean, variance, scale, bias, *, epsilon, **_):
    return F.batch_norm(x, mean, variance, scale, bias, epsilon=epsilon, use_global_stats=True)


def _folded(conv, mean, variance, scale, bias, *, epsilon, **_):
    """A convolution that is still to be called, and its batch norm, as one."""
    (x, w), factor = conv.args, scale * paddle.rsqrt(variance + epsilon)
    return _conv(x, w * factor.reshape([-1, 1, 1, 1]), bias - mean * factor, **conv.keywords)


def _slice(x, starts, ends, *, axes, decrease_axis, **_):
    if isinstance(x, list):  # a shape
        return x[starts[0]] if decrease_axis else x[starts[0] : ends[0]]
    part = paddle.slice(x, axes, starts, ends)
    return part.squeeze(decrease_axis) if decrease_axis else part


OPS = {
    "add": lambda x, y, **_: x + y,
    "assign": lambda x, **_: x,
    "batch_norm_": _batch_norm,
    "combine": lambda *items, **_: list(items),
    "concat": lambda parts, axis, **_: paddle.concat(parts, axis),
    "conv2d": _conv,
    "depthwise_conv2d": _conv,
    "dropout": lambda x, _s, p, *, mode, **_: x * (1 - p) if mode == "downgrade_in_infer" else x,
    "flatten": lambda x, *, start_axis, stop_axis, **_: x.flatten(start_axis, stop_axis),
    "full": lambda *, value, dtype, **_: int(value) if "int" in dtype else value,
    "full_int_array": lambda *, value, **_: value,
    "hardsigmoid": lambda x, *, slope, offset, **_: F.hardsigmoid(x, slope, offset),
    "hardswish": lambda x, **_: F.hardswish(x),
    "layer_norm": lambda x, w, b, *, epsilon, **_: F.layer_norm(x, x.shape[-1], w, b, epsilon),
    "matmul": lambda x, y, **a: paddle.matmul(x, y, a["transpose_x"], a["transpose_y"]),
    "multiply": lambda x, y, **_: x * y,
    "pool2d": _pool,
    "relu": lambda x, **_: F.relu(x),
    "reshape": lambda x, shape, **_: x.reshape(shape),
    "scale": lambda x, factor, *, bias, **_: paddle.scale(x, factor, bias),
    "shape64": lambda x, **_: list(x.shape),
    "slice": _slice,
    "softmax": lambda x, *, axis, **_: F.softmax(x, axis),
    "squeeze": lambda x, axes, **_: x.squeeze(axes),
    "stack": lambda sizes, **_: sizes,
    "swish": lambda x, **_: F.swish(x),
    "transpose": lambda x, *, perm, **_: x.transpose(perm),
}


def _stored_weights(folder):
    paddle.enable_static()
    scope = paddle.static.Scope()
    with paddle.static.scope_guard(scope):
        program, *_ = paddle.static.load_inference_model(
            str(folder / "inference"), paddle.static.Executor()
        )
        names = [weight.name for weight in program.global_block().all_parameters()]
        weights = {name: scope.find_var(name).get_tensor().__array__().copy() for name in names}
    paddle.disable_static()
    return weights


def _logits(ops, weights, x, folds):
    values = {0: None}
    table = OPS | {"data": lambda **_: x} | ({"batch_norm_": _folded} if folds else {})
    softmaxes = [place for place, op in enumerate(ops) if op["#"] == "1.softmax"]
    for op, following in pairwise(ops[: softmaxes[-1] + 1]):
        if op["#"] == "p":
            values[op["O"]["%"]] = weights[op["A"][3]]
            continue
        operands = [values[operand["%"]] for operand in op["I"]]
        attributes = {attribute["N"]: _plain(attribute["AT"]) for attribute in op["A"]}
        call = partial(table[op["#"].split(".")[1]], *operands, **attributes)
        values[op["O"][0]["%"]] = call if folds and following["#"] == "1.batch_norm_" else call()
    return values[ops[softmaxes[-1]]["I"][0]["%"]]


def _loss(logits, labels):
    if len(logits.shape) == 2:
        return F.cross_entropy(logits, labels)
    lengths = [
        paddle.full(labels.shape[:1], n, "int64") for n in (logits.shape[1], labels.shape[1])
    ]
    frames = logits.transpose([1, 0, 2])
    return F.ctc_loss(frames, labels.astype("int32"), *lengths, reduction="none").mean()


class Trainer:
    """SGD with momentum, for batches that have the shapes and dtypes of `batch`."""

    def __init__(self, folder, batch, rate, *, static=False, onednn=False, folds=False):
        program = json.loads((folder / "inference.json").read_text())["program"]
        self._ops = program["regions"][0]["blocks"][0]["ops"]
        self._folds = folds
        stored = {name: x.astype(batch[0].dtype) for name, x in _stored_weights(folder).items()}
        paddle.set_flags({"FLAGS_use_onednn": onednn, "FLAGS_use_mkldnn": onednn})
        self._executor = None
        if not static:
            self._create_parameters(stored, rate)
            return
        paddle.enable_static()
        self._program, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(self._program, startup):
            self._create_parameters(stored, rate)
            x, labels = (paddle.static.data(f"{i}", a.shape, a.dtype) for i, a in enumerate(batch))
            self._loss = _loss(_logits(self._ops, self.weights, x, self._folds), labels)
            self._optimizer.minimize(self._loss)
        self._executor = paddle.static.Executor()
        self._executor.run(startup)

    def _create_parameters(self, stored, rate):
        norms = [op for op in self._ops if op["#"] == "1.batch_norm_"]
        statistics = {operand["%"] for op in norms for operand in op["I"][1:3]}
        self.weights, trained = {}, []
        for op in (op for op in self._ops if op["#"] == "p"):
            name, is_trained = op["A"][3], op["O"]["%"] not in statistics
            first = paddle.nn.initializer.Assign(stored[name])
            attr = paddle.ParamAttr(initializer=first, trainable=is_trained)
            shape, dtype = stored[name].shape, stored[name].dtype.name
            self.weights[name] = paddle.create_parameter(shape, dtype, attr=attr)
            trained += [self.weights[name]] * is_trained
        self._optimizer = paddle.optimizer.Momentum(rate, 0.9, trained)

    def backward(self, x, labels):
        logits = _logits(self._ops, self.weights, paddle.to_tensor(x), self._folds)
        loss = _loss(logits, paddle.to_tensor(labels))
        loss.backward()
        return float(loss)

    def step(self, x, labels):
        """Gives the loss before the update."""
        if self._executor:
            return float(self._executor.run(self._program, {"0": x, "1": labels}, [self._loss])[0])
        loss = self.backward(x, labels)
        self._optimizer.step()
        self._optimizer.clear_grad(set_to_zero=False)
        return loss


def losses(folder, batches, rate):
    trainer = Trainer(folder, batches[0], rate)
    return [trainer.step(*batch) for batch in batches]


def gradients(folder, batch):
    trainer = Trainer(folder, batch, 0.0)
    trainer.backward(*batch)
    return {name: x.grad.numpy() for name, x in trainer.weights.items() if x.grad is not None}


def write_in_float64(folder, out):
    program = (folder / "inference.json").read_text()
    (out / "inference.json").write_text(program.replace("t_f32", "t_f64"))
    with open(out / "inference.pdiparams", "wb") as file:
        for _, x in sorted(_stored_weights(folder).items()):
            kind = VarType.TensorDesc(data_type=VarType.FP64, dims=x.shape).SerializeToString()
            file.write(struct.pack("<16xi", len(kind)) + kind + x.astype("float64").tobytes())


def slopes(name, x, attributes):
    """The gradient of the sum of what a function of paddle.nn.functional gives."""
    x = paddle.to_tensor(x, stop_gradient=False)
    getattr(F, name)(x, **attributes).sum().backward()
    return x.grad.numpy()
