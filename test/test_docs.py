"""The manual against itself and the code."""

import ast
import re
import runpy

import numpy as np
import pytest
from helpers import ROOT

from markerless_slam.core.records import Sighting, Step
from markerless_slam.core.team_file import Team
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.team.journal import read_journal

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)[1]


def anchors(page):
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", prose(page))}


def test_every_relative_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(docs/([^)]+)\)", prose(ROOT / "README.md"))
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


def test_the_index_of_benchmarks_has_every_part():
    parts = set(" ".join(runpy.run_path(ROOT / "benchmarks" / "figures.py")["PARTS_BY_MODULE"].values()).split())
    assert parts - set(re.findall(r"`(\w+)`", prose(DOCS / "benchmarks.md"))) == set()


def test_troubleshooting_quotes_real_messages():
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "markerless_slam").rglob("*.py"))
    constants = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = "\n".join(each for each in constants if isinstance(each, str))
    quotes = re.findall(r"(?m)^\| `([^`]+)` \|", prose(DOCS / "troubleshooting.md"))
    assert len(quotes) > 20
    assert [quote for quote in quotes if any(piece.strip() not in texts for piece in quote.split("…"))] == []


def test_the_team_file_of_the_manual_loads(tmp_path):
    (tmp_path / "team.yaml").write_text(example("team-file.md", "yaml"))
    assert Team.load(tmp_path / "team.yaml").robots == ["scout", "porter"]


@pytest.mark.parametrize("path", sorted((ROOT / "test" / "stored").glob("*.db")), ids=lambda path: path.name)
def test_the_reader_of_the_manual_finds_what_ours_does(path, tmp_path, capsys):
    (copy := tmp_path / path.name).write_bytes(path.read_bytes())
    exec(example("records.md", "python"), reader := {"path": copy})
    team, records = read_journal(copy)
    graph, accepted = TeamGraph(team), 0
    for record in records:
        graph.add(record)
    for record in records:
        fact, plain = record.fact, reader["facts"][record.run.robot, record.run.id, record.sequence]
        accepted += isinstance(fact, Sighting) and graph.is_accepted((record.run, record.sequence))
        if isinstance(fact, Step):
            assert np.array_equal(reader["array"](*plain[3][1]), fact.motion.covariance)
            assert reader["array"](*plain[6]) == pytest.approx(fact.path, abs=1e-6)
    assert capsys.readouterr().out.count(" saw ") == accepted > 0
