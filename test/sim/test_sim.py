import os

import gtsam
import numpy as np
import pytest
from helpers import close, command, real_data
from rosbags.highlevel import AnyReader

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import GRAVITY, angle, length
from markerless_slam.recordings.recording import read_tum
from markerless_slam.sim import driving
from markerless_slam.sim.cad import Cad
from markerless_slam.sim.mission import _in_processes
from markerless_slam.sim.scenario import Scenario
from markerless_slam.sim.world import World


def test_a_perfect_imu_integrates_to_the_true_drive(world, monkeypatch):
    for sensor in ("GYROSCOPE", "ACCELEROMETER"):
        for error in ("DENSITY", "STABILITY", "TURN_ON"):
            monkeypatch.setattr(driving, f"{sensor}_{error}", 0.0)
    drive, first, last = world.rovers["scout"].drive, 2400, 3200
    rates, forces = driving.imu_readings(drive, np.zeros(3), np.random.default_rng(0))
    sums = gtsam.PreintegratedImuMeasurements(gtsam.PreintegrationParams.MakeSharedU(GRAVITY))
    for index in range(first, last):
        sums.integrateMeasurement(forces[index], rates[index : index + 2].mean(0), 1 / driving.RATE)
    velocity = (drive.positions[first + 1] - drive.positions[first - 1]) * driving.RATE / 2
    end = sums.predict(gtsam.NavState(drive.world_T_body(first), velocity), gtsam.imuBias.ConstantBias())
    assert close(end.pose(), drive.world_T_body(last), 0.01, 1e-4)


@pytest.mark.parametrize(("name", "most_pairs"), [("demo", 500), ("etna1", 2500), ("etna2", 1000)])
def test_built_in_scenarios_keep_their_size_and_nobody_collides(name, most_pairs):
    scenario = Scenario.load(name)
    assert scenario.seconds * scenario.rate <= most_pairs
    first, second = (rover.drive.positions for rover in World(scenario, 0).rovers.values())
    assert np.linalg.norm(first - second, axis=1).min() > 1.0
    assert np.linalg.norm(np.vstack([first, second]), axis=1).min() > 2.8


def test_a_mission_is_standard_bags_with_truth_in_a_level_frame(mission):
    with AnyReader([mission / "porter"]) as bag:
        topics = {name: (info.msgtype, info.msgcount) for name, info in bag.topics.items()}
    assert topics["/porter/right/image_raw/compressed"] == ("sensor_msgs/msg/CompressedImage", 60)
    assert topics["/porter/imu"][1] > 2300
    lander = read_tum(mission / "truth" / "lander.tum")
    assert (len(lander), len(read_tum(mission / "truth" / "scout.tum"))) == (1, 60)
    assert (length(lander.at(0)), angle(lander.at(0))) == pytest.approx((0, 0.05), abs=1e-3)


def test_a_second_simulation_comes_from_the_cache(mission, tmp_path):
    command("simulate", mission.parent / "meeting.yaml", "--seed", 7, "--out", tmp_path)
    first, second = ((folder / "scout" / "scout.db3").stat() for folder in (mission, tmp_path))
    assert first.st_mtime_ns == second.st_mtime_ns


@pytest.mark.parametrize(("name", "size"), [("jackal", (0.51, 0.43, 0.26)), ("husky", (0.99, 0.69, 0.40))])
def test_real_urdfs_have_their_published_size(name, size):
    path = real_data("robots") / name / f"{name}_description" / "urdf" / f"{name}.urdf"
    assert Cad(path).rigid.size == pytest.approx(size, abs=0.015)


def test_a_worker_that_dies_ends_the_render():
    with pytest.raises(InputError, match="a rendering process died"):
        _in_processes(os._exit, [(1,)])
