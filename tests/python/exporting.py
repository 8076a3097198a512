"""Everything that needs Paddle. Tests reach it through the `paddle` fixture."""

import contextlib
import json
import os
import warnings
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

os.environ.setdefault("GLOG_minloglevel", "2")
warnings.simplefilter("ignore")

import paddle  # noqa: E402
from paddle.base.proto import framework_pb2  # noqa: E402

import api_table  # noqa: E402
import box_cases  # noqa: E402
import control_cases  # noqa: E402
import networks  # noqa: E402
import op_cases  # noqa: E402
import signal_cases  # noqa: E402
import view_cases  # noqa: E402


def run(program, feeds):
    """Paddle's outputs for each dict of inputs, from its plain kernels."""
    weights = program.with_suffix(".pdiparams")
    config = paddle.inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_glog_info()
    config.disable_onednn()
    config.switch_ir_optim(False)
    config.delete_pass("common_subexpression_elimination_pass")  # it loses outputs
    predictor = paddle.inference.create_predictor(config)
    answers = []
    for feed in feeds:
        for name, array in feed.items():
            handle = predictor.get_input_handle(name)
            handle.reshape(array.shape)
            handle.copy_from_cpu(array)
        predictor.run()
        names = predictor.get_output_names()
        answers.append({name: predictor.get_output_handle(name).copy_to_cpu() for name in names})
    return answers


def _save_static(case, prefix):
    program, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.scope_guard(paddle.static.Scope()):
        with paddle.static.program_guard(program, startup), paddle.utils.unique_name.guard():
            op_cases.reseed()
            inputs = [paddle.static.data(*declared) for declared in case.declared_inputs()]
            outputs = case.build(*inputs)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(startup)
        outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        paddle.static.save_inference_model(
            str(prefix), inputs, outputs, executor, program=program, clip_extra=False
        )


def export_api_case(name, folder):
    paddle.enable_static()
    _save_static(op_cases.API_CASES.get(name) or api_table.case_of(name), folder / "case")
    return folder / "case.json"


def export_legacy_case(name, folder):
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        _save_static(
            op_cases.ALL_LEGACY_CASES.get(name) or api_table.case_of(name), folder / "case"
        )
    return folder / "case.pdmodel"


def _legacy_not(x):
    """Paddle 3's own logical_not, which its legacy `cond` calls, writes only PIR."""
    block = paddle.static.default_main_program().current_block()
    out = block.create_var(dtype=x.dtype, shape=x.shape)
    block.append_op(type="logical_not", inputs={"X": x}, outputs={"Out": out})
    return out


@contextlib.contextmanager
def _legacy_control_flow():
    with paddle.pir_utils.OldIrGuard(), mock.patch.object(paddle, "logical_not", _legacy_not):
        yield


def export_control_case(name, legacy, folder):
    paddle.enable_static()
    with _legacy_control_flow() if legacy else contextlib.nullcontext():
        _save_static(control_cases.ALL_CASES[name], folder / "case")
    return folder / ("case.pdmodel" if legacy else "case.json")


def export_box_case(name, folder):
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        _save_static(box_cases.CASES[name], folder / "case")
    return folder / "case.pdmodel"


def _save_whole(case, build, folder):
    """Unlike an export, this keeps the ops that only write through a view."""
    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program):
        inputs = [paddle.static.data(*declared) for declared in case.declared_inputs()]
        for column, output in enumerate(build(*inputs)):
            paddle._C_ops.fetch(output, f"y{column}", column)
    paddle.base.core.serialize_pir_program(program, str(folder / "case.json"))
    return folder / "case.json"


def _run_eagerly(build, feed):
    paddle.disable_static()
    return [output.numpy() for output in build(*map(paddle.to_tensor, feed.values()))]


def export_view_case(name, folder):
    case = (view_cases.CASES | view_cases.SPECIAL_CASES)[name]
    return _save_whole(case, partial(case.build, view_cases.InPaddle), folder)


def run_view_case_eagerly(name):
    case = view_cases.CASES[name]
    return _run_eagerly(partial(case.build, view_cases.InPaddle), case.feeds()[0])


def export_collectives(legacy, folder):
    """For two ranks. The first is a maximum, and in PIR it works in place."""
    ops = paddle._C_ops

    def in_pir(x):
        ops.all_reduce_(most := ops.assign(x), 0, 1)
        return most, ops.reduce_scatter(x, 0, 2), ops.all_gather(x, 0, 2), ops.broadcast(x, 0, 1)

    def append(kind, x, **attributes):
        y = x.block.create_var(dtype=x.dtype)
        x.block.append_op(type=kind, inputs={"x": x}, outputs={"out": y}, attrs=attributes)
        return y

    def in_legacy_form(x):
        return [
            append("all_reduce", x, reduce_type=1),
            append("reduce_scatter", x, nranks=2),
            append("all_gather", x, nranks=2),
            append("broadcast", x, root=1),
        ]

    case = SimpleNamespace(declared_inputs=lambda: [("x", [4, 3], "float32")], build=in_legacy_form)
    if not legacy:
        return _save_whole(case, in_pir, folder)
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        _save_static(case, folder / "legacy")
    return folder / "legacy.pdmodel"


def export_old_collectives(combining, folder):
    """The same by Paddle 2's names, most of which Paddle 3 no longer writes."""
    program = framework_pb2.ProgramDesc.FromString(export_collectives(True, folder).read_bytes())
    names = {
        "all_reduce": f"c_allreduce_{combining}",
        "reduce_scatter": "c_reducescatter",
        "all_gather": "c_allgather",
        "broadcast": "c_broadcast",
    }
    for op in (op for op in program.blocks[0].ops if op.type in names):
        op.type, op.inputs[0].parameter, op.outputs[0].parameter = names[op.type], "X", "Out"
        for attribute in [a for a in op.attrs if a.name == "reduce_type"]:
            op.attrs.remove(attribute)
        op.attrs.add(name="use_calc_stream", type=framework_pb2.BOOLEAN, b=True)
    (folder / f"{combining}.pdmodel").write_bytes(program.SerializeToString())
    return folder / f"{combining}.pdmodel"


def export_loop_of_collectives(folder):
    """Its reduction is the same in each turn, and nothing reads the loop's result."""

    def build(x):
        def body(i, y):
            return i + 1, y + paddle._C_ops.all_reduce(x, 0, 0)

        paddle.static.nn.while_loop(lambda i, _: i < 3, body, [paddle.zeros([1], "int64"), x])
        return [x]

    case = SimpleNamespace(declared_inputs=lambda: [("x", [4, 3], "float32")])
    return _save_whole(case, build, folder)


def export_legacy_view_case(folder):
    paddle.enable_static()
    case = view_cases.LEGACY_CASE
    with paddle.pir_utils.OldIrGuard():
        program = paddle.static.Program()
        with paddle.static.program_guard(program):
            outputs = case.build(*(paddle.static.data(*x) for x in case.declared_inputs()))
        paddle.static.io.prepend_feed_ops(program, list(case.inputs))
        paddle.static.io.append_fetch_ops(program, [output.name for output in outputs])
    (folder / "case.pdmodel").write_bytes(program.desc.serialize_to_string())
    return folder / "case.pdmodel"


def export_signal_case(name, folder):
    paddle.enable_static()
    _save_static((signal_cases.CASES | signal_cases.REFUSED_CASES)[name], folder / "case")
    return folder / "case.json"


def run_signal_case_eagerly(name):
    case = signal_cases.CASES[name]
    return [_run_eagerly(case.build, feed) for feed in case.feeds()]


def export_legacy_signal_case(folder):
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        _save_static(signal_cases.LEGACY_CASE, folder / "case")
    return folder / "case.pdmodel"


def translate_to_pir(program):
    """Has Paddle write a legacy program again as PIR, beside it."""
    legacy = paddle.base.core.ProgramDesc(program.read_bytes())
    path = program.with_suffix(".json")
    paddle.base.core.serialize_pir_program(paddle.pir.translate_to_pir(legacy), str(path))
    return path


def export_network(name, shape, folder):
    paddle.disable_static()
    spec = paddle.static.InputSpec(list(shape), "float32", "x")
    paddle.jit.save(networks.build(name), str(folder / "inference"), input_spec=[spec])
    return folder / "inference.json"


def run_network_eagerly(name, x):
    paddle.disable_static()
    return networks.build(name)(paddle.to_tensor(x)).numpy()


def _read_legacy(program):
    return framework_pb2.ProgramDesc.FromString(program.read_bytes())


def legacy_weights(program):
    """As seeding.pir_weights."""
    tree = _read_legacy(program)
    factors = {
        name
        for op in tree.blocks[0].ops
        for slot in op.inputs
        for name in slot.arguments
        if slot.parameter in ("Variance", "Scale") or op.type == "elementwise_mul"
    }
    tensors = {v.name: v.type.dense_tensor.tensor for v in tree.blocks[0].vars if v.persistable}
    return {
        name: (tensor.data_type, list(tensor.dims), "factor" if name in factors else None)
        for name, tensor in tensors.items()
        if name not in ("feed", "fetch")
    }


def _pir_ops(tree):
    return tree["program"]["regions"][0]["blocks"][0]["ops"]


def cut_before_last_activation(program, path):
    """Writes a program that gives the logits: the operand of its last softmax or sigmoid."""
    if program.suffix == ".json":
        tree = json.loads(program.read_text())
        ops = _pir_ops(tree)
        last = max(i for i, op in enumerate(ops) if op["#"] in ("1.softmax", "1.sigmoid"))
        ops[-1]["I"] = ops[last]["I"]
        del ops[last:-1]
        path.write_text(json.dumps(tree))
    else:
        tree = _read_legacy(program)
        ops = tree.blocks[0].ops
        last = max(i for i, op in enumerate(ops) if op.type in ("softmax", "sigmoid"))
        ops[-1].inputs[0].arguments[0] = ops[last].inputs[0].arguments[0]
        del ops[last:-1]
        path.write_bytes(tree.SerializeToString())


def rename_legacy_ops(program, names, path):
    tree = _read_legacy(program)
    for op in tree.blocks[0].ops:
        op.type = names.get(op.type, op.type)
    path.write_bytes(tree.SerializeToString())


def set_legacy_attribute(program, op_type, name, value):
    """Paddle 3 drops or overrides some attributes on export that older versions kept."""
    tree = _read_legacy(program)
    op = next(op for op in tree.blocks[0].ops if op.type == op_type)
    attribute = next((a for a in op.attrs if a.name == name), None) or op.attrs.add(name=name)
    kind, field = {bool: ("BOOLEAN", "b"), float: ("FLOAT", "f"), str: ("STRING", "s")}[type(value)]
    attribute.type = framework_pb2.AttrType.Value(kind)
    setattr(attribute, field, value)
    program.write_bytes(tree.SerializeToString())


def list_values_by_dtype(program, name, kind, values):
    """Replaces the attribute "values" with a list of one kind, such as "FLOATS"."""
    tree = _read_legacy(program)
    (attribute,) = (a for op in tree.blocks[0].ops for a in op.attrs if a.name == "values")
    attribute.CopyFrom(type(attribute)(name=name, type=kind, **{kind.lower(): values}))
    program.write_bytes(tree.SerializeToString())


def export_trainee(kind, legacy, folder):
    """A "classifier" of 3 classes, a "line_classifier" of 2, or a "recognizer" of 2 characters."""
    functional = paddle.nn.functional

    def weight(name, *shape, low=-0.5):
        start = paddle.nn.initializer.Uniform(low, 0.5)
        return paddle.static.create_parameter(shape, "float32", name, default_initializer=start)

    def build(x):
        x = functional.conv2d(x, weight("conv.w", 8, 3, 4, 4), stride=4)
        parts = [weight(f"bn.{name}", 8, low=0.2) for name in ["mean", "variance", "scale", "bias"]]
        x = functional.relu(functional.batch_norm(x, *parts))
        x = x.mean(2).transpose([0, 2, 1]) if kind == "recognizer" else x.mean([2, 3])
        classes = {"classifier": 3, "line_classifier": 2, "recognizer": 4}[kind]
        x = functional.linear(x, weight("fc.w", 8, classes), weight("fc.b", classes))
        return functional.softmax(x)

    paddle.enable_static()
    paddle.seed(1)
    case = SimpleNamespace(build=build, declared_inputs=lambda: [("x", [-1, 3, -1, -1])])
    with paddle.pir_utils.OldIrGuard() if legacy else contextlib.nullcontext():
        _save_static(case, folder / "inference")
    return folder


@contextlib.contextmanager
def _loaded(program):
    paddle.enable_static()
    guard = paddle.pir_utils.OldIrGuard if program.suffix == ".pdmodel" else contextlib.nullcontext
    with guard(), paddle.static.scope_guard(paddle.static.Scope()):
        executor = paddle.static.Executor(paddle.CPUPlace())
        yield paddle.static.load_inference_model(str(program.with_suffix("")), executor)[0]


def read_weights(program):
    with _loaded(program) as loaded:
        names = [weight.name for weight in loaded.global_block().all_parameters()]
        scope = paddle.static.global_scope()
        return {name: np.array(scope.find_var(name).get_tensor()) for name in names}


def declared_shapes(program):
    """Of the last ops' results, as the file states them."""
    with _loaded(program) as loaded:
        block = loaded.global_block()
        if program.suffix == ".json":
            return [list(op.result(0).shape) for op in block.ops[-4:]]
        return [list(block.var(op.output_arg_names[0]).shape) for op in block.ops[-4:-1]]


def ctc_losses(probabilities, labels):
    paddle.disable_static()
    return [
        float(
            paddle.nn.functional.ctc_loss(
                paddle.to_tensor(np.log(scores.transpose(1, 0, 2) + 1e-37)),
                paddle.to_tensor([label], "int32"),
                paddle.to_tensor([scores.shape[1]]),
                paddle.to_tensor([len(label)]),
                reduction="sum",
            )
        )
        for scores, label in zip(probabilities, labels, strict=True)
    ]


def dtypes_of_products(pairs):
    """None where Paddle does not mix the two arrays."""
    paddle.disable_static()
    dtypes = [None] * len(pairs)
    for i, pair in enumerate(pairs):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            dtypes[i] = paddle.multiply(*map(paddle.to_tensor, pair)).numpy().dtype
    return dtypes
