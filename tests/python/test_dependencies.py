"""Dependencies run one way, as the table in docs/architecture.md says."""

import re
from graphlib import TopologicalSorter

from project import ROOT

ROW = re.compile(r"^\| (`.+`) \| .+ \|(.*)\|$", re.MULTILINE)


def read_table():
    """For each folder, the folders and single headers that it may use."""
    table = (ROOT / "docs/architecture.md").read_text().partition("| Folder |")[2]
    return {
        folder.removeprefix("src/").rstrip("/"): re.findall(r"[\w/.]+", uses)
        for folders, uses in ROW.findall(table.partition("\n\n")[0])
        for folder in re.findall("`(.+?)`", folders)
    }


TABLE = read_table()


def reach_of(folder):
    return {folder}.union(*map(reach_of, TABLE.get(folder, [])))


def is_within(path, places):
    return any(path == place or path.startswith(f"{place}/") for place in places)


def test_the_table_has_no_cycle_and_every_folder():
    TopologicalSorter(TABLE).prepare()
    for source in (ROOT / "src").rglob("*.[ch]"):
        assert is_within(str(source.relative_to(ROOT / "src")), TABLE), source


def test_each_file_includes_only_what_its_folder_may_use():
    strays, count = [], 0
    for folder in TABLE:
        home = ROOT / folder if (ROOT / folder).is_dir() else ROOT / "src" / folder
        for source in home.rglob("*.[ch]"):
            for header in re.findall(r'#include "(.+)"', source.read_text()):
                is_inner = (ROOT / "src" / header).exists()
                count += is_inner
                if ".." in header or (is_inner and not is_within(header, reach_of(folder))):
                    strays.append(f"{source.relative_to(ROOT)} includes {header}")
    assert count > 100
    assert not strays
