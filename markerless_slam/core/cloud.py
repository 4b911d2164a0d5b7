"""Coloured point clouds."""

import numpy as np
from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core.geometry import Array, transform


class Cloud(Struct, frozen=True, array_like=True):
    """Points (N, 3) about `spacing` apart with their BGR colours. `up` is against gravity, in the points' frame."""

    points: Array
    colours: Array
    spacing: float
    up: Array

    def select(self, chosen: Array) -> "Cloud":
        return Cloud(self.points[chosen], self.colours[chosen], self.spacing, self.up)

    def moved(self, new_T_old: Pose3) -> "Cloud":
        points = transform(new_T_old, self.points).astype(np.float32)
        return Cloud(points, self.colours, self.spacing, new_T_old.rotation().rotate(self.up))
