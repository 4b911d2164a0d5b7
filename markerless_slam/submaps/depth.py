"""Dense stereo, and the voxel averages that a submap keeps of it."""

import cv2
import numpy as np

from markerless_slam.core.camera import to_colour
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import Rig, semi_global

WIDEST = 640
DISPARITIES, LEAST_DISPARITY = 96, 18
STRIDE = 2
SHRINK, BAND_ROWS, BAND_MARGIN = 4, 48, 6


def stereo_points(frame: StereoFrame) -> tuple[Array, Array, Array]:
    """Return points in the left camera's frame, their colours, and weights that fall with their noise."""
    camera = frame.camera.scaled(factor := min(WIDEST / frame.camera.width, 1.0))
    left, right, colour = (  # given a size, OpenCV would scale by its rounded ratio
        cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        for image in (frame.left_grey, frame.right_grey, to_colour(frame.left))
    )
    if camera.width <= 2 * DISPARITIES:
        return np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0)
    disparity = _disparities(left, right)[::STRIDE, ::STRIDE]
    textured = cv2.blur(cv2.convertScaleAbs(cv2.Sobel(left, cv2.CV_16S, 1, 0)), (7, 7))[::STRIDE, ::STRIDE] > 6
    rows, columns = np.nonzero((disparity >= LEAST_DISPARITY) & (disparity < DISPARITIES - 2) & textured)
    observations = np.column_stack([STRIDE * columns, STRIDE * rows, disparity[rows, columns]])
    return (
        Rig(camera, frame.baseline).points(observations),
        colour[STRIDE * rows, STRIDE * columns],
        observations[:, 2] ** 2,
    )


def _disparities(left: Array, right: Array) -> Array:
    """A small copy of the pair says which disparities each band of rows needs; most bands need few, or none."""
    small = (
        cv2.resize(image, None, fx=1 / SHRINK, fy=1 / SHRINK, interpolation=cv2.INTER_AREA) for image in (left, right)
    )
    rough = SHRINK * semi_global(next(small), next(small), 0, DISPARITIES // SHRINK, block=3, speckle=12)
    rough, disparity = (
        cv2.resize(np.nan_to_num(rough), left.shape[::-1], interpolation=cv2.INTER_NEAREST),
        np.zeros(left.shape),
    )
    for top in range(0, len(left), BAND_ROWS):
        band, first = slice(top, top + BAND_ROWS), max(top - BAND_MARGIN, 0)
        near = rough[band][(rough[band] > LEAST_DISPARITY - 2) & (rough[band] < DISPARITIES)]
        if len(near) > left.shape[1]:
            rows, lowest = slice(first, band.stop + BAND_MARGIN), int(near.min()) - SHRINK
            found = semi_global(
                left[rows], right[rows], lowest, int(near.max()) + SHRINK - lowest, block=5, speckle=150
            )
            disparity[band] = found[top - first :][:BAND_ROWS]
    # What lies beyond a band's range was matched wrongly.
    return np.where(np.abs(disparity - rough) < SHRINK, disparity, 0.0)


def voxel_means(rows: Array, size: float) -> Array:
    """Merge the rows (x, y, z, any more, weight) that share a voxel into their weighted mean and total weight."""
    cells = np.floor(rows[:, :3] / size).astype(np.int64) @ (1 << 42, 1 << 21, 1)
    voxel = np.unique(cells, return_inverse=True)[1]
    totals = np.bincount(voxel, rows[:, -1])
    return np.column_stack([*(np.bincount(voxel, column * rows[:, -1]) / totals for column in rows[:, :-1].T), totals])
