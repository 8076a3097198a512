"""Times proa beside its peers, and checks every engine's outputs in the same run.

The engines take turns for several rounds, so that a noisy spell falls on all of them alike, and
each keeps its best median. Only ratios from one run mean anything. A peer that cannot run a case
shows a dash; one that answers wrongly is named, and its time still counts.
"""

import argparse
import pickle
import sys
import zlib
from pathlib import Path

import numpy as np

from cases import CASES, Case
from engines import TIMED
from inputs import Array
from models import CACHE, find_model
from report import Row, Score, print_report
from trial import Trial, run_apart, take_turns


def parse_arguments() -> argparse.Namespace:
    cases = [case.name for case in CASES]
    engines = list(TIMED)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds the Paddle models")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--seconds", type=float, default=0.8, help="of each turn (default: 0.8)")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return args


def expected_output(case: Case, models: Path) -> Array:
    """The oracle's answer, which is kept for as long as the model and the input stay the same."""
    model, feed = find_model(case, "native", models), case.feed()
    if not model:
        sys.exit(f"{case.name} has no model")
    key = zlib.crc32(pickle.dumps((model.stat().st_mtime, feed)))
    path = CACHE / f"{case.name}-{key:08x}.npy"
    if not path.exists():
        oracle = "plain paddle" if case.paddle else "plain onnxruntime"
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, run_apart(Trial(oracle, model, 1, feed, 0)).output)
    expected: Array = np.load(path)
    if not np.ptp(expected) > 0.1 * np.abs(expected).max():
        sys.exit(f"{case.name}: the expected output hardly varies, so it would check nothing")
    return expected


def compare(case: Case, args: argparse.Namespace) -> dict[tuple[str, int], Row]:
    feed, expected = case.feed(), expected_output(case, args.models)
    found = {engine: find_model(case, TIMED[engine].format, args.models) for engine in args.engines}
    models = {engine: model for engine, model in found.items() if model}

    scores: dict[tuple[str, int], Row] = {}
    for threads in args.threads:
        trials = [Trial(*pair, threads, feed, args.seconds) for pair in models.items()]
        results = take_turns(case.name, trials, args.rounds)
        scores[case.name, threads] = {
            engine: Score.of(results[engine], case.error_of, expected)
            if engine in results
            else None
            for engine in args.engines
        }
    return scores


def main() -> None:
    args = parse_arguments()
    scores: dict[tuple[str, int], Row] = {}
    for case in CASES:
        if case.name in args.cases:
            scores |= compare(case, args)
    error = "Largest difference from the oracle, as a share of its largest output", ".0e"
    print_report(scores, error)

    wrong = {
        (engine, case)
        for (case, _), row in scores.items()
        for engine, score in row.items()
        if (score.error >= TIMED[engine].tolerance if score else engine == "proa")
    }
    if wrong:
        print("\nWrong outputs:", ", ".join(" on ".join(pair) for pair in sorted(wrong)))
    sys.exit(any(engine == "proa" for engine, _ in wrong))


if __name__ == "__main__":
    main()
