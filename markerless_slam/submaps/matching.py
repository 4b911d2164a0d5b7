"""Registration of two submaps: a search over their relief, then GICP."""

import cv2
import numpy as np
import small_gicp
from gtsam import Pose3, Rot3
from scipy.spatial import KDTree

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import (
    UNKNOWN_SIGMA,
    Array,
    UncertainPose,
    from_matrix,
    length,
    level_rotation,
    transform,
)
from markerless_slam.submaps.relief import Relief, search

CELL_SPACINGS = 2.0
ROCK_RELIEF, GROUND_THINNING = 0.4, 12
NEIGHBOURS, LEAST_PAIRS = 12, 200
# Stereo bends a cloud as a whole, so thousands of points are worth only a few independent ones.
INDEPENDENT_POINTS = 30
# From opposite sides, two clouds hold opposite faces of each rock.
FLOOR_RADIANS, FLOOR_SPACINGS = (0.003, 0.003, 0.005), (0.6, 0.6, 0.25)
WORST_SPACINGS = 3.0
MOST_CELLS_ACROSS = 3000  # bounds the memory that a stray point can cost


def match(own: Cloud, other: Cloud, predicted: UncertainPose) -> UncertainPose | None:
    """Return own_T_other. The prediction bounds the search, and only the clouds choose within it."""
    level_T_own, level_T_other = (Pose3(level_rotation(cloud.up), np.zeros(3)) for cloud in (own, other))
    target, source = transform(level_T_own, own.points), transform(level_T_other, other.points)
    if (
        max(np.ptp(points, axis=0).max() for points in (target, source))
        > MOST_CELLS_ACROSS * CELL_SPACINGS * own.spacing
    ):
        return None
    fixed, moving = (Relief(points, CELL_SPACINGS * own.spacing) for points in (target, source))
    if (start := search(fixed, moving, predicted.between_frames(level_T_own, level_T_other.inverse()))) is None:
        return None
    target, source = _shared(fixed, moving.on_grid_of(fixed, start), target, transform(start, source))
    if min(len(target), len(source)) < LEAST_PAIRS:
        return None
    # Registering about the middle of the shared ground keeps errors of rotation apart from those of position.
    below = KDTree(target[:, :2]).query(source[:, :2])[1]
    level_T_middle = Pose3(Rot3(), target.mean(0))
    start_T_middle = Pose3(Rot3(), target.mean(0) - (0, 0, np.median(target[below, 2] - source[:, 2])))
    fit = register(target - level_T_middle.translation(), source - start_T_middle.translation(), own.spacing)
    if fit is None or length(fit.pose) > 2 * fixed.cell:
        return None
    if np.linalg.eigvalsh(fit.covariance[3:, 3:])[-1] > (WORST_SPACINGS * own.spacing) ** 2:
        return None
    return fit.between_frames(level_T_own.between(level_T_middle), start_T_middle.between(start * level_T_other))


def register(target: Array, source: Array, spacing: float) -> UncertainPose | None:
    """Return target_T_source for level clouds that are nearly aligned, with what their shapes leave uncertain."""
    (fixed, tree), (moving, _) = (small_gicp.preprocess_points(each, spacing, NEIGHBOURS) for each in (target, source))
    result = small_gicp.align(
        fixed, moving, tree, max_correspondence_distance=CELL_SPACINGS * spacing, max_iterations=30
    )
    pose, points = from_matrix(result.T_target_source), moving.points()[:, :3]
    others = transform(pose.inverse(), fixed.points()[:, :3])
    distances, nearest = KDTree(others).query(points, distance_upper_bound=CELL_SPACINGS * spacing)
    if (paired := distances < np.inf).sum() < LEAST_PAIRS:
        return None
    normals = moving.normals()[paired, :3], fixed.normals()[nearest[paired], :3] @ pose.rotation().matrix()
    covariance = _covariance(points[paired], others[nearest[paired]], *normals)
    return UncertainPose(pose, covariance + np.diag([*FLOOR_RADIANS, *np.multiply(FLOOR_SPACINGS, spacing)]) ** 2)


def _shared(fixed: Relief, moved_layers: list[Array], *clouds: Array) -> list[Array]:
    """Keep the points where both saw the ground: all round the rocks, which fix the pose, and a few elsewhere."""
    both = np.minimum(*(cv2.dilate(seen, np.ones((3, 3))) for seen in (fixed.layers[1], moved_layers[1]))) > 0.5
    rocky = cv2.dilate(np.maximum(fixed.layers[0], moved_layers[0]), np.ones((3, 3))) > ROCK_RELIEF
    chances = both * np.where(rocky, 1.0, 1 / GROUND_THINNING)
    return [each[np.random.default_rng(0).random(len(each)) < fixed.look_up(chances, each)] for each in clouds]


def _covariance(points: Array, others: Array, normals: Array, other_normals: Array) -> Array:
    """GICP's own Hessian takes noise in the normals for shape, and so is sure of itself on flat ground.

    This one multiplies each normal by its partner's. Their noise is independent, so only what both clouds show remains.
    """
    other_normals = other_normals * np.sign((normals * other_normals).sum(1, keepdims=True))
    first, second = (np.hstack([np.cross(points, each), each]) for each in (normals, other_normals))
    strengths, axes = np.linalg.eigh((first.T @ second + second.T @ first) / (2 * len(points)))
    variance = np.mean(((points - others) * (normals + other_normals) / 2).sum(1) ** 2) / INDEPENDENT_POINTS + 1e-12
    return axes * (variance / np.maximum(strengths, variance / UNKNOWN_SIGMA**2)) @ axes.T
