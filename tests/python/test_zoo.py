"""Detectors, decoders and Paddle's own classifiers against Paddle, on seeded weights."""

import json

import numpy as np
import pytest

import proa
from oracle import MODEL_TOLERANCE, assert_agrees, assert_varies, error_of
from seeding import pir_ops
from zoo import WHOLE_PAGES, batch_of, needs_models, with_weights


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def program(paddle, tmp_path, name):
    with with_weights(paddle, name, tmp_path) as path:
        yield path


def feed_for(model, count, height, width):
    """The pages, and what a detector wants to know of them."""
    known = {
        "scale_factor": np.float32([[1, 1], [0.5, 2], [1.5, 0.8]])[:count],
        "im_shape": np.float32([[height, width]] * count),
    }
    pages = batch_of(WHOLE_PAGES, count, height, width)
    return {
        port.name: known[port.name] if port.name in known else pages[:, : port.shape[1]].copy()
        for port in model.inputs
    }


def both_outputs(paddle, program, *size):
    """proa's outputs, and Paddle's."""
    model = proa.load(program)
    feed = feed_for(model, *size)
    (expected,) = paddle.run(program, [feed])
    actual = model.run(feed)
    assert list(actual) == list(expected)
    return list(actual.values()), list(expected.values())


@needs_models
@pytest.mark.parametrize(
    ("name", "size"),
    [("picodet_lcnet_x1_0_fgd_layout", (1, 800, 608)), slow("UVDoc", (2, 96, 128))],
)
def test_dense_outputs(paddle, program, size):
    for actual, expected in zip(*both_outputs(paddle, program, *size), strict=True):
        assert_varies([{"output": expected}])
        assert error_of(actual, expected) < MODEL_TOLERANCE


# ---- Detectors: a row is a class, a score and a box ----------------------------------------------


def by_image(rows, counts):
    return np.split(rows, np.cumsum(counts)[:-1])


def match(actual, expected):
    """Pairs of rows. Only one that nearly tied with the last to be kept may lack a partner."""
    assert actual.shape == expected.shape
    if not len(expected):
        return []
    room = MODEL_TOLERANCE * np.array([0, 1, *[np.abs(expected[:, 2:]).max()] * 4])
    gaps = np.abs(actual[:, None] - expected[None])
    costs = np.where((gaps <= room).all(-1), gaps.sum(-1), np.inf)
    pairs = []
    for j, row in enumerate(expected):
        i = costs[:, j].argmin()
        if np.isfinite(costs[i, j]):
            pairs.append((i, j))
            costs[i] = np.inf
        else:
            assert row[1] < expected[:, 1].min() + MODEL_TOLERANCE
    assert len(pairs) >= 0.95 * len(expected)
    return pairs


def assert_same_detections(actual, expected):
    np.testing.assert_array_equal(actual[1], expected[1], strict=True)
    images = zip(by_image(*actual[:2]), by_image(*expected[:2]), strict=True)
    return [match(ours, theirs) for ours, theirs in images]


WITH_NMS = [("exported/PicoDet", 320), slow("exported/PP-YOLOE+", 640)]


@needs_models
@pytest.mark.parametrize(("name", "side"), [*WITH_NMS, slow("exported/RT-DETR-L", 640)])
def test_detector(paddle, program, side):
    actual, expected = both_outputs(paddle, program, 2, side, side)
    assert np.ptp(expected[0][:, 1]) > 20 * MODEL_TOLERANCE and np.ptp(expected[0][:, 0])
    assert_same_detections(actual, expected)


@needs_models
@pytest.mark.parametrize(("name", "side"), WITH_NMS)
def test_batch_in_which_an_image_has_no_boxes(paddle, program, side):
    model = proa.load(program)
    rows, counts = model.run(feed_for(model, 3, side, side)).values()
    best_scores = sorted(float(image[:, 1].max()) for image in by_image(rows, counts))
    tree = json.loads(program.read_text())
    (nms,) = (op for op in pir_ops(tree["program"]) if op["#"] == "1.multiclass_nms3")
    (threshold,) = (a["AT"] for a in nms["A"] if a["N"] == "score_threshold")
    for threshold["D"], empty in [(sum(best_scores[:2]) / 2, 1), (1.0, 3)]:
        program.write_text(json.dumps(tree))
        actual, expected = both_outputs(paddle, program, 3, side, side)
        assert list(expected[1]).count(0) == empty
        assert_same_detections(actual, expected)


@needs_models
@pytest.mark.parametrize("name", [slow("exported/Mask-RT-DETR")])
def test_masks(paddle, program):
    actual, expected = both_outputs(paddle, program, 1, 640, 640)
    (pairs,) = assert_same_detections(actual, expected)
    assert (actual[2].dtype, actual[2].shape) == (expected[2].dtype, expected[2].shape)
    assert 0.01 < expected[2].mean() < 0.99
    for i, j in pairs:
        assert np.mean(actual[2][i] != expected[2][j]) < MODEL_TOLERANCE


# ---- Decoders ------------------------------------------------------------------------------------


@needs_models
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("ch_ppstructure_mobile_v2.0_SLANet", (2, 96, 128)),
        ("exported/SLANet_plus", (3, 160, 96)),
        slow("exported/SLANeXt_wired", (1, 512, 512)),
    ],
)
def test_table_decoder(paddle, program, size):
    """Each step feeds on the last one's choice, so nothing after a near tie need agree."""
    actual, expected = both_outputs(paddle, program, *size)
    assert [output.shape for output in actual] == [output.shape for output in expected]
    for image, probabilities in enumerate(expected[1]):
        second, best = np.sort(probabilities)[:, -2:].T
        steps = 1 + np.argmax(np.append(best - second < MODEL_TOLERANCE * best, True))
        assert steps > 10 and np.ptp(probabilities[:steps], 0).max() > 20 * MODEL_TOLERANCE
        for ours, theirs in zip(actual, expected, strict=True):
            assert error_of(ours[image, :steps], theirs[image, :steps]) < MODEL_TOLERANCE


@needs_models
@pytest.mark.parametrize("name", [slow("exported/PP-FormulaNet_plus-S")])
def test_formula_decoder(paddle, program):
    """It gives only tokens, so a near tie cannot be seen. These weights have none this early."""
    early = np.s_[:, :300]
    (actual,), (expected,) = both_outputs(paddle, program, 2, 384, 384)
    assert actual.shape == expected.shape
    assert len(np.unique(expected[early])) > 20 and np.ptp(expected[early], 0).any()
    np.testing.assert_array_equal(actual[early], expected[early], strict=True)


# ---- One of each family in paddle.vision.models --------------------------------------------------


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("LeNet", (1, 28, 28)),
        ("mobilenet_v1", (3, 64, 96)),
        ("mobilenet_v2", (3, 64, 96)),
        ("resnet18", (3, 64, 96)),
        ("squeezenet1_1", (3, 96, 96)),
        slow("alexnet", (3, 224, 224)),
        slow("densenet121", (3, 64, 96)),
        slow("googlenet", (3, 224, 224)),
        slow("inception_v3", (3, 139, 139)),
        slow("mobilenet_v3_large", (3, 64, 96)),
        slow("resnext50_32x4d", (3, 64, 96)),
        slow("shufflenet_v2_swish", (3, 64, 96)),
        slow("vgg11", (3, 64, 96)),
        slow("wide_resnet50_2", (3, 64, 96)),
    ],
)
def test_vision_family(paddle, tmp_path, family, shape):
    program = paddle.export_network(family, (None, *shape), tmp_path)
    feeds = [{"x": np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)}]
    feeds[0]["x"][1] *= 4
    answers = paddle.run(program, feeds)
    assert_varies(answers)
    logits, *_ = answers[0].values()
    assert np.abs(logits[0] - logits[1]).max() > 20 * MODEL_TOLERANCE * np.abs(logits).max()
    assert_agrees(proa.load(program), feeds, answers, MODEL_TOLERANCE)
    program.with_suffix(".pdiparams").unlink()
