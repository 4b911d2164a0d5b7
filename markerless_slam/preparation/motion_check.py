"""Whether the IMU and the wheels tell of the motion that the cameras see."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from gtsam import Rot3

from markerless_slam.core.geometry import GRAVITY, Array
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.preparation.problem import Problem

BURST_SECONDS = 0.6
CLEAR_RADIANS, CLEAR_METRES = 0.05, 0.1  # in a burst
WORST_DEGREES = 40


class MotionCheck:
    """Vision alone follows a short burst of frames every `period` seconds."""

    def __init__(self, robot: str, period: float) -> None:
        self._robot, self._period, self._due = robot, period, -np.inf
        self._odometry: Odometry | None = None
        self._first: LocalPose | None = None
        self._readings: dict[type, deque[Array]] = {Imu: deque(maxlen=4000), Wheels: deque(maxlen=1000)}
        # Rows of what vision saw in a burst, beside what the sensor made of it.
        self._compared: dict[type, list[Array]] = {Imu: [], Wheels: []}
        self._total_force, self._forces = 0.0, 0

    def add(self, measurement: Measurement) -> None:
        if isinstance(measurement, StereoFrame):
            self._follow(measurement)
        elif isinstance(measurement, Wheels):
            self._readings[Wheels].append(np.array([measurement.stamp, *measurement.velocity]))
        elif np.isfinite(measurement.acceleration).all():
            rotate = measurement.body_T_imu.rotation().rotate
            self._readings[Imu].append(np.array([measurement.stamp, *rotate(measurement.angular_velocity)]))
            self._total_force += float(np.linalg.norm(measurement.acceleration))
            self._forces += 1

    def problems(self, trust_vision: bool) -> list[Problem]:
        by_vision = [*self._of_gyroscope(), *self._of_wheels()] if trust_vision else []
        return [*self._of_gravity(), *by_vision]

    def _follow(self, frame: StereoFrame) -> None:
        if self._odometry is None and frame.stamp >= self._due:
            self._odometry, self._first, self._due = Odometry(ImuNoise()), None, frame.stamp + self._period
        for pose in self._odometry.track(frame) if self._odometry else ():
            if not isinstance(pose, LocalPose):
                continue
            if self._first is None:
                self._first = pose
            elif "vision" not in pose.sensors:
                self._odometry = None
            elif pose.stamp - self._first.stamp > BURST_SECONDS - 0.01:
                self._compare(self._first, pose)
                self._odometry = None

    def _compare(self, first: LocalPose, last: LocalPose) -> None:
        motion = first.odom_T_body.pose.between(last.odom_T_body.pose)
        for kind, seen in (Imu, Rot3.Logmap(motion.rotation())), (Wheels, motion.translation()):
            rows = [row[1:] for row in self._readings[kind] if first.stamp <= row[0] <= last.stamp]
            if len(rows) > 1 and np.isfinite(rows).all():
                self._compared[kind].append(np.array([seen, np.mean(rows, 0) * (last.stamp - first.stamp)]))

    def _of_gravity(self) -> Iterator[Problem]:
        if not self._forces:
            return
        size = self._total_force / self._forces
        reads = f"the accelerometer reads {size:.2f} on average"
        if 0.8 < size < 1.3:
            yield Problem(self._robot, f"{reads}, so it is in g", {"calibration.acceleration_unit": "g"})
        elif not 0.8 < size / GRAVITY < 1.5:
            yield Problem(self._robot, f"{reads}, where it must feel gravity's {GRAVITY}")

    def _of_gyroscope(self) -> Iterator[Problem]:
        seen, felt = np.linalg.norm(np.reshape(self._compared[Imu], (-1, 2, 3)), axis=2).sum(0)
        ratio, degrees = _disagreement(self._compared[Imu], CLEAR_RADIANS)
        if felt > 15 * seen and felt > CLEAR_RADIANS * len(self._compared[Imu]):
            text = f"the gyroscope turns {felt / (seen + 1e-9):.0f} times as far as the cameras, so it is in degrees"
            yield Problem(self._robot, text, {"calibration.rate_unit": "deg/s"})
        elif not 0.5 < ratio < 2:
            text = f"the gyroscope turns {ratio:.2g} times as far as the cameras; see to its unit and stamps"
            yield Problem(self._robot, text)
        elif degrees > WORST_DEGREES:
            text = f"the gyroscope's axis of turning is {degrees:.0f} degrees from the cameras'; see to their frames"
            yield Problem(self._robot, text)

    def _of_wheels(self) -> Iterator[Problem]:
        ratio, degrees = _disagreement(self._compared[Wheels], CLEAR_METRES)
        if not 0.75 < ratio < 1.5:  # wheels slip
            text = f"the wheels go {ratio:.2g} times as far as the cameras; their twist or the baseline is wrong"
            yield Problem(self._robot, text)
        elif degrees > WORST_DEGREES:
            text = f"wheels and cameras move {degrees:.0f} degrees apart; the camera's frame must be optical"
            yield Problem(self._robot, text)


def _disagreement(compared: list[Array], least: float) -> tuple[float, float]:
    """Return the median ratio of lengths and angle in degrees, over the bursts with clear motion. Few show no fault."""
    clear = [pair for pair in compared if np.linalg.norm(pair[0]) > least]
    if len(clear) < 3:
        return 1.0, 0.0
    seen, told = np.transpose(clear, (1, 0, 2))
    angles = np.arctan2(np.linalg.norm(np.cross(seen, told), axis=1), (seen * told).sum(1))
    ratios = np.linalg.norm(told, axis=1) / np.linalg.norm(seen, axis=1)
    return float(np.median(ratios)), float(np.degrees(np.median(angles)))
