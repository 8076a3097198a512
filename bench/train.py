"""Times a training step beside Paddle's: forward, backward and an update by SGD with momentum.

Batch norms keep their stored statistics. Paddle is tried in several settings, and its best counts.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_parallel import compare_ranks
from engines import Feed
from report import print_table
from trainers import TRAINERS
from trial import Trial, take_turns

OWN = "proa-step"


@dataclass(frozen=True)
class Case:
    folder: str
    shape: tuple[int, ...]
    labels: tuple[int, ...]  # the shape of each sample's
    classes: int

    def feed(self) -> Feed:
        random = np.random.default_rng(0)
        labels = random.integers(1, self.classes, self.shape[:1] + self.labels)
        return {"x": random.uniform(-1, 1, self.shape).astype(np.float32), "labels": labels}


CASES = {
    "lcnet": Case("PP-LCNet_x1_0_doc_ori", (16, 3, 224, 224), (), 4),
    "v5-rec": Case("PP-OCRv5_mobile_rec", (8, 3, 48, 320), (12,), 18385),
}


def measure(case: Case, threads: int, args: argparse.Namespace) -> dict[str, str]:
    model, feed = args.models / case.folder, case.feed()
    trials = [Trial(name, model, threads, feed, args.seconds) for name in {OWN, *args.engines}]
    results = take_turns(case.folder, sorted(trials, key=lambda t: t.engine), args.rounds)
    best = {name: min(each, key=lambda r: r.median_ms) for name, each in results.items()}
    if OWN not in best or len(best) < 2:
        sys.exit(f"{case.folder}: there is nothing to compare")
    own = best.pop(OWN)
    name, peer = min(best.items(), key=lambda item: item[1].median_ms)
    if not np.allclose(own.output, peer.output, 1e-3):
        sys.exit(f"{case.folder}: proa's losses are {own.output}, and {name}'s {peer.output}")
    return {
        "model, batch": f"{case.folder}, {'x'.join(map(str, case.shape))}",
        "threads": str(threads),
        "proa ms": f"{own.median_ms:.0f}",
        "Paddle ms": f"{peer.median_ms:.0f}",
        "speed": f"{peer.median_ms / own.median_ms:.1f}x",
        "proa MB": f"{own.peak_mb:.0f}",
        "Paddle MB": f"{peer.peak_mb:.0f}",
        "Paddle's best": name.removeprefix("paddle-"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds the Paddle models")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--engines", nargs="+", choices=TRAINERS, default=[*TRAINERS])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=1, help="default: 1")
    parser.add_argument("--seconds", type=float, default=2, help="for each trial (default: 2)")
    parser.add_argument("--ranks", type=int, help="compare so many with one, in place of Paddle")
    args = parser.parse_args()
    if args.ranks:
        cases = [CASES[name] for name in args.cases]
        lines = [
            compare_ranks(args.ranks, args.models / c.folder, c.feed(), args.rounds) for c in cases
        ]
        print_table("The median time of a step on the same batch, with a thread a rank", lines)
        return
    lines = [measure(CASES[name], count, args) for name in args.cases for count in args.threads]
    print_table("The median time of a step, and the peak memory of the process", lines)


if __name__ == "__main__":
    main()
