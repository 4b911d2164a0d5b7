"""Pinhole cameras. Frames are optical (z forward, y down) and pixel centres lie on integers."""

import cv2
import numpy as np
from gtsam import Pose3, Rot3
from msgspec import Struct

from markerless_slam.core.geometry import Array, skew

MOST_PIXELS_A_SIDE = 8192


class Camera(Struct, frozen=True, array_like=True):
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def centred(cls, width: int, height: int, focal: float) -> "Camera":
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_matrix(cls, width: int, height: int, matrix: Array) -> "Camera":
        """Read a 3x3 camera matrix or a 3x4 projection matrix."""
        if not (matrix[0, 0] > 0 and matrix[1, 1] > 0 and np.isfinite(matrix).all()):
            raise ValueError("the camera is not calibrated: its focal length is not a positive number")
        if not 0 < min(width, height) <= max(width, height) <= MOST_PIXELS_A_SIDE:
            raise ValueError(
                f"the image size is {width}x{height}, and a side may have 1 to {MOST_PIXELS_A_SIDE} pixels"
            )
        return cls(width, height, *(float(matrix[index]) for index in [(0, 0), (1, 1), (0, 2), (1, 2)]))

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return float(self.fx), float(self.fy), float(self.cx), float(self.cy)

    def project(self, points: Array) -> Array:
        return points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)

    def rays(self, pixels: Array) -> Array:
        """Return the points at depth 1 that project to `pixels`."""
        plane = (pixels - np.array([self.cx, self.cy])) / (self.fx, self.fy)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], -1)

    def projection_jacobian(self, points: Array) -> Array:
        """Return the derivative (N, 2, 3) of each pixel by its point."""
        x, y, z = points.T
        zero = np.zeros_like(z)
        rows = [self.fx / z, zero, -self.fx * x / z**2, zero, self.fy / z, -self.fy * y / z**2]
        return np.stack(rows, -1).reshape(-1, 2, 3)

    def window(self, left: int, top: int, width: int, height: int) -> "Camera":
        return Camera(width, height, self.fx, self.fy, self.cx - left, self.cy - top)

    def scaled(self, factor: float) -> "Camera":
        """Return the camera of this one's image, resized by `factor`."""
        cx, cy = (self.cx + 0.5) * factor - 0.5, (self.cy + 0.5) * factor - 0.5
        size = round(self.width * factor), round(self.height * factor)
        return Camera(*size, self.fx * factor, self.fy * factor, cx, cy)


def point_jacobian(camera_T_object: Pose3, points_in_object: Array) -> Array:
    """Return the derivative (N, 3, 6) of points in the camera's frame by the object's pose."""
    rotation = camera_T_object.rotation().matrix()
    moves = np.broadcast_to(rotation, (len(points_in_object), 3, 3))
    return np.concatenate([-rotation @ skew(points_in_object), moves], 2)


def turned_towards(direction: Array) -> Rot3:
    """Return camera_R_view for a view that looks along `direction` and keeps the image upright."""
    x, y, z = direction
    return Rot3.Ry(np.arctan2(x, z)) * Rot3.Rx(np.arctan2(-y, np.hypot(x, z)))


def look_at(position: Array, target: Array) -> Pose3:
    """Return world_T_camera for an upright camera in a world whose z is up."""
    z = (target - position) / np.linalg.norm(target - position)
    x = np.cross(z, [1e-9, 0.0, 1.0])
    x /= np.linalg.norm(x)
    return Pose3(Rot3(np.column_stack([x, np.cross(z, x), z])), position)


class Rectifier:
    """Turns the images of a real lens into those of a pinhole camera."""

    def __init__(
        self, raw_matrix: Array, distortion: Array, rectified_R_raw: Array, camera: Camera, fisheye: bool = False
    ) -> None:
        make_maps = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
        size = camera.width, camera.height
        self._maps = make_maps(raw_matrix, distortion, rectified_R_raw, camera.matrix, size, cv2.CV_16SC2)

    def __call__(self, image: Array) -> Array:
        return cv2.remap(image, self._maps[0], self._maps[1], cv2.INTER_LINEAR)


def to_grey(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def to_colour(image: Array) -> Array:
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
