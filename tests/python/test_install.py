"""What `cmake --install` gives a C programmer, after the tree has been moved."""

import os
import re
import shlex

import pytest

import proa
from project import BUILD, LINE_READER, ROOT, execute
from rendering import RECEIPT, receipt
from wheels import v6_folder

EXAMPLES = ROOT / "examples"
LINE = "The ferry leaves pier 7 at 10:45."

# Names that proa has inside it: protobuf-c's for ONNX, and one of its own.
RIVAL = """
#include <stdlib.h>
const int onnx__model__descriptor = 0, onnx__graph__descriptor = 0;
void onnx__model__unpack(void) { abort(); }
void proa_fail(void) { abort(); }
"""

PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(proa {proa.__version__} REQUIRED)
foreach(library proa static)
  add_executable(${{library}} "{EXAMPLES}/read_line.c" rival.c)
  target_link_libraries(${{library}} PRIVATE proa::${{library}} png)
endforeach()
foreach(library vision vision_static)
  add_executable(${{library}} "{EXAMPLES}/read_pages.c" rival.c)
  target_link_libraries(${{library}} PRIVATE proa::${{library}})
endforeach()
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    execute("cmake", "--install", BUILD, "--strip", "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.rglob("libproa.so")).parent


@pytest.fixture(scope="module")
def project(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "rival.c").write_text(RIVAL)
    (folder / "CMakeLists.txt").write_text(PROJECT)
    execute("cmake", "-S", folder, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", folder)
    return folder


def assert_works(program, **options):
    """The program's name says which library it has."""
    if "vision" in program.name:
        receipt().image.save(page := program.with_name("page.tiff"))
        words, lines = [v6_folder("tiny", "det"), v6_folder("tiny", "rec"), page], RECEIPT
    else:
        words, lines = [LINE_READER, EXAMPLES / "line.png"], [LINE]
    assert execute(program, *words, **options).stdout.splitlines() == lines
    needed = re.findall(r"NEEDED +(libproa\S+)", execute("objdump", "-p", program).stdout)
    assert bool(needed) != ("static" in program.name)
    assert all(name.endswith(f".so.{proa.__version__.partition('.')[0]}") for name in needed)


def test_command(prefix):
    assert execute(prefix / "bin" / "proa", "--version").stdout == f"proa {proa.__version__}\n"
    assert "xpu-sim" in execute(prefix / "bin" / "proa", "devices").stdout


@pytest.mark.parametrize("name", ["proa", "proa-static", "proa-vision", "proa-vision-static"])
def test_pkg_config(name, libraries, tmp_path):
    paths = {"PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries}
    options = {"env": os.environ | paths, "cwd": tmp_path}
    source, *others = ["read_pages.c"] if "vision" in name else ["read_line.c", "libpng"]
    flags = execute("pkg-config", "--cflags", "--libs", name, *others, **options).stdout
    (tmp_path / "rival.c").write_text(RIVAL)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    execute("cc", *strict, EXAMPLES / source, "rival.c", "-o", name, *shlex.split(flags), **options)
    assert_works(tmp_path / name, **options)


@pytest.mark.parametrize("name", ["proa", "static", "vision", "vision_static"])
def test_cmake_package(name, project):
    assert_works(project / name)


@pytest.mark.parametrize(("kind", "table"), [("so", "--dynamic"), ("a", "--extern-only")])
def test_the_libraries_export_their_headers_and_no_more(kind, table, prefix, libraries):
    headers = "".join(path.read_text() for path in (prefix / "include" / "proa").iterdir())
    declared = set(re.findall(r"^PROA_API [^(]*?(proa_\w+)\(", headers, re.M))
    files = [libraries / f"{name}.{kind}" for name in ("libproa", "libproa-vision")]
    exported = execute("nm", table, "--defined-only", "--format=just-symbols", *files).stdout
    assert sorted(exported.split()) == sorted(declared - {"proa_plugin_entry"})


def test_the_library_is_small(libraries):
    assert (libraries / "libproa.so").stat().st_size < 3_000_000
