"""Makes a wheel self-contained, and gives it the notices of all that it then holds.

usage: finish_wheel.py WHEEL BUILD LIBRARIES OUTPUT
WHEEL was compiled in the folder BUILD, and LIBRARIES is the folder that build-libraries made.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).resolve().parents[1] / "THIRD-PARTY.md"

# The licences that allow a part of an Apache-2.0 program, and those that allow a library beside it.
PERMISSIVE = {"0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "IJG", "MIT", "Zlib"}
PERMISSIVE |= {"curl", "libpng-2.0", "libtiff"}
LESSER = {"LGPL-2.1-or-later", "LGPL-3.0-or-later"}

# Their headers only describe the machine that the wheel will run on.
PLATFORM = re.compile(r"glibc|linux|gcc-\d+|llvm-toolchain-\d+|python3\.\d+")

HEADING = """The software in this wheel that is not proa's own.

The libraries are built from the source packages of {system}, which
`apt-get source NAME=VERSION` fetches, with no change to their code.
"""


class Part(NamedTuple):
    source: str
    version: str
    notice: Path


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def installed(package: str) -> Part:
    form = "${source:Package} ${source:Version}\n"
    source, version = run("dpkg-query", "--show", "--showformat", form, package).split()[:2]
    return Part(source, version, Path("/usr/share/doc", package, "copyright"))


def owners(*patterns: str) -> list[tuple[str, str]]:
    """The package and the path of each installed file that matches."""
    return re.findall(r"^([\w.+-]+)[:,].* (/.+)", run("dpkg-query", "--search", *patterns), re.M)


def grafted(wheel: Path) -> Iterator[Part]:
    """What auditwheel copied in. It puts the start of each file's hash into its name."""
    for library in (wheel / "proa.libs").iterdir():
        stem, digest, suffix = re.split(r"-([0-9a-f]{8})(?=\.so)", library.name)
        for package, path in owners(f"*/{stem}{suffix}"):
            if hashlib.sha256(Path(path).read_bytes()).hexdigest().startswith(digest):
                yield installed(package)
                break
        else:
            sys.exit(f"{library.name} is from no installed package, so its licence is unknown")


def rebuilt(libraries: Path) -> Iterator[Part]:
    for debian in libraries.glob("*/source/debian"):
        source, version = (debian / "changelog").read_text().split(maxsplit=2)[:2]
        yield Part(source, version.strip("()"), debian / "copyright")


def included(build: Path) -> Iterator[Part]:
    """The owners of the headers that the compiler read."""
    headers = set(
        re.findall(r"^ +(/usr/include/.+)", run("ninja", "-C", build, "-t", "deps"), re.M)
    )
    packages = {package for package, _ in owners(*headers)}
    yield from (part for part in map(installed, packages) if not PLATFORM.fullmatch(part.source))
    numpy = metadata.distribution("numpy")
    notices = (file for file in numpy.files or [] if file.name == "LICENSE.txt")
    notice = min(notices, key=lambda file: len(file.parts))
    yield Part("numpy", numpy.version, Path(notice.locate()))


def check_licences(sources: set[str], shared: set[str]) -> None:
    table = dict(re.findall(r"^\| `(.+?)` \| (.+?) \|", TABLE.read_text(), re.M))
    for source in sorted(sources):
        if source not in table:
            sys.exit(f"the wheel holds {source}: check its licence, and add it to {TABLE.name}")
        allowed = PERMISSIVE | LESSER if source in shared else PERMISSIVE
        if not set(table[source].split(" AND ")) <= allowed:
            sys.exit(f"{source} is under {table[source]}, which an Apache-2.0 wheel cannot hold")


def notices(parts: list[Part]) -> str:
    texts = {f"{part.source} {part.version}": part.notice.read_text() for part in parts}
    # Debian's notices refer to the longest licences by path.
    common = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", "".join(texts.values()))
    texts |= {path: Path(path).read_text() for path in sorted(common) if Path(path).exists()}
    system = run("sh", "-c", '. /etc/os-release && printf %s "$PRETTY_NAME"')
    sections = (f"\n{'=' * 80}\n{title}\n{'=' * 80}\n\n{text}" for title, text in texts.items())
    return HEADING.format(system=system) + "".join(sections)


def finish(raw: Path, build: Path, libraries: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run("auditwheel", "repair", "--wheel-dir", scratch, raw)
        run("wheel", "unpack", "--dest", scratch, *Path(scratch).glob("*.whl"))
        (info,) = Path(scratch).glob("*/*.dist-info")

        shared = [*grafted(info.parent), *rebuilt(libraries)]
        parts = {part.source: part for part in [*included(build), *shared]}
        check_licences(set(parts), {part.source for part in shared})
        (info / "licenses" / "NOTICES.txt").write_text(notices(sorted(parts.values())))
        described, field = (info / "METADATA").read_text(), "License-File: "
        (info / "METADATA").write_text(described.replace(field, f"{field}NOTICES.txt\n{field}", 1))

        output.mkdir(exist_ok=True)
        print(run("wheel", "pack", "--dest-dir", output, info.parent), end="")


if __name__ == "__main__":
    finish(*map(Path, sys.argv[1:]))
