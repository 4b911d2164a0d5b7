"""A run's knots, and where on them any instant lies."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UncertainPose, from_row, to_row
from markerless_slam.core.records import Step
from markerless_slam.core.trajectory import Trajectory

SAME_INSTANT = 1e-4
EXACT = UncertainPose(Pose3(), np.zeros((6, 6)))


@dataclass(frozen=True)
class Anchor:
    """A body at some instant, seen from a node of the graph."""

    node: int
    node_T_body: UncertainPose = EXACT


@dataclass
class Track:
    stamps: list[float] = field(default_factory=list)
    nodes: list[int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    _between_knots: dict[float, Anchor] = field(default_factory=dict)

    def continues_with(self, step: Step) -> bool:
        return bool(self.stamps) and step.start == self.stamps[-1]

    def append(self, step: Step, node: int) -> None:
        self.stamps.append(step.stamp)
        self.nodes.append(node)
        self.steps.append(step)

    def anchor(self, stamp: float) -> Anchor | None:
        """Tie an instant to its nearer knot, so that only the drift between the two is counted again."""
        after = bisect_left(self.stamps, stamp - SAME_INSTANT)
        if after == len(self.stamps):
            return None
        step = self.steps[after]
        if step.stamp - stamp <= SAME_INSTANT:
            return Anchor(self.nodes[after])
        if not self._is_chained(after):
            return None
        if stamp not in self._between_knots:
            self._between_knots[stamp] = self._interpolate(stamp, after)
        return self._between_knots[stamp]

    def _interpolate(self, stamp: float, after: int) -> Anchor:
        step = self.steps[after]
        seconds, elapsed = step.stamp - step.start, stamp - step.start
        rows = np.vstack([[0.0, *to_row(Pose3())], step.path, [seconds, *to_row(step.motion.pose)]])
        start_T_body, share = Trajectory(rows).at(elapsed), elapsed / seconds
        if share < 0.5:
            return Anchor(self.nodes[after - 1], UncertainPose(start_T_body, share * step.motion.covariance))
        end_T_body = step.motion.pose.between(start_T_body)
        return Anchor(self.nodes[after], UncertainPose(end_T_body, (1 - share) * step.motion.covariance))

    def frames(self) -> Iterator[tuple[float, int, Pose3]]:
        """Yield the stamp of every frame, the knot before it and the motion since."""
        for index, step in enumerate(self.steps):
            if self._is_chained(index):
                for row in step.path.astype(float):
                    yield step.start + row[0], self.nodes[index - 1], from_row(row[1:])
            yield step.stamp, self.nodes[index], Pose3()

    def _is_chained(self, index: int) -> bool:
        return index > 0 and self.steps[index].start == self.stamps[index - 1]
