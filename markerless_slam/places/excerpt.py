"""The part of a keyframe's features that a teammate needs to verify a loop, in a tenth of the bytes."""

import numpy as np
from gtsam import Pose3
from msgspec import Struct
from msgspec.structs import replace

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.places.features import Features
from markerless_slam.places.overhead import Marks
from markerless_slam.places.signature import GROUND, chosen_bits

MOST_FEATURES, SHORT_BYTES, POSITION_BYTES = 380, 8, 5
_LEVELS = np.array([1 << 13, 1 << 13, 1 << 14])  # of an observation's column, row and disparity
MOST_DISPARITY = 512


class Excerpt(Struct, frozen=True, array_like=True):
    """Each row of `upright` and `marks` is an observation in five bytes, then a short descriptor."""

    camera: Camera
    baseline: float
    body_T_camera: Pose3
    upright: Array
    marks: Array

    @classmethod
    def of(cls, features: Features) -> "Excerpt":
        kinds, short = features.words[:MOST_FEATURES, -1], shortened(features)
        marks = short.ground or Marks(short.observations[:0], short.descriptors[:0])
        rows = (
            _packed(each.observations[:count], each.descriptors[:count], features.camera)
            for each, count in ((short, (kinds != GROUND).sum()), (marks, (kinds == GROUND).sum()))
        )
        return cls(features.camera, features.baseline, features.body_T_camera, *rows)

    @property
    def features(self) -> Features:
        """Raise ValueError if the rows are malformed."""
        upright, marks = (_unpacked(rows, self.camera) for rows in (self.upright, self.marks))
        return Features(
            self.camera, self.baseline, self.body_T_camera, *upright, Marks(*marks) if len(self.marks) else None
        )


def is_short(features: Features) -> bool:
    return bool(features.descriptors.shape[1] == SHORT_BYTES)


def shortened(features: Features) -> Features:
    """Return the features with an excerpt's descriptors. A mark's first bits are its steadiest."""
    if is_short(features):
        return features
    ground = features.ground and replace(features.ground, descriptors=features.ground.descriptors[:, :SHORT_BYTES])
    return replace(features, descriptors=chosen_bits(features.descriptors, SHORT_BYTES), ground=ground)


def _units(camera: Camera) -> Array:
    return np.array([camera.width, camera.height, MOST_DISPARITY]) / _LEVELS


def _packed(observations: Array, descriptors: Array, camera: Camera) -> Array:
    levels = np.rint(observations / _units(camera)).astype(np.int64)
    fits = ((levels > 0) & (levels < _LEVELS)).all(1)
    numbers = np.ravel_multi_index(tuple(levels[fits].T), tuple(_LEVELS)).astype("<u8")
    return np.hstack([numbers.view(np.uint8).reshape(-1, 8)[:, :POSITION_BYTES], descriptors[fits]])


def _unpacked(rows: Array, camera: Camera) -> tuple[Array, Array]:
    if rows.dtype != np.uint8 or rows.shape[1:] != (POSITION_BYTES + SHORT_BYTES,):
        raise ValueError("its rows are malformed")
    numbers = rows[:, :POSITION_BYTES] @ 256 ** np.arange(POSITION_BYTES, dtype=np.int64)
    return np.column_stack(np.unravel_index(numbers, tuple(_LEVELS))) * _units(camera), rows[:, POSITION_BYTES:]
