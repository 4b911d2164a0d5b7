"""The search for robots that nobody expects, spread over time and kept to the rows that could show one.

The full-size image is needed only for robots that look small, and those are far. So it is not searched where stereo
finds near ground, nor in blank sky.
"""

from itertools import cycle, islice

import cv2
import numpy as np

from markerless_slam.core.camera import Camera, to_grey
from markerless_slam.core.geometry import Array, length
from markerless_slam.core.stereo import semi_global
from markerless_slam.markerless.detector import TILE_OVERLAP, Window, strips
from markerless_slam.markerless.eye import Eye

STRIP_PIXELS = 400
ROUGH_SHRINK, ROUGH_DISPARITIES = 8, 32
DISPARITY_ERROR = 0.4  # pixels of the rough pair
LEAST_STEP = 3  # grey levels between the neighbours of a pixel that is not blank
MARGIN_PIXELS = 16
MOST_SHRINK_CUT = 3  # smaller copies cost little


class Sweep:
    """`span` is the least that the robot measures across, from any side."""

    def __init__(self, span: float) -> None:
        self._span = span
        self._camera: Camera | None = None
        self._stamp, self._share_due = -np.inf, 0.0

    def windows(self, stamp: float, camera: Camera, depths: Array | None, seconds: float) -> list[Window]:
        """Return as many strips as are due, so that each is looked at once in so many `seconds`."""
        if camera != self._camera:
            every = strips(camera, STRIP_PIXELS)
            self._camera, self._count, self._strips = camera, len(every), cycle(every)
        self._share_due = min(self._share_due + abs(stamp - self._stamp) / seconds, 1.0)
        due = list(islice(self._strips, int(self._share_due * self._count)))
        self._stamp, self._share_due = stamp, self._share_due - len(due) / self._count
        return due if depths is None else [part for each in due if (part := self._far_part(each, camera, depths))]

    def _far_part(self, strip: Window, camera: Camera, depths: Array) -> Window | None:
        """A robot that is nearer is large enough for the next level."""
        if strip.shrink > MOST_SHRINK_CUT:
            return strip
        left, _, right, _ = strip.box * depths.shape[1] / camera.width
        is_far = depths[:, int(left) : int(right) + 1] > camera.fx * self._span / (TILE_OVERLAP * strip.shrink)
        if len(rows := np.flatnonzero(is_far.any(1)) * camera.height / len(depths)) == 0:
            return None
        margin = MARGIN_PIXELS * strip.shrink + camera.height / len(depths)
        top, bottom = max(rows[0] - margin, 0), min(rows[-1] + margin, camera.height)
        return Window(np.array([strip.box[0], top, strip.box[2], bottom]), strip.shrink)


def rough_depths(left: Eye, right: Eye) -> Array:
    """Return a small map of how far away things may be: 0 where it is blank, and infinite in rows that match badly."""
    left, right = (eye.shrunk(ROUGH_SHRINK) for eye in (left, right))
    disparities = semi_global(
        grey := to_grey(left.image), to_grey(right.image), 0, ROUGH_DISPARITIES, block=3, speckle=40
    )
    disparities = np.nan_to_num(disparities, nan=-1.0)
    is_textured = np.abs(cv2.Sobel(grey, cv2.CV_16S, 1, 0, ksize=1)) > LEAST_STEP
    # What the right eye cannot see is matched by chance, and so is the right border.
    columns = np.arange(grey.shape[1])
    is_textured &= (columns > np.median(disparities, axis=1, keepdims=True) + 2) & (columns < len(columns) - 3)
    is_matched = is_textured & (disparities >= 0)
    depths = left.camera.fx * length(right.eye_T_first) / np.maximum(disparities - DISPARITY_ERROR, 1e-6) * is_matched
    is_unsure = 2 * is_matched.sum(1, keepdims=True) < is_textured.sum(1, keepdims=True)
    return np.where(is_unsure & is_textured, np.inf, depths)
