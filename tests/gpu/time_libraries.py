"""Runs whole models without the vendors' libraries, as the trials choose, and wherever they can.

It is part of the step `libraries` of check.py, and takes the same arguments.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import check
import onnx

import proa

MODES = "never", "auto", "always"


def write_fixed_resnet(path):
    """cuDNN takes only images of a fixed size."""
    model = onnx.load(check.classics.write_resnet_50(path))
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_value = 224
    onnx.save(model, path)
    return path


FIXED = check.Model("resnet-fixed", check.written(write_fixed_resnet), 224, 224, 0)


def compare(model, path, precision, args):
    measure, tolerance = check.MEASURES[precision]
    options = {"precision": precision, "inputs_on_device": True, "outputs_on_device": True}
    inputs = [proa.to_device(model.input(batch), args.device) for batch in args.batches]
    growing = [model.input(1 if model.step else 2 + i, i) for i in range(check.NEW_SHAPES + 2)]
    shapes = [proa.to_device(x, args.device) for x in growing]
    expected, passed = None, True
    for mode in MODES:
        os.environ["PROA_GPU_LIBRARIES"] = mode
        start = time.perf_counter()
        ours = proa.load(path, args.device, placement="strict", **options)
        loading = time.perf_counter() - start
        answers = [ours(x).numpy() for x in inputs]
        expected = expected or answers
        errors = list(map(measure, answers, expected))
        passed &= all(error < tolerance for error in errors)
        layers = sum("_or_" in step["kernel"] for step in ours.placement()["steps"])
        new = check.cost_of_a_new_shape(ours, shapes, args.seconds)
        times = [f"{check.repeated(ours, x, args.seconds) * 1e3:9.3f}" for x in inputs]
        line = f"{model.name:12} {precision} {mode:7} {layers:6} {loading:7.1f} {max(errors):8.1e}"
        print(line, f"{new:5.2f}x", check.mark(new <= check.MOST_FOR_A_NEW_SHAPE), *times)
    return passed


def main():
    args = check.parse_arguments()
    print("model        mode choice  layers  load s    error   a new shape  ms at", *args.batches)
    with tempfile.TemporaryDirectory() as folder:
        models = args.models + [FIXED for model in args.models if model.name == "resnet-50"]
        paths = [(model, model.find(Path(folder))) for model in models]
        results = [compare(*pair, mode, args) for pair in paths for mode in args.precisions]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
