"""Whether odometry's covariance is honest: its squared errors over its variances (NEES), of which 1 is ideal."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from common import DATA, present
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import (
    BODY_R_OPTICAL,
    UP,
    Array,
    UncertainPose,
    from_xyz_rpy,
    isotropic,
    level_rotation,
)
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.odometry.filter import FRAME, LocalFilter
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.odometry.readings import Readings
from markerless_slam.recordings.euroc import read_truth
from markerless_slam.recordings.recording import read_table
from markerless_slam.sim import driving
from markerless_slam.sim.corners import SyntheticCorners, blank_frames_and_readings
from markerless_slam.sim.scenario import RoverPlan, Scenario, Waypoint
from markerless_slam.sim.terrain import Terrain
from markerless_slam.sim.world import HEAD_ERROR

UNTUNED_SEEDS = range(200, 220)
BODY_T_IMU = from_xyz_rpy((0.1, 0, 0.4), (np.pi, 0, 1.0))
PLAN = RoverPlan([Waypoint(0, 0), Waypoint(8, 1), Waypoint(10, 8, wait=2), Waypoint(0, 14), Waypoint(-9, 9)])
STABLE = np.sqrt(driving.STABILITY_SECONDS)
SIMULATED_NOISE = ImuNoise(
    driving.GYROSCOPE_DENSITY,
    driving.GYROSCOPE_STABILITY / STABLE,
    driving.ACCELEROMETER_DENSITY,
    driving.ACCELEROMETER_STABILITY / STABLE,
)


def nees(run: Iterable[tuple[bool, UncertainPose, Pose3]], body_T_sensor: Pose3, has_imu: bool = True) -> Array:
    """Score poses, each after whether the filter's frame was just switched, and before its truth."""
    scores, world_T_odom = [], Pose3()
    for switched, odom_T_body, truth in run:
        if switched:
            estimated, true = odom_T_body.pose * body_T_sensor, truth * body_T_sensor
            turn = true.rotation() * estimated.rotation().inverse()
            if has_imu:  # only position and heading start afresh
                turn = Rot3.Yaw(2 * np.arctan2(turn.toQuaternion().z(), turn.toQuaternion().w()))
            world_T_odom = Pose3(turn, true.translation() - turn.rotate(estimated.translation()))
            continue
        error = odom_T_body.pose.localCoordinates(world_T_odom.between(truth))
        covariance, up = odom_T_body.covariance, odom_T_body.pose.rotation().unrotate(UP)
        position = error[3:] @ np.linalg.solve(covariance[3:, 3:], error[3:]) / 3
        scores.append((position, (up @ error[:3]) ** 2 / (up @ covariance[:3, :3] @ up)))
    return np.mean(scores, 0)


def simulated(seed: int, unused: tuple[type, ...] = (), is_blind: Callable[[float], bool] = lambda _: False) -> Array:
    rng = np.random.default_rng(seed)
    drive = driving.drive(PLAN, Scenario(45, {"scout": PLAN}, speed=0.8), Terrain(rng), rng)
    pan, askew = driving.pan_angles(drive, {}, 0.5, rng), Pose3(Rot3.Expmap(rng.normal(0, HEAD_ERROR, 3)), np.zeros(3))

    def body_T_camera(index: int) -> Pose3:
        return from_xyz_rpy((0.3, 0, 1), (0, driving.HEAD_TILT, pan[index])) * Pose3(BODY_R_OPTICAL, np.zeros(3))

    def truth(stamp: float) -> Pose3:
        return drive.world_T_body(round(stamp * driving.RATE))

    def world_T_camera(frame: StereoFrame) -> Pose3 | None:
        return None if is_blind(frame.stamp) else truth(frame.stamp) * frame.body_T_camera * error

    has_imu = Imu not in unused
    error = askew if has_imu else Pose3()
    odometry, run = Odometry(SIMULATED_NOISE, lambda: SyntheticCorners(world_T_camera, rng)), []
    for measurement in blank_frames_and_readings(drive, range(1000, 9001, 40), body_T_camera, BODY_T_IMU, rng):
        if isinstance(measurement, StereoFrame):
            pose = odometry.track(measurement)[-1]
            run.append((pose.submap == pose.stamp, pose.odom_T_body, truth(pose.stamp)))
        elif not isinstance(measurement, unused):
            (odometry.add_imu if isinstance(measurement, Imu) else odometry.add_wheels)(measurement)
    return nees(run, Pose3(Rot3(), has_imu * BODY_T_IMU.translation()), has_imu)


def real_imu(seed: int, readings: Array, truth: Trajectory) -> Array:
    """Relative poses come at 10 Hz with 2 mrad and 5 mm of noise, and the frame is switched every 8 s."""
    rng, stamps, sigmas = np.random.default_rng(seed), truth.stamps[seed % 20 :: 20], (0.002, 0.005)
    imu, poses = Readings(), [truth.at(stamp) for stamp in stamps]
    fed = int(np.searchsorted(readings[:, 0], stamps[0]))
    state = LocalFilter(Pose3(level_rotation(readings[fed, 4:]), np.zeros(3)), ImuNoise(), np.zeros(3))
    run = [(True, state.local_T_body, poses[0])]
    for index in range(1, len(stamps)):
        while fed < len(readings) and readings[fed, 0] <= stamps[index]:
            imu.add(readings[fed, 0], readings[fed, 1:4], readings[fed, 4:])
            fed += 1
        durations, values = imu.between(stamps[index - 1], stamps[index])
        state.integrate(durations, values[:, :3], values[:, 3:])
        measured = poses[index - 1].between(poses[index]) * Pose3.Expmap(rng.normal(0, np.repeat(sigmas, 3)))
        state.correct(UncertainPose(measured, isotropic(*sigmas)))
        state.remember(FRAME)
        if switched := index % 80 == 0:
            state.switch_frame()
        run.append((switched, state.local_T_body, poses[index]))
    return nees(run, Pose3())


def consistency(_: Path, seeds: range = UNTUNED_SEEDS) -> None:
    def report(label: str, trial: Callable[[int], Array]) -> None:
        position, yaw = np.mean([trial(seed) for seed in seeds], 0)
        print(f"{label}: NEES of position {position:.2f}, of yaw {yaw:.2f}", flush=True)

    report("simulated, all sensors", simulated)
    report("simulated, no wheels", lambda seed: simulated(seed, (Wheels,)))
    report("simulated, vision alone", lambda seed: simulated(seed, (Wheels, Imu)))
    report("simulated, blind for 5 s in 15", lambda seed: simulated(seed, is_blind=lambda stamp: stamp % 15 > 10))
    if present("euroc_v102_imu"):
        folder = DATA / "euroc_v102_imu/mav0"
        readings = read_table(folder / "imu0/data.csv", 7, ",") / (1e9, *[1] * 6)
        truth = read_truth(folder / "state_groundtruth_estimate0/data.csv")
        report("euroc_v102_imu", lambda seed: real_imu(seed, readings, truth))
