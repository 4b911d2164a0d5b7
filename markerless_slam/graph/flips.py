"""One view of a flat tag allows two poses. The false one turns with the line of sight, so a second view tells."""

from collections import defaultdict, deque

import numpy as np
from gtsam import Pose3, Rot3
from msgspec.structs import replace

from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.records import Sighting

MEMORY_SECONDS, MOST_VIEWS = 20.0, 24
NEW_VIEW_METRES = 0.3
ODOMETRY_RADIANS = 0.02
AGREES, DISAGREES = 11.3, 25.0  # squared Mahalanobis distances of rotations


class Flips:
    def __init__(self) -> None:
        self._views: dict[str | None, deque[tuple[float, Pose3, list[UncertainPose]]]] = defaultdict(
            lambda: deque(maxlen=MOST_VIEWS)
        )

    def forget(self) -> None:
        """Call this when odometry no longer says how the robot has turned."""
        self._views.clear()

    def settle(self, sighting: Sighting, odom_T_body: Pose3) -> Sighting:
        """Return the sighting without its `either`: oriented, if earlier views rule out one of the two."""
        if not sighting.either:
            return sighting
        views, now = self._views[sighting.target], sighting.stamp
        poses = [each.between_frames(odom_T_body, Pose3()) for each in sighting.either]
        # The true pose is among those of every view, so it is never far from all of one view's.
        earlier = [old for stamp, _, old in views if now - stamp < MEMORY_SECONDS]
        misfits = [max((min(_apart(pose, each) for each in old) for old in earlier), default=0.0) for pose in poses]
        if not views or now - views[-1][0] > MEMORY_SECONDS or views[-1][1].range(odom_T_body) > NEW_VIEW_METRES:
            views.append((now, odom_T_body, poses))
        if min(misfits) < AGREES and max(misfits) > DISAGREES:
            return replace(sighting, body_T_target=sighting.either[int(np.argmin(misfits))], oriented=True, either=())
        return replace(sighting, either=())


def _apart(first: UncertainPose, second: UncertainPose) -> float:
    error = Rot3.Logmap(first.pose.rotation().between(second.pose.rotation()))
    covariance = first.covariance[:3, :3] + second.covariance[:3, :3] + ODOMETRY_RADIANS**2 * np.eye(3)
    return float(error @ np.linalg.solve(covariance, error))
