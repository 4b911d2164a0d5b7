"""A reference track, with what scoring needs to know of how it was measured."""

from dataclasses import dataclass

import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.core.trajectory import Trajectory

EARTH = "earth"


@dataclass(frozen=True)
class TrueTrack(Trajectory):
    """The track of the point at `lever_arm` in the body. Where only positions are known, rotations are the identity.

    Tracks with the same `frame` share their coordinates. Those in EARTH are east, north and up from the latitude,
    longitude and height in `origin`, or ECEF while they have none. Fixes have `sigmas`, in metres.
    """

    source: str = ""
    frame: str = ""
    lever_arm: tuple[float, float, float] = (0.0, 0.0, 0.0)
    sigmas: Array | None = None
    origin: tuple[float, float, float] | None = None

    @classmethod
    def like(cls, track: Trajectory) -> "TrueTrack":
        return track if isinstance(track, TrueTrack) else cls(track.rows)

    @classmethod
    def ordered(cls, stamps: Array, values: Array, frame: str = "", sigmas: Array | None = None) -> "TrueTrack":
        """`values` are positions or poses, in any order. Of several with one stamp, the first is kept."""
        rows = np.zeros((len(stamps), 8))
        rows[:, 0], rows[:, 1 : 1 + values.shape[1]] = stamps, values
        rows[~rows[:, 4:].any(1), 7] = 1.0
        _, kept = np.unique(stamps, return_index=True)
        return cls(rows[kept], frame=frame, sigmas=None if sigmas is None else sigmas[kept])
