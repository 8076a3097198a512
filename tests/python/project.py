"""The project's files and command, for the tests, and a model that gives back its inputs."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROA_BUILD", ROOT / "build" / "gcc"))
COMMAND = Path(os.environ.get("PROA_COMMAND", Path(sys.executable).parent / "proa")).absolute()
LINE_READER = ROOT / "examples" / "line_reader"

PIR_TYPES = {
    "bool": "bool",
    "int8": "i8",
    "uint8": "ui8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "complex64": "c64",
    "complex128": "c128",
}


def execute(*command, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    done = subprocess.run([str(word) for word in command], **{"timeout": 300} | options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done


def command(*words, **options):
    return execute(COMMAND, *words, **options)


def complaint(*words, status, **options):
    done = command(*words, status=status, **options)
    assert not done.stdout
    return done.stderr


def full_disk(room):
    """What to run in a child, so that no file of its can grow beyond so many bytes."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        for name in (
            "GCOV_PREFIX",
            "GCOV_ERROR_FILE",
        ):  # or gcov's files would be cut short
            os.environ[name] = os.devnull

    return limit


def contents(folder, pattern="*"):
    """The bytes of each file at any depth, by its path below the folder."""
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def random_line(width=96, batch=1):
    return np.random.default_rng(width).uniform(-1, 1, (batch, 3, 32, width)).astype(np.float32)


def random_array(dtype, shape):
    values = np.random.default_rng(0).uniform(0, 100, (2, *shape))
    if np.dtype(dtype).kind == "c":
        return np.asarray(values[0] + 1j * values[1], dtype)
    return np.asarray(values[0] > 50 if dtype == "bool" else values[0], dtype)


def write_echo_model(folder, inputs, outputs):
    """`inputs` maps names to (dtype, shape), and `outputs` maps names to those of inputs."""

    def attribute(name, kind, value):
        return {"N": name, "AT": {"#": kind, "D": value}}

    def result(number, source):
        dtype, shape = inputs[source]
        description = [{"#": f"0.t_{PIR_TYPES[dtype]}"}, shape, "NCHW", [], 0]
        return {"%": number, "TT": {"#": "0.t_dtensor", "D": description}}

    ops, numbers = [], {}
    for name, (dtype, shape) in inputs.items():
        numbers[name] = len(ops) + 1
        attributes = [
            attribute("name", "0.a_str", name),
            attribute("shape", "1.a_intarray", shape),
            attribute("dtype", "1.a_dtype", dtype),
            attribute("place", "1.a_place", [0, 0, ""]),
        ]
        ops.append({"#": "1.data", "A": attributes, "I": [], "O": [result(len(ops) + 1, name)]})
    for column, (name, source) in enumerate(outputs.items()):
        attributes = [attribute("name", "0.a_str", name), attribute("col", "0.a_i32", column)]
        operands, results = [{"%": numbers[source]}], [result(len(ops) + 1, source)]
        ops.append({"#": "1.fetch", "A": attributes, "I": operands, "O": results})

    region = {"#": "region_0", "blocks": [{"#": "block_0", "args": [], "ops": ops}]}
    program = {
        "base_code": {"magic": "pir", "trainable": False, "version": 4},
        "program": {"regions": [region]},
    }
    path = folder / "echo.json"
    path.write_text(json.dumps(program))
    return path
