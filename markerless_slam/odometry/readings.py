"""Readings of a fast sensor, kept until a frame needs them."""

from collections import deque

import numpy as np

from markerless_slam.core.geometry import Array

LONGEST_GAP = 0.25
KEPT = 20_000


class Readings:
    def __init__(self) -> None:
        self._rows: deque[Array] = deque(maxlen=KEPT)

    def add(self, stamp: float, angular: Array, linear: Array) -> None:
        row = np.concatenate([[stamp], angular, linear])
        if np.isfinite(row).all() and (not self._rows or stamp > self._rows[-1][0]):
            self._rows.append(row)

    def between(self, start: float, end: float) -> tuple[Array, Array] | None:
        """Return durations that fill the interval and the mean reading (N, 6) in each, or None if the sensor paused."""
        while len(self._rows) > 1 and self._rows[1][0] <= start:
            self._rows.popleft()
        if not self._rows:
            return None
        rows = np.array(self._rows)
        stamps = rows[:, 0] - start
        edges = np.concatenate([[0.0], stamps[(stamps > 1e-6) & (stamps < end - start - 1e-6)], [end - start]])
        middles = (edges[:-1] + edges[1:]) / 2
        after = np.searchsorted(stamps, middles).clip(max=len(stamps) - 1)
        nearest = np.minimum(np.abs(stamps[after] - middles), np.abs(stamps[(after - 1).clip(min=0)] - middles))
        if nearest.max() > LONGEST_GAP / 2:
            return None
        return np.diff(edges), np.column_stack([np.interp(middles, stamps, column) for column in rows[:, 1:].T])
