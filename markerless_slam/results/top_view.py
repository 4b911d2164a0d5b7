"""The joint map as a grid, seen from above."""

from dataclasses import dataclass

import numpy as np

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import Array


@dataclass(frozen=True)
class TopView:
    """Each cell's highest point: its z, or NaN, and its BGR colour. The first row has the greatest y."""

    heights: Array
    colours: Array
    corner: tuple[float, float]  # the least x and y
    cell: float

    @classmethod
    def of(cls, clouds: list[Cloud], most_pixels: int) -> "TopView":
        points, colours = np.vstack([cloud.points for cloud in clouds]), np.vstack([cloud.colours for cloud in clouds])
        corner = points[:, :2].min(0).astype(float)
        cell = max(float(np.ptp(points[:, :2], axis=0).max()) / (most_pixels - 1), 1.5 * clouds[0].spacing)
        upwards = np.argsort(points[:, 2], kind="stable")
        columns, rows = ((points[upwards, :2] - corner) / cell).astype(int).T
        heights = np.full((rows.max() + 1, columns.max() + 1), np.nan, np.float32)
        image = np.zeros((*heights.shape, 3), np.uint8)
        heights[rows, columns], image[rows, columns] = points[upwards, 2], colours[upwards]
        return cls(heights[::-1], image[::-1], (float(corner[0]), float(corner[1])), cell)

    @property
    def size(self) -> tuple[float, float]:
        return self.cell * self.heights.shape[1], self.cell * self.heights.shape[0]
