"""Compares the public headers with tests/abi.txt, the record of what programs and plug-ins rely on.

The record holds for any 64-bit Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]

Facts = dict[str, str]


def run(*command: str | Path, given: str = "") -> str:
    return subprocess.run(
        command, input=given, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def type_of(node: Any) -> str:
    spelled = re.sub(r"\((unnamed|anonymous)[^)]*\)", "(unnamed)", node["type"]["qualType"])
    return spelled.replace("_Bool", "bool")


def fields(record: Any) -> Iterator[Any]:
    for node in record.get("inner", []):
        if node["kind"] == "FieldDecl" and "name" in node:
            yield node
        elif node["kind"] == "IndirectFieldDecl":  # a member of an anonymous union
            yield node | {"type": {"qualType": "member"}}


def questions(declarations: Any) -> Iterator[tuple[str, str]]:
    """A printf's format and argument for each fact, as only a compiler knows the numbers."""
    for node in declarations:
        kind, name = node["kind"], node.get("name", "")
        if kind == "EnumDecl":
            names = (member.get("name", "") for member in node["inner"])
            yield from ((f"enum {n}: %ld", n) for n in names if n.startswith("PROA_"))
        elif not name.startswith("proa_"):
            continue
        elif kind == "FunctionDecl":
            yield f"function {name}: {type_of(node)}", "0"
        elif kind == "TypedefDecl" and type_of(node).split()[-1] != name:
            yield f"type {name}: {type_of(node)}", "0"
        elif kind == "RecordDecl" and node.get("completeDefinition"):
            tag = f"{node['tagUsed']} {name}"
            yield f"size {name}: %ld", f"sizeof({tag})"
            for field in fields(node):
                offset = f"offsetof({tag}, {field['name']})"
                yield f"field {name}.{field['name']}: %ld {type_of(field)}", offset


def parse(text: str) -> Facts:
    return dict(line.split(": ", 1) for line in text.splitlines())


def measure(include: Path) -> Facts:
    source = "".join(f"#include <proa/{path.name}>\n" for path in sorted(include.glob("proa/*.h")))
    clang = ["clang", "-w", f"-I{include}", "-xc", "-"]
    tree = json.loads(run(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json", given=source))
    asked = [("version soname: %ld", "atoi(PROA_VERSION)"), ("version plug-ins: %ld", "PROA_ABI")]
    asked += questions(tree["inner"])
    prints = "".join(f'printf("{form}\\n", (long)({value}));' for form, value in asked)
    source += f"#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{{prints}}}"
    with tempfile.TemporaryDirectory() as folder:
        run(*clang, "-o", f"{folder}/abi", given=source)
        return parse(run(f"{folder}/abi"))


def breaks(old: Facts, new: Facts) -> Iterator[str]:
    """What a program that was built with the old headers would trip over."""
    for key, was in old.items():
        kind, name = key.split()
        is_sized = kind == "size" and old.get(f"field {name}.size") == "0 size_t"
        may_grow = is_sized or (kind == "enum" and name.endswith("_COUNT"))
        if key not in new:
            yield f"{key} is gone"
        elif new[key] != was and not (may_grow and int(new[key]) > int(was)):
            yield f"{key} was {was}, and is {new[key]}"
    for key in new.keys() - old.keys():
        if key.startswith("field "):  # an old program may have left anything in the padding
            end = old.get(f"size {key.split()[1].partition('.')[0]}", "0")
            if int(new[key].split()[0]) < int(end):
                yield f"{key} lies within the {end} bytes that its struct had"


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="record additions")
    parser.add_argument("--force", action="store_true", help="and changes to what is unreleased")
    parser.add_argument("--root", type=Path, default=ROOT, help="another checkout")
    arguments = parser.parse_args()

    record = arguments.root / "tests" / "abi.txt"
    old, new = parse(record.read_text()), measure(arguments.root / "include")
    is_renumbered = any(new[key] != old[key] for key in old if key.startswith("version "))
    if not (arguments.force or is_renumbered) and (broken := sorted(breaks(old, new))):
        return "\n".join([*broken, "This breaks the ABI: see docs/install.md."])
    if arguments.accept:
        record.write_text("".join(f"{key}: {value}\n" for key, value in new.items()))
    elif new != old:
        added = (f"{key}: {value}" for key, value in new.items() if old.get(key) != value)
        return "\n".join([*added, "If these additions are meant, run `make abi`."])
    return None


if __name__ == "__main__":
    sys.exit(main())
