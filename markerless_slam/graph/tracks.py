"""A run's knots, and where on them any instant lies."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, from_row, to_row
from markerless_slam.core.records import Step
from markerless_slam.core.trajectory import Trajectory

SAME_INSTANT = 1e-4
EXACT = UncertainPose(Pose3(), np.zeros((6, 6)))


@dataclass(frozen=True)
class Anchor:
    """A body at some instant, seen from a node of the graph. Between knots, `step_end` is the next knot's node."""

    node: int
    node_T_body: UncertainPose = EXACT
    stamp: float = 0.0
    step_end: int | None = None


@dataclass
class Track:
    stamps: list[float] = field(default_factory=list)
    nodes: list[int] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    _cuts: dict[int, float] = field(default_factory=dict)
    _between_knots: dict[float, Anchor] = field(default_factory=dict)

    def continues_with(self, step: Step) -> bool:
        return bool(self.stamps) and step.start == self.stamps[-1]

    def append(self, step: Step, node: int, cut: float | None = None) -> None:
        """If the step is `cut`, the instants from then on go with the new knot, and earlier ones with the last."""
        if cut is not None:
            self._cuts[len(self.steps)] = cut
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

    def twist(self, stamp: float) -> Array:
        """Return the body's mean rates of turn and motion over the step that holds an instant."""
        step = self.steps[bisect_left(self.stamps, stamp - SAME_INSTANT)]
        return Pose3.Logmap(step.motion.pose) / (step.stamp - step.start) if step.stamp > step.start else np.zeros(6)

    def _interpolate(self, stamp: float, after: int) -> Anchor:
        step = self.steps[after]
        seconds, elapsed = step.stamp - step.start, stamp - step.start
        rows = np.vstack([[0.0, *to_row(Pose3())], step.path, [seconds, *to_row(step.motion.pose)]])
        start_T_body, share = Trajectory(rows).at(elapsed), elapsed / seconds
        if stamp < self._cuts.get(after, step.start + seconds / 2):
            node, pose = self.nodes[after - 1], start_T_body
        else:
            node, pose, share = self.nodes[after], step.motion.pose.between(start_T_body), 1 - share
        return Anchor(node, UncertainPose(pose, share * step.motion.covariance), stamp, self.nodes[after])

    def frames(self) -> Iterator[tuple[float, int, Pose3]]:
        """Yield the stamp of every frame, a knot beside it and the motion from there."""
        for index, step in enumerate(self.steps):
            if self._is_chained(index):
                for row in step.path.astype(float):
                    if step.start + row[0] < self._cuts.get(index, math.inf) - SAME_INSTANT:
                        yield step.start + row[0], self.nodes[index - 1], from_row(row[1:])
                    else:
                        yield step.start + row[0], self.nodes[index], step.motion.pose.between(from_row(row[1:]))
            yield step.stamp, self.nodes[index], Pose3()

    def is_joined(self, index: int) -> bool:
        """Tell whether a factor ties this knot to the one before."""
        return self._is_chained(index) and index not in self._cuts

    def _is_chained(self, index: int) -> bool:
        return index > 0 and self.steps[index].start == self.stamps[index - 1]
