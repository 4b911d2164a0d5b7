"""The markerless stage: a pose counts once two looks in a row agree on it."""

import numpy as np

from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import MARKERLESS, Pace, in_body
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.model import Model

LOOK_SECONDS = 0.6
MEMORY_SECONDS = 2.0
CLOSING_SPEED, TURN_RATE = 1.5, 0.6


class Markerless:
    def __init__(self, models: dict[str, Model]) -> None:
        self._estimators = {kind: Estimator(model) for kind, model in models.items()}
        self._pace = Pace(LOOK_SECONDS)
        self._recent: list[Sighting] = []

    def observe(self, frame: StereoFrame) -> list[Sighting]:
        """Return the teammates that this frame shows, each with its covariance."""
        if not self._pace.is_due(frame.stamp):
            return []
        found = [
            Sighting(frame.stamp, MARKERLESS, kind, None, in_body(frame, fit.camera_T_target))
            for kind, estimator in self._estimators.items()
            for fit in estimator.find(frame.left, frame.camera)
        ]
        recent = [earlier for earlier in self._recent if frame.stamp - earlier.stamp <= MEMORY_SECONDS]
        self._recent = recent + found
        return [sighting for sighting in found if any(_agree(earlier, sighting) for earlier in recent)]


def _agree(earlier: Sighting, later: Sighting) -> bool:
    """Compare where each puts us as seen from the target, which our own turning does not change."""
    before, after = (sighting.body_T_target.pose.inverse().translation() for sighting in (earlier, later))
    seconds, distance = later.stamp - earlier.stamp, np.linalg.norm(after)
    is_as_far = abs(np.linalg.norm(before) - distance) < CLOSING_SPEED * seconds + 0.05 * distance
    is_as_turned = np.linalg.norm(after - before) < CLOSING_SPEED * seconds + min(TURN_RATE * seconds, 0.6) * distance
    return bool(earlier.type == later.type and is_as_far and is_as_turned)
