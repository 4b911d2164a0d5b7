"""A robot's rectified stereo camera, from CameraInfo or from its calibration files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.recordings.calibration import Rig
from markerless_slam.recordings.lenses import Lens, StereoCamera

SIDES = "left", "right"
RAW_DISTORTION = 0.03  # a calibration of rectified images finds less than this in k1


class StereoSetup:
    """`infos` takes each side's CameraInfo."""

    def __init__(self, rig: Rig, image_topics: Sequence[str], is_rectified: bool, baseline: float | None) -> None:
        self._rig, self._is_rectified, self._baseline = rig, is_rectified, baseline
        # Files that describe the raw images do not say how a driver has rectified them.
        self._files_are_raw = any(
            not lens.rectified and lens.topic not in image_topics and _is_distorted(lens) for lens in rig.lenses
        )
        self.needs_info = not (rig.lenses or rig.projections) or (self._is_rectified and self._files_are_raw)
        self.infos: dict[str, Any] = {}

    @property
    def is_ready(self) -> bool:
        return not self.needs_info or len(self.infos) == len(SIDES)

    def camera(self, width: int, height: int, by_tf: Callable[[], Pose3 | None]) -> StereoCamera | None:
        """Return None if only TF could give the baseline, and `by_tf` does not know right_T_left yet."""
        if self.needs_info:
            raws, right_T_left = [_lens_of(self.infos[side], width, height) for side in SIDES], None
        else:
            raws, right_T_left = self._rig.sized_lenses(width, height), self._rig.right_T_left
        is_done = self._is_rectified and right_T_left is None
        left, right = (lens.after_rectification() if is_done else lens for lens in raws)
        lacks_baseline = right_T_left is None and left.offset == right.offset and not self._baseline
        if lacks_baseline and (right_T_left := by_tf()) is None:
            return None
        stereo = StereoCamera(left, right, right_T_left, self._baseline)
        if is_done and self._files_are_raw:  # the files place the raw lens
            stereo.lens_T_camera = Pose3(Rot3.ClosestTo(raws[0].rectified_R_raw.T), np.zeros(3))
        return stereo


def _is_distorted(lens: Lens) -> bool:
    return lens.model.startswith("equi") or bool(np.abs(lens.distortion[:1]).sum() > RAW_DISTORTION)


def _lens_of(info: Any, width: int, height: int) -> Lens:
    """CameraInfo describes the whole sensor, though some drivers that bin or crop describe their images."""
    lens = Lens.of_info(info)
    if (width, height) == (info.width, info.height):
        return lens
    region, binning = info.roi, (info.binning_x or 1, info.binning_y or 1)
    size = region.width or info.width, region.height or info.height
    return lens.cropped(region.x_offset, region.y_offset, *size, binning)
