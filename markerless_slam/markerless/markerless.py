"""The markerless stage: a pose counts once two looks in a row agree on it."""

from collections.abc import Sequence

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UNKNOWN_SIGMA, Array, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import MARKERLESS, Pace, in_body
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import stereo_eyes
from markerless_slam.markerless.fitting import Fit
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.sweep import rough_depths
from markerless_slam.markerless.tracking import Tracker

LOOK_SECONDS = 0.2
MEMORY_SECONDS = 2.0
CLOSING_SPEED, TURN_RATE = 1.5, 0.6
LONGEST_EXTRAPOLATION = 0.5


class Markerless:
    def __init__(self, models: dict[str, Model], static_counts: dict[str, int] | None = None) -> None:
        """`static_counts` gives the number of members of each type that never moves."""
        counts = static_counts or {}
        self._trackers = {kind: Tracker(Estimator(model), counts.get(kind)) for kind, model in models.items()}
        self._pace = Pace(LOOK_SECONDS)
        self._recent: list[Sighting] = []
        self._motion: tuple[float, Pose3, Array] = 0.0, Pose3(), np.zeros(6)
        self._odom_T_members: Sequence[tuple[str, Pose3]] = ()

    def move(self, stamp: float, odom_T_body: Pose3, twist: Array) -> None:
        self._motion = stamp, odom_T_body, twist

    def expect(self, odom_T_members: Sequence[tuple[str, Pose3]]) -> None:
        """Take note of where the graph has the other members, each after its type."""
        self._odom_T_members = odom_T_members

    def observe(self, frame: StereoFrame) -> list[Sighting]:
        """Return the teammates that this frame shows, each with its covariance."""
        if not self._trackers or not self._pace.is_due(frame.stamp):
            return []
        stamp, odom_T_body, twist = self._motion
        seconds = np.clip(frame.stamp - stamp, -LONGEST_EXTRAPOLATION, LONGEST_EXTRAPOLATION)
        odom_T_camera = odom_T_body * Pose3.Expmap(seconds * twist) * frame.body_T_camera
        eyes, found = stereo_eyes(frame), []
        depths = rough_depths(*eyes)
        for kind, tracker in self._trackers.items():
            expected = [pose for each, pose in self._odom_T_members if each == kind]
            fits = tracker.track(frame.stamp, eyes, odom_T_camera, expected, depths)
            found += [as_sighting(frame, kind, fit) for fit in fits]
        recent = [earlier for earlier in self._recent if frame.stamp - earlier.stamp <= MEMORY_SECONDS]
        self._recent = recent + found
        return [sighting for sighting in found if any(_agree(earlier, sighting) for earlier in recent)]


def as_sighting(frame: StereoFrame, kind: str, fit: Fit) -> Sighting:
    """Where several poses explain the image, give the position that they share."""
    seen = fit.camera_T_target
    if fit.rivals:
        places = np.array([seen.pose.transformTo(each.pose.translation()) for each in fit.hypotheses])
        covariance = isotropic(UNKNOWN_SIGMA, 0.0)
        covariance[3:, 3:] = seen.covariance[3:, 3:] + np.cov(places.T, bias=True)
        seen = UncertainPose(seen.pose * from_xyz_rpy(places.mean(0)), covariance)
    return Sighting(frame.stamp, MARKERLESS, kind, None, in_body(frame, seen, not fit.rivals), not fit.rivals)


def _agree(earlier: Sighting, later: Sighting) -> bool:
    """Compare where each puts us as seen from the target, which our own turning does not change."""
    before, after = (sighting.body_T_target.pose.inverse().translation() for sighting in (earlier, later))
    seconds, distance = later.stamp - earlier.stamp, np.linalg.norm(after)
    is_as_far = abs(np.linalg.norm(before) - distance) < CLOSING_SPEED * seconds + 0.05 * distance
    is_as_turned = np.linalg.norm(after - before) < CLOSING_SPEED * seconds + min(TURN_RATE * seconds, 0.6) * distance
    return bool(
        earlier.type == later.type and is_as_far and (not later.oriented or (earlier.oriented and is_as_turned))
    )
