"""Times one engine on one case, in a process of its own, since idle thread pools spin."""

import importlib
import os
import pickle
import signal
import site
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from command import turns_of_command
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
    seconds: float  # of a turn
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


def turns_apart(trial: Trial) -> Generator[Result, None, None]:
    """The process is stopped between turns, and answers in a file, as engines print what they like.

    PaddleOCR and RapidOCR have a venv of their own, and borrow the engines from this one.
    """
    python = peers.PYTHON if trial.reads and READERS[trial.engine].is_peer else sys.executable
    package = {"PYTHONPATH": str(trial.package)} if trial.package else {}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+b") as log:
        exchange = Path(folder, "trial")
        exchange.write_bytes(pickle.dumps(vars(trial)))
        child = subprocess.Popen(
            [python, __file__, exchange, *site.getsitepackages()],
            env=QUIET_ENVIRONMENT | package | {"TMPDIR": folder},  # it is killed, so cannot tidy up
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        try:
            while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
                yield Result(**pickle.loads(exchange.read_bytes()))
                os.kill(child.pid, signal.SIGCONT)  # send_signal would reap one that has died
        finally:
            child.kill()
            child.wait()
        if (code := os.waitstatus_to_exitcode(status)) == -signal.SIGALRM:
            raise TrialError(f"{trial.engine} did not finish {trial.model}")
        log.seek(0)
        reason = " ".join(log.read().decode(errors="replace").split())[-300:]
        raise TrialError(f"{trial.engine} failed ({code}): {reason}")


def run_apart(trial: Trial) -> Result:
    with closing(turns_apart(trial)) as turns:
        return next(turns)


def take_turns(
    case: str, trials: Sequence[Trial], rounds: int, turns: int = 1
) -> dict[str, list[Result]]:
    """By engine, the fastest turn of each round. One that fails is reported, and left out.

    Each round has new processes. Its turns follow closely, so that a noisy spell falls on all.
    """
    results: dict[str, list[Result]] = {trial.engine: [] for trial in trials}
    for count in range(1, rounds + 1):
        best: dict[str, Result] = {}
        with ExitStack() as stack:
            running = [(t.engine, stack.enter_context(closing(turns_apart(t)))) for t in trials]
            for engine, each in (pair for pair in running * turns if pair[0] in results):
                try:
                    result = next(each)
                    best[engine] = min(best.get(engine, result), result, key=lambda r: r.median_ms)
                except TrialError as error:
                    print(f"{case}: {error}", file=sys.stderr)
                    del results[engine]
        for engine, earlier in results.items():
            earlier.append(best[engine])
        if results:
            times = ", ".join(f"{engine} {best[engine].median_ms:.1f}" for engine in results)
            print(f"{case}, threads {trials[0].threads}, round {count}: {times}", file=sys.stderr)
    return results


def turns_here(trial: Trial) -> Iterator[Result]:
    if trial.engine == COMMAND:
        for fields in turns_of_command(trial.model, trial.threads, trial.feed, trial.seconds):
            yield Result(**fields)
    engine = (READERS if trial.reads else ENGINES | TRAINERS)[trial.engine]
    importlib.import_module(engine.module)
    start = time.perf_counter()
    run = engine.load(trial.model, trial.threads, trial.feed)
    load_time = time.perf_counter() - start

    start = time.perf_counter()
    output = run()  # engines finish setting up in their first run
    first_time = time.perf_counter() - start
    peak_mb = 0.0
    while True:
        times: list[float] = []
        deadline = time.perf_counter() + trial.seconds
        while len(times) < trial.fewest_runs or time.perf_counter() < deadline:
            del output  # or two would count towards the peak
            start = time.perf_counter()
            output = run()
            times.append(time.perf_counter() - start)
        peak_mb = peak_mb or peak_resident_mb()  # before any answer has been copied
        median = statistics.median(times or [first_time])
        yield Result(1e3 * median, 1e3 * load_time, peak_mb, np.array(output))


def serve(exchange: Path) -> None:
    trial = Trial(**pickle.loads(exchange.read_bytes()))
    turns = turns_here(trial)
    while True:
        signal.setitimer(signal.ITIMER_REAL, trial.seconds + PATIENCE_SECONDS)
        exchange.write_bytes(pickle.dumps(vars(next(turns))))
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.raise_signal(signal.SIGSTOP)


if __name__ == "__main__":
    sys.path += sys.argv[2:]
    serve(Path(sys.argv[1]))
