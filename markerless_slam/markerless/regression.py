"""The nine numbers in which the network's regressor gives a pose, whatever the lens and the range.

They are the target's x and z axes as seen along the ray to its pivot, where the pivot lies in the crop (-1 to 1),
and the logarithm of its radius as a share of half the crop.
"""

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, turned_towards
from markerless_slam.core.geometry import Array
from markerless_slam.markerless.crop import CROP_PIXELS

HALF = CROP_PIXELS / 2


def encode_pose(camera_T_target: Pose3, camera: Camera, pivot: Array, radius: float) -> Array:
    centre = camera_T_target.transformFrom(pivot)
    axes = turned_towards(centre).between(camera_T_target.rotation()).matrix()
    size = camera.fx * radius / np.linalg.norm(centre) / HALF
    return np.concatenate([axes[:, 0], axes[:, 2], (camera.project(centre) + 0.5) / HALF - 1, [np.log(size)]])


def decode_pose(numbers: Array, camera: Camera, pivot: Array, radius: float) -> Pose3:
    x, z, place, log_size = np.split(numbers.astype(float), [3, 6, 8])
    ray = camera.rays((place + 1) * HALF - 0.5)
    centre = ray / np.linalg.norm(ray) * camera.fx * radius / HALF / np.exp(log_size)
    rotation = turned_towards(ray) * Rot3.ClosestTo(np.column_stack([x, np.cross(z, x), z]))
    return Pose3(rotation, centre - rotation.rotate(pivot))
