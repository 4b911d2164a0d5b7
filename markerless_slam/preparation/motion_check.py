"""Whether the IMU and the wheels tell of the motion that the cameras see."""

from collections import deque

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
        self._force, self._forces = np.zeros(4), 0

    def add(self, measurement: Measurement) -> None:
        if isinstance(measurement, StereoFrame):
            self._follow(measurement)
        elif isinstance(measurement, Wheels):
            self._readings[Wheels].append(np.array([measurement.stamp, *measurement.velocity]))
        elif np.isfinite(measurement.acceleration).all():
            rotate = measurement.body_T_imu.rotation().rotate
            self._readings[Imu].append(np.array([measurement.stamp, *rotate(measurement.angular_velocity)]))
            self._force += [*rotate(measurement.acceleration), np.linalg.norm(measurement.acceleration)]
            self._forces += 1

    def problems(self, trust_vision: bool) -> list[Problem]:
        found = [self._of_gravity(), *((self._of_gyroscope(), self._of_wheels()) if trust_vision else ())]
        return [Problem(self._robot, *each) for each in found if each]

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

    def _of_gravity(self) -> tuple[str, dict[str, str]] | None:
        if not self._forces:
            return None
        size = self._force[3] / self._forces
        if 0.8 < size < 1.3:
            return f"the accelerometer reads {size:.2f} on average, so it is in g", {
                "calibration.acceleration_unit": "g"
            }
        if not 0.8 < size / GRAVITY < 1.5:
            return f"the accelerometer reads {size:.2f} on average, where it must feel gravity's {GRAVITY}", {}
        return None

    def _of_gyroscope(self) -> tuple[str, dict[str, str]] | None:
        seen, felt = np.linalg.norm(np.reshape(self._compared[Imu], (-1, 2, 3)), axis=2).sum(0)
        if felt > 15 * seen and felt > CLEAR_RADIANS * len(self._compared[Imu]):
            text = f"the gyroscope turns {felt / (seen + 1e-9):.0f} times as far as the cameras, so it is in degrees"
            return text, {"calibration.rate_unit": "deg/s"}
        if (clear := _disagreement(self._compared[Imu], CLEAR_RADIANS)) is None:
            return None
        if not 0.5 < clear[0] < 2:
            return f"the gyroscope turns {clear[0]:.2g} times as far as the cameras; see to its unit and stamps", {}
        if clear[1] > WORST_DEGREES:
            return (
                f"the gyroscope's axis of turning is {clear[1]:.0f} degrees from the cameras'; see to their frames",
                {},
            )
        return None

    def _of_wheels(self) -> tuple[str, dict[str, str]] | None:
        if (clear := _disagreement(self._compared[Wheels], CLEAR_METRES)) is None:
            return None
        if not 0.75 < clear[0] < 1.5:  # wheels slip
            return f"the wheels go {clear[0]:.2g} times as far as the cameras; their twist or the baseline is wrong", {}
        if clear[1] > WORST_DEGREES:
            return f"wheels and cameras move {clear[1]:.0f} degrees apart; the camera's frame must be optical", {}
        return None


def _disagreement(compared: list[Array], least: float) -> tuple[float, float] | None:
    """Return the median ratio of lengths and angle in degrees, over the bursts with clear motion."""
    clear = [pair for pair in compared if np.linalg.norm(pair[0]) > least]
    if len(clear) < 3:
        return None
    seen, told = np.transpose(clear, (1, 0, 2))
    angles = np.arctan2(np.linalg.norm(np.cross(seen, told), axis=1), (seen * told).sum(1))
    ratios = np.linalg.norm(told, axis=1) / np.linalg.norm(seen, axis=1)
    return float(np.median(ratios)), float(np.degrees(np.median(angles)))
