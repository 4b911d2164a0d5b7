"""The parts of a live robot that need no ROS."""

import math
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, steps_along

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import GivenPose, LocalPose
from markerless_slam.core.records import Run, Step
from markerless_slam.core.team_file import Team
from markerless_slam.odometry.given import GivenOdometry
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.placing import Placer
from markerless_slam.robot.restarts import Restarts
from markerless_slam.robot.terrain import BLOCKED, UNKNOWN, drivable
from markerless_slam.robot.viewer import Viewer
from markerless_slam.team.journal import Journal
from markerless_slam.team.saved_map import SavedMap

TEAM = Team.of_robots(["scout"])
CURVE = [Pose3.Expmap(np.array([0, 0, 0.2, 1.0, 0, 0]) * second) for second in range(8)]


def test_the_grid_blocks_steep_slopes_and_steps_but_not_gentle_ones():
    x, y = np.mgrid[0:12:0.05, 0:3:0.05].reshape(2, -1) + 0.01
    rock = 0.35 * (np.hypot(x - 1.5, y - 1.5) < 0.2)
    z = rock + np.clip(x - 3, 0, 3) * math.tan(math.radians(12)) + np.clip(x - 6, 0, 3) * math.tan(math.radians(35))
    points = np.column_stack([x, y, z + np.random.default_rng(0).normal(0, 0.005, len(x))])
    grid = drivable(points[(x < 10) | (x > 11)] + (-20, 5, 3), 0.1, math.radians(25), 0.2)

    def cost(x, y):
        column, row = ((np.array([x - 20, y + 5]) - grid.corner) / grid.resolution).astype(int)
        return grid.costs[row, column]

    assert 0 <= cost(0.55, 0.55) < 20 < cost(4.55, 1.55) < 70
    assert (cost(1.35, 1.55), cost(7.55, 1.55), cost(10.55, 1.55)) == (BLOCKED, BLOCKED, UNKNOWN)


def test_given_odometry_is_read_at_each_frames_stamp():
    odometry, camera, results = GivenOdometry(), Camera.centred(64, 48, 50.0), []
    for second, pose in enumerate(CURVE):
        results += odometry.add(GivenPose(float(second), pose))
        results += odometry.add(StereoFrame(second + 0.5, camera, 0.2, Pose3(), None, None))
    steps, end = [each for each in [*results, *odometry.finish()] if isinstance(each, Step)], Pose3()
    for step in steps:
        end *= step.motion.pose
    assert close(end, CURVE[6], 1e-6, 1e-6)
    assert [each.stamp for each in results if isinstance(each, LocalPose)] == [0.5 + second for second in range(7)]
    assert {step.tilt_sigma for step in steps} == {None}  # it is planar


def test_a_respawned_graph_takes_each_step_once_and_keeps_its_frames(tmp_path):
    steps, path, placer = steps_along(CURVE), tmp_path / "journal.db", Placer()

    def drive(runs, placer, count):
        exact = UncertainPose(Pose3(), isotropic(1e-3, 1e-3))
        for step, pose in zip(steps[:count], CURVE, strict=False):
            runs.handle(step)
            drifted = UncertainPose(from_xyz_rpy((0.1 * step.stamp, 0, 0)) * pose, exact.covariance)
            local = LocalPose(step.stamp, drifted, np.zeros(6), step.stamp, exact, 0.0, Pose3())
            placer.place(runs.back_end.graph, runs.back_end.run, local)
        return placer.placement

    with closing(Restarts(TEAM, "scout", path, None, resume=False)) as runs:
        before = drive(runs, placer, 4)
    assert close(before.map_T_odom * before.odom_T_body, CURVE[3], 1e-3, 1e-3)
    with closing(Restarts(TEAM, "scout", path, None, resume=True)) as runs:
        after = drive(runs, Placer(before), 8)  # DDS gives it the old steps again
        track = runs.back_end.graph.trajectory("scout")
    assert list(track.stamps) == list(range(8))
    assert close(track.at(7.0), CURVE[7], 1e-3, 1e-3)
    assert close(after.team_T_map * after.map_T_odom * after.odom_T_body, CURVE[7], 1e-3, 1e-3)
    assert close(after.map_T_odom * after.odom_T_body, CURVE[7], 0.11, 1e-3)


def test_the_viewer_records_the_members_edges_and_clouds(replayed, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # so that the viewer's own is taken back
    if not find_spec("rerun"):
        pytest.skip("rerun-sdk is not installed; `make test` installs it")
    saved = SavedMap.load(replayed)
    with closing(Journal(tmp_path / "journal.db", saved.team)) as journal:
        for record in saved.records:
            journal.add_record(record)
        for blob in saved.blobs():
            journal.add_blob(blob)
    with closing(Journal(tmp_path / "journal.db", saved.team, resume=True)) as journal:
        Viewer(str(file := tmp_path / "map.rrd")).show(BackEnd(saved.team, Run("base", "x"), journal), is_last=True)
    assert not import_module("rerun_bindings").analytics_allowed()
    listed = subprocess.check_output([sys.executable, "-m", "rerun", "rrd", "print", file], text=True)
    for entity in "members/porter/mesh", "uncertainty/scout", "edges/markerless", "map/":
        assert f"/team/{entity}" in listed
    with pytest.raises(InputError, match="a new one"):
        Viewer(str(file))
