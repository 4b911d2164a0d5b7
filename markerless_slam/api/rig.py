"""A caller's cameras and images, checked before a stage sees them."""

from dataclasses import dataclass, field

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import BODY_R_OPTICAL, Array

LONGEST_BASELINE = 10.0


@dataclass(frozen=True)
class StereoRig:
    """A rectified pair, the right camera `baseline` metres along the left one's x.

    By default the left camera is at the body's origin, upright, and looks along its x.
    """

    camera: Camera
    baseline: float
    body_T_camera: Pose3 = field(default_factory=lambda: Pose3(BODY_R_OPTICAL, np.zeros(3)))

    def __post_init__(self) -> None:
        if not 0 < self.baseline < LONGEST_BASELINE:
            raise InputError(f"the baseline is {self.baseline}, but must be in metres, from 0 to {LONGEST_BASELINE:g}")


def own_copy(image: Array, camera: Camera) -> Array:
    """Return the image in memory of its own, since drivers reuse their buffers."""
    if not (camera.fx > 0 and camera.fy > 0 and np.isfinite(camera.intrinsics).all()):
        raise InputError(f"the camera is not calibrated: {camera}")
    copy, size = np.array(image, order="C"), (camera.height, camera.width)
    if copy.dtype != np.uint8 or copy.shape not in (size, (*size, 3)):
        raise InputError(
            f"an image is {copy.dtype} of shape {copy.shape}, but its camera needs uint8 of {size} or {(*size, 3)}"
        )
    return copy
