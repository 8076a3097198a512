"""Writes files/ again: the tiny models and images that the fault sweep and the soak read."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from PIL import Image

FILES = Path(__file__).parent / "files"
sys.path[:0] = [str(FILES.parents[2] / "python")]

import exporting  # noqa: E402
from exporting import control_cases  # noqa: E402
from onnx_tools import parse  # noqa: E402
from predict_models import IMAGENET, classifier_settings, write_folder  # noqa: E402

IMAGE = "(float[N,3,H,W] x)"
WEIGHT = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)

LOOPS = """g (float[N,3] x) => (float[N,3] y, float[T,N,4] steps, int64[2,K] places) {
    y, steps = Loop(turns, yes, x) <body = turn (int64 i, bool go, float[N,3] a)
                                        => (bool on, float[N,3] b, float[N,4] step) {
        on = Identity(go)
        step = MatMul(a, w)
        mean = ReduceMean<keepdims=0>(step)
        is_positive = Cast<to=9>(mean)
        b = If(is_positive) <then_branch = yes () => (float[N,3] c) { c = local.Halve(a) },
                             else_branch = no () => (float[N,3] d) { d = Neg(a) }>
    }>
    kept = Relu(y)
    places = NonZero(kept)
}
<domain: "local", opset_import: ["" : 21]>
Halve (a) => (b) { half = Constant<value_float=0.5>()  b = Mul(a, half) }"""


def made(name: str) -> Path:
    (FILES / name).mkdir(parents=True)
    return FILES / name


def write_paddle_models() -> None:
    def build(x: Any) -> list[Any]:
        return [*control_cases.recurrence(x), *control_cases.branch(x)[:1]]

    case = SimpleNamespace(build=build, declared_inputs=lambda: [("x", [-1, 5])])
    control_cases.ALL_CASES["both"] = case
    exporting.export_control_case("both", False, made("pir_loops"))
    exporting.export_control_case("both", True, made("legacy_loops"))
    (FILES / "pir_loops" / "config.json").write_text("{}\n")

    steps = [("DecodeImage", {"img_mode": "BGR"}), ("RecResizeImg", {"image_shape": [3, 16, 32]})]
    settings = classifier_settings(steps, name="CTCLabelDecode", character_dict=["a", "א"])
    exporting.export_trainee("recognizer", False, made("recognizer"))
    write_folder(exporting.export_trainee("recognizer", True, made("legacy")), None, settings)
    (FILES / "recognizer" / "characters.txt").write_text("א\nב\n", "utf-8")
    (FILES / "recognizer" / "notes.txt").write_text("This is no dictionary.\n")


def drop_notes(path: Path) -> None:
    """They name the exporter's own files, and are most of the program."""
    program = exporting.framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for op in (op for block in program.blocks for op in block.ops):
        for note in [a for a in op.attrs if a.name.startswith(("op_", "with_quant"))]:
            op.attrs.remove(note)
    program.ClearField("op_version_map")
    path.write_bytes(program.SerializeToString())


def write_onnx_models() -> None:
    model = parse(LOOPS, w=WEIGHT, turns=3, yes=True)
    path = made("onnx_loops") / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=48)

    head = "a = GlobalAveragePool(x)  m = Flatten(a)  p = MatMul(m, w)  y = Softmax(p)"
    steps = [("ResizeImage", {"size": 8}), ("NormalizeImage", IMAGENET), ("ToCHWImage", None)]
    settings = classifier_settings(steps, Topk={"topk": 2, "label_list": ["a", "b", "c", "é"]})
    model = parse(f"g {IMAGE} => (float[N,4] y) {{ {head} }}", w=WEIGHT[:, ::-1])
    onnx.helper.set_model_props(model, {"note": "é"})
    write_folder(made("classifier"), model, settings)

    model = parse(f"g {IMAGE} => (float[N,1,H,W] y) {{ y = ReduceMax(x, one) }}", one=[1])
    onnx.save(model, made("detector") / "model.onnx")  # it takes all that is bright for text


def write_images() -> None:
    folder = made("images")
    pixels = np.random.default_rng(0).integers(0, 256, (6, 12, 4), np.uint8)
    clear, image = Image.fromarray(pixels), Image.fromarray(pixels[..., :3])
    exif = Image.Exif()
    exif[0x112] = 6  # on its side
    clear.save(folder / "clear.png", exif=exif)
    image.save(folder / "scans.jpg", exif=exif, progressive=True)
    clear.save(folder / "clear.webp", exif=exif)
    image.save(folder / "plain", "BMP")
    pages = [image.quantize(4), image.convert("1")]
    image.save(folder / "pages.tif", compression="tiff_lzw", save_all=True, append_images=pages)
    rows = ["clear.png\ta", '["scans.jpg", "./././././././plain"]\tb', "plain\tc"]
    (folder / "list.txt").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    shutil.rmtree(FILES, ignore_errors=True)
    write_paddle_models()
    for program in FILES.glob("*/*.pdmodel"):
        drop_notes(program)
    write_onnx_models()
    write_images()
