"""Paddle's ops for detectors, each as a legacy program of one op with inputs that suit it."""

import numpy as np

from op_cases import P

# The batch and the number of boxes in each run, and the images in which nothing scores well.
RUNS = [(1, 40, []), (3, 150, [1]), (2, 25, [0, 1])]
CLASSES = 5


class BoxCase:
    """`draw` makes a run's inputs, by slot. A dim that differs between runs is left open."""

    def __init__(self, kind, draw, results=None, **attrs):
        self.kind, self._draw, self._results, self._attrs = kind, draw, results, attrs

    def feeds(self):
        random = np.random.default_rng(1)
        return [
            {
                slot: array.astype("float32" if array.dtype.kind == "f" else "int32")
                for slot, array in self._draw(random, *run).items()
            }
            for run in RUNS
        ]

    def declared_inputs(self):
        feeds = self.feeds()
        return [
            (slot, np.where(np.ptp(shapes, axis=0), -1, array.shape).tolist(), array.dtype.name)
            for slot, array in feeds[0].items()
            for shapes in [[feed[slot].shape for feed in feeds]]
        ]

    def build(self, *inputs):
        block = P.static.default_main_program().global_block()
        proto = P.base.framework.OpProtoHolder.instance().get_op_proto(self.kind)
        outputs = {slot.name: block.create_var(dtype="float32") for slot in proto.outputs}
        block.append_op(
            type=self.kind, inputs={x.name: x for x in inputs}, outputs=outputs, attrs=self._attrs
        )
        return list(outputs.values())[: self._results]


def boxes(random, *shape):
    least = random.uniform(-2, 12, (*shape, 2))
    return np.concatenate([least, least + random.uniform(1, 10, least.shape)], axis=-1)


def runs_of(n, count, empty):
    """How many of the boxes each image has."""
    owners = [image for image in range(n) if image not in empty] or [0]
    return np.bincount(np.resize(owners, count), minlength=n)


def detections(random, n, count, empty):
    scores = random.uniform(0, 1, (n, CLASSES, count))
    scores[empty] /= 100
    return {"BBoxes": boxes(random, n, count), "Scores": scores}


def ties_and_points(random, n, count, empty):
    """Scores that tie, and boxes that touch, coincide, have no area or are inside out."""
    scores = detections(random, n, count, empty)["Scores"].round(1)
    return {"BBoxes": random.integers(0, 4, (n, count, 4)) * 1.0, "Scores": scores}


def proposals(random, n, count, empty):
    scores = random.uniform(0, 1 if len(empty) < n else 0.01, (count, CLASSES))
    lengths = runs_of(n, count, empty)
    return {"BBoxes": boxes(random, count, CLASSES), "Scores": scores, "RoisNum": lengths}


def regions(random, n, count, empty):
    x = random.normal(size=(n, 19, 8 + n, 13))
    return {"X": x, "ROIs": boxes(random, count), "RoisNum": runs_of(n, count, empty)}


def deformation(offset_groups=1, groups=1, masked=True):
    def draw(random, n, *_):
        places, taps = (4 + n, 9), 6 * offset_groups
        return {
            "Input": random.normal(size=(n, 12, 8 + 2 * n, 9)),
            "Offset": random.normal(0, 2, (n, 2 * taps, *places)),
            "Filter": random.normal(size=(6, 12 // groups, 2, 3)),
        } | ({"Mask": random.uniform(size=(n, taps, *places))} if masked else {})

    return draw


def yolo_head(fields):
    return lambda random, n, *_: {
        "X": random.normal(size=(n, 6 * fields, 3 + n, 7 - n)),
        "ImgSize": random.integers(100, 400, (n, 2)),
    }


def coding(axis=None, variances=False):
    """For decoding, `axis` is that of the targets along which the priors are the same."""

    def draw(random, n, count, _):
        shape = (count, n, 4) if axis else (n, count, 4)
        return {
            "PriorBox": boxes(random, count),
            "TargetBox": boxes(random, n) if axis is None else random.normal(size=shape),
        } | ({"PriorBoxVar": random.uniform(0.1, 1, (count, 4))} if variances else {})

    return draw


def feature_map(random, n, *_):
    return {
        "Input": random.normal(size=(n, 2, 2 + n, 6 - n)),
        "Image": random.normal(size=(n, 3, 30 * n, 50)),
    }


def suppression(kind, draw=detections, **attrs):
    usual = {"score_threshold": 0.3, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1}
    return BoxCase(kind, draw, **usual | attrs)


LIMITS = {"nms_top_k": 30, "keep_top_k": 20, "background_label": 2}
WINDOW = {"strides": [2, 1], "paddings": [0, 2], "dilations": [1, 2]}
YOLO = {"anchors": [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119], "class_num": 3}
DECODE = {"code_type": "decode_center_size"}
VARIANCES = [0.1, 0.1, 0.2, 0.3]
PRIORS = {"min_sizes": [8.0, 20.0], "aspect_ratios": [2.0, 0.5, 3.0], "variances": VARIANCES}

CASES = {
    "multiclass_nms3": suppression("multiclass_nms3"),
    "multiclass_nms3 with limits": suppression("multiclass_nms3", normalized=False, **LIMITS),
    "multiclass_nms3 adaptive": suppression("multiclass_nms3", nms_threshold=0.8, nms_eta=0.9),
    "multiclass_nms3 with ties": suppression("multiclass_nms3", ties_and_points, **LIMITS),
    "multiclass_nms3 of proposals": suppression("multiclass_nms3", proposals, **LIMITS),
    "multiclass_nms3 without counts": suppression("multiclass_nms3", results=2),
    "multiclass_nms": suppression("multiclass_nms", **LIMITS),
    "matrix_nms": suppression("matrix_nms", post_threshold=0.2),
    "matrix_nms gaussian": suppression("matrix_nms", use_gaussian=True, normalized=False, **LIMITS),
    "nms": BoxCase("nms", lambda r, _, count, __: {"Boxes": boxes(r, count)}, iou_threshold=0.3),
    "roi_align": BoxCase("roi_align", regions, pooled_height=2, pooled_width=3),
    "roi_align aligned": BoxCase(
        "roi_align", regions, pooled_height=3, spatial_scale=0.6, sampling_ratio=2, aligned=True
    ),
    "deformable_conv": BoxCase("deformable_conv", deformation(), **WINDOW),
    "deformable_conv in groups": BoxCase(
        "deformable_conv", deformation(3, 2), deformable_groups=3, groups=2, **WINDOW
    ),
    "deformable_conv_v1": BoxCase("deformable_conv_v1", deformation(masked=False), **WINDOW),
    "yolo_box": BoxCase("yolo_box", yolo_head(8), conf_thresh=0.4, **YOLO),
    "yolo_box with IoU": BoxCase(
        "yolo_box",
        yolo_head(9),
        iou_aware=True,
        iou_aware_factor=0.3,
        conf_thresh=0.4,
        clip_bbox=False,
        scale_x_y=1.1,
        downsample_ratio=8,
        **YOLO,
    ),
    "box_coder encodes": BoxCase("box_coder", coding(variances=True), box_normalized=False),
    "box_coder encodes plainly": BoxCase("box_coder", coding()),
    "box_coder decodes": BoxCase("box_coder", coding(0), variance=VARIANCES, **DECODE),
    "box_coder decodes rows": BoxCase(
        "box_coder", coding(1, variances=True), axis=1, box_normalized=False, **DECODE
    ),
    "prior_box": BoxCase("prior_box", feature_map, max_sizes=[12.0, 31.0], **PRIORS),
    "prior_box with steps": BoxCase(
        "prior_box",
        feature_map,
        max_sizes=[12.0, 31.0],
        min_max_aspect_ratios_order=True,
        flip=False,
        clip=False,
        step_w=7.0,
        step_h=9.0,
        offset=0.25,
        **PRIORS,
    ),
}
