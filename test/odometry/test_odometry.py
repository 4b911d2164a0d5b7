from itertools import pairwise

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import BODY_R_OPTICAL, UP, UncertainPose, from_xyz_rpy, isotropic, length
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Step
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.odometry.visual import VisualOdometry
from markerless_slam.sim import driving

BODY_T_CAMERA = Pose3(BODY_R_OPTICAL, np.array([0.3, 0.1, 1.0]))
BODY_T_IMU = from_xyz_rpy((0.1, 0, 0.4), (np.pi, 0, 1.0))
EVERY, FIRST, LAST = 40, 1000, 9000  # the rover is under way at the first sample


def fuse(drive, monkeypatch, imu_from=FIRST, wheels=True, blind=range(0), vision_sigmas=(0.001, 0.003)):
    """Run odometry on a drive, with noisy true motions in place of what the images would give."""
    rng = np.random.default_rng(0)

    def track(_, frame, expected):
        index = round(frame.stamp * driving.RATE)
        before, after = (drive.world_T_body(i) * BODY_T_CAMERA for i in (index - EVERY, index))
        noisy = before.between(after) * Pose3.Expmap(rng.normal(size=6) * np.repeat(vision_sigmas, 3))
        return None if index in blind else UncertainPose(noisy, isotropic(*vision_sigmas))

    monkeypatch.setattr(VisualOdometry, "track", track)
    rates, forces = driving.imu_readings(drive, BODY_T_IMU.translation(), rng)
    speeds, turns = driving.wheel_readings(drive, rng)
    odometry, results, into_imu = Odometry(ImuNoise()), [], BODY_T_IMU.rotation().unrotate
    for index in range(FIRST, LAST + 1):
        stamp = index / driving.RATE
        if index >= imu_from:
            odometry.add_imu(Imu(stamp, into_imu(rates[index]), into_imu(forces[index]), BODY_T_IMU))
        if wheels and index % 10 == 0:
            odometry.add_wheels(Wheels(stamp, turns[index] * UP, np.array([speeds[index], 0, 0])))
        if index % EVERY == 0:
            results += odometry.track(StereoFrame(stamp, Camera.centred(640, 480, 500), 0.2, BODY_T_CAMERA, None, None))
    results += odometry.finish()
    return [r for r in results if isinstance(r, Step)], [r for r in results if isinstance(r, LocalPose)]


def true_motion(drive, start, end):
    return drive.world_T_body(round(start * driving.RATE)).between(drive.world_T_body(round(end * driving.RATE)))


@pytest.fixture
def drive(world):
    return world.rovers["scout"].drive


@pytest.mark.parametrize("settings", [{}, {"wheels": False}, {"imu_from": LAST + 1}, {"imu_from": 3010}])
def test_steps_chain_and_lie_within_their_covariance(drive, monkeypatch, settings):
    steps, _ = fuse(drive, monkeypatch, **settings)
    assert [step.start for step in steps[1:]] == [step.stamp for step in steps[:-1]]
    assert steps[-1].stamp == LAST / driving.RATE
    distances = [step.motion.mahalanobis_squared(true_motion(drive, step.start, step.stamp)) for step in steps[1:]]
    assert 0.5 < np.mean(distances) < 9


def test_roll_and_pitch_stay_absolute_across_frame_switches(drive, monkeypatch):
    steps, poses = fuse(drive, monkeypatch)
    assert len({pose.submap for pose in poses}) >= 3
    true_up = drive.world_T_body(LAST).rotation().unrotate(UP)
    assert np.linalg.norm(steps[-1].up - true_up) < min(4 * steps[-1].tilt_sigma, 0.006)
    jumps = [length(a.odom_T_body.pose.between(b.odom_T_body.pose)) for a, b in pairwise(poses)]
    assert max(jumps) < 0.15  # it drives 0.1 m between frames


def test_the_frame_switches_sooner_when_vision_is_poor(drive, monkeypatch):
    sharp, poor = (fuse(drive, monkeypatch, wheels=False, vision_sigmas=(0.001, metres))[1] for metres in (0.001, 0.03))
    assert len({pose.submap for pose in poor}) > 2 * len({pose.submap for pose in sharp})


def test_imu_and_wheels_bridge_three_blind_seconds(drive, monkeypatch):
    _, poses = fuse(drive, monkeypatch, blind=range(6000, 6600))
    before, after = (next(pose.odom_T_body.pose for pose in poses if pose.stamp == stamp) for stamp in (29.8, 33.0))
    assert close(before.between(after), true_motion(drive, 29.8, 33.0), 0.1, 0.01)


def test_vision_measures_a_rendered_motion_and_admits_a_blank_image(photograph):
    first = look_at(np.array([10.0, 10, 1.2]), np.array([14.0, 11, 0]))
    motion = from_xyz_rpy((0.02, -0.02, 0.12), (0.01, 0.04, 0))
    vision, frame = VisualOdometry(), photograph(first)
    assert vision.track(frame, Pose3()) is None
    assert close(vision.track(photograph(first * motion), Pose3()).pose, motion, 0.004, 0.001)
    blank = np.full((480, 640), 90, np.uint8)
    assert vision.track(StereoFrame(1.0, frame.camera, 0.2, Pose3(), lambda: blank, lambda: blank), Pose3()) is None
