"""A new fact's bytes, without the digits that lie far below its noise. Its owner uses the rounded fact too."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from markerless_slam.core import codec
from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.records import AnyFact, Loop, Sighting, Step


def encode_compactly(fact: AnyFact) -> bytes:
    match fact:
        case Step():
            fact = replace(fact, motion=_rounded(fact.motion), path=codec.rounded_path(fact.path))
        case Sighting():
            fact = replace(fact, body_T_target=_rounded(fact.body_T_target), either=tuple(map(_rounded, fact.either)))
        case Loop():
            fact = replace(fact, body_T_other=_rounded(fact.body_T_other))
    return codec.encode(fact)


def _rounded(uncertain: UncertainPose) -> Any:
    """Keep all digits of a faulty covariance, or of one so nearly singular that rounding would change its weights."""
    covariance = uncertain.covariance
    if covariance.shape != (6, 6) or not np.all(np.abs(covariance) < 1e30) or covariance.diagonal().min() < 1e-30:
        return uncertain
    correlations = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    if np.abs(correlations - correlations.T).max() > 1e-9 or np.linalg.eigvalsh(correlations)[0] < 1e-4:
        return uncertain
    return uncertain.pose, codec.rounded_covariance(covariance)
