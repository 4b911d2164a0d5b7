import re
from importlib import import_module

import pytest
from helpers import ROOT

PARTS = """
import os

def crashes(out):
    os._exit(9)

def works(out):
    print("the folder holds", list(out.iterdir()))
"""


@pytest.fixture
def figures(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module("figures")


def test_a_part_that_crashes_is_named_and_the_others_still_run(figures, tmp_path, monkeypatch, capfd):
    (tmp_path / "parts.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    assert figures.run_parts([], {"parts": "crashes works"}) == "these parts failed: crashes"
    assert "== works\nthe folder holds []" in capfd.readouterr().out


def test_an_unknown_name_lists_the_parts(figures):
    assert figures.run_parts(["b", "x"], {"first": "a b", "second": "c"}) == "x is none of a, b, c"


def test_every_part_exists_once_and_the_docs_name_no_other(figures):
    parts = [(module, part) for module, names in figures.PARTS_BY_MODULE.items() for part in names.split()]
    for module, part in parts:
        assert f"\ndef {part}(" in (ROOT / "benchmarks" / f"{module}.py").read_text(), part
    assert len(names := {part for _, part in parts}) == len(parts)
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    assert set(re.findall(r"PART=(\w+)", pages)) - names <= {"name", "NAME"}
