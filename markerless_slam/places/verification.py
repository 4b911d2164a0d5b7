"""The check that two keyframes show one place, which gives the pose between them."""

from typing import NamedTuple

import numpy as np
from gtsam import Pose3
from scipy.spatial.distance import cdist

from markerless_slam.core.geometry import Array, UncertainPose, isotropic, length, transform
from markerless_slam.core.sightings import MOUNT_SIGMA
from markerless_slam.core.stereo import Rig, fit_motion
from markerless_slam.places.bits import as_integers, hamming
from markerless_slam.places.excerpt import is_short, shortened
from markerless_slam.places.features import Features
from markerless_slam.places.overhead import PLANE_PIXELS, Marks

RATIO = 0.85
LEAST_SEEDS, LEAST_INLIERS = 10, 25
MOST_SEEDS = 120
# Between distant views a feature is found less exactly than odometry's fit expects, so it gets smaller images.
SHRINK = 0.5
GUIDED_PIXELS = 6.0
MOST_BITS, MOST_SHORT_BITS = (110, 40), (16, 20)  # by which matching upright features, and marks, may differ
# Where fewer marks match, the ground may only share a pattern, and what stands on it has to prove the loop.
LEAST_MARK_SHARE = 0.15
INFLATION = 2.5**2
# Matches on the horizon alone fix no position.
WORST_SIGMA_BASELINES = 0.5


class _Comparison(NamedTuple):
    """Two keyframes' observations of one kind, and their descriptors' distances: over 1 where they cannot match."""

    ours: Array
    theirs: Array
    distances: Array


def verify(own: Features, other: Features) -> UncertainPose | None:
    """Return the other keyframe's body in ours. The most distinct matches give a pose, and that guides the rest."""
    if short := is_short(own) or is_short(other):
        own, other = shortened(own), shortened(other)
    upright_bits, ground_bits = MOST_SHORT_BITS if short else MOST_BITS
    upright, ground = _compare(own, other, upright_bits), None
    # Marks are described at a scale that follows the baseline.
    if own.ground and other.ground and abs(other.baseline / own.baseline - 1) < 0.1:
        ground = _compare(own.ground, other.ground, ground_bits)
    for seeds in filter(None, (ground, upright)):
        if (rough := _fit(own, other, _distinct(seeds)[:MOST_SEEDS], LEAST_SEEDS)) is None:
            continue
        matches = _distinct(_guided(upright, own.rig, other.rig, rough.pose))
        if ground:
            marks = _distinct(_guided(ground, own.rig, other.rig, rough.pose))
            is_same = len(marks) >= LEAST_MARK_SHARE * _marks_in_both(ground, own.rig, other.rig, rough.pose)
            matches = np.vstack([marks, matches]) if is_same else matches[_is_off_plane(matches[:, :3], ground.ours)]
        fit = _fit(own, other, matches, LEAST_INLIERS)
        if fit and np.trace(fit.covariance[3:, 3:]) * INFLATION < (WORST_SIGMA_BASELINES * own.baseline) ** 2:
            floor = isotropic(MOUNT_SIGMA, 0.005 + 0.005 * length(fit.pose))
            between_cameras = UncertainPose(fit.pose, INFLATION * fit.covariance + floor)
            return between_cameras.between_frames(own.body_T_camera, other.body_T_camera.inverse())
    return None


def _compare(ours: Features | Marks, theirs: Features | Marks, most_bits: int) -> _Comparison:
    distances = hamming(as_integers(ours.descriptors), as_integers(theirs.descriptors))
    return _Comparison(ours.observations.astype(float), theirs.observations.astype(float), distances / most_bits)


def _distinct(kind: _Comparison) -> Array:
    """Return the pairs of observations, as rows of six, that prefer each other clearly. The clearest come first."""
    if min(kind.distances.shape) < 2:
        return np.zeros((0, 6))
    nearest = kind.distances.argmin(1)
    best, second = np.partition(kind.distances, 1, axis=1)[:, :2].T
    is_mutual = kind.distances.argmin(0)[nearest] == np.arange(len(nearest))
    kept = np.flatnonzero(is_mutual & (best <= 1) & (best < RATIO * second))
    kept = kept[np.argsort(best[kept] / second[kept], kind="stable")]
    return np.hstack([kind.ours[kept], kind.theirs[nearest[kept]]])


def _guided(kind: _Comparison, own: Rig, other: Rig, own_T_other: Pose3) -> _Comparison:
    points = transform(own_T_other.inverse(), own.points(kind.ours))
    is_near = (cdist(other.observe(points), kind.theirs) < GUIDED_PIXELS) & (points[:, 2:] > 0)
    return kind._replace(distances=np.where(is_near, kind.distances, np.inf))


def _marks_in_both(ground: _Comparison, own: Rig, other: Rig, own_T_other: Pose3) -> int:
    gaps = cdist(own.points(ground.ours), transform(own_T_other, other.points(ground.theirs))).min(1)
    return int((gaps < own.baseline / 2).sum())


def _is_off_plane(observations: Array, marks: Array) -> Array:
    plane = np.linalg.lstsq(np.column_stack([marks[:, :2], np.ones(len(marks))]), marks[:, 2], rcond=None)[0]
    return np.abs(observations[:, :2] @ plane[:2] + plane[2] - observations[:, 2]) > 4 * PLANE_PIXELS


def _fit(own: Features, other: Features, matches: Array, least_inliers: int) -> UncertainPose | None:
    first, second = (Rig(each.camera.scaled(SHRINK), each.baseline) for each in (own, other))
    ours, theirs = first.observe(own.rig.points(matches[:, :3])), second.observe(other.rig.points(matches[:, 3:]))
    fit = fit_motion(first, ours, second, theirs, least_inliers)
    return fit[0] if fit else None
