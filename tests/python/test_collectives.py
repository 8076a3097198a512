"""Collectives, in one process and under mpirun. rank_cases.py has what the ranks do."""

import json
import re
import shutil
import sys

import numpy as np
import pytest

import proa
import rank_cases
from project import execute
from ranks import needs_mpi, run_on_ranks

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("case", rank_cases.SUCCESSES, ids=lambda case: case.__name__)
def test_alone(case):
    case()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    done = run_on_ranks(3, rank_cases.succeed, folder)
    assert done.returncode == 0, done.stderr
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(3)]


@needs_mpi
@pytest.mark.parametrize("case", [case.__name__ for case in rank_cases.SUCCESSES])
def test_on_three_ranks(outcomes, case):
    for outcome in outcomes:
        assert outcome[case] is None, outcome[case]


def test_one_process_loads_no_mpi():
    code = "import proa; print(proa.job().size, 'libmpi' in open('/proc/self/maps').read())"
    assert execute(sys.executable, "-c", code).stdout == "1 False\n"


@pytest.mark.parametrize(
    ("op", "x", "attributes", "message"),
    [
        ("all_reduce", X.astype(np.uint8), {}, "not uint8"),
        ("all_reduce", X.astype(np.int32), {"reduce_type": "mean"}, "reduce_type 4 of int32"),
        ("all_reduce", X, {"reduce_type": 5}, "reduce_type 5"),
        ("all_reduce", X, {"reduce_type": "median"}, "median"),
        ("all_reduce", X, {"ring_id": 1}, "only ring 0"),
        ("all_gather", X, {"nranks": 8}, "it is for 8 ranks, and the job has 1"),
        ("broadcast", X, {"root": 1}, "the root is not one of"),
        ("broadcast", X, {"root": 2**32}, "the root is not one of"),
    ],
)
def test_refusals(op, x, attributes, message):
    with pytest.raises(proa.Error, match=message):
        getattr(proa.ops, op)(x, **attributes)


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"])
def test_a_rank_without_the_plug_in_does_not_run_alone(tmp_path, variable):
    package = proa.__path__[0]
    shutil.copytree(package, tmp_path / "proa", ignore=shutil.ignore_patterns("proa-plugins"))
    environment = {"PYTHONPATH": str(tmp_path), variable: "4"}
    done = execute(sys.executable, "-c", "import proa; proa.job()", env=environment, status=1)
    assert "one of 4 ranks, but there is no MPI plug-in" in done.stderr


def test_a_collective_stays_in_its_loop(paddle, tmp_path):
    steps = proa.load(paddle.export_loop_of_collectives(tmp_path)).placement()["steps"]
    ops = [step["op"] for step in steps if step["op"] in ("while", "all_reduce")]
    assert ops == ["while", "all_reduce"]


@needs_mpi
def test_the_plug_in_is_listed():
    assert [entry["name"] for entry in proa.devices()["collectives"]] == ["mpi"]


@needs_mpi
@pytest.mark.slow
def test_an_application_may_start_and_end_mpi_itself():
    done = run_on_ranks(2, rank_cases.be_a_guest)
    assert done.returncode == 0, done.stderr


@needs_mpi
def test_paddles_programs(paddle, tmp_path):
    programs = [paddle.export_collectives(legacy, tmp_path) for legacy in (False, True)]
    programs += [paddle.export_old_collectives(name, tmp_path) for name in rank_cases.COMBININGS]
    done = run_on_ranks(2, rank_cases.run_programs, *programs)
    assert done.returncode == 0, done.stderr
    with pytest.raises(proa.ModelError, match="it is for 2 ranks, and the job has 1"):
        proa.load(programs[0])


@needs_mpi
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("SIGKILL", "rank 1.*signal 9"),
        ("SIGSTOP", "rank 1 has been silent for 2 s"),
        ("raises", "the disk is full"),
        ("differs", "out of step.*all_reduce of 999 float32"),
        pytest.param("is empty", "out of step.*all_reduce of 0 float32", marks=pytest.mark.slow),
        ("swallows", "rank 1 failed: input 'x': its shape is"),
        ("returns", "out of step: rank 0 has come to all_reduce .* rank 1 to its end|improperly"),
    ],
)
def test_a_rank_that_goes_wrong_ends_the_job(how, message):
    timeout = "2" if how == "SIGSTOP" else "1000"
    done = run_on_ranks(2, rank_cases.go_wrong, how, PROA_JOB_TIMEOUT=timeout)
    assert done.returncode != 0
    assert re.search(message, done.stderr), done.stderr


@needs_mpi
@pytest.mark.slow
def test_a_rank_that_is_only_slow_is_waited_for():
    done = run_on_ranks(2, rank_cases.outlast_the_timeout, PROA_JOB_TIMEOUT="3")
    assert done.returncode == 0, done.stderr
