"""`proa ocr -o` under mpirun, and what `--resume` must not take for a finished result."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from pictures import pdf_of
from project import COMMAND, LINE_READER, complaint
from ranks import mpirun, needs_mpi
from test_ocr_command import FERRY, QUICK, hub, ocr, put, tree  # noqa: F401

NAMES = [f"{number}.png" for number in range(7)]


def mark(folder):
    """So that a result that is kept can be told from one that is read again."""
    for name in tree(folder):
        times = os.stat(path := Path(folder, name))
        path.write_text("kept")
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    time.sleep(0.02)


def texts(folder):
    return [Path(folder, name).read_text() for name in tree(folder)]


def each_with(words):
    """A command for mpirun in which $RANK is the rank's number."""
    return (
        "sh",
        "-c",
        f'RANK=$OMPI_COMM_WORLD_RANK; exec "$0" ocr --rec "$1" {words}',
        COMMAND,
        LINE_READER,
    )


@pytest.fixture
def scans():
    for name in NAMES:
        put(f"in/{name}")
    time.sleep(0.02)


@needs_mpi
def test_each_file_is_read_by_one_rank(scans):
    """A folder for each rank shows who read what, as the disks of several machines would."""
    assert mpirun(3, *each_with("in -o out$RANK")).returncode == 0
    shares = [tree(f"out{rank}") for rank in range(3)]
    assert sorted(map(len, shares)) == [2, 2, 3]
    assert sorted(name for share in shares for name in share) == [f"{n}.txt" for n in NAMES]
    assert texts("out0") == [FERRY] * 3


@needs_mpi
def test_a_bad_file_stops_no_rank_and_a_job_of_any_size_resumes(scans):
    put("in/0.png", b"not an image")
    done = mpirun(2, COMMAND, "ocr", "in", *QUICK, "-o", "out")
    assert (done.returncode, done.stderr.count("in/0.png")) == (1, 1)
    assert texts("out") == [FERRY] * 6
    mark("out")
    put("in/0.png")
    Path("out/6.png.txt").unlink()
    assert mpirun(3, COMMAND, "ocr", "in", *QUICK, "-o", "out", "--resume").returncode == 0
    assert texts("out") == [FERRY, *["kept"] * 5, FERRY]


@needs_mpi
def test_a_killed_rank_ends_the_job_and_leaves_only_whole_results():
    put("in/a.png"), put("in/b.pdf", pdf_of(*["Page"] * 3000))
    killer = "(until [ -f out/a.png.txt ]; do sleep 0.01; done; kill -9 $$) &"
    shell, flag, script, *rest = each_with("in -o out")
    done = mpirun(2, shell, flag, f"[ $OMPI_COMM_WORLD_RANK = 1 ] && {killer} {script}", *rest)
    assert done.returncode != 0
    for draft in Path("out").glob(".proa-*.part"):  # mpirun's SIGKILL may come before its removal
        draft.unlink()
    assert (tree("out"), texts("out")) == (["a.png.txt"], [FERRY])


@needs_mpi
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in", "2 ranks can share the files only with -o"),
        pytest.param("- -o out", "ranks cannot share the pipe", marks=pytest.mark.slow),
        ("in/$RANK.png -o out", "rank 1 has other files than rank 0"),
        pytest.param("in --dpi 10$RANK -o out", "other options or models", marks=pytest.mark.slow),
    ],
)
def test_what_ranks_cannot_share(scans, words, message):
    done = mpirun(2, *each_with(words))
    assert done.returncode != 0
    assert done.stderr.count(message) == 1
    assert not Path("out").exists()


def test_a_bad_timeout_is_refused():
    variables = os.environ | {"OMPI_COMM_WORLD_SIZE": "2", "PROA_JOB_TIMEOUT": "soon"}
    assert "whole seconds" in complaint("ocr", put("a.png"), "-o", "out", status=2, env=variables)


@pytest.mark.parametrize("program", ["", "/inference.json"])
def test_resume_notices_a_model_that_has_changed_in_place(scans, program):
    words = "in/0.png", "--rec", f"{shutil.copytree(LINE_READER, 'model')}{program}", "-o", "out"
    ocr(*words)
    mark("out")
    os.utime(weights := Path("model/inference.pdiparams"))
    ocr(*words, "--resume")
    assert texts("out") == ["kept"]
    data = weights.read_bytes()
    weights.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    ocr(*words, "--resume")
    assert texts("out") == [FERRY]


def test_resume_notices_a_namesake_in_another_folder(scans):
    put("other/0.png")
    time.sleep(0.02)
    ocr("in/0.png", *QUICK, "-o", "out")
    mark("out")
    ocr("other", *QUICK, "-o", "out", "--resume")
    assert texts("out") == [FERRY]


def test_a_file_that_changes_while_it_is_read_gets_no_result():
    words = [COMMAND, "ocr", put("a.pdf", pdf_of(*["Page"] * 30)), *QUICK, "-o", "out"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            os.utime("a.pdf")
            time.sleep(0.002)
        assert "a.pdf: it changed while it was being read" in process.stderr.read()
    assert (process.returncode, tree("out")) == (1, [])
