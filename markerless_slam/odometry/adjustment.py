"""What corners seen from several views say about those views, once their own places are solved for and eliminated."""

from dataclasses import dataclass

import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.geometry import Array
from markerless_slam.core.stereo import Rig
from markerless_slam.odometry.small import invert

# Corners differ in how noisy they are. What is usual counts as this many of a corner's own residuals.
USUAL_RESIDUALS = 4.0


@dataclass(frozen=True)
class Adjustment:
    """`information @ change = pull` gives the best change of the views, each a turn and a shift in their frame.

    `points` (N, 4) are homogeneous, so that they may lie at infinity. Per corner, `squares` is the sum of its squared
    errors in pixels, and `freedom` how many numbers were measured beyond the three that place it.
    """

    information: Array
    pull: Array
    points: Array
    squares: Array
    freedom: Array

    @classmethod
    def of(cls, rig: Rig, views: list[Pose3], observations: Array, sigma: float) -> "Adjustment":
        """`observations` (N, views, 3) is NaN where unseen. A corner needs a disparity in at least one view."""
        poses = np.array([view.matrix() for view in views])
        return cls(*_eliminate(poses, observations, np.array([*rig.camera.intrinsics, rig.baseline]), sigma))

    def whitened(self) -> tuple[Array, Array]:
        """Return the same as a Jacobian and residuals of unit variance."""
        # The corners leave the views' common frame open, and may say nothing at all; rounding is all that is there.
        values, axes = np.linalg.eigh(self.information)
        told = values > max(1e-11 * values[-1], 1e-3)
        roots, axes = np.sqrt(values[told]), axes.T[told]
        return roots[:, None] * axes, axes @ self.pull / roots


@njit(cache=True, nogil=True, error_model="numpy")
def _eliminate(poses: Array, observations: Array, rig: Array, sigma: float) -> tuple[Array, Array, Array, Array, Array]:
    count, views = observations.shape[:2]
    information, pull = np.zeros((6 * views, 6 * views)), np.zeros(6 * views)
    points, squares, freedom = np.zeros((count, 4)), np.zeros(count), np.zeros(count)
    # Per measured number: its derivatives by the view (6) and by the corner (3), and its residual.
    rows, owners = np.zeros((3 * views, 10)), np.zeros(3 * views, np.int64)
    shared, normal, step = np.zeros((3, 6 * views)), np.zeros((3, 4)), np.zeros(3)
    for index in range(count):
        seen, home = observations[index], 0
        while np.isnan(seen[home, 2]):
            home += 1
        # In its home view, a corner is a direction (x, y, 1) and an inverse depth.
        x, y = (seen[home, 0] - rig[2]) / rig[0], (seen[home, 1] - rig[3]) / rig[1]
        nearness = seen[home, 2] / (rig[0] * rig[4])
        for iteration in range(3):
            used, squares[index] = _linearise(poses, seen, rig, sigma, home, x, y, nearness, rows, owners)
            normal[:] = 0.0
            for row in range(used):
                for a in range(3):
                    for b in range(4):
                        normal[a, b] += rows[row, 6 + a] * rows[row, 6 + b]
            for a in range(3):
                normal[a, a] += 1e-6
            invert(normal)
            for a in range(3):
                step[a] = normal[a, 0] * normal[0, 3] + normal[a, 1] * normal[1, 3] + normal[a, 2] * normal[2, 3]
            if iteration < 2:
                x, y, nearness = x + step[0], y + step[1], nearness + step[2]
        freedom[index], points[index, 3] = used - 3, nearness
        for a in range(3):
            points[index, a] = poses[home, a, 0] * x + poses[home, a, 1] * y + poses[home, a, 2]
            points[index, a] += nearness * poses[home, a, 3]
        shared[:] = 0.0
        for row in range(used):
            first = 6 * owners[row]
            left = rows[row, 9] - rows[row, 6] * step[0] - rows[row, 7] * step[1] - rows[row, 8] * step[2]
            for a in range(6):
                pull[first + a] += rows[row, a] * left
                for b in range(6):
                    information[first + a, first + b] += rows[row, a] * rows[row, b]
                for b in range(3):
                    shared[b, first + a] += rows[row, a] * rows[row, 6 + b]
        for a in range(6 * views):
            if not np.isnan(seen[a // 6, 0]):
                for c in range(3):
                    weight = normal[c, 0] * shared[0, a] + normal[c, 1] * shared[1, a] + normal[c, 2] * shared[2, a]
                    for b in range(6 * views):
                        information[a, b] -= weight * shared[c, b]
    return information, pull, points, squares, freedom


@njit(cache=True, nogil=True, error_model="numpy")
def _linearise(
    poses: Array, seen: Array, rig: Array, sigma: float, home: int, x: float, y: float, nearness: float,
    rows: Array, owners: Array,
) -> tuple[int, float]:  # fmt: skip
    """Fill in the weighted rows of one corner; return how many, and its sum of squared errors."""
    used, squares, origin = 0, 0.0, poses[home]
    for view in range(len(poses)):
        if np.isnan(seen[view, 0]):
            continue
        pose = poses[view]
        gap = origin[0, 3] - pose[0, 3], origin[1, 3] - pose[1, 3], origin[2, 3] - pose[2, 3]
        ray = (
            origin[0, 0] * x + origin[0, 1] * y + origin[0, 2] + nearness * gap[0],
            origin[1, 0] * x + origin[1, 1] * y + origin[1, 2] + nearness * gap[1],
            origin[2, 0] * x + origin[2, 1] * y + origin[2, 2] + nearness * gap[2],
        )
        depth = max(_along(pose, 2, ray), 1e-3)
        for axis in range(2 if np.isnan(seen[view, 2]) else 3):
            focal = rig[axis] if axis < 2 else rig[0] * rig[4]
            value = (_along(pose, axis, ray) if axis < 2 else nearness) / depth
            scale, flat = focal / depth, 1.0 if axis < 2 else 0.0
            by_ray = (
                scale * (flat * pose[0, axis] - value * pose[0, 2]),
                scale * (flat * pose[1, axis] - value * pose[1, 2]),
                scale * (flat * pose[2, axis] - value * pose[2, 2]),
            )
            for a in range(3):
                rows[used, a] = by_ray[(a + 1) % 3] * ray[(a + 2) % 3] - by_ray[(a + 2) % 3] * ray[(a + 1) % 3]
                rows[used, 3 + a] = -nearness * by_ray[a]
            rows[used, 6], rows[used, 7] = _along(origin, 0, by_ray), _along(origin, 1, by_ray)
            rows[used, 8] = by_ray[0] * gap[0] + by_ray[1] * gap[1] + by_ray[2] * gap[2] + (1 - flat) * scale
            rows[used, 9] = seen[view, axis] - focal * value - (rig[2 + axis] if axis < 2 else 0.0)
            owners[used], squares, used = view, squares + rows[used, 9] ** 2, used + 1
    weight = np.sqrt((USUAL_RESIDUALS + used - 3) / (USUAL_RESIDUALS * sigma**2 + squares))
    for row in range(used):
        for column in range(10):
            rows[row, column] *= weight
    return used, squares


@njit(cache=True, nogil=True, inline="always")
def _along(pose: Array, axis: int, vector: tuple[float, float, float]) -> float:
    return float(pose[0, axis] * vector[0] + pose[1, axis] * vector[1] + pose[2, axis] * vector[2])
