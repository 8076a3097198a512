"""Times proa beside its peers, and checks every engine's outputs in the same run.

The engines take many short turns, so that a noisy spell falls on all of them alike, and each keeps
its best median. Only ratios from one run mean anything. A peer that cannot run a case shows a dash;
one that answers wrongly is named, and its time still counts.

A run of every case, with the usual engines and threads, rewrites its part of docs/performance.md.
"""

import argparse
import pickle
import platform
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from cases import Case, drawn_cases, usual_cases, wide_cases
from commits import package_of
from engines import COMMAND, OTHER, TIMED
from from_tests import ROOT
from inputs import Array
from models import CACHE, find_model
from page import write_page
from report import Row, Score, print_report
from trial import Trial, run_apart, take_turns

QUANTISED_ENGINES = ["proa", COMMAND, OTHER, "onnxruntime"]
QUANTISED_TOLERANCE = 0.2  # of errors.of_added_loss, as in the tests


def parse_arguments() -> argparse.Namespace:
    cases = [case.name for case in usual_cases() + drawn_cases(0) + wide_cases()]
    engines, threads = [engine for engine in TIMED if engine != OTHER], [1, 2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds the Paddle models")
    parser.add_argument("--wide", action="store_true", help="adds larger models, and more sizes")
    parser.add_argument("--cases", nargs="+", choices=cases, metavar="CASE", help=" ".join(cases))
    parser.add_argument("--seed", type=int, default=0, help="of the drawn shapes (default: 0)")
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    parser.add_argument("--against", metavar="COMMIT", help="adds that commit as an engine")
    parser.add_argument("--threads", nargs="+", type=int, default=threads, help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=2, help="of new processes (default: 2)")
    parser.add_argument("--turns", type=int, default=6, help="in each round (default: 6)")
    parser.add_argument("--seconds", type=float, default=0.1, help="of each turn (default: 0.1)")
    parser.add_argument("--page", type=Path, help="another page to write the results into")
    parser.add_argument("--prepare", action="store_true", help="only gets the models ready")
    args = parser.parse_args()
    if min(args.rounds, args.turns, *args.threads) < 1:
        parser.error("--rounds, --turns and --threads must be at least 1")
    if args.against:
        args.engines = [*args.engines, OTHER]
    if not (args.page or args.cases) and (args.engines, args.threads) == (engines, threads):
        args.page = ROOT / "docs" / "performance.md"
    return args


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    cases = usual_cases() + drawn_cases(args.seed)
    if args.wide or args.cases:
        cases += wide_cases()
    return [case for case in cases if not args.cases or case.name in args.cases]


def oracle_output(case: Case, models: Path) -> Array:
    """It is kept for as long as the model and the input stay the same."""
    model, feed = find_model(case.model, "native", models), case.feed()
    if not model:
        sys.exit(f"{case.name} has no model")
    key = zlib.crc32(pickle.dumps(feed))
    for file in sorted(model.glob("inference.*")) if model.is_dir() else [model]:
        key = zlib.crc32(file.read_bytes(), key)
    path = CACHE / f"{case.name}-{key:08x}.npy"
    if not path.exists():
        oracle = "plain paddle" if case.model.paddle else "plain onnxruntime"
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, run_apart(Trial(oracle, model, 1, feed, 0, fewest_runs=0)).output)
    expected: Array = np.load(path)
    if not np.ptp(expected) > 0.1 * np.abs(expected).max():
        sys.exit(f"{case.name}: the expected output hardly varies, so it would check nothing")
    return expected


def expected_output(case: Case, models: Path) -> Array:
    """That of a quantised model is stacked with its original's."""
    expected, original = oracle_output(case, models), case.model.quantises
    if not original:
        return expected
    return np.stack([expected, oracle_output(replace(case, model=original), models)])


def files_by_engine(case: Case, args: argparse.Namespace) -> dict[str, Path]:
    return {
        engine: file
        for engine in args.engines
        if engine in QUANTISED_ENGINES or not case.model.quantises
        if (file := find_model(case.model, TIMED[engine].format, args.models))
    }


def compare(
    case: Case,
    files: dict[str, Path],
    packages: dict[str, Path],
    expected: Array,
    args: argparse.Namespace,
) -> dict[tuple[str, int], Row]:
    scores: dict[tuple[str, int], Row] = {}
    measures = {"proa-fast": case.model.fast_error_of}
    for threads in args.threads:
        trials = [
            Trial(engine, file, threads, case.feed(), args.seconds, package=packages.get(engine))
            for engine, file in files.items()
        ]
        results = take_turns(case.name, trials, args.rounds, args.turns)
        scores[case.name, threads] = {
            engine: Score.of(results[engine], measures.get(engine) or case.model.error_of, expected)
            if engine in results
            else None
            for engine in args.engines
        }
    return scores


def is_wrong(case: Case, engine: str, score: Score | None) -> bool:
    if not score:
        return not TIMED[engine].is_peer and engine != OTHER
    tolerance = QUANTISED_TOLERANCE if case.model.quantises else TIMED[engine].tolerance
    return not score.error < tolerance


def remarks(args: argparse.Namespace, wrong: dict[str, list[str]]) -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    options = f"{'--wide ' * args.wide}--rounds {args.rounds} --turns {args.turns}"
    options += f" --seconds {args.seconds}"
    if args.against:
        options += f" --against {args.against}"
    lines = [
        f'This is `make bench ARGS="{options} --seed {args.seed}"`,',
        f"on {named[1] if named else platform.machine()}.",
    ]
    for engine, cases in wrong.items():
        lines.append(
            f"{TIMED[engine].title}'s answers differ from the oracle's on {'; '.join(cases)}."
        )
    return "\n".join(lines)


def main() -> None:
    args = parse_arguments()
    packages = {OTHER: package_of(args.against)} if args.against else {}
    ready = [
        (case, files_by_engine(case, args), expected_output(case, args.models))
        for case in chosen_cases(args)
    ]
    if args.prepare:
        return
    scores: dict[tuple[str, int], Row] = {}
    wrong: dict[str, list[str]] = {}
    for case, files, expected in ready:
        rows = compare(case, files, packages, expected, args)
        scores |= rows
        for engine in files:
            if any(is_wrong(case, engine, row[engine]) for row in rows.values()):
                wrong.setdefault(engine, []).append(case.title)
    error = "Largest difference from the oracle, as a share of its largest output"
    print_report(scores, (f"{error}; if quantised, the added loss", ".0e"))
    print(f"\n{remarks(args, wrong)}")
    if args.page:
        titles = {case.name: case.title for case, *_ in ready}
        write_page(args.page, scores, titles, remarks(args, wrong))
    sys.exit("proa" in wrong or COMMAND in wrong)  # `fast` promises no bound, so it is only named


if __name__ == "__main__":
    main()
