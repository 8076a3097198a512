"""Times one engine on one case, in a process of its own, since idle thread pools spin."""

import importlib
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import ENGINES, Feed
from memory import peak_resident_mb

FEWEST_RUNS = 2
PATIENCE_SECONDS = 120  # beyond the time that was asked for
QUIET_ENVIRONMENT = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Trial:
    engine: str
    model: Path
    threads: int
    feed: Feed
    seconds: float


@dataclass(frozen=True)
class Result:
    median_ms: float
    load_ms: float
    peak_mb: float
    output: NDArray[Any]


class TrialError(Exception):
    """The engine cannot run the model."""


def run_apart(trial: Trial) -> Result:
    """The exchange goes through a file, because engines print what they like."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "trial")
        exchange.write_bytes(pickle.dumps(vars(trial)))
        try:
            child = subprocess.run(
                [sys.executable, __file__, exchange],
                env=QUIET_ENVIRONMENT,
                capture_output=True,
                timeout=trial.seconds + PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TrialError(f"{trial.engine} did not finish {trial.model}") from None
        if child.returncode:
            reason = " ".join(child.stderr.decode(errors="replace").split())[-300:]
            raise TrialError(f"{trial.engine} failed ({child.returncode}): {reason}")
        return Result(**pickle.loads(exchange.read_bytes()))


def run_here(trial: Trial) -> Result:
    engine = ENGINES[trial.engine]
    importlib.import_module(engine.module)
    start = time.perf_counter()
    run = engine.load(trial.model, trial.threads, trial.feed)
    load_time = time.perf_counter() - start

    output = run()  # engines finish setting up in their first run
    times: list[float] = []
    deadline = time.perf_counter() + trial.seconds
    while len(times) < FEWEST_RUNS or time.perf_counter() < deadline:
        del output  # or two would count towards the peak
        start = time.perf_counter()
        output = run()
        times.append(time.perf_counter() - start)
    peak_mb = peak_resident_mb()
    return Result(1e3 * statistics.median(times), 1e3 * load_time, peak_mb, np.array(output))


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    result = run_here(Trial(**pickle.loads(exchange.read_bytes())))
    exchange.write_bytes(pickle.dumps(vars(result)))
