"""Features from a blob, which anyone may have made."""

import logging

import numpy as np

from markerless_slam.core import codec
from markerless_slam.core.geometry import length
from markerless_slam.places.excerpt import SHORT_BYTES, Excerpt
from markerless_slam.places.features import UPRIGHT_BYTES, Features
from markerless_slam.places.overhead import Marks
from markerless_slam.places.vocabulary import CODE_BYTES

# Limits far beyond any real rig's.
MOST_ROWS, MOST_PIXELS, LEAST_DISPARITY, MOST_METRES = 5000, 1e5, 1e-2, 1e3


def read_features(data: bytes, is_excerpt: bool) -> Features | None:
    """Return None, with a warning, for features that could not be verified safely."""
    try:
        features: Features = codec.decode(data, Excerpt).features if is_excerpt else codec.decode(data, Features)
        camera = features.camera
        sizes = camera.width, camera.height, camera.fx, camera.fy
        if not (all(1 <= each < MOST_PIXELS for each in sizes) and abs(camera.cx) + abs(camera.cy) < MOST_PIXELS):
            raise ValueError("its camera is malformed")
        if not (1 / MOST_METRES < features.baseline < MOST_METRES and length(features.body_T_camera) < MOST_METRES):
            raise ValueError("its rig is malformed")
        _check(features, SHORT_BYTES if is_excerpt else UPRIGHT_BYTES)
        if features.ground:
            _check(features.ground, SHORT_BYTES if is_excerpt else CODE_BYTES, least=1)
    except (ValueError, TypeError) as error:
        logging.getLogger(__name__).warning("dropping a keyframe's features that cannot be used, as %s", error)
        return None
    return features


def _check(kind: Features | Marks, descriptor_bytes: int, least: int = 0) -> None:
    observations, descriptors = kind.observations, kind.descriptors
    if observations.shape[1:] != (3,) or not least <= len(observations) <= MOST_ROWS:
        raise ValueError("its observations are malformed")
    if descriptors.shape != (len(observations), descriptor_bytes) or descriptors.dtype != np.uint8:
        raise ValueError("its descriptors are malformed")
    if np.any(np.abs(observations) > MOST_PIXELS) or np.any(observations[:, 2] < LEAST_DISPARITY):
        raise ValueError("an observation is out of range")
