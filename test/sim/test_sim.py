import os
from argparse import Namespace
from itertools import combinations

import gtsam
import numpy as np
import pytest
from helpers import close, command, real_data
from rosbags.highlevel import AnyReader

from markerless_slam.cli import simulate
from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import GRAVITY, angle, length
from markerless_slam.recordings.recording import read_tum
from markerless_slam.sim import driving
from markerless_slam.sim.bag_writer import frame_indices
from markerless_slam.sim.cad import Cad
from markerless_slam.sim.imaging import dusty_lens, through_dust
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


@pytest.mark.parametrize("name", ["demo", "etna1", "etna2", "sun", "dust", "bare", "five", "no_lander"])
def test_built_in_scenarios_keep_their_size_and_nobody_collides(name):
    scenario = Scenario.load(name)
    assert scenario.seconds * scenario.rate <= {"etna1": 2500, "etna2": 1000}.get(name, 500)
    paths = [rover.drive.positions for rover in World(scenario, 0).rovers.values()]
    assert min(np.linalg.norm(first - second, axis=1).min() for first, second in combinations(paths, 2)) > 1.0
    assert not scenario.lander or np.linalg.norm(np.vstack(paths), axis=1).min() > 2.8


@pytest.mark.parametrize("name", ["etna1", "etna2"])
def test_on_etna_one_rover_has_the_other_in_view_beyond_35_metres(name):
    world = World(Scenario.load(name), 0)
    porter = world.rovers["porter"].drive.positions
    seen = np.array([world.world_T_camera("scout", "left", i).transformTo(porter[i]) for i in frame_indices(world)])
    assert np.linalg.norm(seen[np.abs(seen[:, 0]) < 0.6 * seen[:, 2]], axis=1).max() > 35


def test_without_a_lander_the_first_rovers_start_is_the_frame():
    world = World(Scenario.load("no_lander"), 0)
    start = world.team_T_world * world.rovers["scout"].drive.world_T_body(0)
    assert (list(world.team.members), world.team.reference) == (["scout", "porter"], "scout")
    assert (length(start), start.rotation().yaw()) == pytest.approx((0, 0), abs=1e-9)


def test_dust_stops_its_share_of_the_light_and_scatters_half_of_that():
    stopped = dusty_lens(np.random.default_rng(0), 160, 120, 0.1)
    assert stopped.mean() == pytest.approx(0.1, abs=0.015)
    assert through_dust(np.ones((120, 160, 3), np.float32), stopped) == pytest.approx(1 - stopped / 2, abs=1e-5)


def test_bare_ground_shows_no_grain_and_other_ground_does():
    world, camera = World(Scenario.load("bare"), 0), Camera.centred(64, 48, 50)
    inside, outside = (
        world.scene(0).render(camera, look_at(np.array([x, 4.0, 2.0]), np.array([x, 4.5, 0.0])))[0] for x in (15, 26)
    )
    assert 20 * np.abs(np.diff(inside, 2, axis=1)).mean() < np.abs(np.diff(outside, 2, axis=1)).mean()


def test_a_forced_simulation_refuses_to_mix_with_other_bags(mission, tmp_path):
    (tmp_path / "third").mkdir()
    (tmp_path / "third" / "metadata.yaml").touch()
    arguments = Namespace(scenario=str(mission.parent / "meeting.yaml"), seed=7, out=tmp_path, force=True)
    with pytest.raises(InputError, match="third: is a bag"):
        simulate.run(arguments)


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
