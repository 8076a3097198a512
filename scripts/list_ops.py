"""Prints docs/ops.md, from the importers' rule tables and the core ops. `make docs` runs it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"

PAGE = """\
# Supported ops

<!-- `make docs` writes this page from the tables in src/import, so do not edit it. -->

`proa inspect MODEL` says whether a model needs anything else. An op that is listed here may still
be refused, by name, for an attribute value or a dtype; [Models](models.md) has the limits.

## Paddle

There are {pir_count} ops of PIR and {legacy_count} of the legacy form.
A name serves both unless it is marked: the legacy name follows in brackets where it differs, ¹ is
only in PIR, and ² only in the legacy form. PIR's in-place twins, whose names end in `_`, run too.

{paddle}

## ONNX

There are {onnx_count} ops. Those outside the default domain have their domain before their name.

{onnx}

## Core ops

The importers build all of the above from these {core_count} ops, which `proa inspect --graph` and
`proa bench --profile` show:

{core}

A `map`, or the epilogue of a layer, is a chain of these {primitive_count} primitives:

{primitives}"""

Row = tuple[str, ...]


def rule_groups(importer: str) -> Iterator[tuple[str, list[Row]]]:
    """The names in each rule, under the file that the table says translates them."""
    text = (SOURCES / "import" / importer / "rules.def").read_text()
    _, *parts = re.split(r"^/\* (\w+)\.c\b", text, flags=re.MULTILINE)
    for file, rules in zip(parts[::2], parts[1::2], strict=True):
        rows = re.findall(r'^\w+\(\s*"(.*?)",\s*(?:"(.*?)")?', rules, re.MULTILINE)
        yield file.replace("_", " ").capitalize(), rows


def paddle_names(rows: list[Row]) -> Iterator[str]:
    for pir, legacy in sorted(rows, key=lambda row: row[0] or row[1]):
        if pir and legacy:
            yield f"`{pir}`" if pir == legacy else f"`{pir}` (`{legacy}`)"
        else:
            yield f"`{pir}`¹" if pir else f"`{legacy}`²"


def quoted(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in sorted(names)]


def table(groups: Iterable[tuple[str, Iterable[str]]]) -> str:
    lines = [f"| {group} | {', '.join(names)} |" for group, names in groups]
    return "\n".join(["| Group | Ops |", "|---|---|", *lines])


def find_all(pattern: str, files: str) -> list[str]:
    texts = (file.read_text() for file in SOURCES.glob(files))
    return [name for text in texts for name in re.findall(pattern, text, re.MULTILINE)]


def page() -> str:
    paddle, onnx = list(rule_groups("paddle")), list(rule_groups("onnx"))
    core = find_all(r'^const proa_op proa_op_\w+ =\s*\{\s*\.name = "(\w+)"', "ops/*.c")
    core += find_all(r'= COLLECTIVE\("(\w+)"', "ops/*.c")
    primitives = find_all(r'^PROA_PRIMITIVE\(\w+, "(\w+)"', "graph/primitives.def")
    return PAGE.format(
        pir_count=sum(bool(pir) for _, rows in paddle for pir, _ in rows),
        legacy_count=sum(bool(legacy) for _, rows in paddle for _, legacy in rows),
        paddle=table((group, paddle_names(rows)) for group, rows in paddle),
        onnx_count=sum(len(rows) for _, rows in onnx),
        onnx=table((group, quoted(row[0] for row in rows)) for group, rows in onnx),
        core_count=len(core),
        core=", ".join(quoted(core)),
        primitive_count=len(primitives),
        primitives=", ".join(quoted(primitives)),
    )


if __name__ == "__main__":
    print(page())
