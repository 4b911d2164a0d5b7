"""What a fact must satisfy beyond its types. Every robot applies the same rules, and so drops the same records."""

import math

import numpy as np
from msgspec import Raw
from scipy.linalg.lapack import dpotrf

from markerless_slam.core import codec
from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.records import AnyFact, Blind, Loop, Place, Sighting, Step, Submap

MOST_METRES, LATEST_STAMP, LONGEST_NAME = 1e7, 1e11, 200
LEAST_VARIANCE, MOST_VARIANCE = 1e-14, 1e14
_LEAST_COVARIANCE = LEAST_VARIANCE * np.eye(6)
DIGEST_BYTES, RECORD_BYTES = 16, 1 << 20


def read_fact(data: Raw) -> AnyFact:
    """Return the fact in these bytes, or raise ValueError with the cause."""
    _require(len(data) <= RECORD_BYTES, "it is too large")
    check(fact := codec.decode(data, AnyFact))
    return fact  # type: ignore[no-any-return]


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
            _require(fact.path.shape[1:] == (8,), "a path is malformed")
            for row in fact.path.tolist():
                _require(math.hypot(*row) < MOST_METRES, "a path is malformed")
                _require(abs(math.hypot(*row[4:]) - 1) < 0.01, "a path's rotation is no unit quaternion")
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
    is_symmetric = covariance.tobytes() == covariance.T.tobytes()  # the usual case, and much quicker to tell
    _require(is_symmetric or np.abs(covariance - covariance.T).max() <= 1e-9 * largest, "a covariance is not symmetric")
    _require(dpotrf(covariance - _LEAST_COVARIANCE)[1] == 0, "a covariance is not positive definite")


def _norm(vector: Array) -> float:
    return math.hypot(*vector.tolist())


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)
