"""Runs PaddleOCR 3 and PaddleX programs on proa, with no need of paddlepaddle.

>>> proa.paddleocr.install()
>>> results = paddleocr.PaddleOCR().predict("page.png")
"""

import functools
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from proa._drop_in import Overrides
from proa._errors import InputError, UnsupportedError
from proa._settings import Precision

__all__ = ["install"]

_ENGINE = "proa"
_DEVICES = {"gpu": "cuda", "dcu": "hip"}

# The engines that run a saved program, with the formats that each prefers.
_FORMATS = {
    _ENGINE: ("paddle", "onnx"),
    "paddle_static": ("paddle", "onnx"),
    "hpi": ("paddle", "onnx"),
    "onnxruntime": ("onnx", "paddle"),
}

_overrides = Overrides()


def install(
    *,
    device: str | None = None,
    threads: int | None = None,
    precision: Precision = "fp32",
    take_over: bool = True,
) -> None:
    """Makes proa the engine of each model that PaddleOCR or PaddleX loads from now on.

    `device` and `threads` are as in `proa.load`, and replace what the program asks for. With
    `take_over=False`, only a program that passes `engine="proa"` gets proa.
    """
    global _overrides
    if importlib.util.find_spec("paddlex.inference.models.engines"):
        _add_engine()
        if take_over:
            _take_over_engines()
    elif take_over:
        _take_over_predictors()
    else:
        raise UnsupportedError("this release of PaddleX has no named engines; they came in 3.5")
    _overrides = Overrides(device, threads, precision)


class _Runner:
    """A model, as PaddleX calls one."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        kind, number = config.get("device_type") or "cpu", config.get("device_id")
        device = _DEVICES.get(kind, kind) + ("" if kind == "cpu" or not number else f":{number}")
        threads = config.get("cpu_threads") or config.get("intra_op_num_threads")
        threads = threads or int(os.environ.get("PADDLE_PDX_CPU_NUM_THREADS") or 0)
        self.model = _overrides.load(path, device, threads)
        self._names = sorted(port.name for port in self.model.inputs)

    def __call__(self, x: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """The inputs come in the order of their names."""
        if len(x) != len(self._names):
            raise InputError(f"the model takes {self._names}, but was given {len(x)} arrays")
        return list(self.model.run(dict(zip(self._names, x, strict=True))).values())

    def close(self) -> None:
        self.model.trim()


def _build_runner(
    engine: Any, *, model_dir: Path, engine_config: Mapping[str, Any], **_: Any
) -> _Runner:
    """A folder may hold several formats, or a program that PaddleX would not know by its name."""
    from paddlex.inference.models.utils.model_paths import get_model_paths

    found = get_model_paths(model_dir)
    path = next((found[each] for each in _FORMATS[engine.name] if each in found), model_dir)
    return _Runner(path[0] if isinstance(path, tuple) else path, engine_config)


def _accept(*_: Any) -> None:
    """Stands for a check that proa has no need of, or makes itself."""


@functools.cache
def _add_engine() -> None:
    from paddlex.inference.models import bindings, engines
    from paddlex.inference.utils.official_models import ALL_MODELS

    class Engine(engines.RunnerEngine):  # type: ignore[misc]
        entities = name = _ENGINE  # which registers it
        build_runner = _build_runner
        validate_runner = _accept

        def prepare_config_dict(
            self, raw: dict[str, Any], *, device: str | None = None, **_: Any
        ) -> dict[str, Any]:
            if unknown := raw.keys() - {"cpu_threads", "device_type", "device_id"}:
                raise ValueError(f"proa's engine_config has no {', '.join(sorted(unknown))}")
            self._apply_device(raw, device)
            return raw

    for name in ALL_MODELS:
        if binding := bindings.try_get_binding(name, "paddle_static"):
            bindings.register_predictor_binding_map(binding.predictor, {_ENGINE: [name]})
    if importlib.util.find_spec("paddleocr"):
        _add_engine_to_paddleocr()


def _add_engine_to_paddleocr() -> None:
    from paddleocr import _common_args

    _common_args.SUPPORTED_INFERENCE_ENGINE_LIST.append(_ENGINE)
    prepare = _common_args.prepare_common_init_args

    def with_threads(model_name: str, given: dict[str, Any]) -> Any:
        """PaddleOCR passes `cpu_threads` on to Paddle's engine alone."""
        arguments = prepare(model_name, given)
        if given["engine"] == _ENGINE and given["engine_config"] is None:
            arguments["engine_config"] = {"cpu_threads": given["cpu_threads"]}
        return arguments

    _rebind(prepare, with_threads)


@functools.cache
def _take_over_engines() -> None:
    from paddlex.inference import models

    for name in _FORMATS:
        engine = models.engines.InferenceEngine.get(name)
        engine.build_runner = _build_runner
        engine.ensure_environment = engine.ensure_model_files = _accept

    # The default engine would turn away a folder that holds only ONNX.
    resolve = models.resolve_paddle_engine_from_model_files
    models.resolve_paddle_engine_from_model_files = lambda path: resolve(path) or "paddle_static"


@functools.cache
def _take_over_predictors() -> None:
    """Before 3.5, each predictor makes its own runner, and questions about devices go to Paddle."""
    from paddlex.inference.models.base import BasePredictor
    from paddlex.inference.utils.misc import is_mkldnn_available
    from paddlex.utils.device import get_default_device, set_env_for_device_type

    def create_runner(predictor: Any) -> _Runner:
        options = predictor.hpi_config if predictor.use_hpip else predictor.pp_option
        keys = "device_type", "device_id", "cpu_threads"
        return _Runner(predictor.model_dir, {key: getattr(options, key, None) for key in keys})

    BasePredictor.create_static_infer = create_runner
    if not importlib.util.find_spec("paddle"):
        _rebind(get_default_device, lambda: "cpu")
        _rebind(is_mkldnn_available, lambda: False)
        _rebind(set_env_for_device_type, _accept)


def _rebind(function: Any, replacement: Any) -> None:
    """Replaces a function in its own module, and in each that has imported it."""
    attribute = function.__name__
    for name, module in list(sys.modules.items()):
        is_theirs = name.partition(".")[0] in ("paddleocr", "paddlex")
        if is_theirs and vars(module).get(attribute) is function:
            setattr(module, attribute, replacement)
