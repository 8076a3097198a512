"""Quantises an image classifier with ONNX Runtime's defaults: quantiser.py SOURCE TARGET."""

import sys
import tempfile
from pathlib import Path

from onnxruntime import quantization

from inputs import Feed, pages


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.feeds = iter([pages(2, 224, 224)])

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


if __name__ == "__main__":
    source, target = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        folded = Path(folder, "folded.onnx")  # the batch norms, into the convolutions
        quantization.quant_pre_process(source, folded, skip_symbolic_shape=True)
        quantization.quantize_static(folded, target, Samples())
