"""Dense stereo, and the voxel averages that a submap keeps of it."""

import cv2
import numpy as np

from markerless_slam.core.camera import to_colour
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import Rig

WIDEST = 640
DISPARITIES, LEAST_DISPARITY = 96, 18
STRIDE = 2


def stereo_points(frame: StereoFrame) -> tuple[Array, Array, Array]:
    """Return points in the left camera's frame, their colours, and weights that fall with their noise."""
    camera = frame.camera.scaled(min(WIDEST / frame.camera.width, 1.0))
    left, right, colour = (
        cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
        for image in (frame.left_grey, frame.right_grey, to_colour(frame.left))
    )
    if camera.width <= 2 * DISPARITIES:
        return np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0)
    matcher = cv2.StereoSGBM.create(
        minDisparity=0,
        numDisparities=DISPARITIES,
        blockSize=5,
        P1=100,
        P2=800,
        uniquenessRatio=15,
        speckleWindowSize=150,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    disparity = matcher.compute(left, right)[::STRIDE, ::STRIDE] / 16
    textured = cv2.blur(cv2.convertScaleAbs(cv2.Sobel(left, cv2.CV_16S, 1, 0)), (7, 7))[::STRIDE, ::STRIDE] > 6
    rows, columns = np.nonzero((disparity >= LEAST_DISPARITY) & (disparity < DISPARITIES - 2) & textured)
    observations = np.column_stack([STRIDE * columns, STRIDE * rows, disparity[rows, columns]])
    return (
        Rig(camera, frame.baseline).points(observations),
        colour[STRIDE * rows, STRIDE * columns],
        observations[:, 2] ** 2,
    )


def voxel_means(rows: Array, size: float) -> Array:
    """Merge the rows (x, y, z, any more, weight) that share a voxel into their weighted mean and total weight."""
    cells = np.floor(rows[:, :3] / size).astype(np.int64) @ (1 << 42, 1 << 21, 1)
    voxel = np.unique(cells, return_inverse=True)[1]
    totals = np.bincount(voxel, rows[:, -1])
    return np.column_stack([*(np.bincount(voxel, column * rows[:, -1]) / totals for column in rows[:, :-1].T), totals])
