"""The filter and its sensors, on corners with known noise."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import mul

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import BODY_R_OPTICAL, UP, angle, from_xyz_rpy, length
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Step
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.sim import driving
from markerless_slam.sim.corners import SyntheticCorners, blank_frames_and_readings
from markerless_slam.sim.scenario import RoverPlan, Scenario, Waypoint
from markerless_slam.sim.terrain import Terrain

BODY_T_IMU = from_xyz_rpy((0.1, 0, 0.4), (np.pi, 0, 1.0))
START, END = 2.0, 36.0  # the rover is under way at the start, and stands from about 20 s to 30 s
PLAN = RoverPlan([Waypoint(0, 0), Waypoint(8, 1), Waypoint(12, 7, wait=12), Waypoint(12, 20)])


@pytest.fixture(scope="module")
def drive():
    rng = np.random.default_rng(3)
    return driving.drive(PLAN, Scenario(END, {"scout": PLAN}, speed=0.8), Terrain(rng), rng)


def at(drive, stamp):
    return drive.world_T_body(round(stamp * driving.RATE))


def head(index):
    return from_xyz_rpy((0.3, 0.1, 1), (0, 0.2, 0.5 * np.sin(index / 400))) * Pose3(BODY_R_OPTICAL, np.zeros(3))


def fuse(drive, edit=lambda each: each, blind=(0, 0), end=END, seed=0, moved=lambda stamp: Pose3()):
    """Return the steps, and the poses by stamp. `edit` changes or drops readings; `moved` displaces the camera."""
    rng = np.random.default_rng(seed)

    def world_T_camera(frame):
        pose = at(drive, frame.stamp) * frame.body_T_camera * moved(frame.stamp)
        return None if blind[0] < frame.stamp < blind[1] else pose

    odometry, results = Odometry(ImuNoise(), lambda: SyntheticCorners(world_T_camera, rng)), []
    indices = range(round(START * driving.RATE), round(end * driving.RATE) + 1, 40)
    for each in blank_frames_and_readings(drive, indices, head, BODY_T_IMU, rng):
        if isinstance(each, StereoFrame):
            results += odometry.track(each)
        elif each := edit(each):
            (odometry.add_imu if isinstance(each, Imu) else odometry.add_wheels)(each)
    results += odometry.finish()
    return [r for r in results if isinstance(r, Step)], {r.stamp: r for r in results if isinstance(r, LocalPose)}


def without(*kinds, since=0.0, until=np.inf):
    return lambda each: None if isinstance(each, kinds) and since <= each.stamp < until else each


def error(drive, poses, start, end):
    estimated = poses[start].odom_T_body.pose.between(poses[end].odom_T_body.pose)
    return estimated.between(at(drive, start).between(at(drive, end)))


def surprises(drive, steps):
    return [step.motion.mahalanobis_squared(at(drive, step.start).between(at(drive, step.stamp))) for step in steps[1:]]


@pytest.mark.parametrize(
    "edit",
    [without(), without(Wheels), without(Imu), without(Imu, Wheels), without(Imu, until=9), without(Imu, since=9)],
)
def test_steps_chain_and_lie_within_their_covariance_with_any_sensors(drive, edit):
    steps, poses = fuse(drive, edit, end=20)
    assert [step.start for step in steps[1:]] == [step.stamp for step in steps[:-1]]
    assert steps[-1].stamp == 20
    assert 0.2 < np.mean(surprises(drive, steps)) < 9  # steps allow for errors of calibration, and here are none
    assert length(error(drive, poses, 12, 20)) < 0.03


def test_steps_follow_a_camera_that_points_askew_while_poses_follow_the_body(drive):
    askew = from_xyz_rpy((0, 0, 0), (0.006, 0.008, 0))
    steps, poses = fuse(drive, moved=lambda stamp: askew)
    late = [step for step in steps if step.start > START + 8]
    first, last = (head(round(stamp * driving.RATE)) for stamp in (late[0].start, late[-1].stamp))
    chained = reduce(mul, (step.motion.pose for step in late))
    true = (at(drive, late[0].start) * first * askew).between(at(drive, late[-1].stamp) * last * askew)
    assert length(first.between(chained * last).between(true)) < 0.002 * length(true)
    assert length(error(drive, poses, late[0].start, late[-1].stamp)) < 0.004 * length(true)


def test_the_covariance_of_position_matches_its_errors(drive):
    scores = []
    for seed in range(6):
        poses = fuse(drive, without(Imu, Wheels), end=20, seed=seed)[1]
        for pose in poses.values():
            if pose.stamp > pose.submap:
                off = error(drive, poses, pose.submap, pose.stamp).translation()
                scores.append(off @ np.linalg.solve(pose.odom_T_body.covariance[3:, 3:], off) / 3)
    assert 1 / 1.7 < np.mean(scores) < 1.7


def test_roll_and_pitch_are_absolute_after_a_start_in_motion_and_across_frame_switches(drive):
    steps, poses = fuse(drive)
    assert len({pose.submap for pose in poses.values()}) >= 3
    tilts = [np.linalg.norm(step.up - at(drive, step.stamp).rotation().unrotate(UP)) for step in steps]
    assert all(tilt < 4 * step.tilt_sigma for tilt, step in zip(tilts, steps, strict=True))
    assert tilts[-1] < 0.005
    jumps = [length(a.odom_T_body.pose.between(b.odom_T_body.pose)) for a, b in pairwise(poses.values())]
    assert max(jumps) < 0.2  # it drives 0.16 m between frames


def test_a_first_reading_far_from_gravity_does_not_pass_for_a_bias(drive):
    def jolted(each):
        is_first = isinstance(each, Imu) and each.stamp == START
        return replace(each, acceleration=each.acceleration + np.array([1.5, 0, 0])) if is_first else each

    step = fuse(drive, jolted, end=9)[0][-1]
    assert np.linalg.norm(step.up - at(drive, 9).rotation().unrotate(UP)) < min(3 * step.tilt_sigma, 0.02)


@pytest.mark.parametrize(("edit", "metres"), [(without(), 0.1), (without(Wheels), 0.15), (without(Imu), 0.6)])
def test_a_blind_spell_is_bridged_with_a_covariance_that_says_so(drive, edit, metres):
    steps, poses = fuse(drive, edit, blind=(12, 16), end=20)
    assert length(error(drive, poses, 12, 17)) < metres
    assert "vision" not in poses[15].sensors
    assert "vision" in poses[17].sensors
    assert max(surprises(drive, steps)) < 25
    spreads = {step.stamp: np.trace(step.motion.covariance[3:, 3:]) / length(step.motion.pose) for step in steps[4:]}
    assert 13 < max(spreads, key=spreads.get) < 18


def test_the_frame_switches_sooner_without_vision(drive):
    seeing, blind = (fuse(drive, without(Imu), blind=span, end=20)[1].values() for span in ((0, 0), (5, 20)))
    assert len({pose.submap for pose in blind}) > 2 * len({pose.submap for pose in seeing})


def test_wheels_that_spin_in_the_dark_are_not_believed(drive):
    def spinning(each):
        return replace(each, velocity=3 * each.velocity) if isinstance(each, Wheels) and 13 < each.stamp < 15 else each

    assert length(error(drive, fuse(drive, spinning, blind=(12, 16), end=17)[1], 12, 17)) < 0.1


@pytest.mark.parametrize("edit", [without(), without(Wheels)])
def test_a_robot_that_stands_in_the_dark_stays_put_and_notices_driving_off(drive, edit):
    assert length(at(drive, 23).between(at(drive, 29))) < 1e-6 < 2 < length(at(drive, 30).between(at(drive, END)))
    poses = fuse(drive, edit, blind=(24, np.inf))[1]
    standing = error(drive, poses, 24, 29)
    assert length(standing) < 0.004
    assert angle(standing) < 0.0005
    assert length(error(drive, poses, 29, 35)) < 0.3


def glide(metres_at, is_blind, stamps):
    """Return the poses of a robot without wheels that slides along a perfectly smooth floor."""
    rng, results = np.random.default_rng(0), []

    def world_T_camera(frame):
        return None if is_blind(frame.stamp) else from_xyz_rpy((metres_at(frame.stamp), 0, 0)) * head(0)

    odometry = Odometry(ImuNoise(), lambda: SyntheticCorners(world_T_camera, rng))
    for tick in range(round(100 * stamps[-1]) + 1):
        stamp = tick / 100
        push = np.diff([metres_at(stamp + lead) for lead in (-0.01, 0, 0.01)], 2)[0] * 1e4
        odometry.add_imu(Imu(stamp, rng.normal(0, 1e-3, 3), rng.normal((push, 0, 9.81), 0.01), Pose3()))
        if np.isclose(stamps, stamp).any():
            results += odometry.track(StereoFrame(stamp, Camera.centred(640, 480, 500), 0.2, head(0), None, None))
    return [each for each in results + odometry.finish() if isinstance(each, Step)]


@pytest.mark.parametrize(
    ("metres_at", "is_blind", "stamps"),
    [
        (lambda stamp: stamp, lambda stamp: stamp < 3, np.arange(0, 6, 0.2)),
        (lambda stamp: 0.025 * max(stamp - 6, 0) ** 2, lambda stamp: stamp > 5, np.arange(0, 14, 0.2)),
        (
            lambda stamp: 2 - 2 * np.cos(np.pi * np.clip(stamp / 8 - 0.6, 0, 1)),
            lambda stamp: stamp > 5,
            [*np.arange(0, 4.5, 0.2), 15],
        ),
    ],
    ids=["a blind start in motion", "a gentle start in the dark", "a drive between two frames"],
)
def test_motion_in_the_dark_is_not_taken_for_rest(metres_at, is_blind, stamps):
    steps = glide(metres_at, is_blind, stamps)
    off = abs(sum(step.motion.pose.x() for step in steps) - metres_at(stamps[-1]))
    assert off < 3 * sum(np.sqrt(step.motion.covariance[3, 3]) for step in steps)


def test_the_path_through_a_black_start_is_mended_once_vision_gives_the_speed():
    steps = glide(lambda stamp: stamp, lambda stamp: stamp < 0.5, np.arange(0, 2, 0.1))
    assert sum(len(step.path) for step in steps) > 10
    for step in steps:
        assert np.allclose(step.path[:, 1], step.path[:, 0], atol=0.03)


def test_a_view_that_slides_for_a_moment_is_overruled(drive):
    def sliding(stamp):
        return from_xyz_rpy((np.clip(stamp - 14, 0, 0.4), 0, 0))

    assert length(error(drive, fuse(drive, moved=sliding, end=17)[1], 13, 17)) < 0.03


def test_a_gyroscope_that_overcounts_is_calibrated_before_the_dark(drive):
    def overcounting(each):
        return replace(each, angular_velocity=1.01 * each.angular_velocity) if isinstance(each, Imu) else each

    poses = fuse(drive, overcounting, blind=(24, np.inf))[1]
    turn = angle(at(drive, 29).between(at(drive, END)))
    assert angle(error(drive, poses, 29, END)) < 0.005 * turn


def test_a_tilt_that_the_gyroscope_got_wrong_after_a_dark_spell_is_put_right(drive):
    def knocked(each):
        if isinstance(each, Imu) and 15.0 < each.stamp < 15.5:
            false_roll = np.array([0.5 - 0.5 * np.cos(4 * np.pi * each.stamp), 0, 0])
            return replace(each, angular_velocity=each.angular_velocity + false_roll)
        return each

    steps, poses = fuse(drive, knocked, blind=(13, 14.5), end=22)
    assert all("vision" in pose.sensors for stamp, pose in poses.items() if stamp > 14.7)
    assert np.linalg.norm(steps[-1].up - at(drive, 22).rotation().unrotate(UP)) < 3 * steps[-1].tilt_sigma < 0.1


def test_vision_prevails_over_an_imu_with_wrong_axes(drive):
    def turned(each):
        return replace(each, body_T_imu=from_xyz_rpy((0, 0, 0), (0, 0, 1))) if isinstance(each, Imu) else each

    poses = fuse(drive, turned, end=22)[1]
    truth = at(drive, 14).between(at(drive, 22))
    assert close(poses[14].odom_T_body.pose.between(poses[22].odom_T_body.pose), truth, 0.3, 0.1)
