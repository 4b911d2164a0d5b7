"""Corners in the left image. Each is matched with its patch in the keyframe where it was found, so it cannot creep."""

from functools import cached_property

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import LEAST_DISPARITY, flatten_light, follow, search_disparities
from markerless_slam.odometry.alignment import RIM, align, cut_patches

MOST_CORNERS = 350
# One corner to a cell at most, so that a shadow's edge or a teammate, however sharp, holds only its share.
CELLS = 450
LEAST_STRENGTH = 2e-4
LEAST_CORRELATION = 0.75
WORST_ROW_OFFSET = 1.5


class _Picture:
    def __init__(self, frame: StereoFrame) -> None:
        self.frame = frame

    @cached_property
    def coarse(self) -> Array:
        return flatten_light(cv2.pyrDown(self.frame.left_grey))


class Corners:
    """Rows stay in place until `keep` is called; that of a lost corner holds NaN."""

    def __init__(self) -> None:
        self._patches = np.zeros((0, 2 * RIM + 1, 2 * RIM + 1), np.uint8)
        self._warps = self._found = np.zeros((0, 2, 3))
        self._last: _Picture
        self._new: _Picture

    def show(self, frame: StereoFrame) -> None:
        self._new = _Picture(frame)

    def follow(self, guesses: Array, zooms: Array) -> Array:
        """Return where the corners lie in the frame shown, given about where, and how much they have grown."""
        starts, rows = np.full_like(self._warps, np.nan), np.flatnonzero(np.isfinite(self._warps[:, 0, 2] + zooms))
        pixels, found = follow(self._last.coarse, self._new.coarse, self._warps[rows, :, 2] / 2, guesses[rows] / 2, 2)
        rows = rows[found]
        starts[rows] = self._warps[rows] * zooms[rows, None, None]
        starts[rows, :, 2] = 2 * pixels[found]
        self._found = _aligned(self._patches, self._new.frame.left_grey, starts)
        return self._found[:, :, 2]

    def overall_shift(self) -> Array:
        """Return about how far the whole image has moved."""
        before, after = (cv2.pyrDown(each.coarse).astype(np.float32) - 120 for each in (self._last, self._new))
        return 4 * np.array(cv2.phaseCorrelate(before, after)[0])

    def accept(self, inliers: Array) -> None:
        """Go on from the frame shown."""
        self._last, self._warps = self._new, np.where(inliers[:, None, None], self._found, np.nan)

    def disparities(self, guesses: Array) -> Array:
        return self._match(self._patches, self._warps, guesses)

    def keep(self, rows: Array) -> None:
        self._patches, self._warps = self._patches[rows], self._warps[rows]

    def offer(self, beside_own: bool) -> Array:
        """Return observations (u, v, disparity) of new corners in the frame shown."""
        frame, taken = self._new.frame, self._warps[:, :, 2] if beside_own else np.zeros((0, 2))
        pixels = 2.0 * _strongest(self._new.coarse, taken / 2)[: MOST_CORNERS - len(taken)]
        rough = search_disparities(frame.left_grey, frame.right_grey, pixels)
        disparities = self._match(*cut_patches(frame.left_grey, pixels), rough)
        return np.column_stack([pixels, disparities])[np.isfinite(disparities)]

    def add(self, pixels: Array) -> None:
        patches, warps = cut_patches(self._new.frame.left_grey, pixels)
        self._last = self._new
        self._patches, self._warps = np.concatenate([self._patches, patches]), np.concatenate([self._warps, warps])

    def _match(self, patches: Array, in_left: Array, guesses: Array) -> Array:
        starts = in_left.copy()
        starts[:, 0, 2] -= guesses
        along, down = (in_left - _aligned(patches, self._new.frame.right_grey, starts))[:, :, 2].T
        return np.where((np.abs(down) < WORST_ROW_OFFSET) & (along > LEAST_DISPARITY), along, np.nan)


def _aligned(patches: Array, image: Array, starts: Array) -> Array:
    warps, scores = align(patches, np.ascontiguousarray(image), starts)
    return np.where((scores > LEAST_CORRELATION)[:, None, None], warps, np.nan)


def _strongest(image: Array, taken: Array) -> Array:
    """Return the best corner of each cell, the strongest first, and none near a pixel that is `taken`."""
    cell, border = round(np.sqrt(image.size / CELLS)), RIM // 2 + 3
    near: Array = np.zeros(image.shape, np.uint8)
    near[tuple(taken.astype(int).T[::-1])] = 1
    near = cv2.dilate(near, np.ones((cell | 1, cell | 1), np.uint8))
    strength = cv2.cornerMinEigenVal(image, 5)
    strength *= (strength == cv2.dilate(strength, np.ones((7, 7), np.uint8))) & (near == 0)
    inner = strength[border:-border, border:-border]
    rows, columns = np.nonzero(inner > LEAST_STRENGTH)
    order = np.argsort(-inner[rows, columns], kind="stable")
    cells = (rows // cell * image.shape[1] + columns // cell)[order]
    best = order[np.sort(np.unique(cells, return_index=True)[1])]
    return np.column_stack([columns[best], rows[best]]) + border
