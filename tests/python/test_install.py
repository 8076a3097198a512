"""What `cmake --install` gives a C programmer, after the tree has been moved."""

import os
import shlex

import pytest

import proa
from project import BUILD, LINE_READER, ROOT, execute

PROGRAM = """
#include <proa/proa.h>
#include <stdio.h>

int main(int argc, char **argv) {
    proa_options options = PROA_OPTIONS_INIT;
    proa_model *model;
    if (argc != 2 || proa_model_load(argv[1], &options, &model, NULL)) return 1;
    puts(proa_model_input(model, 0)->name);
    proa_model_free(model);
    return 0;
}
"""

PROJECT = f"""
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(proa {proa.__version__} REQUIRED)
add_executable(user user.c)
target_link_libraries(user PRIVATE proa::proa)
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    execute("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libproa.so"))


def test_command(prefix):
    assert execute(prefix / "bin" / "proa", "--version").stdout == f"proa {proa.__version__}\n"


def test_pkg_config(library, tmp_path):
    (tmp_path / "user.c").write_text(PROGRAM)
    paths = {"PKG_CONFIG_PATH": library.parent / "pkgconfig", "LD_LIBRARY_PATH": library.parent}
    options = {"env": os.environ | paths, "cwd": tmp_path}
    flags = shlex.split(execute("pkg-config", "--cflags", "--libs", "proa", **options).stdout)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    execute("cc", *strict, "user.c", "-o", "user", *flags, **options)
    assert execute("./user", LINE_READER, **options).stdout == "x\n"


def test_the_vision_library(prefix, library, tmp_path):
    source = ROOT / "examples" / "read_pages.c"
    paths = {"PKG_CONFIG_PATH": library.parent / "pkgconfig", "LD_LIBRARY_PATH": library.parent}
    options = {"env": os.environ | paths, "cwd": tmp_path}
    flags = shlex.split(
        execute("pkg-config", "--cflags", "--libs", "proa-vision", **options).stdout
    )
    execute("cc", "-std=c99", "-pedantic", "-Werror", source, "-o", "first", *flags, **options)
    assert "nowhere" in execute("./first", "nowhere", LINE_READER, "a", status=1, **options).stderr

    project = PROJECT.replace("user.c", f'"{source}"').replace("proa::proa", "proa::vision")
    (tmp_path / "CMakeLists.txt").write_text(project)
    execute("cmake", "-S", tmp_path, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", tmp_path)
    assert "nowhere" in execute(tmp_path / "user", "nowhere", LINE_READER, "a", status=1).stderr


def test_cmake_package(prefix, tmp_path):
    (tmp_path / "user.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    build = tmp_path / "build"
    execute("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", build)
    assert execute(build / "user", LINE_READER).stdout == "x\n"


def test_library_exports_only_its_header(prefix, library):
    header = "".join(
        (prefix / "include" / "proa" / name).read_text()
        for name in ("proa.h", "gpu.h", "forecast.h")
    )
    exported = execute("nm", "--dynamic", "--defined-only", library).stdout.split()[2::3]
    assert [name for name in exported if f"{name}(" not in header] == []
