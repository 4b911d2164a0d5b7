"""Stamped poses, and the TUM files that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, from_row, interpolate, to_row


@dataclass(frozen=True)
class Trajectory:
    """`rows` holds stamp, x, y, z, qx, qy, qz, qw, in order of time."""

    rows: Array

    @classmethod
    def of(cls, poses: Iterable[tuple[float, Pose3]]) -> "Trajectory":
        return cls(np.array([[stamp, *to_row(pose)] for stamp, pose in poses]).reshape(-1, 8))

    def save(self, path: Path) -> None:
        np.savetxt(path, self.rows, fmt=["%.6f"] * 4 + ["%.9f"] * 4)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def stamps(self) -> Array:
        return self.rows[:, 0]

    @property
    def positions(self) -> Array:
        return self.rows[:, 1:4]

    @property
    def path_length(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).sum())

    def at(self, stamp: float) -> Pose3:
        """Interpolate; outside the trajectory, return its nearer end."""
        after = int(np.searchsorted(self.stamps, stamp))
        if after in (0, len(self)):
            return from_row(self.rows[min(after, len(self) - 1), 1:])
        first, second = self.rows[after - 1 : after + 1]
        return interpolate(from_row(first[1:]), from_row(second[1:]), (stamp - first[0]) / (second[0] - first[0]))

    def positions_at(self, stamps: Array) -> Array:
        return np.column_stack([np.interp(stamps, self.stamps, column) for column in self.positions.T])
