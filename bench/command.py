"""Times proa from C, with no Python in the process, by means of its command."""

import importlib.util
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from engines import Feed


def ask(*words: object) -> Any:
    """The command is the one in the package, as the one on the path starts Python first."""
    package = importlib.util.find_spec("proa")
    assert package and package.origin
    command = [Path(package.origin).with_name("proa"), *words, "--json"]
    return json.loads(subprocess.check_output(list(map(str, command))))


def run_command(model: Path, threads: int, feed: Feed) -> dict[str, Any]:
    """Gives the fields of a Result."""
    with tempfile.TemporaryDirectory() as folder:
        words: list[object] = [model, "--threads", threads]
        for index, (name, array) in enumerate(feed.items()):
            np.save(f"{folder}/{index}.npy", array)
            words += ["--input", f"{name}={folder}/{index}.npy"]
        output = np.load(ask("run", *words, "-o", f"{folder}/outputs")["outputs"][0]["file"])
        figures = ask("bench", *words)
    return {key: figures[key] for key in ["median_ms", "load_ms", "peak_mb"]} | {"output": output}
