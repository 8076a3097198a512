"""The program that `make demo` runs."""

import pytest

from project import BUILD, LINE_READER, ROOT, execute

READ_LINE = BUILD / "bin" / "read_line"
LINE = ROOT / "examples" / "line.png"


def test_reads_the_line():
    done = execute(READ_LINE, LINE_READER, LINE)
    assert done.stdout == "The ferry leaves pier 7 at 10:45.\n"
    assert " ms" in done.stderr


@pytest.mark.parametrize(
    ("words", "status", "mention"),
    [
        ([], 2, "usage"),
        (["nowhere", LINE], 1, "nowhere"),
        ([LINE_READER, "nowhere.png"], 1, "nowhere.png"),
        ([LINE_READER, ROOT / "LICENSE"], 1, "LICENSE"),
    ],
)
def test_failures(words, status, mention):
    done = execute(READ_LINE, *words, status=status)
    assert mention in done.stderr
    assert not done.stdout
