"""Times a training step on several ranks of one thread each. Run as a script, it is one of them."""

import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from engines import Feed
from trainers import proa_optimizer

STEPS = 5  # that are timed, after the first

# The ranks talk over TCP on loopback, and one that waits leaves its core to the other's work.
SETTINGS = {"plm": "isolated", "pml": "ob1", "btl": "self,tcp", "mpi_yield_when_idle": "1"}
SETTINGS |= {"btl_tcp_if_include": "lo", "oob_tcp_if_include": "lo"}


def time_steps(ranks: int, model: Path, feed: Feed, shard: bool) -> tuple[float, list[float]]:
    """The median in ms, and the losses. The ranks share the feed."""
    settings = {f"OMPI_MCA_{key}": value for key, value in SETTINGS.items()}
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task").write_bytes(pickle.dumps((model, feed, shard)))
        subprocess.run(
            [*launcher, "-np", str(ranks), sys.executable, __file__, folder],
            env=settings | os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            check=True,
        )
        times, losses = pickle.loads(Path(folder, "result").read_bytes())
    return 1e3 * statistics.median(times[1:]), losses


def compare_ranks(ranks: int, model: Path, feed: Feed, rounds: int) -> dict[str, str]:
    """A line of the table. The three ways take turns, and each one's best round counts."""
    ways = [(1, False), (ranks, False), (ranks, True)]
    turns = [[time_steps(n, model, feed, shard) for n, shard in ways] for _ in range(rounds)]
    (alone, wanted), *others = map(min, zip(*turns, strict=True))
    line = {
        "model, batch": f"{model.name}, {'x'.join(map(str, feed['x'].shape))}",
        "1 rank, ms": f"{alone:.0f}",
    }
    for name, (median, losses) in zip([f"{ranks} ranks", "sharded"], others, strict=True):
        if not np.allclose(losses, wanted, 1e-4):
            sys.exit(f"{model.name}: one rank's losses are {wanted}, and {ranks} ranks' {losses}")
        line[name] = f"{median:.0f} ({alone / median:.2f}x)"
    return line


def be_a_rank(folder: Path) -> None:
    import proa

    model, feed, shard = pickle.loads((folder / "task").read_bytes())
    job, optimizer = proa.job(), proa_optimizer(model, feed, threads=1, shard=shard)
    part = [np.array_split(array, job.size)[job.rank] for array in feed.values()]
    times, losses = [], []
    for _ in range(1 + STEPS):
        start = time.perf_counter()
        losses.append(optimizer.step(*part).loss)
        times.append(time.perf_counter() - start)
    if job.rank == 0:
        (folder / "result").write_bytes(pickle.dumps((times, losses)))


if __name__ == "__main__":
    be_a_rank(Path(sys.argv[1]))
