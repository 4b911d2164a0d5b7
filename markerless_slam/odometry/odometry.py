"""Fuses vision, IMU and wheels, and cuts the track into steps and submaps."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import (
    UP,
    Array,
    UncertainPose,
    angle,
    is_knot,
    isotropic,
    length,
    level_rotation,
    levelled,
    to_row,
    transform,
)
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Step
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry import wheels
from markerless_slam.odometry.corners import Corners
from markerless_slam.odometry.filter import FRAME, KNOT, LocalFilter
from markerless_slam.odometry.readings import Readings
from markerless_slam.odometry.rest import Rest
from markerless_slam.odometry.visual import VisualOdometry

TILT_NEWS = 3.0  # after a start, the graph hears of roll and pitch as soon as they are this much surer
SWITCH_SIGMA = 0.05
SWITCH_BASELINES = 35.0  # a submap spans about as far as the stereo pair sees: 7 m on a rover

STILL_SPEED = 0.01
# A teammate may be this far from where the graph last had it, itself included. The ground beneath it stays put.
TEAMMATE_METRES, GROUND_METRES = 2.0, 0.1
# Errors of calibration persist, which the filter cannot know: per root metre, and per root radian.
DRIFT_METRES, DRIFT_RADIANS = 0.008, 0.0007


class Odometry:
    def __init__(self, imu_noise: ImuNoise, corners: Callable[[], Corners] = Corners) -> None:
        self._imu_noise, self._new_corners = imu_noise, corners
        self._vision: VisualOdometry
        self._odom_T_teammates: Sequence[Pose3] = ()
        self._imu, self._wheels = Readings(), Readings()
        self._latest_imu: Imu | None = None
        self._previous: StereoFrame | None = None
        self._filter = LocalFilter(Pose3(), imu_noise, None)
        self._odom_T_local = self._submap_T_knot = Pose3()
        self._body_T_camera = self._knot_T_camera = Pose3()
        self._knot = self._submap = 0.0
        self._knot_tilt_sigma = math.inf
        self._path: list[Array] = []
        self._sensors: list[str] = []
        self._rest, self._blind_seconds = Rest(), [0.0]  # since the knot: at it, and at each frame after it

    def add_imu(self, imu: Imu) -> None:
        if np.isfinite(imu.acceleration).all() and imu.acceleration.any():
            rotate = imu.body_T_imu.rotation().rotate
            self._imu.add(imu.stamp, rotate(imu.angular_velocity), rotate(imu.acceleration))
            self._latest_imu = imu

    def add_wheels(self, count: Wheels) -> None:
        self._wheels.add(count.stamp, count.angular_velocity, count.velocity)

    def expect(self, odom_T_teammates: Sequence[Pose3]) -> None:
        """Take note of where there are things that move."""
        self._odom_T_teammates = odom_T_teammates

    def start_at(self, odom_T_body: Pose3) -> None:
        """Before the first frame: go on from where an earlier run ended, so that the odom frame does not jump."""
        self._odom_T_local = levelled(odom_T_body)

    def track(self, frame: StereoFrame) -> list[Step | LocalPose]:
        """Return the frame's pose, after the step that it completes, if any."""
        previous = self._previous
        if previous is not None and frame.stamp <= previous.stamp:
            return []
        self._previous, self._sensors, self._body_T_camera = frame, [], frame.body_T_camera
        if previous is None:
            self._knot = self._submap = frame.stamp
            image_up = frame.body_T_camera.rotation().rotate(np.array([0.0, -1.0, 0.0]))
            # A rover's z is up wherever its head looks; a data set's body may be its camera.
            self._start(frame, UP if image_up @ UP > 0.2 else image_up)
            return [self._end_step(frame.stamp), self._pose(frame.stamp, np.zeros(6))]

        readings = self._imu.between(previous.stamp, frame.stamp) if self._filter.has_imu else None
        self._predict(readings, seconds := frame.stamp - previous.stamp)
        imu_appeared = self._latest_imu is not None and not self._filter.has_imu
        tilt_is_news = self._filter.has_imu and TILT_NEWS * self._filter.tilt_sigma < self._knot_tilt_sigma
        is_due = imu_appeared or tilt_is_news or is_knot(self._filter.motion_since(KNOT).pose, frame.stamp - self._knot)
        # A knot is a keyframe, so that later frames stay tied to it.
        if self._vision.track(frame, "imu" in self._sensors, keyframe_wanted=is_due):
            self._sensors.append("vision")
        if (counts := self._wheels.between(previous.stamp, frame.stamp)) is not None:
            wheels.roll(self._filter, counts[0] @ counts[1], seconds)
        self._keep_resting(readings if counts is None else None)
        motion, latest = self._since_knot().pose, self._filter.motion_since(FRAME).pose
        twist = Pose3.Logmap(latest) / seconds
        self._filter.remember(FRAME)
        self._mend_path(motion * latest.inverse())
        self._blind_seconds.append(self._blind_seconds[-1] + ("vision" not in self._sensors) * seconds)
        if self._filter.doubts_imu:
            self._sensors.append("doubt")

        if not is_due or self._vision.may_recover(frame.stamp):
            self._path.append(np.concatenate([[frame.stamp - self._knot], to_row(motion)]))
            return [self._pose(frame.stamp, twist)]
        step = self._end_step(frame.stamp)
        too_far = length(self._submap_T_knot) > SWITCH_BASELINES * frame.baseline
        if imu_appeared or too_far or self._filter.position_sigma > SWITCH_SIGMA:
            self._odom_T_local = self._odom_T_local * self._filter.switch_frame()
            self._submap, self._submap_T_knot = frame.stamp, Pose3()
        if imu_appeared:
            self._start(frame, step.up)
        return [step, self._pose(frame.stamp, twist)]

    def finish(self) -> list[Step]:
        """Return the step that ends at the last frame."""
        if self._previous is None or not self._path:
            return []
        self._path.pop()
        return [self._end_step(self._previous.stamp)]

    def _start(self, frame: StereoFrame, assumed_up: Array) -> None:
        imu = self._latest_imu
        up = imu.body_T_imu.rotation().rotate(imu.acceleration) if imu else assumed_up
        local_T_body = levelled(self._filter.local_T_body.pose) * Pose3(level_rotation(up), np.zeros(3))
        self._filter = LocalFilter(local_T_body, self._imu_noise, imu.body_T_imu.translation() if imu else None)
        self._vision = VisualOdometry(self._filter, self._new_corners(), self._on_teammates)
        self._vision.track(frame, False, keyframe_wanted=True)

    def _on_teammates(self, points: Array) -> Array:
        found = np.zeros(len(points), bool)
        for odom_T_teammate in self._odom_T_teammates:
            near = transform(odom_T_teammate.between(self._odom_T_local), points)
            found |= (np.linalg.norm(near, axis=1) < TEAMMATE_METRES) & (near[:, 2] > GROUND_METRES)
        return found

    def _predict(self, readings: tuple[Array, Array] | None, seconds: float) -> None:
        if readings is None:
            self._filter.coast(seconds)
            return
        self._sensors.append("imu")
        durations, values = readings
        for part in np.array_split(np.arange(len(durations)), min(math.ceil(seconds / 0.11), len(durations))):
            self._filter.integrate(durations[part], values[part, :3], values[part, 3:])

    def _keep_resting(self, readings: tuple[Array, Array] | None) -> None:
        """Without wheels, a robot that vision saw standing goes on standing in the dark until the IMU feels more."""
        sees = "vision" in self._sensors
        if readings is None or (sees and self._filter.speed > STILL_SPEED):
            self._rest.end()
        elif sees:
            self._rest.confirm(*readings)
        elif self._rest.lasts(*readings):
            wheels.stand_still(self._filter, readings[0].sum())

    def _mend_path(self, knot_T_previous: Pose3) -> None:
        """Share the previous frame's correction out over the path, since it arose while frames were blind."""
        if self._blind_seconds[-1]:
            correction = knot_T_previous.translation() - self._path[-1][1:4]
            for row, blind in zip(self._path, self._blind_seconds[1:], strict=True):
                row[1:4] += correction * blind / self._blind_seconds[-1]

    def _since_knot(self) -> UncertainPose:
        """Return the motion of the camera, carried to the body by its stated mount.

        Sightings, loops and clouds are carried so too, so an error of pointing cancels between them and the steps.
        """
        then, now = map(self._filter.body_T_stated, (self._knot_T_camera, self._body_T_camera))
        motion = self._filter.motion_since(KNOT).between_frames(then.inverse(), now)
        distance, turn = length(motion.pose), angle(motion.pose)
        drift = isotropic(DRIFT_RADIANS * math.sqrt(turn + 0.2 * distance), DRIFT_METRES * math.sqrt(distance))
        return motion.widened(drift + isotropic(2e-5, 1e-4))

    def _end_step(self, stamp: float) -> Step:
        local_T_stated = self._filter.local_T_body.pose * self._filter.body_T_stated(self._body_T_camera)
        motion, up = self._since_knot(), local_T_stated.rotation().unrotate(UP)
        tilt_sigma = self._filter.tilt_sigma if self._filter.has_imu else None
        step = Step(stamp, self._knot, motion, up, tilt_sigma, np.array(self._path, np.float32).reshape(-1, 8))
        self._filter.remember(KNOT)
        self._blind_seconds, self._knot_T_camera = [0.0], self._body_T_camera
        self._knot_tilt_sigma = math.inf if tilt_sigma is None else tilt_sigma
        self._knot, self._path, self._submap_T_knot = stamp, [], self._submap_T_knot * motion.pose
        return step

    def _pose(self, stamp: float, twist: Array) -> LocalPose:
        odom_T_body, motion = self._filter.local_T_body.between_frames(self._odom_T_local, Pose3()), self._since_knot()
        knot_T_body = motion.between_frames(Pose3(), self._filter.body_T_stated(self._body_T_camera).inverse())
        since = self._knot, knot_T_body, self._submap, self._submap_T_knot * motion.pose
        return LocalPose(stamp, odom_T_body, twist, *since, tuple(self._sensors))
