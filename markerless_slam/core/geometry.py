"""Poses with covariance.

`a_T_b` maps points from frame b to frame a. A covariance is 6x6 in GTSAM's convention: rotation
first, then translation, both perturbing the pose on the right, that is in frame b.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gtsam import Pose3, Rot3
from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[Any]

UP = np.array([0.0, 0.0, 1.0])
GRAVITY = 9.81
# A camera that looks along its body's x axis, with the image upright.
BODY_R_OPTICAL = Rot3(np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]]))
# The standard deviation, in radians or metres, that says "not measured".
UNKNOWN_SIGMA = 100.0
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


class UncertainPose(Struct, frozen=True, array_like=True):
    pose: Pose3
    covariance: Array

    def between_frames(self, new_T_parent: Pose3, child_T_new: Pose3) -> "UncertainPose":
        """Return `new_T_parent * pose * child_T_new`, where both neighbours are exact."""
        adjoint = child_T_new.inverse().AdjointMap()
        return UncertainPose(new_T_parent * self.pose * child_T_new, adjoint @ self.covariance @ adjoint.T)

    def __mul__(self, other: "UncertainPose") -> "UncertainPose":
        """Compose with a pose whose error is independent."""
        moved = self.between_frames(Pose3(), other.pose)
        return UncertainPose(moved.pose, moved.covariance + other.covariance)

    def inverse(self) -> "UncertainPose":
        adjoint = self.pose.AdjointMap()
        return UncertainPose(self.pose.inverse(), adjoint @ self.covariance @ adjoint.T)

    def widened(self, extra: Array) -> "UncertainPose":
        return UncertainPose(self.pose, self.covariance + extra)

    def mahalanobis_squared(self, other: Pose3) -> float:
        error = Pose3.Logmap(self.pose.between(other))
        return float(error @ np.linalg.solve(self.covariance, error))


def isotropic(rotation_sigma: float, translation_sigma: float) -> Array:
    return np.diag([rotation_sigma**2] * 3 + [translation_sigma**2] * 3)


def relative_jacobian(a_T_b: Pose3) -> Array:
    """Return the 6x12 derivative of `a_T_b` by the poses of a and of b in a common frame."""
    return np.hstack([-a_T_b.inverse().AdjointMap(), np.eye(6)])


def skew(vectors: Array) -> Array:
    """Return the cross-product matrix of each vector."""
    return (vectors @ _CROSS).reshape(*vectors.shape, 3)


def transform(a_T_b: Pose3, points_in_b: Array) -> Array:
    matrix = a_T_b.matrix()
    return points_in_b @ matrix[:3, :3].T + matrix[:3, 3]


def from_xyz_rpy(xyz: Sequence[float] | Array, rpy: Sequence[float] | Array = (0.0, 0.0, 0.0)) -> Pose3:
    """Build a pose as URDF does: fixed-axis roll, pitch and yaw in radians."""
    return Pose3(Rot3.Ypr(rpy[2], rpy[1], rpy[0]), np.array(xyz, dtype=float))


def to_row(pose: Pose3) -> Array:
    """Return x, y, z, qx, qy, qz, qw."""
    quaternion: Any = pose.rotation().toQuaternion()
    return np.concatenate([pose.translation(), quaternion.coeffs()])


def from_row(row: Sequence[float] | Array) -> Pose3:
    values = np.asarray(row, dtype=float)
    numbers = values.ravel().tolist()  # far quicker than numpy, for so few
    length = math.hypot(*numbers[3:])
    if values.shape != (7,) or not all(map(math.isfinite, numbers)) or not 1e-6 < length < math.inf:
        raise ValueError("a pose needs three finite coordinates and a quaternion that is not zero")
    x, y, z, w = (number / length for number in numbers[3:])
    return Pose3(Rot3.Quaternion(w, x, y, z), values[:3])


def normalised(pose: Pose3) -> Pose3:
    """Undo the rounding that compounds along a chain of products, until a matrix is no rotation."""
    return from_row(to_row(pose))


def from_matrix(matrix: Array) -> Pose3:
    """Read a 3x4 or 4x4 matrix whose rotation may have been rounded."""
    return Pose3(Rot3.ClosestTo(np.array(matrix[:3, :3], dtype=float)), np.array(matrix[:3, 3], dtype=float))


def from_opencv(turn: Array, shift: Array) -> Pose3:
    """Read the `rvec` and `tvec` of OpenCV's PnP solvers."""
    return Pose3(Rot3.Expmap(turn.ravel()), shift.ravel())


def interpolate(start: Pose3, end: Pose3, fraction: float) -> Pose3:
    return start * Pose3.Expmap(fraction * Pose3.Logmap(start.between(end)))


def length(pose: Pose3) -> float:
    return float(np.linalg.norm(pose.translation()))


def angle(pose: Pose3) -> float:
    return float(np.linalg.norm(Rot3.Logmap(pose.rotation())))


def is_knot(motion: Pose3, seconds: float) -> bool:
    """Tell whether a track needs its next knot after `motion`."""
    return seconds >= 2.0 or length(motion) >= 1.0 or angle(motion) >= 0.5


def level_rotation(up_in_body: Array) -> Rot3:
    """Return level_R_body, where the level frame has z up and the body's heading.

    The heading is that of the body's x axis, or of its z axis if x is nearer the vertical than the
    horizontal, as on some hand-held rigs.
    """
    z = up_in_body / np.linalg.norm(up_in_body)
    forward = np.array([1.0, 0.0, 0.0]) if abs(z[0]) < np.sqrt(0.5) else UP
    x = forward - z * (forward @ z)
    x /= np.linalg.norm(x)
    return Rot3(np.array([x, np.cross(z, x), z]))


def levelled(world_T_body: Pose3) -> Pose3:
    """Return world_T_level: the body's position and heading, without its roll and pitch."""
    world_R_body = world_T_body.rotation()
    return Pose3(world_R_body * level_rotation(world_R_body.unrotate(UP)).inverse(), world_T_body.translation())


def align_points(points_in_a: Array, points_in_b: Array, weights: Array | None = None) -> Pose3:
    """Return the a_T_b that brings the points closest, by weighted least squares."""
    weights = np.ones(len(points_in_a)) if weights is None else weights
    centre_a, centre_b = (np.average(points, 0, weights) for points in (points_in_a, points_in_b))
    rotation = Rot3.ClosestTo((points_in_a - centre_a).T @ ((points_in_b - centre_b) * weights[:, None]))
    return Pose3(rotation, centre_a - rotation.rotate(centre_b))
