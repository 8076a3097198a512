"""PaddleOCR, PaddleX and RapidOCR, offline, in their own venv. The OCR benchmark uses them too.

A `Peer` is a process of that venv. Each function below it runs there, as one of its methods.
"""

import importlib.util
import os
import pickle
import site
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHON = Path(os.environ.get("PROA_PEERS", ROOT / "build" / "peers")) / "bin" / "python"

OFFLINE = {"PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True", "ORT_DISABLE_TELEMETRY": "1"}


class PeerError(Exception):
    """Holds the traceback of what a peer raised."""


class Peer:
    """The process sees the caller's proa, and if it `borrows`, any other package that it lacks."""

    def __init__(self, borrows=False):
        self._home = tempfile.TemporaryDirectory()
        installed = Path(importlib.util.find_spec("proa").origin).parents[1]
        for name in ["proa", "_proa_command.py"]:
            Path(self._home.name, name).symlink_to(installed / name)
        places = {"PYTHONPATH": self._home.name, "PADDLE_PDX_CACHE_HOME": self._home.name}
        self._process = subprocess.Popen(
            [PYTHON, __file__, *(site.getsitepackages() if borrows else [])],
            env=os.environ | OFFLINE | places,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
        self._home.cleanup()

    def __getattr__(self, function):
        def call(*arguments, **keywords):
            pickle.dump((function, arguments, keywords), self._process.stdin)
            self._process.stdin.flush()
            result = pickle.load(self._process.stdout)
            if isinstance(result, BaseException):
                raise PeerError(*result.args)
            return result

        return call


def _serve():
    sys.path += sys.argv[1:]
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the peers print what they like
    while sys.stdin.buffer.peek():
        function, arguments, keywords = pickle.load(sys.stdin.buffer)
        try:
            result = globals()[function](*arguments, **keywords)
        except Exception:
            result = Exception(traceback.format_exc())
        pickle.dump(result, answers)
        answers.flush()


# ---- Setting the peers up ------------------------------------------------------------------------


def settings_of(folder):
    import yaml

    return yaml.load(Path(folder, "inference.yml").read_bytes(), yaml.CSafeLoader)


def paddleocr_with(det, rec, page=None, line=None, **options):
    """Takes the folders of the stages that are to run."""
    import paddleocr

    stages = {
        "text_detection": det,
        "text_recognition": rec,
        "doc_orientation_classify": page,
        "textline_orientation": line,
    }
    for stage, folder in stages.items():
        if folder:
            options[f"{stage}_model_name"] = settings_of(folder)["Global"]["model_name"]
            options[f"{stage}_model_dir"] = str(folder)
    return paddleocr.PaddleOCR(
        use_doc_orientation_classify=bool(page),
        use_textline_orientation=bool(line),
        use_doc_unwarping=False,
        **options,
    )


def rapidocr_with(det=None, rec=None, engine="onnxruntime", params=None):
    """Takes folders, in the engine's format. By default it has its own models."""
    import rapidocr

    params = {"Global.log_level": "error"} | (params or {})
    suffix = "mnn" if engine == "mnn" else "onnx"
    for stage, folder in {"Det": det, "Rec": rec}.items():
        params[f"{stage}.engine_type"] = rapidocr.EngineType(engine)
        if folder and engine == "paddle":
            params[f"{stage}.model_dir"] = str(folder)
        elif folder:
            params[f"{stage}.model_path"] = str(folder / f"inference.{suffix}")
    if rec:
        params["Rec.rec_keys_path"] = str(dictionary_of(rec))
    return rapidocr.RapidOCR(params=params)


def dictionary_of(folder):
    """The characters in a recogniser's inference.yml, as a file."""
    path = ROOT / "build" / "models" / f"{folder.name}.txt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        characters = settings_of(folder)["PostProcess"]["character_dict"]
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_text("".join(f"{each}\n" for each in characters), "utf-8")
        partial.replace(path)
    return path


def paddleocr_lines(ocr, path):
    """The text, score and box of each line of a file."""
    return [
        (text, float(score), box.tolist())
        for page in ocr.predict_iter(str(path))
        for text, score, box in zip(
            page["rec_texts"], page["rec_scores"], page["rec_polys"], strict=True
        )
    ]


def rapidocr_lines(ocr, path):
    page = ocr(path)
    return list(zip(page.txts, page.scores, page.boxes.tolist(), strict=True)) if page.txts else []


# ---- What the tests ask of them ------------------------------------------------------------------

_loads = []


def hide(module):
    """Makes a module seem not to be installed."""
    sys.modules[module] = None


def install(peer, **options):
    import proa._drop_in

    def load(*arguments):
        model = proa.load(*arguments)
        _loads.append({"file": Path(arguments[0]).name, "threads": model.threads})
        return model

    proa._drop_in.load = load
    getattr(proa, peer).install(**options)


def take_loads():
    """What proa has loaded since the last call."""
    loads, _loads[:] = _loads[:], []
    return loads


def read(peer, paths, **options):
    ocr = globals()[f"{peer}_with"](**options)
    return [globals()[f"{peer}_lines"](ocr, path) for path in paths]


def paddlex_with(folder, **options):
    import paddlex

    name = settings_of(folder)["Global"]["model_name"]
    return paddlex.create_predictor(name, model_dir=str(folder), **options)


def predict(folder, paths, **options):
    """PaddleX's result for each image, as JSON has it."""
    results = paddlex_with(folder, **options).predict(list(map(str, paths)))
    return [result.json["res"] for result in results]


def prepared(folder, path):
    """What PaddleX feeds its model for an image, in the order of the inputs' names."""

    def intercept(x):
        raise InterruptedError(x)

    model = paddlex_with(folder, engine="onnxruntime")
    model.runner = intercept
    try:
        next(model.predict(str(path)))
    except InterruptedError as fed:
        return fed.args[0]


if __name__ == "__main__":
    _serve()
