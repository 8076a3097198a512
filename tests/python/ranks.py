"""Starts the ranks of a job on this machine, with Open MPI. They talk over loopback alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")

SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",  # needs no ssh
    "OMPI_MCA_pml": "ob1",  # these two do not probe for fabrics, which takes a second
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


def mpirun(ranks, *command, timeout=600, **environment):
    """Runs a command, whose exit status is the caller's to check."""
    return subprocess.run(
        ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(ranks), *map(str, command)],
        env=os.environ | SETTINGS | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def run_on_ranks(ranks, function, *arguments, **environment):
    """Has each rank call a function of a module in this folder. Its arguments arrive as text."""
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); "
        f"from {function.__module__} import {function.__name__} as f; f(*sys.argv[1:])"
    )
    return mpirun(ranks, sys.executable, "-c", code, *arguments, **environment)
