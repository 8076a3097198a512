"""Finds a model in the format that an engine reads, fetching or converting it once."""

import json
import subprocess
import sys
from pathlib import Path

from cases import Model
from engines import Format
from from_tests import ROOT, seeding, wheels
from trial import QUIET_ENVIRONMENT

CACHE = ROOT / "build" / "bench" / "models"

CONVERT_TO_ONNX = """
import paddle2onnx, sys
paddle2onnx.export(*sys.argv[1:], opset_version=17, optimize_tool=None)
"""
# MNN's own mnnconvert command wraps this call, and reports each use to its makers.
CONVERT_TO_MNN = "import sys, _tools; _tools.mnnconvert(sys.argv)"


def find_model(model: Model, format: Format, models: Path) -> Path | None:
    """None if the model has no such form."""
    match format:
        case "native":
            return paddle_model(model, models) or onnx_model(model, models)
        case "paddle":
            return paddle_model(model, models)
        case "onnx":
            return onnx_model(model, models)
        case "mnn":
            return mnn_model(model, models)


def make_once(target: Path, *arguments: object) -> Path | None:
    """Runs Python. The log that it leaves keeps it from being tried again, if it made nothing."""
    log = target.with_name(target.name + ".log")
    if not log.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=QUIET_ENVIRONMENT, capture_output=True)
        log.write_bytes(done.stdout + done.stderr)
    if target.exists():
        return target
    print(f"{target.name} could not be made; see {log}", file=sys.stderr)
    return None


def paddle_model(model: Model, models: Path) -> Path | None:
    if not model.paddle:
        return None
    if model.paddle.startswith("vision:"):
        program = CACHE / model.name / "exported" / "inference.json"
        name = model.paddle.removeprefix("vision:")
        made = make_once(program, ROOT / "bench/classifiers.py", name, program.with_suffix(""))
        return made and seeded_copy(made, CACHE / model.name)
    folder = models / model.paddle
    if not folder.is_dir():
        sys.exit(f"{folder} is missing; name the folder that holds {model.paddle} with --models")
    if (folder / "inference.pdiparams").exists():
        return folder
    return seeded_copy(folder / "inference.json", CACHE / model.name)


def seeded_copy(source: Path, folder: Path) -> Path:
    program = folder / source.name
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        seeding.write_seeded_weights(source, program.with_suffix(".pdiparams"), 1.0)
        program.write_text(json.dumps(json.loads(source.read_text(), object_hook=for_paddle_3_2)))
    return folder


def for_paddle_3_2(item: dict[str, object]) -> dict[str, object]:
    """Paddle 3.3 widened an interpolation's list of scales, and older releases cannot read it."""
    text = json.dumps(item) if item.get("N") == "scale" else ""
    return json.loads(text.replace("0.a_f64", "0.a_f32")) if "0.a_array" in text else item


def onnx_model(model: Model, models: Path) -> Path | None:
    if model.onnx and model.onnx.startswith("hf:"):
        return hub_file(model.onnx)
    if model.onnx:
        return Path(wheels.wheel_file(wheels.OCR_WHEEL, model.onnx))
    target = CACHE / f"{model.name}.onnx"
    if model.quantises:
        source = onnx_model(model.quantises, models)
        return source and make_once(target, ROOT / "bench/quantiser.py", source, target)
    folder = paddle_model(model, models)
    if not folder:
        return None
    files = folder / "inference.json", folder / "inference.pdiparams", target
    return make_once(target, "-c", CONVERT_TO_ONNX, *files)


def hub_file(address: str) -> Path:
    owner, name, file = address.removeprefix("hf:").split("/", 2)
    folder = CACHE / owner / name
    if not (folder / file).exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(f"{owner}/{name}", file, local_dir=folder)
    return folder / file


def mnn_model(model: Model, models: Path) -> Path | None:
    source = onnx_model(model, models)
    return source and converted_to_mnn(source, CACHE / f"{model.name}.mnn")


def converted_to_mnn(source: Path, target: Path) -> Path | None:
    files = "--framework", "ONNX", "--modelFile", source, "--MNNModel", target
    return make_once(target, "-c", CONVERT_TO_MNN, *files)
