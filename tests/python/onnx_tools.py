"""Writes small ONNX models, and gets ONNX Runtime's answers."""

import os

import numpy as np
import onnx
import onnx.parser

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21, **weights):
    """A model from a graph, and any functions after it, in ONNX's text form."""
    imports = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def run_onnxruntime(model, feeds, optimise=True):
    """`model` is a path or a message. Gives a dict for each feed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, feed), strict=True)) for feed in feeds]
