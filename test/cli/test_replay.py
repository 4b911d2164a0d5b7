import csv
import json
import signal
import subprocess
import time

import gtsam
import numpy as np
import pytest
import trimesh
from helpers import COMMAND, close, command, real_data
from scipy.spatial.transform import Rotation

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_row
from markerless_slam.recordings.recording import read_tum
from markerless_slam.team.journal import read_journal

ROVERS = "scout", "porter"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def aligned_rmse(estimated, true):
    estimated, true = estimated - estimated.mean(0), true - true.mean(0)
    return Rotation.align_vectors(true, estimated)[1] / np.sqrt(len(true))


def test_both_rovers_are_placed_in_the_landers_frame_and_scored_truly(mission, replayed):
    for rover in ROVERS:
        truth = np.loadtxt(mission / "truth" / f"{rover}.tum")
        for kind, limit in (("final", 0.1), ("online", 0.2)):
            track = np.loadtxt(replayed / rover / f"{kind}.tum")
            assert len(track) > 40
            assert track[:, 0] == pytest.approx(truth[-len(track) :, 0], abs=1e-5, rel=0)
            rmse = np.sqrt(np.square(track[:, 1:4] - truth[-len(track) :, 1:4]).sum(1).mean())
            assert rmse < limit
            assert summary(replayed)["robots"][rover][f"{kind}_rmse_m"] == pytest.approx(rmse, abs=1e-4)


def test_markerless_sightings_are_right_and_reach_past_the_tags(mission, replayed):
    with (replayed / "sightings.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["accepted"] == "1" and row["target"] in ROVERS]
    truth = {rover: read_tum(mission / "truth" / f"{rover}.tum") for rover in ROVERS}
    reach = {"tag": 0.0, "markerless": 0.0}
    for row in rows:
        true = truth[row["observer"]].at(float(row["stamp"])).between(truth[row["target"]].at(float(row["stamp"])))
        reach[row["source"]] = max(reach[row["source"]], np.linalg.norm(true.translation()))
        if row["source"] == "markerless":
            seen = from_row([float(row[name]) for name in ("x", "y", "z", "qx", "qy", "qz", "qw")])
            assert close(seen, true, 0.25, 0.12)
    assert reach["markerless"] > 1.5 * reach["tag"] > 0


def test_swapped_cameras_are_reported(mission, replayed, tmp_path):
    swapped = "type: rover\n    topics: {left_image: right/image_raw, right_image: left/image_raw}"
    (team := tmp_path / "team.yaml").write_text((mission / "team.yaml").read_text().replace("type: rover", swapped, 1))
    command("replay", mission, "--team", team, "--duration", 3, "--without", "markerless", "--out", tmp_path / "out")
    lost = [warning.split()[0] for warning in summary(tmp_path / "out")["warnings"] if "lost vision" in warning]
    assert lost == ["scout"]
    assert summary(replayed)["warnings"] == []


def test_exports_open_in_other_tools(replayed):
    graph, values = gtsam.readG2o(str(replayed / "graph.g2o"), True)
    assert graph.size() > values.size() > 12
    assert 0 < graph.error(values) < 6 * graph.size()
    cloud = trimesh.load(replayed / "map.ply")
    assert len(cloud.vertices) > 10_000
    assert abs(np.median(cloud.vertices[:, 2])) < 0.6
    report = (replayed / "report.html").read_text()
    assert all(text in report for text in ("Tracks on the map", "markerless sighting", "data:image/jpeg"))
    assert '<script src="' not in report.split("</head>")[1]


def test_a_replay_repeats_exactly_and_never_reads_the_truth(mission, replayed, tmp_path):
    command("replay", mission / "scout", mission / "porter", "--team", mission / "team.yaml", "--out", tmp_path)
    assert summary(tmp_path)["team_rmse_m"] is None
    for name in ("scout/online.tum", "porter/final.tum", "sightings.csv", "graph.g2o"):
        assert (tmp_path / name).read_bytes() == (replayed / name).read_bytes()


def test_one_robots_journal_gives_the_whole_teams_map(replayed, tmp_path):
    command("solve", replayed / "porter" / "journal.db", "--out", tmp_path)
    for rover in ROVERS:
        solved, replay = (np.loadtxt(folder / rover / "final.tum") for folder in (tmp_path, replayed))
        assert solved[:, 1:4] == pytest.approx(replay[:, 1:4], abs=1e-3)


def test_start_and_duration_choose_a_part_and_an_untied_robot_is_called_out(mission, tmp_path):
    result = command(
        "replay", mission, "--start", 5, "--duration", 2, "--without", "markerless,tags", "--out", tmp_path
    )
    stamps = np.loadtxt(tmp_path / "scout" / "odometry.tum")[:, 0] - np.loadtxt(mission / "truth" / "scout.tum")[0, 0]
    assert (stamps[0], stamps[-1]) == pytest.approx((5, 7))
    assert (tmp_path / "scout" / "online.tum").read_text() == ""
    assert "scout was not tied to lander" in result.stdout


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_replay_leaves_a_journal_that_solves(mission, tmp_path, number, status):
    def records_held():
        try:
            return len(read_journal(tmp_path / "cut" / "scout" / "journal.db")[1])
        except InputError:
            return 0

    with subprocess.Popen([*COMMAND, "replay", mission, "--out", tmp_path / "cut"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and records_held() < 14:
            time.sleep(0.02)
        process.send_signal(number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    command("solve", tmp_path / "cut", "--out", tmp_path / "solved")
    assert len(read_tum(tmp_path / "solved" / "scout" / "final.tum")) >= 1


def test_kitti_stays_within_half_a_percent_of_its_path(tmp_path):
    folder = real_data("kitti_raw")
    command("replay", folder, "--out", tmp_path)
    true = np.loadtxt(folder / "poses.txt")[:, [3, 7, 11]]
    path = np.linalg.norm(np.diff(true, axis=0), axis=1).sum()
    assert aligned_rmse(np.loadtxt(tmp_path / "robot" / "final.tum")[:, 1:4], true) < 0.005 * path


def test_euroc_stays_within_three_centimetres(tmp_path):
    folder = real_data("euroc_mh01")
    command("replay", folder, "--out", tmp_path)
    truth = np.loadtxt(folder / "mav0" / "state_groundtruth_estimate0" / "data.csv", delimiter=",")
    track = np.loadtxt(tmp_path / "robot" / "final.tum")
    true = np.column_stack([np.interp(track[:, 0], truth[:, 0] / 1e9, truth[:, axis]) for axis in (1, 2, 3)])
    assert len(track) == 200
    assert aligned_rmse(track[:, 1:4], true) < 0.03
