"""How each engine loads and runs a model, at its best settings for f32.

A loader imports its engine itself, so that a process holds no other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

Format = Literal["native", "paddle", "onnx", "mnn"]
Feed = dict[str, Any]
Run = Callable[[], Any]  # gives the first output


def load_proa(model: Path, threads: int, feed: Feed, **options: Any) -> Run:
    import proa

    loaded = proa.load(model, threads=threads, **options)
    return lambda: next(iter(loaded.run(feed).values()))


def load_paddle(model: Path, threads: int, feed: Feed, *, tuned: bool = True) -> Run:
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

    def run() -> Any:
        for name, array in feed.items():
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def load_onnxruntime(model: Path, threads: int, feed: Feed, *, tuned: bool = True) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    if not tuned:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)[0]


def load_openvino(model: Path, threads: int, feed: Feed) -> Run:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    # It is faster when compiled for one shape.
    network.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it takes one thread a core, whatever is asked
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]


def load_mnn(model: Path, threads: int, feed: Feed) -> Run:
    import MNN

    runtime = MNN.nn.create_runtime_manager(({"backend": "CPU", "numThread": threads},))
    network = MNN.nn.load_module_from_file(str(model), list(feed), [], runtime_manager=runtime)
    arrays = [  # it has no int64
        (x, MNN.expr.float) if x.dtype.kind == "f" else (x.astype("int32"), MNN.expr.int)
        for x in feed.values()
    ]
    output = None  # owns the memory of the array that a run returns

    def run() -> Any:
        nonlocal output
        output = None
        inputs = [MNN.expr.const(x, list(x.shape), MNN.expr.NCHW, dtype) for x, dtype in arrays]
        output = MNN.expr.convert(network.forward(inputs)[0], MNN.expr.NCHW)
        return output.read()

    return run


@dataclass(frozen=True)
class Engine:
    module: str  # imported before the clock starts
    format: Format
    load: Callable[[Path, int, Feed], Run]
    tolerance: float = 1e-3  # as a share of the largest expected output
    title: str = ""

    @property
    def is_peer(self) -> bool:
        return self.module != "proa"


COMMAND = "proa-c"  # command.py runs it, in place of its loader
OTHER = "proa-other"  # another commit
TIMED = {
    "proa": Engine("proa", "native", load_proa, title="proa"),
    COMMAND: Engine("proa", "native", load_proa, title="From C"),
    "proa-fast": Engine("proa", "native", partial(load_proa, precision="fast"), 5e-2, "`fast`"),
    OTHER: Engine("proa", "native", load_proa, title="The other commit"),
    "paddle": Engine("paddle", "paddle", load_paddle, title="Paddle"),
    "onnxruntime": Engine("onnxruntime", "onnx", load_onnxruntime, title="ONNX Runtime"),
    "openvino": Engine("openvino", "onnx", load_openvino, title="OpenVINO"),
    # MNN is up to 2e-3 off on the detector, even when asked for high precision.
    "mnn": Engine("MNN", "mnn", load_mnn, 5e-3, "MNN"),
}

# An oracle runs the graph as it was saved, on plain kernels.
ENGINES = TIMED | {
    "plain paddle": Engine("paddle", "paddle", partial(load_paddle, tuned=False)),
    "plain onnxruntime": Engine("onnxruntime", "onnx", partial(load_onnxruntime, tuned=False)),
}
