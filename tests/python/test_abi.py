"""The headers still describe the ABI that programs and plug-ins were built for."""

import shutil
import sys

import pytest

from project import ROOT, execute

GUARD = [sys.executable, ROOT / "scripts" / "abi.py"]
OPTIONS_END = "} proa_options;"


def test_the_abi_is_as_recorded():
    execute(*GUARD)


@pytest.fixture
def guard(tmp_path):
    """Runs the guard on a copy of the headers, after a change to one."""
    shutil.copytree(ROOT / "include", tmp_path / "include")
    (tmp_path / "tests").mkdir()
    shutil.copy(ROOT / "tests" / "abi.txt", tmp_path / "tests")

    def after(old, new, *words, header="proa.h", status=1):
        path = tmp_path / "include" / "proa" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        return execute(*GUARD, "--root", tmp_path, *words, status=status).stderr

    return after


@pytest.mark.parametrize(
    ("old", "new", "mention"),
    [
        ("proa_version(void)", "proa_release(void)", "function proa_version is gone"),
        ("proa_version(void)", "proa_version(int)", "function proa_version was"),
        ("PROA_I8,", "PROA_I4, PROA_I8,", "enum PROA_I8 was 1, and is 2"),
        ("} proa_error;", "int line; } proa_error;", "size proa_error was 2048, and is 2052"),
    ],
)
def test_a_break_is_not_accepted(old, new, mention, guard):
    assert mention in guard(old, new, "--accept")


def test_a_plug_ins_table_changes_only_with_its_number(guard):
    said = guard("size_t size;", "size_t size, more;", "--accept", header="plugin.h")
    assert ".more lies within" in said
    guard("#define PROA_ABI ", "#define PROA_ABI 1 + ", "--accept", header="plugin.h", status=0)


def test_an_addition_is_accepted_on_request(guard):
    assert "make abi" in guard(OPTIONS_END, f"int64_t more; {OPTIONS_END}")
    guard("PROA_DTYPE_COUNT", "PROA_I4, PROA_DTYPE_COUNT", "--accept", status=0)
    guard("", "", status=0)
