"""`proa predict` and proa.Predictor. PaddleX, on the same folders, is the oracle."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

import proa
from peers import Peer
from predict_models import (
    CLASSIFIER_PROBE,
    DETECTOR_PROBE,
    IMAGENET,
    classifier_settings,
    classifier_that_gives,
    detector_settings,
    detector_that_gives,
    layout_detector,
    orientation_classifier,
    write_folder,
)
from project import LINE_READER
from wheels import LAYOUT_WHEEL, wheel_file
from zoo import MODELS, PAGES, needs_models, with_weights

PERMUTE, TO_CHW = ("Permute", None), ("ToCHWImage", None)


def noise(path, width, height, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture
def image(tmp_path):
    return noise(tmp_path / "image.png", 200, 100)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """A heading, two paragraphs and a table."""
    image = Image.new("RGB", (620, 860), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    draw.text((60, 70), "1. The harvest of lemons", "black", ImageFont.load_default(22))
    words = "The groves on the southern slope gave twelve crates more than they did last year, and"
    for y in [*range(120, 280, 18), *range(560, 760, 18)]:
        draw.text((60, y), words, "black", font)
    for x, y in np.ndindex(5, 7):
        draw.rectangle([60 + 100 * x, 320 + 28 * y, 160 + 100 * x, 348 + 28 * y], outline="black")
        draw.text((90 + 100 * x, 326 + 28 * y), f"{(x + 3) * (y + 17) / 7:.2f}", "black", font)
    path = tmp_path_factory.mktemp("predict") / "page.png"
    image.save(path)
    return path


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return layout_detector(tmp_path_factory.mktemp("layout"))


# ---- Steps ---------------------------------------------------------------------------------------


def assert_prepared_alike(peer, tmp_path, steps, size, is_detector, levels=0):
    """`levels` is how far a byte may be from the peer's."""
    if is_detector:
        settings = detector_settings([*steps], draw_threshold=-1e9)
    else:
        settings = classifier_settings([*steps], Topk={"topk": 1 << 30})
    model = DETECTOR_PROBE if is_detector else CLASSIFIER_PROBE
    folder, image = write_folder(tmp_path, model, settings), noise(tmp_path / "noise.png", *size)
    expected = np.concatenate(peer.prepared(folder, image), None)
    items = sorted(proa.Predictor(folder)(image).items, key=lambda item: item.class_id)
    actual = np.float32([item.score for item in items])
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=levels + 1e-6, err_msg=f"{steps}")
    assert abs(np.mean(actual - expected)) < 0.25  # what differs is rounding, and not a bias


UNSCALED = "NormalizeImage", {"scale": 1.0, "mean": [0.0] * 3, "std": [1.0] * 3}
FILTERS = {
    "cv2": {"nearest": 0, "LINEAR": 0, "bicubic": 1, "area": 1, "lanczos4": 1},
    "pil": {"nearest": 0, "bilinear": 0, "bicubic": 0, "box": 0, "lanczos4": 0},
}
EACH_FILTER = [(backend, name) for backend in FILTERS for name in FILTERS[backend]]


@pytest.mark.parametrize(("backend", "name"), EACH_FILTER)
def test_each_interpolation(peer, tmp_path, backend, name):
    random = np.random.default_rng(0)
    sizes = [[[40, 30], [20, 15]], [[1, 2], [9, 7]], [[700, 3], [11, 5]], [[30, 20], [30, 7]]]
    for size, target in sizes + random.integers(1, 48, (8, 2, 2)).tolist():
        resize = "ResizeImage", {"size": target, "backend": backend, "interpolation": name}
        steps = resize, UNSCALED, TO_CHW
        assert_prepared_alike(peer, tmp_path, steps, size, False, FILTERS[backend][name])


@pytest.mark.parametrize("seed", range(8))
def test_a_classifiers_steps(peer, tmp_path, seed):
    random = np.random.default_rng(seed)
    size, short = random.integers(5, 90, 2).tolist(), int(random.integers(16, 24))
    resize = {"resize_short": short} if seed % 2 else {"size": [short + 7, short]}
    crop = int(random.integers(8, 17)) if seed % 3 else [11, 16]
    normalize = {"scale": 0.01, "mean": random.random(3).tolist(), "order": ""} if seed else None
    steps = ("ResizeImage", resize), ("CropImage", {"size": crop}), ("NormalizeImage", normalize)
    assert_prepared_alike(peer, tmp_path, [*steps, TO_CHW], size, False)


def test_a_crop_of_a_filtered_image(peer, tmp_path):
    for name in FILTERS["pil"]:
        resize = "ResizeImage", {"resize_short": 20, "backend": "pil", "interpolation": name}
        steps = resize, ("CropImage", {"size": 15}), UNSCALED, TO_CHW
        assert_prepared_alike(peer, tmp_path, steps, (130, 45), False, FILTERS["pil"][name])


FIT = "Resize", {"target_size": [24, 40], "keep_ratio": True, "interp": 1}
NORMALIZE = "NormalizeImage", IMAGENET | {"is_scale": True}
DETECTORS = {
    "plain": [("Resize", {"target_size": [16, 28], "interp": 0}), NORMALIZE, PERMUTE],
    "no resize": [("NormalizeImage", {"is_scale": False, "mean": [123.0, 117, 104]}), PERMUTE],
    "norm_type none": [FIT, ("NormalizeImage", {"norm_type": "none"}), PERMUTE],
    "pad": [FIT, ("Pad", {"size": [40, 44], "fill_value": [114, 100, 3]}), PERMUTE],
    "pad first": [FIT, ("Pad", {"size": 41}), NORMALIZE, PERMUTE],
    "pad last": [FIT, NORMALIZE, ("Pad", {"size": [42, 40]}), PERMUTE],
    "stride": [FIT, NORMALIZE, PERMUTE, ("PadStride", {"stride": 16})],
    "no stride": [FIT, PERMUTE, ("PadStride", {"stride": -1})],
    "centre": [("WarpAffine", None), NORMALIZE, PERMUTE],
    "letterbox": [("WarpAffine", {"keep_res": False, "input_h": 24, "input_w": 32}), PERMUTE],
}


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detectors_steps(peer, tmp_path, name):
    for size in [(32, 17), (9, 45), (61, 50)]:
        assert_prepared_alike(peer, tmp_path, DETECTORS[name], size, True)


@pytest.mark.parametrize("interp", [{}, {"interp": 2}, {"interp": 3}, {"interp": 4}], ids=str)
def test_a_detectors_interpolations(peer, tmp_path, interp):
    steps = ("Resize", {"target_size": [20, 30]} | interp), PERMUTE
    assert_prepared_alike(peer, tmp_path, steps, (77, 51), True, 1)


def test_a_thin_strip_is_cropped_without_being_enlarged_whole(tmp_path):
    strip = np.zeros((1, 300_000, 3), np.uint8)
    assert len(proa.Predictor(orientation_classifier(tmp_path))(strip).items) == 3


# ---- Results -------------------------------------------------------------------------------------


def assert_same_classes(prediction, expected):
    assert [item.class_id for item in prediction.items] == np.ravel(expected["class_ids"]).tolist()
    assert [item.label for item in prediction.items] == expected["label_names"]
    scores = [item.score for item in prediction.items]
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-4)


def assert_same_objects(prediction, expected, score=1e-6, pixels=1e-4):
    """They match as sets, since PaddleX keeps the model's order."""
    assert len(prediction.items) == len(expected["boxes"])
    for box in expected["boxes"]:
        assert any(
            (item.class_id, item.label) == (box["cls_id"], box["label"])
            and abs(item.score - box["score"]) < score
            and np.abs(np.ravel(place) - box["coordinate"]).max() < pixels
            for item in prediction.items
            for place in [item.box if len(box["coordinate"]) == 4 else item.corners]
        ), box


def test_a_real_classifier(peer, page, tmp_path):
    folder, paths = orientation_classifier(tmp_path / "model"), []
    for angle in (0, 90, 180, 270):
        paths.append(tmp_path / f"{angle}.png")
        Image.open(page).rotate(-angle, expand=True).save(paths[-1])
    predictions = list(proa.Predictor(folder).pages(paths))
    assert [each.items[0].label for each in predictions] == [path.stem for path in paths]
    for pair in zip(predictions, peer.predict(folder, paths, engine="onnxruntime"), strict=True):
        assert_same_classes(*pair)


def test_a_real_layout_model(peer, page, layout):
    """Its bicubic resizing may differ from OpenCV's in the last bit of a byte."""
    prediction = proa.Predictor(layout)(page)
    assert {"text", "table"} <= {item.label for item in prediction.items}
    assert_same_objects(prediction, *peer.predict(layout, [page], engine="onnxruntime"), 1e-3, 0.1)


@pytest.mark.slow
@needs_models
def test_real_pages(peer, layout):
    files = ["chinese-paper-with-tables.jpg", "english-paper-small-print.jpg", "receipt-photo.png"]
    paths = [PAGES / file for file in files]
    answers = peer.predict(layout, paths, engine="onnxruntime")
    for prediction, expected in zip(proa.Predictor(layout).pages(paths), answers, strict=True):
        assert_same_objects(prediction, expected, 1e-3, 0.1)
    with Peer(borrows=True) as with_paddle:
        for name in ["PP-LCNet_x1_0_doc_ori", "PP-LCNet_x0_25_textline_ori"]:
            answers = with_paddle.predict(MODELS / name, paths)
            for pair in zip(proa.Predictor(MODELS / name).pages(paths), answers, strict=True):
                assert_same_classes(*pair)


@pytest.mark.slow
@needs_models
@pytest.mark.parametrize(
    ("program", "name", "side"),
    [
        ("PicoDet", "PicoDet-S", 320),
        ("PP-YOLOE+", "PP-YOLOE_plus-S", 640),
        ("RT-DETR-L",) * 2 + (640,),
    ],
)
def test_an_exported_detector(paddle, tmp_path, program, name, side):
    """The threshold falls in the widest gap between the best scores, which seeded weights crowd."""
    gentle = "NormalizeImage", {"mean": 0.5, "std": 1.0}  # or the scores are all 1
    steps = ("Resize", {"target_size": [side, side], "interp": 1}), gentle, PERMUTE
    settings = detector_settings(steps, name, label_list=[f"class {i}" for i in range(80)])
    folder, path = write_folder(tmp_path, None, settings), PAGES / "scene-japanese-sign.jpg"
    with with_weights(paddle, f"exported/{program}", folder), Peer(borrows=True) as with_paddle:
        predictor = proa.Predictor(folder)
        scores = np.array([item.score for item in predictor(path, threshold=0).items[4:30]])
        threshold = float(scores[np.diff(scores).argmin() :][:2].mean())
        options = {"threshold": threshold, "engine_config": {"run_mode": "paddle"}}
        (expected,) = with_paddle.predict(folder, [path], **options)
    assert len(expected["boxes"]) > 4
    assert_same_objects(predictor(path, threshold=threshold), expected, 1e-3, 0.05)


LABELS = ["text", "image", "表格"]
UPRIGHT = [
    [0, 0.6, 10, 20, 30, 40],
    [2, 0.9, -5, -5, 500, 500],  # it is clipped
    [0, 0.5, 1, 1, 9, 9],  # not above the threshold
    [-1, 0.9, 1, 1, 9, 9],  # no class
    [0, 0.9, 210, 1, 290, 9],  # outside
    [0, 0.9, 30, 30, 20, 40],  # inside out
    [1, 0.8, 0, 0, 190, 100],  # the page itself
    [1, 0.7, 0, 0, 160, 100],
]
ROWS = {
    "upright": (UPRIGHT, [2, 1, 0]),
    "only the page": (UPRIGHT[6:7], [1]),
    "none": (UPRIGHT[2:3], []),
    "ordered": ([[*row, -index] for index, row in enumerate(UPRIGHT)], [1, 2, 0]),
    "with ties": ([[*row, index > 1, -index] for index, row in enumerate(UPRIGHT)], [0, 2, 1]),
    "slanted": ([[2, 0.9, 50, -10, 120, 40, 90, 130, 20, 60]], [2]),
}


def fixed_detector(folder, rows, count=None):
    settings = detector_settings([PERMUTE], label_list=LABELS)
    return write_folder(folder, detector_that_gives(rows, count), settings)


@pytest.mark.parametrize("name", ROWS)
def test_rows(peer, tmp_path, image, name):
    rows, classes = ROWS[name]
    prediction = proa.Predictor(fixed_detector(tmp_path, rows))(image)
    (expected,) = peer.predict(tmp_path, [image], engine="onnxruntime")
    assert_same_objects(prediction, expected)
    assert [item.class_id for item in prediction.items] == classes
    if len(rows[0]) in (7, 8):
        assert [box["cls_id"] for box in expected["boxes"]] == classes


def test_rows_that_make_no_sense(tmp_path, image):
    nan, inf = np.nan, np.inf
    rows = [
        [7, 0.9, 1, 1, inf, 9],
        [nan, 1, 1, 1, 9, 9],
        [0, nan, 1, 1, 9, 9],
        [0, 1, 1, nan, 9, 9],
    ]
    for count, expected in [(1000, [("7", (1, 1, 200, 9))]), (0, []), (-3, [])]:
        items = proa.Predictor(fixed_detector(tmp_path, rows, count))(image).items
        assert [(item.label, item.box) for item in items] == expected


def test_several_labels(peer, tmp_path, image):
    steps = ("ResizeImage", {"size": 8}), UNSCALED, TO_CHW
    post = {"threshold": 0.5, "label_list": list("abcd")}
    settings = classifier_settings(steps, MultiLabelThreshOutput=post)
    settings["Global"]["model_name"] = "PP-LCNet_x1_0_ML"
    write_folder(tmp_path, classifier_that_gives([0.6, 0.5, 0.9, 0.1]), settings)
    prediction = proa.Predictor(tmp_path)(image)
    assert [item.label for item in prediction.items] == ["c", "a"]
    peer.install("paddleocr", take_over=False)  # PaddleX has no ONNX engine for this kind
    assert_same_classes(prediction, *peer.predict(tmp_path, [image], engine="proa"))


def test_settings_last_for_one_call(tmp_path, image):
    predictor = proa.Predictor(fixed_detector(tmp_path, UPRIGHT))
    settings = [{"top": 1}, {"threshold": 0}, {"threshold": 0.65}, {}]
    assert [len(predictor(image, **each).items) for each in settings] == [1, 4, 2, 3]
    for wrong in [{"top": 0}, {"threshold": -0.1}, {"threshold": 2}, {"threshold": np.nan}]:
        with pytest.raises(proa.ArgumentError, match=next(iter(wrong))):
            predictor(image, **wrong)


def test_each_form_of_an_image_from_many_threads(tmp_path, page):
    predictor = proa.Predictor(orientation_classifier(tmp_path))
    picture = Image.open(page).copy()
    with ThreadPoolExecutor(4) as pool:
        forms = [page, str(page), page.read_bytes(), picture, np.array(picture)]
        assert len({each.items for each in pool.map(predictor, forms * 2)}) == 1


def test_the_picture_has_outlines_and_labels(tmp_path):
    predictor = proa.Predictor(fixed_detector(tmp_path, [[0, 0.9, 20, 40, 150, 90]]))
    white = np.full((100, 200, 3), 255, np.uint8)
    predictor(white, draw=tmp_path / "drawn.png")
    drawn = np.array(Image.open(tmp_path / "drawn.png"))
    inked = (drawn != white).any(axis=2)
    assert white.min() == 255
    assert inked[40:91, [20, 150]].all() and inked[[40, 90], 20:151].all()
    assert not inked[42:89, 22:149].any() and not inked[92:].any()
    assert 0.5 < inked[29:39, 21:55].mean() < 0.95  # white letters on a patch


# ---- Refusals ------------------------------------------------------------------------------------


def classifier_with(*steps, **post):
    return classifier_settings(steps, **post or {"Topk": {"topk": 1}})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (classifier_with(("AutoAugment", None)), "the step 'AutoAugment' is not supported"),
        (classifier_with(("CropImage", {"mode": "TL"})), "CropImage: the setting 'mode' is not"),
        (classifier_with(("CropImage", {"size": 1e9})), "'size' must be whole numbers from 1"),
        (classifier_with(("CropImage", 224)), "CropImage: it must hold a map"),
        (classifier_with(("ResizeImage", None)), "ResizeImage: 'size' is missing"),
        (classifier_with(("ResizeImage", {"size": 9, "backend": "gpu"})), "the backend 'gpu'"),
        (classifier_with(("ResizeImage", {"interpolation": "box"})), "cv2's interpolation 'box'"),
        (classifier_with(("NormalizeImage", {"std": 0})), "'std' cannot hold a zero"),
        (classifier_with(("NormalizeImage", {"channel_num": 4})), "4 channels are not"),
        (classifier_with(UNSCALED, ("CropImage", None)), "CropImage: it must come before"),
        (classifier_with(TO_CHW, NormalizeFeatures=None), "PostProcess 'NormalizeFeatures' is not"),
        (classifier_with(TO_CHW, Topk={"topk": 0}), "'topk' must be a whole number"),
        (classifier_with(TO_CHW, Topk={"topk": 1, "label_list": "a"}), "must be a list"),
        (detector_settings([("LetterBoxResize", None)]), "the step 'LetterBoxResize' is not"),
        (detector_settings([("Resize", {"target_size": 9, "interp": 5})]), "interpolation '5'"),
        (detector_settings([("NormalizeImage", {"norm_type": "l2"})]), "the norm_type 'l2'"),
        (detector_settings([PERMUTE], layout_nms=True), "the setting 'layout_nms' is not"),
        ({"Preprocess": [{"size": 3}]}, "a step has no name"),
        ({"Global": {}}, "it has neither"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unknown_is_refused_by_name(tmp_path, settings, message):
    write_folder(tmp_path, CLASSIFIER_PROBE, settings)
    with pytest.raises(proa.Error, match=rf"inference\.yml: .*{re.escape(message)}"):
        proa.Predictor(tmp_path)


def test_a_folder_that_is_not_for_this(tmp_path):
    with pytest.raises(proa.UnsupportedError, match="for proa ocr"):
        proa.Predictor(LINE_READER)
    bare_heads = onnx.load(wheel_file(LAYOUT_WHEEL, "layout_cdla.onnx"))
    write_folder(tmp_path, bare_heads, detector_settings([PERMUTE]))
    with pytest.raises(proa.UnsupportedError, match="exported with its post-processing"):
        proa.Predictor(tmp_path)
    (tmp_path / "inference.yml").unlink()
    with pytest.raises(proa.FileError, match=r"there is no inference\.yml"):
        proa.Predictor(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (classifier_with(("CropImage", {"size": 150})), "200x100 pixels cannot be cropped"),
        (classifier_with(("ResizeImage", {"size": 16000})), "16000x16000 pixels, and the limit"),
        (detector_settings([("Pad", {"size": 150})]), "200x100 pixels cannot be padded"),
    ],
)
def test_an_image_that_does_not_fit(tmp_path, image, settings, message):
    model = DETECTOR_PROBE if "Preprocess" in settings else CLASSIFIER_PROBE
    with pytest.raises(proa.InputError, match=rf"image\.png: .*{message}"):
        proa.Predictor(write_folder(tmp_path, model, settings))(image)
