"""The tables in docs/plugins.md match the sources."""

import re

import proa
from project import LINE_READER, ROOT, execute

GUIDE = (ROOT / "docs" / "plugins.md").read_text()
SOURCES = ROOT / "src"


def rows(heading):
    """The cells of the table that starts so."""
    lines = GUIDE[GUIDE.index(heading) :].partition("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def quoted(text):
    return re.findall(r"`(\w+)`", text)


def test_its_example_is_as_short_as_it_says():
    assert (ROOT / "examples" / "tiny_device" / "tiny.c").read_text().count("\n") < 200


def core_ops():
    """For each op, its attributes as the guide marks them."""
    marks = {"ONE": "", "PER_SPATIAL": "¹", "PER_AXIS": "²", "PER_RANK": "²"}
    files = [
        path for path in SOURCES.glob("ops/*.c") if "const proa_op proa_op_" in path.read_text()
    ]
    for path in files:
        code = execute("cc", "-E", "-P", "-I", SOURCES, "-I", ROOT / "include", path).stdout
        for name, row in re.findall(
            r'proa_op proa_op_\w+ =\s*\{\s*\.name = "(\w+)"(.*?)\};', code, re.S
        ):
            if table := re.search(r"\.attrs = (\w+)", row):
                row = re.search(rf"{table[1]}\[\] =(.*?)\}};", code, re.DOTALL)[1]
            fields = re.findall(r'"(\w+)", PROA_ATTR_(\w+), PROA_ATTR_(\w+)', row)
            yield (
                name,
                [f"`{f}`{marks[extent]}{'³' * (kind == 'FLOAT')}" for f, kind, extent in fields],
            )


def test_its_table_of_ops_is_current():
    own = quoted(re.search(r"itself runs (.*?) and the ops", GUIDE)[1])
    listed = {quoted(row[0])[0]: row[2].split() for row in rows("| Op | Operands |")}
    assert listed == {name: fields for name, fields in core_ops() if name not in own}
    proa.load(LINE_READER, cpu_ops=[*listed])  # which refuses a name that it does not know


def test_its_codes_are_current():
    headers = "".join(path.read_text() for path in SOURCES.glob("*/*.h"))
    bodies = re.findall(r"enum \w+ \{(.*?)\}", re.sub(r"/\*.*?\*/", "", headers, flags=re.S), re.S)
    for attribute, values in rows("| Attribute | Values"):
        pattern = ",".join(rf"\s*PROA_\w*{value.upper()}\s*" for value in values.split(", "))
        assert any(re.fullmatch(pattern, body) for body in bodies), attribute


def test_its_table_of_primitives_is_current():
    table = (SOURCES / "graph" / "primitives.def").read_text()
    defined = re.findall(r'^PROA_PRIMITIVE\(\w+, "(\w+)", (\d), (\d)', table, re.MULTILINE)
    takes = {
        name: ", ".join([*"xyz"[: int(operands)], *["alpha", "beta"][: int(numbers)]])
        for name, operands, numbers in defined
        if name != "narrow"  # plug-ins see it as a cast
    }
    assert takes == {name: row[0] for row in rows("| Takes |") for name in quoted(row[1])}
