"""The pose that best fits 2D-3D correspondences, each with an error of its own."""

from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, from_opencv
from markerless_slam.core.raster import NEAR

STEPS = 8
OUTLIER_SIGMAS = 2.5


@dataclass(frozen=True)
class Correspondences:
    """The model's `points`, each good to about its `sigmas` in metres, were seen at `pixels`."""

    camera: Camera
    pixels: Array
    points: Array
    sigmas: Array

    def direct(self) -> Pose3 | None:
        """Return a pose from the surer half, with no need of a start."""
        surer = self.sigmas <= np.median(self.sigmas)
        try:
            found, turn, shift = cv2.solvePnP(
                self.points[surer], self.pixels[surer], self.camera.matrix, None, flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:  # the points all but coincide
            return None
        return from_opencv(turn, shift) if found else None

    def weighted(self, pose: Pose3) -> tuple[Pose3, Array, Array]:
        """Return the best pose near this one, the mean information of a point, and each point's miss in metres."""
        rays = self.camera.rays(self.pixels)
        for _ in range(STEPS):
            information, pull, misses = _normal_equations(pose.matrix(), rays, self.points, self.sigmas)
            change = np.linalg.solve(information + 1e-3 * np.eye(6), pull)
            pose = pose * Pose3.Expmap(change)
            if change @ pull < 1e-4:
                break
        return pose, information, misses


@njit(cache=True, nogil=True, fastmath=True)
def _normal_equations(pose: Array, rays: Array, points: Array, sigmas: Array) -> tuple[Array, Array, Array]:
    information, pull, misses, row = np.zeros((6, 6)), np.zeros(6), np.empty(len(points)), np.empty(6)
    for index in range(len(points)):
        a, b, c = points[index]
        z = max(pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3], NEAR)
        x = (pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]) / z
        y = (pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]) / z
        misses[index] = z * np.hypot(rays[index, 0] - x, rays[index, 1] - y)
        weight = 1 / (sigmas[index] ** 2 + (misses[index] / OUTLIER_SIGMAS) ** 2) / len(points)
        for axis in range(2):
            seen = y if axis else x
            for column in range(3):
                row[3 + column] = pose[axis, column] - seen * pose[2, column]
            row[0], row[1], row[2] = b * row[5] - c * row[4], c * row[3] - a * row[5], a * row[4] - b * row[3]
            for first in range(6):
                pull[first] += weight * row[first] * z * (rays[index, axis] - seen)
                for second in range(6):
                    information[first, second] += weight * row[first] * row[second]
    return information, pull, misses
