"""How each engine loads and runs a model, at its best settings for f32.

A loader imports its engine itself, so that a process holds no other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

Format = Literal["paddle", "onnx", "mnn"]
Shape = tuple[int, ...]
Run = Callable[[Any], Any]  # from the input array to the first output's


def load_proa(model: Path, threads: int, shape: Shape) -> Run:
    import proa

    return proa.load(model, threads=threads)


def load_paddle(model: Path, threads: int, shape: Shape, *, tuned: bool) -> Run:
    from paddle import inference

    config = inference.Config(str(model / "inference.json"), str(model / "inference.pdiparams"))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(threads)
    config.switch_ir_optim(tuned)
    if tuned:
        config.enable_mkldnn()
    else:
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])

    def run(x: Any) -> Any:
        source.copy_from_cpu(x)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def load_onnxruntime(model: Path, threads: int, shape: Shape) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda x: session.run(None, {name: x})[0]


def load_openvino(model: Path, threads: int, shape: Shape) -> Run:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(shape))  # it is faster when compiled for one shape
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it takes one thread a core, whatever is asked
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True, share_outputs=True)[0]


def load_mnn(model: Path, threads: int, shape: Shape) -> Run:
    import MNN

    runtime = MNN.nn.create_runtime_manager(({"backend": "CPU", "numThread": threads},))
    network = MNN.nn.load_module_from_file(str(model), [], [], runtime_manager=runtime)
    output = None  # owns the memory of the array that a run returns

    def run(x: Any) -> Any:
        nonlocal output
        output = None
        output = network.forward(MNN.expr.const(x, list(shape), MNN.expr.NCHW))
        output = MNN.expr.convert(output, MNN.expr.NCHW)
        return output.read()

    return run


@dataclass(frozen=True)
class Engine:
    module: str  # imported before the clock starts
    format: Format
    load: Callable[[Path, int, Shape], Run]
    tolerance: float = 1e-3  # as a share of the largest expected output


# The oracle is Paddle's plain kernels on the graph as it was saved.
ORACLE = "oracle"

ENGINES = {
    "proa": Engine("proa", "paddle", load_proa),
    "paddle": Engine("paddle", "paddle", partial(load_paddle, tuned=True)),
    "onnxruntime": Engine("onnxruntime", "onnx", load_onnxruntime),
    "openvino": Engine("openvino", "onnx", load_openvino),
    # MNN is up to 2e-3 off on the detector, even when asked for high precision.
    "mnn": Engine("MNN", "mnn", load_mnn, tolerance=5e-3),
    ORACLE: Engine("paddle", "paddle", partial(load_paddle, tuned=False)),
}
