"""Runs RapidOCR programs on proa, with no need of another engine.

>>> proa.rapidocr.install()
>>> result = rapidocr.RapidOCR()("page.png")
"""

import importlib
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from proa._drop_in import Overrides
from proa._errors import UnsupportedError
from proa._settings import Precision

__all__ = ["install"]

# Each of RapidOCR's engines has its own word for it.
_THREADS = "intra_op_num_threads", "inference_num_threads", "cpu_math_library_num_threads"


def install(
    *, device: str | None = None, threads: int | None = None, precision: Precision = "fp32"
) -> None:
    """Makes proa the engine of each model that RapidOCR loads from now on, whatever `engine_type`.

    `device` and `threads` are as in `proa.load`, and replace what the program asks for.
    """
    from rapidocr.inference_engine.base import InferSession

    overrides = Overrides(device, threads, precision)

    class Session(InferSession):  # type: ignore[misc]
        def __init__(self, stage: Any) -> None:
            if stage.get("session") is not None:
                raise UnsupportedError("proa cannot run an ONNX Runtime session; give a model_path")
            engine = stage.get("engine_cfg") or {}
            asked = next((engine[key] for key in _THREADS if key in engine), None)
            self.model = overrides.load(_model_path(stage), _device(engine), asked)

        def __call__(self, batch: NDArray[Any]) -> NDArray[Any]:
            outputs: dict[str, NDArray[Any]] = self.model.run({self.model.inputs[0].name: batch})
            return next(iter(outputs.values()))

        def have_key(self, key: str = "character") -> bool:
            return key in self.model.metadata

        def get_character_list(self, key: str = "character") -> list[str]:
            return self.model.metadata[key].splitlines()

    for stage in ("det", "cls", "rec"):
        vars(importlib.import_module(f"rapidocr.ch_ppocr_{stage}.main")).update(
            get_engine=lambda _: Session
        )


def _device(engine: Any) -> str:
    return f"cuda:{engine.cuda_ep_cfg.device_id}" if engine.get("use_cuda") else "cpu"


def _model_path(stage: Any) -> Path:
    """The program's own model, or else the ONNX one that RapidOCR bundles or downloads."""
    from rapidocr.inference_engine.base import FileInfo, InferSession
    from rapidocr.utils.download_file import DownloadFile, DownloadFileInput
    from rapidocr.utils.log import logger
    from rapidocr.utils.typings import EngineType

    keys = ["model_path", "model_dir"]
    if stage.engine_type == EngineType.PADDLE:
        keys.reverse()
    if own := stage.get(keys[0]) or stage.get(keys[1]):
        return Path(own)

    kind = stage.ocr_version, stage.task_type, stage.lang_type, stage.model_type
    source = InferSession.get_model_url(FileInfo(EngineType.ONNXRUNTIME, *kind))
    url = source["model_dir"]
    path = Path(stage.model_root_dir, Path(url).name)
    DownloadFile.run(
        DownloadFileInput(file_url=url, sha256=source["SHA256"], save_path=path, logger=logger)
    )
    return path
