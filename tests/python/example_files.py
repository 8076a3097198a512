"""The models and files that the manual's examples name, as small as they can be."""

import shutil

import numpy as np

from onnx_tools import parse
from pictures import page_of
from predict_models import layout_detector, orientation_classifier, write_folder
from project import LINE_READER, ROOT, contents, random_line
from train_cases import write_classifier_settings, write_lines, write_patches
from wheels import OCR_WHEEL, v6_folder, wheel_file

PICTURES = """page.png photo.jpg photo.png receipt.jpg scan.jpg paper.pdf scan.pdf
    scans/1.tif scans/2.png"""

UNWARPER = """unwarper (float[1,3,h,w] x) => (float[1,3,h,w] y) {
    size = Shape(x)
    grid = AffineGrid<align_corners = 1>(unchanged, size)
    y = GridSample<align_corners = 1>(x, grid)
}"""


def official_models(folder, paddle):
    """A folder that can stand in for each of PaddlePaddle's models, by name."""
    (line_classifier := folder / "line").mkdir()
    shutil.copy(wheel_file(OCR_WHEEL, "ppocrv5/cls/cls.onnx"), line_classifier / "inference.onnx")
    classifier = paddle.export_trainee("classifier", False, folder / "classifier")
    unwarper = parse(UNWARPER, unchanged=np.eye(2, 3, dtype=np.float32)[None])
    return {
        "PP-OCRv6_small_det": v6_folder("tiny", "det"),
        "PP-OCRv6_small_rec": v6_folder("tiny", "rec"),
        "PP-OCRv5_mobile_det": v6_folder("tiny", "det"),
        "PP-OCRv5_mobile_rec": LINE_READER,
        "PP-LCNet_x1_0": write_classifier_settings(classifier, ["a", "b", "c"]),
        "PP-LCNet_x1_0_doc_ori": orientation_classifier(folder / "page"),
        "PP-LCNet_x0_25_textline_ori": line_classifier,
        "PP-DocLayout-S": layout_detector(folder / "layout"),
        "UVDoc": write_folder(folder / "unwarper", unwarper, {}),
    }


def publish(hub, official):
    for name, folder in official.items():
        hub.publish(f"PaddlePaddle/{name}", contents(folder))
    program = (official["PP-OCRv6_small_det"] / "inference.onnx").read_bytes()
    files = {"onnx/model.onnx": program, "onnx/model_quantized.onnx": program}
    hub.publish("Xenova/all-MiniLM-L6-v2", files | {"tokenizer.json": b"{}"})


def write_files(folder, official):
    """What a reader would have at the top of a checkout."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("PP-OCRv5_mobile_det", "PP-OCRv5_mobile_rec", "PP-LCNet_x1_0"):
        shutil.copytree(official[name], folder / name)
    shutil.copy(official["PP-OCRv6_small_rec"] / "inference.onnx", folder / "rec.onnx")
    for name in PICTURES.split():
        (folder / name).parent.mkdir(exist_ok=True)
        page_of("Total 17", size=(128, 64)).save(folder / name, resolution=144)
    shutil.copy(ROOT / "examples" / "line.png", folder)
    np.save(folder / "line.npy", random_line())
    write_lines(folder / "meters", 3).rename(folder / "meters" / "train.txt")
    write_patches(folder / "stamps", ["red", "blue"], 4).rename(folder / "stamps" / "train.txt")
    (folder / "stamps" / "label.txt").write_text("0 red\n1 blue\n")
    (folder / "hosts").write_text("localhost slots=2\n")
    return folder
