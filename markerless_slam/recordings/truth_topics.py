"""Reference tracks in ROS messages: GNSS fixes, and stamped poses."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pymap3d

from markerless_slam.core.true_track import EARTH, TrueTrack
from markerless_slam.recordings.transforms import frame_of, stamp_of

# By NavSatStatus: unknown, unaugmented, SBAS and ground-based. A receiver may claim more than these, but not less.
LEAST_SIGMAS = {-2: 3.0, 0: 3.0, 1: 1.0, 2: 0.02}


def track_of(messages: Iterable[Any]) -> tuple[TrueTrack, str | None]:
    """Return the track, and the TF frame that it follows if the messages name one. Fixes come out in ECEF."""
    rows, last = [], None
    for last in messages:
        rows.append(_fix(last) if hasattr(last, "latitude") else _pose(last))
    if last is None:
        raise ValueError("has no messages")
    table = np.array(rows)
    if not len(table := table[np.isfinite(table).all(1) & (table[:, 0] != 0)]):
        raise ValueError("has no stamped message with a position")
    if hasattr(last, "latitude"):
        positions = np.column_stack(pymap3d.geodetic2ecef(*table[:, 1:4].T))
        return TrueTrack.ordered(table[:, 0], positions, EARTH, table[:, 4]), frame_of(last)
    track = replace(TrueTrack.ordered(table[:, 0], table[:, 1:]), frame=f"TF {frame_of(last)}")
    return track, getattr(last, "child_frame_id", "").lstrip("/") or None


def _fix(message: Any) -> list[float]:
    claimed = np.sqrt(np.abs(message.position_covariance[::4]).mean()) if message.position_covariance_type else 0.0
    is_on_earth = abs(message.latitude) <= 90 and (message.latitude or message.longitude)
    sigma = max(LEAST_SIGMAS.get(message.status.status, np.inf), claimed) if is_on_earth else np.inf
    return [stamp_of(message), message.latitude, message.longitude, message.altitude, sigma]


def _pose(message: Any) -> list[float]:
    pose: Any = getattr(message, "pose", None)
    pose = getattr(pose, "pose", pose)
    if hasattr(pose, "position"):
        at, turn = pose.position, pose.orientation
    elif hasattr(message, "transform"):
        at, turn = message.transform.translation, message.transform.rotation
    else:
        at, turn = getattr(message, "point", None), None
    if at is None or not hasattr(message, "header"):
        kind = type(message).__name__.rpartition("__")[2]
        raise ValueError(f"carries {kind}, but truth is a NavSatFix, an Odometry or a stamped pose, transform or point")
    return [stamp_of(message), at.x, at.y, at.z, *((turn.x, turn.y, turn.z, turn.w) if turn else (0, 0, 0, 1))]
