"""Coloured point clouds."""

import logging
import math

import numpy as np
from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core import codec
from markerless_slam.core.geometry import Array, transform

LEAST_SPACING, MOST_SPACING, MOST_SPACINGS_AWAY = 1e-4, 1e2, 1e5  # far beyond any real rig's


class Cloud(Struct, frozen=True, array_like=True):
    """Points (N, 3) about `spacing` apart with their BGR colours. `up` is against gravity, in the points' frame."""

    points: Array
    colours: Array
    spacing: float
    up: Array

    @classmethod
    def read(cls, data: bytes) -> "Cloud | None":
        """Decode a blob that anyone may have made; return None, with a warning, if it cannot be used."""
        try:
            cloud: Cloud = codec.decode(data, cls)
            points, colours = cloud.points, cloud.colours
            if points.shape[1:] != (3,) or points.dtype.kind != "f" or not len(points):
                raise ValueError("its points are malformed")
            if colours.shape != points.shape or colours.dtype != np.uint8:
                raise ValueError("its colours are malformed")
            if (
                not LEAST_SPACING < cloud.spacing < MOST_SPACING
                or np.abs(points).max() > MOST_SPACINGS_AWAY * cloud.spacing
            ):
                raise ValueError("its spacing or extent is out of range")
            if cloud.up.shape != (3,) or abs(math.hypot(*cloud.up.tolist()) - 1) > 0.01:
                raise ValueError("up is no unit vector")
        except ValueError as error:
            logging.getLogger(__name__).warning("dropping a cloud that cannot be used, as %s", error)
            return None
        return cloud

    def select(self, chosen: Array) -> "Cloud":
        return Cloud(self.points[chosen], self.colours[chosen], self.spacing, self.up)

    def moved(self, new_T_old: Pose3) -> "Cloud":
        points = transform(new_T_old, self.points).astype(np.float32)
        return Cloud(points, self.colours, self.spacing, new_T_old.rotation().rotate(self.up))
