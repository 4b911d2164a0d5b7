"""One camera's image, with smaller copies of it that are made once and shared."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, from_xyz_rpy
from markerless_slam.core.measurements import StereoFrame

SMALLEST_SIDE = 16


@dataclass(frozen=True)
class Eye:
    """A rectified grey or BGR image. Poses are in the frame of the first eye."""

    image: Array
    camera: Camera
    eye_T_first: Pose3 = field(default_factory=Pose3)

    def shrunk(self, most: float) -> "Eye":
        """Return the image halved as often as leaves it at most `most` times smaller."""
        return self if most < 2 or min(self.image.shape[:2]) < 2 * SMALLEST_SIDE else self._halved.shrunk(most / 2)

    @cached_property
    def _halved(self) -> "Eye":
        return self.averaged(np.array([0, 0, self.camera.width, self.camera.height]), 2)

    def averaged(self, box: Array, factor: int, tones: Array | None = None) -> "Eye":
        """Return the part inside `box`, averaged over `factor` x `factor` pixels after they go through `tones`."""
        camera = self.camera
        left, top, right, bottom = np.clip(np.ceil(box), 0, [camera.width, camera.height] * 2).astype(int).tolist()
        width, height = max((right - left) // factor, 1), max((bottom - top) // factor, 1)
        left, top = min(left, camera.width - width * factor), min(top, camera.height - height * factor)
        part = self.image[top : top + height * factor, left : left + width * factor]
        part = cv2.resize(
            part if tones is None else cv2.LUT(part, tones), (width, height), interpolation=cv2.INTER_AREA
        )
        window = camera.window(left, top, width * factor, height * factor)
        return Eye(part, window.scaled(1 / factor), self.eye_T_first)


def stereo_eyes(frame: StereoFrame) -> tuple[Eye, Eye]:
    return Eye(frame.left, frame.camera), Eye(frame.right_grey, frame.camera, from_xyz_rpy((-frame.baseline, 0, 0)))
