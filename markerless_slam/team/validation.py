"""What a fact must satisfy beyond its types. Every robot applies the same rules, and so drops the same records."""

from typing import Any

import numpy as np

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.records import AnyFact, Blind, Loop, Place, Sighting, Step, Submap

MOST_METRES, LATEST_STAMP, LONGEST_NAME = 1e7, 1e11, 200
LEAST_VARIANCE, MOST_VARIANCE = 1e-14, 1e14
DIGEST_BYTES = 16


def check(fact: AnyFact) -> None:
    """Raise ValueError, with the cause, unless the graph can use the fact."""
    _check_stamp(fact.stamp)
    match fact:
        case Step():
            _check_stamp(fact.start)
            _check_pose(fact.motion)
            _require(fact.start <= fact.stamp, "a step ends before it starts")
            _require(fact.up.shape == (3,) and abs(_norm(fact.up) - 1) < 0.01, "up is no unit vector")
            _require(fact.tilt_sigma is None or 0 <= fact.tilt_sigma < MOST_METRES, "tilt_sigma is out of range")
            _require(fact.path.shape[1:] == (8,) and np.all(np.abs(fact.path) < MOST_METRES), "a path is malformed")
            _require(np.all(abs(_norm(fact.path[:, 4:]) - 1) < 0.01), "a path's rotation is no unit quaternion")
        case Sighting():
            for pose in (fact.body_T_target, *fact.either):
                _check_pose(pose)
            _require(len(fact.either) in (0, 2), "a tag has two poses or none")
            _require(max(map(len, (fact.source, fact.type, fact.target or ""))) <= LONGEST_NAME, "a name is too long")
        case Loop():
            _check_stamp(fact.other_stamp)
            _check_pose(fact.body_T_other)
        case Place():
            _require(fact.signature.ndim == 2 and fact.signature.dtype == np.uint8, "a signature is malformed")
            _require(len(fact.features) == DIGEST_BYTES, "a digest is malformed")
        case Submap():
            is_near = fact.centre.shape == (3,) and _norm(fact.centre) < MOST_METRES and 0 <= fact.radius < MOST_METRES
            _require(is_near, "a submap's extent is malformed")
            _require(len(fact.cloud) == DIGEST_BYTES, "a digest is malformed")
        case Blind():
            _check_stamp(fact.start)


def _check_stamp(stamp: float) -> None:
    _require(abs(stamp) < LATEST_STAMP, "a stamp is out of range")


def _check_pose(uncertain: UncertainPose) -> None:
    covariance = uncertain.covariance
    _require(_norm(uncertain.pose.translation()) < MOST_METRES, "a position is out of range")
    _require(covariance.shape == (6, 6) and covariance.dtype == float, "a covariance is not 6x6 numbers")
    largest = np.abs(covariance).max()
    _require(largest < MOST_VARIANCE, "a covariance is out of range")
    _require(np.abs(covariance - covariance.T).max() <= 1e-9 * largest, "a covariance is not symmetric")
    _require(np.linalg.eigvalsh(covariance)[0] > LEAST_VARIANCE, "a covariance is not positive definite")


def _norm(rows: Array) -> Any:
    return np.linalg.norm(np.clip(rows.astype(float), -MOST_METRES, MOST_METRES), axis=-1)


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)
