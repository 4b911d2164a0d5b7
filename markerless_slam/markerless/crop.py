"""Crops through a virtual camera turned towards a box, so that one network serves every lens and range."""

from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, turned_towards
from markerless_slam.core.geometry import Array, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import NEAR
from markerless_slam.markerless.eye import Eye

CROP_PIXELS = 128
MARGIN = 1.3


@dataclass(frozen=True)
class View:
    camera: Camera
    real_T_view: Pose3


def bounding_box(mesh: Mesh, camera: Camera, camera_T_mesh: Pose3) -> Array:
    """Return left, top, right and bottom of the mesh's projection, which may lie outside the image."""
    points = transform(camera_T_mesh, mesh.hull)
    points[:, 2] = np.maximum(points[:, 2], NEAR)
    pixels = camera.project(points)
    return np.concatenate([pixels.min(0), pixels.max(0)])


def clipped(box: Array, camera: Camera) -> Array:
    return np.clip(box, -0.5, np.array([camera.width, camera.height] * 2) - 0.5)


def visible_box(mesh: Mesh, camera: Camera, camera_T_mesh: Pose3) -> Array:
    return clipped(bounding_box(mesh, camera, camera_T_mesh), camera)


def area(box: Array) -> float:
    return float(max(box[2] - box[0], 0.0) * max(box[3] - box[1], 0.0))


def shared_area(first: Array, second: Array) -> float:
    return area(np.concatenate([np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:])]))


def overlap(first: Array, second: Array) -> float:
    """Return the area that two boxes share, over the area that they cover."""
    shared = shared_area(first, second)
    return shared / max(area(first) + area(second) - shared, 1e-9)


def view_of(box: Array, camera: Camera, pixels: int = CROP_PIXELS) -> View:
    """Return the view in which `box` spans CROP_PIXELS / MARGIN, however many `pixels` wide the view is."""
    left, top, right, bottom = box
    x, y = (left + right) / 2, (top + bottom) / 2
    rays = camera.rays(np.array([[left, y], [right, y], [x, top], [x, bottom]]))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    real_T_view = Pose3(turned_towards(rays.sum(0)), np.zeros(3))
    turned = transform(real_T_view.inverse(), rays)
    span = np.ptp(turned[:, :2] / turned[:, 2:], axis=0).max()
    return View(Camera.centred(pixels, pixels, CROP_PIXELS / (MARGIN * span)), real_T_view)


def crop(eye: Eye, view: View) -> Array:
    eye = eye.shrunk(1.25 * eye.camera.fx / view.camera.fx)  # warping alone would alias
    homography = eye.camera.matrix @ view.real_T_view.rotation().matrix() @ np.linalg.inv(view.camera.matrix)
    size = view.camera.width, view.camera.height
    return cv2.warpPerspective(eye.image, homography, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
