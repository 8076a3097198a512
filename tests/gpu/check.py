"""Checks a GPU, and times it beside PyTorch. `make gpu-check` runs this on its kit."""

import argparse
import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import proa

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path += [str(ROOT / "tests" / "python"), str(ROOT / "bench")]

import classics  # noqa: E402
from errors import of_elements  # noqa: E402
from inputs import printed_pages  # noqa: E402

COMMAND = Path(proa.__file__).parent / "proa"
OCR_MODELS = Path(proa.__file__).parents[2] / "models"
PYTEST = sys.executable, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"

TARGETS = {1: 2.0, 32: 1.0}  # PyTorch's time over proa's, for each batch
MOST_FOR_A_NEW_SHAPE = 1.2
NEW_SHAPES = 7


class Skipped(Exception):
    pass


@dataclass
class Model:
    name: str
    find: Callable[[Path], Path]
    height: int | None  # None for tokens
    width: int
    step: int  # between the widths that it takes

    def input(self, batch, steps_wider=0):
        width = self.width + steps_wider * self.step
        if self.height is None:
            return np.random.default_rng(0).integers(1000, 30000, (batch, width))
        return printed_pages(batch, self.height, width)


def from_kit(name):
    return lambda _: OCR_MODELS / name / "inference.onnx"


def written(write):
    def find(folder):
        path = folder / f"{write.__name__}.onnx"
        return path if path.exists() else write(path)

    return find


MODELS = [
    Model("resnet-50", written(classics.write_resnet_50), 224, 224, 2),
    Model("v5-det", from_kit("v5-det"), 640, 480, 32),
    Model("v5-rec", from_kit("v5-rec"), 48, 320, 8),
    Model("v6-tiny-det", from_kit("v6-tiny-det"), 640, 480, 32),
    Model("v6-tiny-rec", from_kit("v6-tiny-rec"), 48, 320, 8),
    Model("minilm", written(classics.write_minilm), None, 128, 1),
]


def of_norms(output, expected):
    return np.linalg.norm(output - expected) / np.linalg.norm(expected)


# Rounding each product's operands to TF32 moves single probabilities of the OCR models by up to
# 0.1, and their outputs as a whole by up to 0.013.
MEASURES = {"fp32": (of_elements, 1e-3), "fast": (of_norms, 5e-2)}


def execute(*words, **variables):
    print("$", *words)
    return subprocess.run([str(word) for word in words], env=os.environ | variables).returncode == 0


def all_pass(commands, **variables):
    """A failure does not stop the rest."""
    return not [words for words in commands if not execute(*words, **variables)]


def borrow_nvidias_wheels():
    """The kit lacks NVRTC, which is three times its size. proa looks for it beside the package."""
    link = COMMAND.parents[1] / "nvidia"
    if link.is_symlink():
        link.unlink()  # it may be from another machine
    if not link.exists() and (wheels := importlib.util.find_spec("nvidia")):
        link.symlink_to(next(iter(wheels.submodule_search_locations)))


# ---- Results ----


def conformance(args):
    words = COMMAND, "check", "--device", args.device, "--precision"
    return all_pass((*words, precision) for precision in args.precisions)


def cases(args):
    return execute(*PYTEST, HERE / "cases.py", PROA_TEST_DEVICE=args.device.partition(":")[0])


def models(args):
    """Each shape runs often enough to become a graph."""
    passed = True
    for model in args.models:
        path = model.find(args.folder)
        inputs = model.input(1), model.input(3, 1)
        answers = list(map(proa.load(path), inputs))
        for precision in args.precisions:
            start = time.perf_counter()
            ours = proa.load(path, args.device, precision=precision, placement="strict")
            loading = time.perf_counter() - start
            pairs = list(zip(inputs, answers, strict=True)) * (4 if "cuda" in args.device else 1)
            measure, tolerance = MEASURES[precision]
            error = np.max([measure(ours(x), expected) for x, expected in pairs])
            passed &= error < tolerance
            print(f"{model.name:12} {precision}  error {error:.1e}, loaded in {loading:.1f} s")
    return passed


def ocr(args):
    page = Image.new("RGB", (480, 400), "white")
    for row in range(9):
        words = f"Invoice {1000 + 137 * row} is due" + " in thirty days" * (row % 3 == 0)
        ImageDraw.Draw(page).text((20, 12 + 42 * row), words, "black", font_size=24)
    folders = {stage: OCR_MODELS / f"v6-tiny-{stage}" for stage in ("det", "rec")}
    ours, expected = (proa.OCR(**folders, device=name)(page).text for name in (args.device, "cpu"))
    print(ours)
    return ours == expected and expected.count("Invoice") == 9


def sanitizer(args):
    folders = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
    if "cuda" not in args.device:
        raise Skipped("compute-sanitizer is for CUDA")
    if not (program := shutil.which("compute-sanitizer", path=folders)):
        raise Skipped("compute-sanitizer is not installed")
    # One of the conformance cases asks for more memory than there is.
    words = program, "--error-exitcode", 9, "--report-api-errors", "no", "--tool"
    check = COMMAND, "check", "--device", args.device
    line = OCR_MODELS / "v6-tiny-rec", "--shape", "2,3,48,104"
    runs = [("memcheck", *check), ("racecheck", *check), ("memcheck", *check, *line)]
    runs += [(tool, *check, "--precision", "fast") for tool in ("memcheck", "synccheck")]
    return all_pass((*words, *run) for run in runs)


# ---- Speed ----


def once(run, x):
    start = time.perf_counter()
    run(x)
    return time.perf_counter() - start


def repeated(run, x, seconds):
    """The first runs are left out: proa makes its graphs in them, and cuDNN its choices."""
    times, end = [], time.perf_counter() + seconds
    while len(times) < 9 or time.perf_counter() < end:
        times.append(once(run, x))
    return statistics.median(times[4:])


def cost_of_a_new_shape(run, inputs, seconds):
    """The largest shape goes first, so that memory does not grow in the others."""
    repeated(run, inputs[-1], 0)
    return statistics.median(once(run, x) / repeated(run, x, seconds / 20) for x in inputs[1:-1])


def time_pytorch(path, inputs, expected, precision, args):
    """The faster of its two layouts, after cuDNN's search. New shapes go without that search."""
    import torch
    from twin import Twin

    is_gpu = args.device != "opencl" and torch.cuda.is_available()
    place = f"cuda:{args.device.partition(':')[2] or 0}" if is_gpu else "cpu"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "fast"
    results = []
    for layout in [torch.contiguous_format, torch.channels_last][: 1 + (inputs[0].ndim == 4)]:
        twin = Twin(path, place, layout)
        tensors = [torch.from_numpy(x).to(place).contiguous(memory_format=layout) for x in inputs]

        def run(x, twin=twin):
            y = twin(x)
            if is_gpu:
                torch.cuda.synchronize(place)
            return y

        torch.backends.cudnn.benchmark = True
        seconds = repeated(run, tensors[0], args.seconds)
        error = of_norms(run(tensors[0]).cpu().numpy(), expected)
        assert error < 2 * MEASURES[precision][1], f"PyTorch's answer is {error:.1e} away"
        torch.backends.cudnn.benchmark = False
        new = cost_of_a_new_shape(run, tensors, args.seconds) if len(inputs) > 1 else None
        results.append((seconds, new))
    return min(results)


def mark(is_met):
    return "met   " if is_met else "MISSED"


def bench(args):
    """Inputs and outputs stay on the device, and each run is waited for."""
    if not importlib.util.find_spec("torch"):
        raise Skipped("PyTorch is not installed")
    print("model        mode batch   proa ms  torch ms     ratio     a new shape: proa, torch")
    for model in args.models:
        path = model.find(args.folder)
        for precision in args.precisions:
            options = {"precision": precision, "inputs_on_device": True, "outputs_on_device": True}
            ours = proa.load(path, args.device, placement="strict", **options)
            for batch in args.batches:
                inputs = [model.input(batch, i) for i in range(NEW_SHAPES + 2 if batch == 1 else 1)]
                arrays = [proa.to_device(x, args.device) for x in inputs]
                seconds = repeated(ours, arrays[0], args.seconds)
                answer = ours(arrays[0]).numpy()
                theirs, their_new = time_pytorch(path, inputs, answer, precision, args)
                ratio = theirs / seconds
                line = f"{model.name:12} {precision} {batch:5} {seconds * 1e3:9.3f}"
                line += f" {theirs * 1e3:9.3f} {ratio:6.2f}x {mark(ratio >= TARGETS.get(batch, 1))}"
                if their_new:
                    new = cost_of_a_new_shape(ours, arrays, args.seconds)
                    line += f" {new:5.2f}x {mark(new <= MOST_FOR_A_NEW_SHAPE)}"
                    line += f" {their_new:5.2f}x"
                print(line)
    return True


def libraries(args):
    vendor = args.device.partition(":")[0]
    if vendor == "hip":
        raise Skipped("no library is used on HIP")
    variables = {"PROA_GPU_LIBRARIES": "always", "PROA_TEST_DEVICE": vendor}
    runs = [
        (COMMAND, "check", "--device", args.device),
        (*PYTEST, "-m", "", HERE / "library_cases.py"),
        (sys.executable, "-u", HERE / "time_libraries.py", *sys.argv[1:]),
    ]
    return all_pass(runs, **variables)


STEPS = {
    step.__name__: step for step in (conformance, cases, models, ocr, bench, libraries, sanitizer)
}


def perform(step, args):
    try:
        return "passed" if step(args) else "FAILED"
    except Skipped as reason:
        return f"skipped: {reason}"
    except Exception:
        traceback.print_exc()
        return "FAILED"


def parse_arguments():
    named = {model.name: model for model in MODELS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--models", nargs="+", choices=named, default=named)
    parser.add_argument("--precisions", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--batches", nargs="+", type=int, default=TARGETS)
    parser.add_argument("--seconds", type=float, default=0.3, help="to time each case for")
    args = parser.parse_args()
    args.models = [named[name] for name in args.models]
    borrow_nvidias_wheels()
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")  # or it compiles each kernel twice
    return args


def main():
    args = parse_arguments()
    try:
        proa.to_device(np.zeros(1), args.device)
    except proa.Error as error:
        sys.exit(str(error))
    summary = []
    with tempfile.TemporaryDirectory() as folder:
        args.folder = Path(folder)
        for name in args.steps:
            print(f"\n==== {name}")
            start = time.perf_counter()
            verdict = perform(STEPS[name], args)
            summary.append(f"{name:12} {time.perf_counter() - start:4.0f} s  {verdict}")
    print("", *summary, sep="\n")
    sys.exit(any("FAILED" in line for line in summary))


if __name__ == "__main__":
    main()
