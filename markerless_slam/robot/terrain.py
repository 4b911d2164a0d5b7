"""Where a rover can drive, from the slopes and steps of a cloud whose z is up."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from markerless_slam.core.geometry import Array

UNKNOWN, BLOCKED = -1, 100
SLOPE_METRES = 0.7  # about a rover's footprint
LEAST_CELLS = 6  # to fit a plane to
HEADROOM = 2.0
MOST_CELLS = 16_000_000


@dataclass(frozen=True)
class Grid:
    """`costs` has a row for each y: -1 where unseen, 100 where too steep or too high a step, else 0 to 99."""

    corner: tuple[float, float]
    resolution: float
    costs: Array


def drivable(points: Array, resolution: float, most_slope: float, most_step: float) -> Grid:
    """`most_slope` is in radians. A map too large for its resolution gets coarser cells."""
    while np.prod(np.ptp(points[:, :2].astype(float), axis=0) / resolution + 2) > MOST_CELLS:
        resolution *= 2
    cells = np.floor(points[:, :2] / resolution).astype(np.int64)
    first = cells.min(0)
    columns, rows = (cells - first).T
    lowest = np.full((rows.max() + 1, columns.max() + 1), np.inf, np.float32)
    np.minimum.at(lowest, (rows, columns), heights := points[:, 2])
    seen, highest = np.isfinite(lowest), np.full_like(lowest, -np.inf)
    np.maximum.at(highest, (rows, columns), np.where(heights < lowest[rows, columns] + HEADROOM, heights, -np.inf))

    gradient = _gradient(lowest, seen, max(round(SLOPE_METRES / resolution / 2), 1))
    step = _step(lowest, highest, seen, gradient)
    slope = np.arctan(np.linalg.norm(gradient, axis=1) / resolution)
    costs = np.full(seen.shape, UNKNOWN, np.int8)
    costs[seen] = np.minimum(BLOCKED * np.maximum(slope / most_slope, step / most_step), BLOCKED)
    # Far ground is sampled more sparsely than the cells, which would riddle it with unknown ones.
    gaps = ndimage.binary_closing(seen, np.ones((3, 3))) & ~seen
    costs[gaps] = ndimage.maximum_filter(costs, 3)[gaps]
    return Grid((float(first[0] * resolution), float(first[1] * resolution)), resolution, costs)


def _around(values: Array, seen: Array, reach: int) -> tuple[Array, Array]:
    """Return the offsets (K, 2) of a window, and the values (N, K) in it for each seen cell; infinite outside."""
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T
    padded, (rows, columns) = np.pad(values, reach, constant_values=np.inf), np.nonzero(seen)
    return offsets, np.column_stack([padded[rows + reach + down, columns + reach + across] for down, across in offsets])


def _gradient(lowest: Array, seen: Array, reach: int) -> Array:
    """Return the rise per cell (N, 2) of the plane that fits the ground round each seen cell."""
    offsets, heights = _around(lowest, seen, reach)
    known, terms = np.isfinite(heights), np.column_stack([offsets, np.ones(len(offsets))]).astype(np.float32)
    products = (terms[:, :, None] * terms[:, None]).reshape(-1, 9)
    normal = (known @ products).reshape(-1, 3, 3) + np.diag([0.5, 0.5, 0.0])  # cells in one line leave a slope open
    plane = np.linalg.solve(normal, (np.where(known, heights - lowest[seen][:, None], 0) @ terms)[..., None])
    return plane[:, :2, 0] * (known.sum(1) >= LEAST_CELLS)[:, None]


def _step(lowest: Array, highest: Array, seen: Array, gradient: Array) -> Array:
    """Return how far each seen cell stands above or drops to its neighbours, beyond what the slope explains."""
    offsets, heights = _around(lowest, seen, 1)
    foot = (heights - gradient @ offsets.T).min(1)
    return np.maximum(highest[seen] - foot - np.abs(gradient).sum(1), 0)
