"""Two grounds' relief, seen from above, and the search for the heading and shift at which they agree."""

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import Array, UncertainPose

RELIEF_CELLS, RELIEF_HEIGHT_CELLS, TALLEST_CELLS = 2.0, 0.3, 3.5
LEAST_SHARED_CELLS = 600
LEAST_CORRELATION, LEAST_LEAD = 0.35, 0.15
TURN_STEP = 0.02
LEAST_WINDOW, WIDEST_WINDOW = (0.04, 10), (0.4, 40)  # radians, cells


class Relief:
    """Images, x along the columns, of each cell's height over its surroundings and of which cells were seen."""

    def __init__(self, points: Array, cell: float) -> None:
        self.cell, self.pivot, corner = cell, points.mean(0), points[:, :2].min(0)
        self.cell_from_point = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, cell]]) / cell
        columns, rows = np.rint((points[:, :2] - corner) / cell).astype(int).T
        heights, seen = np.zeros((2, rows.max() + 1, columns.max() + 1), np.float32)
        flat = np.ravel_multi_index((rows, columns), heights.shape)
        occupied, counts = np.unique(flat, return_counts=True)
        ordered, starts = points[np.lexsort((points[:, 2], flat)), 2], np.cumsum(counts) - counts
        heights.flat[occupied] = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
        seen.flat[occupied] = 1.0
        ground = seen
        for _ in range(3):  # rocks are no part of the surroundings
            blurred = [cv2.GaussianBlur(layer, (0, 0), RELIEF_CELLS) for layer in (heights * ground, ground)]
            relief = (heights - blurred[0] / (blurred[1] + 1e-9)) / (RELIEF_HEIGHT_CELLS * cell)
            ground = seen / (1 + relief**2)
        # What stands tall may be a teammate that has since driven off. Saturating keeps one boulder from deciding.
        seen *= np.abs(relief) < TALLEST_CELLS / RELIEF_HEIGHT_CELLS
        self.layers = np.tanh(relief) * seen, seen

    def look_up(self, image: Array, points: Array) -> Array:
        """Return the values of an image on this grid under the points, and 0 outside it."""
        columns, rows = (
            np.rint(points[:, :2] @ self.cell_from_point[:2, :2].T + self.cell_from_point[:2, 2]).astype(int).T
        )
        return np.pad(image, 1)[np.clip(rows + 1, 0, len(image) + 1), np.clip(columns + 1, 0, image.shape[1] + 1)]

    def on_grid_of(self, other: "Relief", other_T_own: Pose3) -> list[Array]:
        planar = other_T_own.matrix()[np.ix_([0, 1, 3], [0, 1, 3])]
        warp = (other.cell_from_point @ planar @ np.linalg.inv(self.cell_from_point))[:2]
        return [cv2.warpAffine(layer, warp, other.layers[0].shape[::-1]) for layer in self.layers]


def search(fixed: Relief, moving: Relief, window: UncertainPose) -> Pose3 | None:
    """Return the turn about z and the level shift at which the two reliefs correlate clearly best."""
    pivot, cell = moving.pivot, fixed.cell
    covariance = window.between_frames(Pose3(), Pose3(Rot3(), pivot)).covariance
    wanted = 3 * np.sqrt([covariance[2, 2], np.trace(covariance[3:5, 3:5]) / cell**2])
    radians, cells = np.clip(wanted, LEAST_WINDOW, WIDEST_WINDOW)
    reach = int(cells)
    padded = [cv2.copyMakeBorder(layer, reach, reach, reach, reach, cv2.BORDER_CONSTANT) for layer in fixed.layers]

    poses, scores = [], []
    for turn in np.arange(-radians, radians + TURN_STEP / 2, TURN_STEP):
        rotation = Rot3.Yaw(window.pose.rotation().yaw() + turn)
        poses.append(Pose3(rotation, window.pose.transformFrom(pivot) - rotation.rotate(pivot)))
        scores.append(_correlation(*padded, *moving.on_grid_of(fixed, poses[-1])))
    volume = np.array(scores)
    index, y, x = map(int, np.unravel_index(volume.argmax(), volume.shape))
    best = volume[index, y, x]
    volume[:, max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = 0
    if best < max(LEAST_CORRELATION, volume.max() + LEAST_LEAD):
        return None
    return Pose3(Rot3(), np.array([x - reach, y - reach, 0.0]) * cell) * poses[index]


def _correlation(fixed: Array, fixed_seen: Array, moving: Array, moving_seen: Array) -> Array:
    def slide(image: Array, template: Array) -> Array:
        return cv2.matchTemplate(image, template, cv2.TM_CCORR)

    energy = np.maximum(slide(fixed**2, moving_seen) * slide(fixed_seen, moving**2), 1e-6)
    return slide(fixed, moving) / np.sqrt(energy) * (slide(fixed_seen, moving_seen) >= LEAST_SHARED_CELLS)
