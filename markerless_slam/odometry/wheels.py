"""What wheels say of the motion between two frames."""

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, isotropic
from markerless_slam.odometry.filter import LocalFilter

GATE = 22.5  # six degrees of freedom exceed it once in a thousand
STILL_SPEED, STILL_RATE = 1e-3, 1e-3
# Per root metre, on the axes of a twist. Wheels know nothing of the roll and pitch that the ground gives.
ROLLING_SIGMAS = np.array([0.15, 0.15, 0.02, 0.02, 0.02, 0.02])


def stand_still(state: LocalFilter, seconds: float) -> None:
    """Fuse that nothing moved, which shows the gyroscope its bias, unless the other sensors object."""
    state.correct(UncertainPose(Pose3(), seconds * isotropic(1e-4, 5e-4)), GATE)


def roll(state: LocalFilter, twist: Array, seconds: float) -> None:
    """Fuse the wheels' count, unless they spin or the robot is carried."""
    distance, turn = float(np.linalg.norm(twist[3:])), float(np.linalg.norm(twist[:3]))
    if distance < STILL_SPEED * seconds and turn < STILL_RATE * seconds:
        stand_still(state, seconds)
        return
    state.roll_on(distance + turn / 2)
    by_slip = np.zeros((6, 3))
    by_slip[3:, 0], by_slip[:3, 1], by_slip[2, 2] = twist[3:], twist[:3], distance
    covariance = np.diag(ROLLING_SIGMAS**2) * (distance + turn / 2 + 0.01 * seconds)
    state.correct(UncertainPose(Pose3.Expmap(twist), covariance), GATE, by_slip)
