"""Which submaps the graph expects to show the same ground."""

import numpy as np

from markerless_slam.core.messages import Overlap
from markerless_slam.core.records import Run, Submap
from markerless_slam.graph.team_graph import TeamGraph

MOST_OVERLAPS = 2
NEAR_SHARE = 0.6
RECENT_SUBMAPS = 2  # odometry ties these to a new one better than matching could


def find_overlaps(graph: TeamGraph, run: Run, own: Submap, earlier: list[tuple[Run, Submap]]) -> list[Overlap]:
    if (anchor := graph.anchor(run, own.stamp)) is None:
        return []
    recent = [submap.stamp for owner, submap in earlier if owner == run][-RECENT_SUBMAPS:]
    centre, near = graph.team_T_body(anchor).transformFrom(own.centre), []
    for owner, other in earlier:
        other_anchor = graph.anchor(owner, other.stamp)
        is_recent = owner == run and other.stamp in recent
        if other_anchor and not is_recent and graph.solver.connected(anchor.node, other_anchor.node):
            gap = float(np.linalg.norm(graph.team_T_body(other_anchor).transformFrom(other.centre) - centre))
            if gap < NEAR_SHARE * (own.radius + other.radius):
                near.append((gap, owner, other, other_anchor))
    near.sort(key=lambda candidate: candidate[0])
    return [Overlap(own, owner, other, graph.relative(anchor, at)) for _, owner, other, at in near[:MOST_OVERLAPS]]
