"""Model folders for the tests of `proa predict`, in the form that PaddleX reads too."""

import numpy as np
import onnx
import yaml

from onnx_tools import parse
from wheels import LAYOUT_WHEEL, OCR_WHEEL, wheel_file

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def classifier_settings(steps, **post):
    """Each step is a name and its settings. Here and below, PaddleX goes by the model's name."""
    return {
        "Global": {"model_name": "PP-LCNet_x1_0_doc_ori"},
        "PreProcess": {"transform_ops": [{name: settings} for name, settings in steps]},
        "PostProcess": post,
    }


def detector_settings(steps, name="RT-DETR-L", **others):
    steps = [{"type": name} | (settings or {}) for name, settings in steps]
    return {"Global": {"model_name": name}, "Preprocess": steps, "label_list": []} | others


def write_folder(folder, model, settings):
    folder.mkdir(exist_ok=True)
    if model:
        onnx.save(model, folder / "inference.onnx")
    (folder / "inference.yml").write_text(yaml.safe_dump(settings, allow_unicode=True), "utf-8")
    return folder


def orientation_classifier(folder):
    steps = [
        ("ResizeImage", {"resize_short": 256}),
        ("CropImage", {"size": 224}),
        ("NormalizeImage", IMAGENET),
        ("ToCHWImage", None),
    ]
    settings = classifier_settings(steps, Topk={"topk": 3, "label_list": [0, 90, 180, 270]})
    model = onnx.load(wheel_file(OCR_WHEEL, "orientation/rapid_orientation.onnx"))
    return write_folder(folder, model, settings)


def layout_detector(folder):
    """A real PicoDet. It comes without its post-processing, so that is added here."""
    model = onnx.load(wheel_file(LAYOUT_WHEEL, "layout_cdla.onnx"))
    labels = model.metadata_props[0].value.splitlines()
    cells = [
        (x + stride / 2, y + stride / 2, stride)
        for stride in (8, 16, 32, 64)
        for y in range(0, 800, stride)
        for x in range(0, 608, stride)
    ]
    cells = np.array(cells, np.float32)
    heads = [f'"{output.name}"' for output in model.graph.output]
    post = parse(
        f"""post (float[1,2] scale_factor) => (float[N,6] rows, int64[1] count) {{
            scores = Concat<axis=1>({", ".join(heads[:4])})
            logits = Concat<axis=1>({", ".join(heads[4:])})
            by_side = Reshape(logits, sides)
            odds = Softmax<axis=3>(by_side)
            distances = MatMul(odds, bins)
            offsets = Mul(distances, strides)
            resized = Add(centres, offsets)
            scale = Gather<axis=1>(scale_factor, xyxy)
            boxes = Div(resized, scale)
            by_class = Transpose<perm=[0,2,1]>(scores)
            kept = NonMaxSuppression(boxes, by_class, most, overlap, least)
            class_id = Gather<axis=1>(kept, one)
            class = Cast<to=1>(class_id)
            flat_score = GatherND(by_class, kept)
            score = Reshape(flat_score, column)
            cell = Gather<axis=1>(kept, without_class)
            box = GatherND(boxes, cell)
            rows = Concat<axis=1>(class, score, box)
            count = Shape(flat_score)
        }}""",
        sides=[1, -1, 4, 8],
        bins=np.arange(8, dtype=np.float32),
        strides=cells[:, 2:] * np.float32([-1, -1, 1, 1]),
        centres=cells[:, [0, 1, 0, 1]],
        xyxy=[1, 0, 1, 0],
        most=[100],
        overlap=np.float32([0.5]),
        least=np.float32([0.1]),
        one=[1],
        column=[-1, 1],
        without_class=[0, 2],
    ).graph
    del model.graph.output[:]
    for field in ("input", "output", "node", "initializer"):
        getattr(model.graph, field).extend(getattr(post, field))
    steps = [
        ("Resize", {"target_size": [800, 608], "keep_ratio": False, "interp": 2}),
        ("NormalizeImage", IMAGENET | {"is_scale": True}),
        ("Permute", None),
    ]
    settings = detector_settings(steps, "PP-DocLayout-S", label_list=labels, draw_threshold=0.3)
    return write_folder(folder, model, settings)


DETECTOR_PORTS = """(float[1,3,H,W] image, float[1,2] im_shape, float[1,2] scale_factor)
    => (float[N,L] rows, int64[1] count)"""

# These two give away what they were fed, as the score of one class for each number.
CLASSIFIER_PROBE = parse("probe (float[1,3,H,W] x) => (float[1,N] y) { y = Flatten(x) }")
DETECTOR_PROBE = parse(
    f"""probe {DETECTOR_PORTS} {{
        pixels = Flatten(image)
        numbers = Concat<axis=1>(im_shape, pixels, scale_factor)
        scores = Transpose(numbers)
        nothing = Mul(scores, zero)
        ones = Add(nothing, one)
        sums = CumSum<exclusive=1>(ones, axis)
        rows = Concat<axis=1>(sums, scores, nothing, nothing, ones, ones)
        count = Shape<end=1>(scores)
    }}""",
    zero=np.float32(0),
    one=np.float32(1),
    axis=0,
)


def detector_that_gives(rows, count=None):
    graph = f"fixed {DETECTOR_PORTS} {{ rows = Identity(all) count = Identity(number) }}"
    return parse(graph, all=np.float32(rows), number=[len(rows) if count is None else count])


def classifier_that_gives(scores):
    graph = "fixed (float[1,3,H,W] x) => (float[1,N] y) { y = Identity(scores) }"
    return parse(graph, scores=np.float32([scores]))
