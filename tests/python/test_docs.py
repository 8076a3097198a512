"""The page that is generated from the tables of ops."""

import re
import sys

import pytest

from project import ROOT, execute

PAGE = ROOT / "docs" / "ops.md"


def test_the_page_of_ops_is_current():
    fresh = execute(sys.executable, ROOT / "scripts" / "list_ops.py").stdout
    assert PAGE.read_text() == fresh, "run `make docs`"


@pytest.mark.parametrize("importer", ["onnx", "paddle"])
def test_it_has_each_rule_that_the_compiler_sees(importer):
    table = ROOT / "src" / "import" / importer / "rules.def"
    rows = execute("cc", "-E", "-x", "c", "-DRULE(name,...)=@name", table).stdout
    names = re.findall(r'@"(.+?)"', rows.replace('@""', ""))
    assert len(set(names)) == len(names) > 100
    assert set(names) <= set(re.findall(r"`([\w.]+)`", PAGE.read_text()))
