"""Tells from the IMU alone that a robot, once seen to stand, still does."""

import numpy as np

from markerless_slam.core.geometry import Array

SMOOTHING_SECONDS, LONGEST_INTERVAL = 1.0, 0.6
# How far the smoothed readings may stray, in rad/s and m/s². A gentler start than that goes unnoticed.
TOLERANCES = np.array([0.002, 0.015])


class Rest:
    def __init__(self) -> None:
        self._at_rest: Array | None = None
        self._recent, self._seconds = np.zeros(6), 0.0

    def end(self) -> None:
        self._at_rest, self._seconds = None, 0.0

    def confirm(self, durations: Array, readings: Array) -> None:
        """Learn the readings of an interval in which another sensor saw no motion."""
        self._at_rest = self._smooth(durations, readings)

    def lasts(self, durations: Array, readings: Array) -> bool:
        if self._at_rest is not None:
            strayed = np.linalg.norm((self._smooth(durations, readings) - self._at_rest).reshape(2, 3), axis=1)
            if durations.sum() > LONGEST_INTERVAL or (strayed > TOLERANCES).any():
                self.end()
        return self._at_rest is not None

    def _smooth(self, durations: Array, readings: Array) -> Array:
        seconds = durations.sum()
        self._seconds = min(self._seconds, SMOOTHING_SECONDS) + seconds
        self._recent = self._recent + (durations @ readings - seconds * self._recent) / self._seconds
        return self._recent
