"""What to give up so that refused measurements fit: a minimum cut between their two ends."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from markerless_slam.core.records import Run, Step, Veto
from markerless_slam.graph.links import Link, in_world
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.graph.tracks import Anchor

# What it costs to give up an accepted link, a step, a step that odometry took blind or knows to be a guess, and one
# that ends a spell long enough to carry the robot off.
LINK, STEP, BLIND_STEP, LONG_BLIND_STEP = 1000, 10_000, 990, 400
LONG_SECONDS = 3.0
CARRYING_SPEED = 10.0  # no blind spell explains a faster leap
NEVER = 10**7
GUESS_METRES = 1.0


@dataclass(frozen=True)
class Fault:
    """`weight` counts in links."""

    vetoes: list[Veto]
    weight: int
    is_blind: bool


@dataclass(frozen=True)
class _Edge:
    first: int
    second: int
    cost: int
    veto: Veto | None


def cheapest_fault(graph: TeamGraph, witnesses: list[Link]) -> Fault | None:
    """Of equally cheap cuts, return the one nearest to the observer."""
    misses = (in_world(graph.solver, link.observer) * link.observer_T_target.pose for link in witnesses)
    metres = min(miss.range(in_world(graph.solver, link.target)) for miss, link in zip(misses, witnesses, strict=True))
    edges = [
        _step_edge(graph, run, step, track.nodes[index - 1], track.nodes[index], metres)
        for run, track in sorted(graph.tracks.items())
        for index, step in enumerate(track.steps)
        if track.is_joined(index)
    ]
    steps = {edge.second: edge for edge in edges}

    def node_of(anchor: Anchor) -> int:
        """An instant inside a step goes with the knot on its own side of where the step would break."""
        edge = steps.get(anchor.step_end) if anchor.step_end is not None else None
        if edge is None or edge.veto is None:
            return anchor.node
        return edge.second if anchor.stamp >= edge.veto.stamp else edge.first

    for (run, sequence), link in graph.used.items():
        edges.append(_Edge(node_of(link.observer), node_of(link.target), LINK, Veto(link.stamp, run, sequence)))
    surveyed = [graph.fixed[name] for name in graph.surveyed]
    source, sink = graph.solver.size, graph.solver.size + 1
    edges += [_Edge(surveyed[0], node, NEVER, None) for node in surveyed[1:]]
    edges += [_Edge(source, node_of(link.observer), NEVER, None) for link in witnesses]
    edges += [_Edge(node_of(link.target), sink, NEVER, None) for link in witnesses]

    firsts, seconds, costs = np.array([(edge.first, edge.second, edge.cost) for edge in edges], np.int32).T
    one_way = csr_matrix((costs, (firsts, seconds)), shape=(sink + 1, sink + 1))
    capacity = one_way + one_way.T
    result = maximum_flow(capacity, source, sink)
    if result.flow_value >= NEVER:
        return None
    near = set(breadth_first_order(capacity - result.flow > 0, source, return_predecessors=False).tolist())
    cut = [edge for edge in edges if (edge.first in near) != (edge.second in near)]
    weight = sum(round(edge.cost / LINK) for edge in cut)
    return Fault([edge.veto for edge in cut if edge.veto], weight, any(edge.cost < LINK for edge in cut))


def _step_edge(graph: TeamGraph, run: Run, step: Step, first: int, second: int, metres: float) -> _Edge:
    """A step would break where vision came back, and the longer it had been gone, the sooner."""
    spells = [spell for spell in graph.blind_spells[run] if step.start < spell.stamp <= step.stamp]
    longest = max(spells, key=lambda spell: spell.stamp - spell.start, default=None)
    if longest and CARRYING_SPEED * (longest.stamp - longest.start) > metres:
        seconds = min(max(longest.stamp - longest.start, 0.0), 30.0)
        cost = (BLIND_STEP if seconds < LONG_SECONDS else LONG_BLIND_STEP) - round(10 * seconds)
        return _Edge(first, second, cost, Veto(longest.stamp, run))
    is_guess = np.trace(step.motion.covariance[3:, 3:]) > GUESS_METRES**2
    return _Edge(first, second, BLIND_STEP if is_guess else STEP, Veto((step.start + step.stamp) / 2, run))
