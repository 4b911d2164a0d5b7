import json
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from markerless_slam.cli import replay
from markerless_slam.cli.main import main
from markerless_slam.results import publish
from markerless_slam.team.journal import read_journal

QUICK = "--duration", "0.5", "--without", "markerless,tags,places,submaps"
SQUARE = "".join(f"EDGE_SE2 {n} {(n + 1) % 4} 1 0 1.5708 100 0 0 100 0 100\n" for n in range(4))


def run(*arguments):
    return main([str(each) for each in arguments])


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def full_disk(room):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def earlier(replayed, tmp_path):
    (shutil.copytree(replayed, tmp_path / "out") / "notes.txt").write_text("mine")
    return tmp_path / "out"


@pytest.fixture(params=["replay", "solve", "demo"])
def forced(request, mission, earlier, tmp_path, monkeypatch):
    """Return the arguments of a command that writes over `earlier`. The demo is cut down to a moment of a mission."""
    (tmp_path / "square.g2o").write_text(SQUARE)
    if request.param == "demo":
        whole = replay.replay_into
        monkeypatch.setattr("markerless_slam.cli.demo.simulate", lambda *_: mission)
        monkeypatch.setattr(replay, "replay_into", lambda *given, **_: whole(*given[:2], QUICK[3].split(","), 0.0, 0.5))
    inputs = {"replay": [mission, *QUICK], "solve": [tmp_path / "square.g2o"], "demo": []}
    return request.param, *inputs[request.param], "--out", earlier, "--force"


def without_unfinished(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith("unfinished-run/")}


def test_a_full_disk_or_ctrl_c_leaves_earlier_results_whole(forced, earlier, capsys, monkeypatch):
    before = contents(earlier)
    for room in 30_000, 1_000_000:  # too little for a journal, and for the report
        with full_disk(room):
            assert run(*forced) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert f"{earlier}" in line
        assert "cannot be written" in line
        assert without_unfinished(earlier) == before

    write = publish.write_exports
    monkeypatch.setattr(publish, "write_exports", lambda *given: (write(*given), signal.raise_signal(signal.SIGINT)))
    assert run(*forced) == 130
    assert without_unfinished(earlier) == before
    if forced[0] != "solve":
        assert read_journal(earlier / "unfinished-run" / "scout" / "journal.db")[1]


def test_ctrl_c_in_the_midst_of_the_exchange_waits_for_its_end(mission, earlier, tmp_path, monkeypatch):
    assert run("replay", mission, *QUICK, "--out", tmp_path / "fresh") == 0
    move = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), move(*paths)))
    assert run("replay", mission, *QUICK, "--out", earlier, "--force") == 130
    found, fresh = contents(earlier), contents(tmp_path / "fresh")
    assert found.keys() == {*fresh, "notes.txt"}
    assert all(found[name] == fresh[name] for name in fresh if name.endswith((".tum", ".db", ".g2o")))


def test_force_leaves_nothing_of_another_run_but_solve_spares_journals(mission, earlier, tmp_path):
    before = contents(earlier)
    assert run("solve", earlier, "--out", earlier, "--force") == 0
    assert all(contents(earlier)[name] == before[name] for name in ("map.ply", "scout/odometry.tum"))

    (tmp_path / "square.g2o").write_text(SQUARE)
    (earlier / "mine").mkdir()
    (earlier / "mine" / "final.tum").write_text("mine")
    assert run("solve", tmp_path / "square.g2o", "--out", earlier, "--force") == 0
    (solved,) = json.loads((earlier / "summary.json").read_text())["robots"]
    assert {name for name in contents(earlier) if "/" in name or name.endswith((".ply", ".tif"))} == {
        *(f"{solved}/{kind}.tum" for kind in ("online", "final")),
        *(f"{rover}/journal.db" for rover in ("scout", "porter")),
        "mine/final.tum",
    }
    assert run("replay", mission, *QUICK, "--out", earlier, "--force") == 0
    assert {path.name for path in earlier.iterdir() if path.is_dir()} == {"scout", "porter", "mine"}


def test_a_replay_compares_both_arms_and_records_its_view_beside_the_results(mission, tmp_path, capsys):
    pytest.importorskip("rerun")
    options = "--duration", 0.7, "--without", "places,submaps", "--compare", "--view", tmp_path / "out" / "map.rrd"
    assert run("replay", mission, *options, "--out", tmp_path / "out") == 0
    assert "tags + markerless" in capsys.readouterr().out
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["robots"]["scout"]["sightings"] > summary["without_markerless"]["robots"]["scout"]["sightings"] > 0
    assert (tmp_path / "out" / "map.rrd").stat().st_size > 10_000
