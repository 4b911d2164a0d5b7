"""Frames that show one target from one spot share one error, so they make one factor."""

from dataclasses import dataclass

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import angle, length
from markerless_slam.core.records import Sighting

LONGEST_PAUSE = 1.5
TARGET_SPEED, TARGET_TURN_RATE = 1.5, 0.6
NEW_VIEW_METRES, NEW_VIEW_RADIANS = 1.0, 0.5
RANGE_NOISE = 0.03  # as a share of the range
MUCH_TIGHTER = 4.0  # in variance
REPEAT_SECONDS = 30.0  # odometry drifts a little even at rest


@dataclass
class Burst:
    """`first` is the sighting that stands for it in the log."""

    first: Sighting
    odom_T_body: Pose3
    odom_T_target: Pose3
    last_stamp: float
    last_odom_T_target: Pose3


class Bursts:
    def __init__(self) -> None:
        self._open: list[Burst] = []

    def add(self, sighting: Sighting, odom_T_body: Pose3) -> Sighting:
        """Return the sighting that stands for this one: itself, if it is a new view."""
        self._open = [burst for burst in self._open if sighting.stamp - burst.last_stamp <= LONGEST_PAUSE]
        odom_T_target = odom_T_body * sighting.body_T_target.pose
        continued = (burst for burst in self._open if _continues(burst, sighting, odom_T_target))
        burst = min(continued, key=lambda each: each.last_odom_T_target.range(odom_T_target), default=None)
        if burst is not None and not _is_new_view(burst, sighting, odom_T_body, odom_T_target):
            rotation = (odom_T_target if sighting.oriented else burst.last_odom_T_target).rotation()
            burst.last_stamp, burst.last_odom_T_target = sighting.stamp, Pose3(rotation, odom_T_target.translation())
            return burst.first
        self._open = [other for other in self._open if other is not burst]
        self._open.append(Burst(sighting, odom_T_body, odom_T_target, sighting.stamp, odom_T_target))
        return sighting


def _continues(burst: Burst, sighting: Sighting, odom_T_target: Pose3) -> bool:
    first, seconds = burst.first, sighting.stamp - burst.last_stamp
    if (first.source, first.type, first.target) != (sighting.source, sighting.type, sighting.target) or seconds <= 0:
        return False
    if not sighting.unique or (sighting.oriented and not first.oriented):
        return False
    moved = burst.last_odom_T_target.between(odom_T_target)
    is_near = length(moved) < 0.1 + RANGE_NOISE * length(sighting.body_T_target.pose) + TARGET_SPEED * seconds
    return is_near and (not sighting.oriented or angle(moved) < 0.2 + TARGET_TURN_RATE * seconds)


def _is_new_view(burst: Burst, sighting: Sighting, odom_T_body: Pose3, odom_T_target: Pose3) -> bool:
    own_motion = burst.odom_T_body.between(odom_T_body)
    target_moved = burst.odom_T_target.range(odom_T_target) - RANGE_NOISE * length(sighting.body_T_target.pose)
    if max(length(own_motion), target_moved) > NEW_VIEW_METRES:
        return True
    is_tighter = MUCH_TIGHTER * np.trace(sighting.body_T_target.covariance) < np.trace(
        burst.first.body_T_target.covariance
    )
    return is_tighter or angle(own_motion) > NEW_VIEW_RADIANS or sighting.stamp - burst.first.stamp > REPEAT_SECONDS
