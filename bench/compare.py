"""Times proa beside its peers, and checks every engine's outputs in the same run.

The engines take turns for several rounds, so that a noisy spell falls on all of them alike, and
each keeps its best median. Only ratios from one run mean anything.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cases import CASES, Array, Case, printed_pages
from engines import ENGINES, ORACLE
from models import find_model
from report import Row, Score, print_report
from trial import Result, Trial, run_apart


def parse_arguments() -> argparse.Namespace:
    cases = [case.name for case in CASES]
    engines = [engine for engine in ENGINES if engine != ORACLE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds the Paddle models")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn (default: 1.5)")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return args


def error_of(output: Array, expected: Array) -> float:
    if output.shape != expected.shape or not np.isfinite(output).all():
        return math.inf
    return float(np.abs(output - expected).max() / np.abs(expected).max())


def score_of(results: Sequence[Result], expected: Array) -> Score:
    return Score(
        median_ms=min(result.median_ms for result in results),
        load_ms=min(result.load_ms for result in results),
        peak_mb=min(result.peak_mb for result in results),
        error=max(error_of(result.output, expected) for result in results),
    )


def compare(case: Case, args: argparse.Namespace) -> dict[tuple[str, int], Row]:
    pages = printed_pages(case.shape)

    def take_turn(engine: str, threads: int, seconds: float) -> Result:
        model = find_model(case, ENGINES[engine].format, args.models)
        return run_apart(Trial(engine, model, threads, pages, seconds))

    expected = take_turn(ORACLE, max(args.threads), 0).output
    if np.ptp(expected) < 0.1 * np.abs(expected).max():
        sys.exit(f"{case.name}: the expected output hardly varies, so it would check nothing")

    scores: dict[tuple[str, int], Row] = {}
    for threads in args.threads:
        results: dict[str, list[Result]] = {engine: [] for engine in args.engines}
        for count in range(1, args.rounds + 1):
            for engine, turns in results.items():
                turns.append(take_turn(engine, threads, args.seconds))
            times = ", ".join(
                f"{name} {turns[-1].median_ms:.1f}" for name, turns in results.items()
            )
            print(f"{case.name}, threads {threads}, round {count}: {times}", file=sys.stderr)
        scores[case.name, threads] = {
            engine: score_of(turns, expected) for engine, turns in results.items()
        }
    return scores


def main() -> None:
    args = parse_arguments()
    scores: dict[tuple[str, int], Row] = {}
    for case in CASES:
        if case.name in args.cases:
            scores |= compare(case, args)
    print_report(scores)

    wrong = {
        f"{engine} on {case}"
        for (case, _), row in scores.items()
        for engine, score in row.items()
        if score.error >= ENGINES[engine].tolerance
    }
    if wrong:
        sys.exit(f"\nWrong outputs: {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
