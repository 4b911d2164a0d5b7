"""Registration of two submaps: a search over their relief, then GICP."""

import cv2
import numpy as np
import small_gicp
from gtsam import Pose3, Rot3
from scipy import ndimage
from scipy.spatial import KDTree

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import (
    Array,
    UncertainPose,
    from_matrix,
    isotropic,
    length,
    level_rotation,
    transform,
)

CELL_SPACINGS = 2.0
RELIEF_CELLS, RELIEF_HEIGHT_CELLS, TALLEST_CELLS = 3.0, 0.3, 3.5
LEAST_SHARED_CELLS = 600
LEAST_CORRELATION, LEAST_LEAD = 0.45, 0.15
TURN_STEP = 0.02
LEAST_WINDOW, WIDEST_WINDOW = (0.04, 10), (0.4, 40)  # radians, cells
# Stereo bends a cloud as a whole, so thousands of points are worth only a few independent ones.
INDEPENDENT_POINTS = 30
FLOOR_RADIANS, FLOOR_SPACINGS = 0.005, 0.4


def match(own: Cloud, other: Cloud, predicted: UncertainPose) -> UncertainPose | None:
    """Return own_T_other. The prediction bounds the search, and only the clouds choose within it."""
    level_T_own, level_T_other = (Pose3(level_rotation(cloud.up), np.zeros(3)) for cloud in (own, other))
    target, source = transform(level_T_own, own.points), transform(level_T_other, other.points)
    window = predicted.between_frames(level_T_own, level_T_other.inverse())
    if (start := _search(target, source, window, CELL_SPACINGS * own.spacing)) is None:
        return None
    result = small_gicp.align(
        target,
        source,
        start.matrix(),
        downsampling_resolution=own.spacing,
        max_correspondence_distance=CELL_SPACINGS * own.spacing,
        max_iterations=30,
    )
    fitted = from_matrix(result.T_target_source)
    shared = source[KDTree(target).query(transform(fitted, source), distance_upper_bound=own.spacing)[0] < np.inf]
    if not result.converged or len(shared) < LEAST_SHARED_CELLS:
        return None
    other_T_shared = Pose3(Rot3(), shared.mean(0))
    if length((start * other_T_shared).between(fitted * other_T_shared)) > 2 * CELL_SPACINGS * own.spacing:
        return None
    # Flat ground leaves GICP's Hessian nearly singular in the directions that it does not constrain.
    covariance = result.error / INDEPENDENT_POINTS * np.linalg.inv(result.H)
    at_shared = UncertainPose(fitted, covariance).between_frames(Pose3(), other_T_shared)
    at_shared = at_shared.widened(isotropic(FLOOR_RADIANS, FLOOR_SPACINGS * own.spacing))
    return at_shared.between_frames(level_T_own.inverse(), other_T_shared.inverse() * level_T_other)


def _search(target: Array, source: Array, window: UncertainPose, cell: float) -> Pose3 | None:
    """Return the turn about z and the shift at which the two reliefs correlate clearly best."""
    pivot = source.mean(0)
    covariance = window.between_frames(Pose3(), Pose3(Rot3(), pivot)).covariance
    wanted = 3 * np.sqrt([covariance[2, 2], np.trace(covariance[3:5, 3:5]) / cell**2])
    radians, cells = np.clip(wanted, LEAST_WINDOW, WIDEST_WINDOW)
    reach, fixed, moving = int(cells), _Relief(target, cell), _Relief(source, cell)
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
    pose = Pose3(Rot3(), np.array([x - reach, y - reach, 0.0]) * cell) * poses[index]
    moved = transform(pose, source)
    distances, below = KDTree(target[:, :2]).query(moved[:, :2], distance_upper_bound=cell)
    rise = np.median(target[below[distances < np.inf], 2] - moved[distances < np.inf, 2])
    return Pose3(Rot3(), np.array([0.0, 0.0, rise])) * pose


class _Relief:
    """Images, x along the columns, of each cell's height over its surroundings and of which cells were seen."""

    def __init__(self, points: Array, cell: float) -> None:
        corner = points[:, :2].min(0)
        self._cell_from_point = np.array([[1, 0, -corner[0]], [0, 1, -corner[1]], [0, 0, cell]]) / cell
        columns, rows = np.rint((points[:, :2] - corner) / cell).astype(int).T
        heights, seen = np.zeros((2, rows.max() + 1, columns.max() + 1), np.float32)
        flat = np.ravel_multi_index((rows, columns), heights.shape)
        occupied = np.unique(flat)
        heights.flat[occupied], seen.flat[occupied] = ndimage.median(points[:, 2], flat, occupied), 1.0
        ground = seen
        for _ in range(3):  # rocks are no part of the surroundings
            blurred = [cv2.GaussianBlur(layer, (0, 0), RELIEF_CELLS) for layer in (heights * ground, ground)]
            relief = (heights - blurred[0] / (blurred[1] + 1e-9)) / (RELIEF_HEIGHT_CELLS * cell)
            ground = seen / (1 + relief**2)
        # What stands tall may be a teammate that has since driven off. Saturating keeps one boulder from deciding.
        seen *= np.abs(relief) < TALLEST_CELLS / RELIEF_HEIGHT_CELLS
        self.layers = np.tanh(relief) * seen, seen

    def on_grid_of(self, other: "_Relief", other_T_own: Pose3) -> list[Array]:
        planar = other_T_own.matrix()[np.ix_([0, 1, 3], [0, 1, 3])]
        warp = (other._cell_from_point @ planar @ np.linalg.inv(self._cell_from_point))[:2]
        return [cv2.warpAffine(layer, warp, other.layers[0].shape[::-1]) for layer in self.layers]


def _correlation(fixed: Array, fixed_seen: Array, moving: Array, moving_seen: Array) -> Array:
    def slide(image: Array, template: Array) -> Array:
        return cv2.matchTemplate(image, template, cv2.TM_CCORR)

    energy = np.maximum(slide(fixed**2, moving_seen) * slide(fixed_seen, moving**2), 1e-6)
    return slide(fixed, moving) / np.sqrt(energy) * (slide(fixed_seen, moving_seen) >= LEAST_SHARED_CELLS)
