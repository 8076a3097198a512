"""The manual: its examples run, its links lead somewhere, and its generated page is current.

A page's shell blocks run in one shell, and its Python blocks as one program, among the files of
`example_files.py`. A block whose first line is a comment with a file's name is saved as that file
too. A `console` block has commands after `$ `, and then what they print, in which `...` stands for
anything. A C block must compile, unless it is quoted from a source file.
"""

import doctest
import json
import os
import re
import shutil
import sys
import textwrap
from typing import NamedTuple

import pytest

import example_files
from mock_hub import Hub
from project import BUILD, COMMAND, ROOT, execute
from ranks import SETTINGS

# A shell command, or a whole block of Python, is left out if one of these is found in it.
NOT_RUN = {
    r"\bsudo ": "needs root",
    r"^pip install |-m venv ": "needs the network, and builds for minutes",
    r"^make\b|^cmake --install build/": "builds for minutes",
    r"train_line_reader": "trains for minutes",
    r'--device cuda|"cuda"': "needs a GPU",
    r"^proa compile .*cuda:": "takes NVRTC many seconds, as test_gpu_host.py does",
    r"paddleocr|rapidocr|paddlex": "needs the peers' own venv, where test_drop_in.py does the same",
}

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
OPS = ROOT / "docs" / "ops.md"
MAKEFILE = (ROOT / "Makefile").read_text()
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    start: int  # the lines of its page that come before its code
    code: str


def blocks(page, *languages):
    text = page.read_text()
    found = [
        Block(fence[2], text.count("\n", 0, fence.start(3)), textwrap.dedent(fence[3]))
        for fence in FENCE.finditer(text)
    ]
    return [block for block in found if not languages or block.language in languages]


def commands(page):
    """Each shell command, with what it prints if the page shows that."""
    for block in blocks(page, "sh", "console"):
        if block.language == "console":
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.MULTILINE)
        else:
            yield from ((line, None) for line in re.findall(r"(?:.*\\\n)*.+", block.code))


def can_run(code):
    return not any(re.search(pattern, code) for pattern in NOT_RUN)


def shell_steps(page):
    return [(line, shown) for line, shown in commands(page) if can_run(line)]


def python_steps(page):
    return [block for block in blocks(page, "python") if can_run(block.code)]


def pages_with(what=bool):
    pages = list(filter(what, PAGES))
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


# ---- Examples ------------------------------------------------------------------------------------


@pytest.fixture(scope="module")
def surroundings(tmp_path_factory, paddle):
    """An installed proa, a hub on this machine, and a folder of files, which it gives."""
    official = example_files.official_models(tmp_path_factory.mktemp("official"), paddle)
    prefix = tmp_path_factory.mktemp("prefix")
    execute("cmake", "--install", BUILD, "--prefix", prefix)
    libraries = next(prefix.rglob("libproa.so")).parent
    variables = SETTINGS | {
        "PATH": f"{COMMAND.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": libraries / "pkgconfig",
        "LD_RUN_PATH": libraries,
        "PROA_CACHE": tmp_path_factory.mktemp("cache"),
        "OMPI_MCA_rmaps_base_oversubscribe": 1,
        "ORT_DISABLE_TELEMETRY": 1,
    }
    with Hub() as hub, pytest.MonkeyPatch.context() as patch:
        example_files.publish(hub, official)
        hub.stand_in(patch)
        for name, value in variables.items():
            patch.setenv(name, str(value))
        yield example_files.write_files(tmp_path_factory.mktemp("files"), official)


@pytest.fixture
def folder(page, surroundings, tmp_path):
    folder = shutil.copytree(surroundings, tmp_path / "work")
    for block in blocks(page):
        if named := re.match(r"(?:#|/\*) (\w+\.\w+)( \*/)?\n", block.code):
            (folder / named[1]).write_text(block.code)
    return folder


@pages_with(shell_steps)
def test_shell_examples(page, folder, tmp_path):
    steps = {tmp_path / f"printed-{i}": step for i, step in enumerate(shell_steps(page))}
    script = "".join(f"{{ {line}\n}} > '{file}'\n" for file, (line, _) in steps.items())
    execute("bash", "-exo", "pipefail", "-c", script, cwd=folder, input="")
    for file, (line, shown) in steps.items():
        if shown is not None:
            printed = file.read_text()
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), (
                f"{line} prints:\n{printed}"
            )


@pages_with(python_steps)
def test_python_examples(page, folder):
    program = ""
    for block in python_steps(page):  # on the lines that they have in the page, for tracebacks
        program += "\n" * (block.start - program.count("\n")) + block.code
    (folder / page.name).write_text(program)
    execute(sys.executable, page.name, cwd=folder, input="")


@pages_with(lambda page: blocks(page, "c"))
def test_c_examples(page):
    files = [path for top in ("examples", "src") for path in (ROOT / top).rglob("*.c*")]
    words = " ".join(word for path in files for word in path.read_text().split())
    for block in blocks(page, "c"):
        if " ".join(block.code.split()) not in words:
            strict = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
            code = f'#line {block.start + 1} "{page.name}"\n{block.code}'
            execute("cc", *strict, "-I", ROOT / "include", "-x", "c", "-", input=code)


@pages_with(blocks)
def test_no_block_escapes(page):
    for block in blocks(page):
        assert block.language in ("sh", "console", "python", "c", "json", "text"), block
        if block.language == "python":
            compile(block.code, page, "exec")
        elif block.language == "json":
            json.loads(block.code)


def test_each_reason_not_to_run_still_applies():
    lines = [line for page in PAGES for line, _ in commands(page)]
    examples = lines + [block.code for page in PAGES for block in blocks(page, "python")]
    assert [key for key in NOT_RUN if not any(re.search(key, code) for code in examples)] == []


# ---- What the pages refer to ---------------------------------------------------------------------


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    targets = re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pages_with()
def test_links(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link


@pages_with()
def test_make_targets(page):
    rules = re.findall(r"^([\w -]+):", MAKEFILE, re.MULTILINE)
    named = re.findall(r"`make ([a-z][\w-]*)", prose(page))
    named += [name for line, _ in commands(page) for name in re.findall(r"^make (\w\S*)", line)]
    assert set(named) <= set(" ".join(rules).split())


def test_the_readme_installs_the_libraries_that_make_does():
    (libraries,) = re.findall(r"^libraries = ((?:.*\\\n)*.*)", MAKEFILE, re.MULTILINE)
    (line,) = [line for line, _ in commands(ROOT / "README.md") if "apt install" in line]
    assert set(libraries.split()) <= set(line.split())


def test_the_readme_leads_to_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= listed


# ---- The page of ops -----------------------------------------------------------------------------


def test_the_page_of_ops_is_current():
    fresh = execute(sys.executable, ROOT / "scripts" / "list_ops.py").stdout
    assert OPS.read_text() == fresh, "run `make docs`"


@pytest.mark.parametrize("importer", ["onnx", "paddle"])
def test_it_has_each_rule_that_the_compiler_sees(importer):
    table = ROOT / "src" / "import" / importer / "rules.def"
    rows = execute("cc", "-E", "-x", "c", "-DRULE(name,...)=@name", table).stdout
    names = re.findall(r'@"(.+?)"', rows.replace('@""', ""))
    assert len(set(names)) == len(names) > 100
    assert set(names) <= set(re.findall(r"`([\w.]+)`", OPS.read_text()))
