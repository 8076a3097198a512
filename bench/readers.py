"""How each OCR pipeline goes from a file to its lines, with detection and recognition alone.

The model is a detector's folder. The feed has the recogniser's folder as "rec", the "file", and
whether RapidOCR keeps its "own_sizes".
"""

from functools import partial
from pathlib import Path
from typing import Any

from engines import Engine, Feed, Run
from from_tests import peers


def load_proa(det: Path, threads: int, feed: Feed, **options: Any) -> Run:
    import proa

    ocr = proa.OCR(det=det, rec=feed["rec"], threads=threads, **options)
    return lambda: [line.text for page in ocr.pages(feed["file"]) for line in page.lines]


def load_paddleocr(engine: str, det: Path, threads: int, feed: Feed) -> Run:
    import cv2

    cv2.setNumThreads(threads)
    config = {"intra_op_num_threads": threads} if engine == "onnxruntime" else None
    ocr = peers.paddleocr_with(
        det, feed["rec"], device="cpu", engine=engine, engine_config=config, cpu_threads=threads
    )
    return lambda: [text for text, *_ in peers.paddleocr_lines(ocr, feed["file"])]


def load_rapidocr(engine: str, det: Path, threads: int, feed: Feed) -> Run:
    import cv2

    cv2.setNumThreads(threads)
    params = {
        "Global.use_cls": False,
        "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        "EngineConfig.openvino.inference_num_threads": threads,
        "EngineConfig.openvino.enable_hyper_threading": True,
        "EngineConfig.paddle.cpu_math_library_num_threads": threads,
    }
    if not feed["own_sizes"]:  # then its detector sees as many pixels as the others'
        params |= {"Global.max_side_len": 4000, "Det.limit_side_len": 64}
    ocr = peers.rapidocr_with(det, feed["rec"], engine, params)
    return lambda: [text for text, *_ in peers.rapidocr_lines(ocr, feed["file"])]


READERS = {
    "proa": Engine("proa", "onnx", load_proa),
    "proa-fast": Engine("proa", "onnx", partial(load_proa, precision="fast")),
    "paddleocr/paddle": Engine("paddleocr", "paddle", partial(load_paddleocr, "paddle")),
    "paddleocr/ort": Engine("paddleocr", "onnx", partial(load_paddleocr, "onnxruntime")),
    "rapidocr/paddle": Engine("rapidocr", "paddle", partial(load_rapidocr, "paddle")),
    "rapidocr/ort": Engine("rapidocr", "onnx", partial(load_rapidocr, "onnxruntime")),
    "rapidocr/openvino": Engine("rapidocr", "onnx", partial(load_rapidocr, "openvino")),
    "rapidocr/mnn": Engine("rapidocr", "mnn", partial(load_rapidocr, "mnn")),
}
