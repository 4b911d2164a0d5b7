import json
import shutil

import numpy as np
import pytest
import trimesh
from helpers import command

from markerless_slam.cli.main import main
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.recording import read_tum
from markerless_slam.team.journal import Journal, read_journal


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_lone_rover_finds_itself_in_the_teams_map_by_places_and_extends_it(mission, replayed, tmp_path):
    (team := tmp_path / "team.yaml").write_text("types: {rover: }\nmembers: {scout: {type: rover}}")
    before, out = contents(replayed), tmp_path / "out"
    command(
        "replay", mission / "scout", "--team", team, "--start", 6.5, "--duration", 3, "--map", replayed, "--out", out
    )
    assert contents(replayed) == before
    assert [path.name for path in out.iterdir() if path.is_dir()] == ["scout"]
    truth = read_tum(mission / "truth" / "scout.tum")
    for kind in "online", "final":
        track = read_tum(out / "scout" / f"{kind}.tum")
        assert 3 < len(track) <= 16
        assert np.linalg.norm(track.positions - truth.positions_at(track.stamps), axis=1).max() < 0.1
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["earlier_missions"], summary["warnings"]) == (1, [])
    assert len((out / "sightings.csv").read_text().splitlines()) == 1
    assert len(trimesh.load(out / "map.ply").vertices) >= 0.99 * len(trimesh.load(replayed / "map.ply").vertices)

    old, new = (
        {(r.run, r.sequence) for r in read_journal(each / "scout" / "journal.db")[1]} for each in (replayed, out)
    )
    assert old < new
    command("solve", out, "--out", tmp_path / "solved")
    solved, final = (read_tum(each / "scout" / "final.tum").rows for each in (tmp_path / "solved", out))
    assert solved == pytest.approx(final, abs=1e-3, rel=0)


def test_the_map_has_no_ghosts_where_the_rovers_truly_drove(mission, replayed):
    points = np.array(trimesh.load(replayed / "map.ply").vertices)
    for rover in "scout", "porter":
        for position in read_tum(mission / "truth" / f"{rover}.tum").positions:
            offsets = points - position
            assert ((np.hypot(*offsets[:, :2].T) < 0.6) & (offsets[:, 2] > 0.25)).sum() < 5


@pytest.mark.parametrize("verb", ["replay", "run"])
def test_what_is_no_map_is_refused_in_one_line_and_a_map_is_never_written_over(
    mission, replayed, tmp_path, capfd, verb
):
    def refusal(saved, out):
        start = [mission] if verb == "replay" else ["scout", "--team", mission / "team.yaml"]
        assert main([verb, *map(str, [*start, "--map", saved, "--out", out, "--force"])]) == 2
        (line,) = capfd.readouterr().err.splitlines()
        return line

    folder = shutil.copytree(replayed, tmp_path / "result")
    before = contents(folder)
    Journal(tmp_path / "blank" / "a" / "journal.db", Team.of_robots(["a"])).close()
    (tmp_path / "noise").mkdir()
    (tmp_path / "noise" / "journal.db").write_bytes(b"noise" * 100)
    for name in tmp_path / "missing", tmp_path / "blank", tmp_path / "noise", mission:
        assert str(name) in refusal(name, folder)
    for saved in folder, folder / "scout":
        assert "never written over" in refusal(saved, folder)
    assert contents(folder) == before
