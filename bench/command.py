"""Times proa from C, with no Python in the process, by means of its command."""

import importlib.util
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engines import Feed

FIGURES = ["median_ms", "load_ms", "peak_mb"]


def ask(*words: object) -> Any:
    """The command is the one in the package, as the one on the path starts Python first."""
    package = importlib.util.find_spec("proa")
    assert package and package.origin
    command = [Path(package.origin).with_name("proa"), *words, "--json"]
    return json.loads(subprocess.check_output(list(map(str, command))))


def turns_of_command(
    model: Path, threads: int, feed: Feed, seconds: float
) -> Iterator[dict[str, Any]]:
    """Gives the fields of a Result for each turn."""
    with tempfile.TemporaryDirectory() as folder:
        words: list[object] = [model, "--threads", threads]
        for index, (name, array) in enumerate(feed.items()):
            np.save(f"{folder}/{index}.npy", array)
            words += ["--input", f"{name}={folder}/{index}.npy"]
        output = np.load(ask("run", *words, "-o", f"{folder}/outputs")["outputs"][0]["file"])
        runs = max(2, round(1e3 * seconds / ask("bench", *words, "--runs", 1)["median_ms"]))
        while True:
            figures = ask("bench", *words, "--runs", runs)
            yield {key: figures[key] for key in FIGURES} | {"output": output}
