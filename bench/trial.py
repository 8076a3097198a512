"""Times one engine on one case, in a process of its own, since idle thread pools spin."""

import importlib
import os
import pickle
import site
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from command import run_command
from engines import COMMAND, ENGINES, Feed
from from_tests import peers
from memory import peak_resident_mb
from readers import READERS
from trainers import TRAINERS

PATIENCE_SECONDS = 120  # beyond the time that was asked for
QUIET_ENVIRONMENT = os.environ | peers.OFFLINE | {"OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Trial:
    engine: str
    model: Path
    threads: int
    feed: Feed
    seconds: float
    fewest_runs: int = 2  # after the first; if there is none, the first is timed
    reads: bool = False  # the engine is an OCR pipeline
    package: Path | None = None  # a folder that holds the engine, ahead of what is installed


@dataclass(frozen=True)
class Result:
    median_ms: float
    load_ms: float
    peak_mb: float
    output: NDArray[Any]


class TrialError(Exception):
    """The engine cannot run the model."""


def run_apart(trial: Trial) -> Result:
    """The exchange goes through a file, because engines print what they like.

    PaddleOCR and RapidOCR have a venv of their own, and borrow the engines from this one.
    """
    python = peers.PYTHON if trial.reads and READERS[trial.engine].is_peer else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "trial")
        exchange.write_bytes(pickle.dumps(vars(trial)))
        try:
            child = subprocess.run(
                [python, __file__, exchange, *site.getsitepackages()],
                env=QUIET_ENVIRONMENT
                | ({"PYTHONPATH": str(trial.package)} if trial.package else {}),
                capture_output=True,
                timeout=trial.seconds + PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TrialError(f"{trial.engine} did not finish {trial.model}") from None
        if child.returncode:
            reason = " ".join(child.stderr.decode(errors="replace").split())[-300:]
            raise TrialError(f"{trial.engine} failed ({child.returncode}): {reason}")
        return Result(**pickle.loads(exchange.read_bytes()))


def take_turns(case: str, trials: Sequence[Trial], rounds: int) -> dict[str, list[Result]]:
    """By engine. One that fails is reported, and left out."""
    results: dict[str, list[Result]] = {trial.engine: [] for trial in trials}
    for count in range(1, rounds + 1):
        for trial in (trial for trial in trials if trial.engine in results):
            try:
                results[trial.engine].append(run_apart(trial))
            except TrialError as error:
                print(f"{case}: {error}", file=sys.stderr)
                del results[trial.engine]
        if results:
            times = ", ".join(f"{name} {all[-1].median_ms:.1f}" for name, all in results.items())
            print(f"{case}, threads {trials[0].threads}, round {count}: {times}", file=sys.stderr)
    return results


def run_here(trial: Trial) -> Result:
    if trial.engine == COMMAND:
        return Result(**run_command(trial.model, trial.threads, trial.feed))
    engine = (READERS if trial.reads else ENGINES | TRAINERS)[trial.engine]
    importlib.import_module(engine.module)
    start = time.perf_counter()
    run = engine.load(trial.model, trial.threads, trial.feed)
    load_time = time.perf_counter() - start

    start = time.perf_counter()
    output = run()  # engines finish setting up in their first run
    first_time = time.perf_counter() - start
    times: list[float] = []
    deadline = time.perf_counter() + trial.seconds
    while len(times) < trial.fewest_runs or time.perf_counter() < deadline:
        del output  # or two would count towards the peak
        start = time.perf_counter()
        output = run()
        times.append(time.perf_counter() - start)
    peak_mb = peak_resident_mb()
    median = statistics.median(times or [first_time])
    return Result(1e3 * median, 1e3 * load_time, peak_mb, np.array(output))


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    sys.path += sys.argv[2:]
    result = run_here(Trial(**pickle.loads(exchange.read_bytes())))
    exchange.write_bytes(pickle.dumps(vars(result)))
