"""Builds the Python package of another commit, to be timed beside the working tree's."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from from_tests import ROOT

BUILT = ROOT / "build" / "bench" / "commits"


def package_of(commit: str) -> Path:
    """The folder to import it from. A commit is built once."""
    name = git("rev-parse", "--verify", "--short=12", f"{commit}^{{commit}}").decode().strip()
    folder = BUILT / name
    if not folder.exists():
        print(f"Building {name} in {folder}", file=sys.stderr)
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as source:
            subprocess.run(["tar", "-xC", source], input=git("archive", name), check=True)
            install(Path(source)).rename(folder)
    return folder


def git(*words: str) -> bytes:
    done = subprocess.run(["git", "-C", ROOT, *words], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"git {' '.join(words)} failed")
    return done.stdout


def install(source: Path) -> Path:
    """As the Makefile installs the working tree."""
    settings = {"SKBUILD_BUILD_DIR": "build/objects"}
    if shutil.which("ccache"):
        settings |= {"CMAKE_C_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": str(source)}
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    options = ["--no-build-isolation", "--no-deps", "--target", "site", "."]
    if subprocess.run([*pip, *options], cwd=source, env=os.environ | settings).returncode:
        sys.exit("that commit cannot be built")
    return source / "site"
