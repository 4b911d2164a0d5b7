"""The surest chain of edges between two nodes. Its covariance bounds the graph's, and needs no factorisation."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UncertainPose
from markerless_slam.graph.factors import Edge

LEVER_METRES = 10.0  # at which a turn's variance is weighed against a shift's
_WEIGHTS = np.repeat([LEVER_METRES**2, 1.0], 3)


class Paths:
    def __init__(self) -> None:
        self._edges_at: dict[int, list[int]] = defaultdict(list)
        self._costs: list[float] = []

    def surest(self, edges: Sequence[Edge], first: int, second: int) -> UncertainPose:
        """`edges` may only have grown since the last call, and must connect the two."""
        for index in range(len(self._costs), len(edges)):
            self._costs.append(float(edges[index].first_T_second.covariance.diagonal() @ _WEIGHTS))
            for node in edges[index][:2]:
                self._edges_at[node].append(index)
        # From both ends at once, since a ball of half the radius holds far fewer nodes.
        reached: tuple[dict[int, int], dict[int, int]] = {}, {}
        queue = [(0.0, first, 0, -1), (0.0, second, 1, -1)]
        while True:
            cost, node, side, index = heapq.heappop(queue)
            if node not in reached[side]:
                reached[side][node] = index
                if node in reached[1 - side]:
                    return _back(edges, reached[0], node).inverse() * _back(edges, reached[1], node)
                for each in self._edges_at[node]:
                    if (other := edges[each].first + edges[each].second - node) not in reached[side]:
                        heapq.heappush(queue, (cost + self._costs[each], other, side, each))


def _back(edges: Sequence[Edge], reached_by: dict[int, int], node: int) -> UncertainPose:
    """Return the pose, in the node's frame, of where the search began."""
    pose = UncertainPose(Pose3(), np.zeros((6, 6)))
    while (index := reached_by[node]) >= 0:
        first, second, measured = edges[index]
        pose, node = (pose * measured, second) if node == first else (pose * measured.inverse(), first)
    return pose
