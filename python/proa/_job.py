"""The processes that mpirun started."""

from typing import NamedTuple

from proa import _native


class Job(NamedTuple):
    """This process's place among the ranks, in all and on its own machine.

    `threads` is its share of that machine's CPUs.
    """

    rank: int
    size: int
    local_rank: int
    local_size: int
    threads: int


def job() -> Job:
    """Joins the job; the first call waits for all the ranks. A lone process is a job of one."""
    return Job(*_native.join_job())
