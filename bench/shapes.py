"""Measures what changing shapes cost proa, in time and in memory.

OCR meets a new shape on nearly every call. After the largest shape, each of many random shapes is
run for the first time and then again, and the resident memory is read as it goes.
"""

import argparse
import random
import statistics
import time
from pathlib import Path

import numpy as np

import proa
from inputs import Array
from memory import resident_mb
from report import print_table

# The batch sizes, heights and widths for each model.
SIZES = {
    "PP-OCRv5_mobile_det": (range(1, 3), range(32, 737, 32), range(32, 737, 32)),
    "PP-OCRv5_mobile_rec": (range(1, 3), range(48, 49), range(32, 641)),
}


def run_time(model: proa.Model, x: Array) -> float:
    start = time.perf_counter()
    model(x)
    return time.perf_counter() - start


def measure(folder: Path, count: int, threads: int) -> dict[str, str]:
    batches, heights, widths = SIZES[folder.name]
    *shapes, largest = ((n, 3, h, w) for n in batches for h in heights for w in widths)
    shapes = random.Random(0).sample(shapes, min(count, len(shapes)))
    values = np.random.default_rng(0).random(np.prod(largest), np.float32)

    model = proa.load(folder, threads=threads)
    for _ in range(2):  # malloc maps the first output apart, and grows its heap for the second
        model(values.reshape(largest))
    memory = [resident_mb()]
    ratios = []
    for shape in shapes:
        x = values[: np.prod(shape)].reshape(shape)
        ratios.append(run_time(model, x) / run_time(model, x))
        memory.append(resident_mb())
    return {
        "model": folder.name,
        "shapes": str(len(shapes)),
        "new / repeated": f"{statistics.median(ratios):.3f}x",
        "MB at first": f"{memory[0]:.1f}",
        "halfway": f"{memory[len(memory) // 2]:.1f}",
        "at last": f"{memory[-1]:.1f}",
        "most": f"{max(memory):.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds the Paddle models")
    parser.add_argument("--count", type=int, default=1000, help="shapes a model (default: 1000)")
    parser.add_argument("--threads", type=int, default=1, help="default: 1")
    args = parser.parse_args()
    lines = [measure(args.models / name, args.count, args.threads) for name in SIZES]
    print_table("The median cost of a new shape, and resident memory after the largest", lines)


if __name__ == "__main__":
    main()
