"""Refused measurements that agree with each other may be right, and the graph wrong."""

from collections import Counter, deque
from collections.abc import Hashable

import numpy as np

from markerless_slam.core.records import Loop, Sighting, Verdict, Veto
from markerless_slam.core.sightings import LOOSE_TAG, TAG
from markerless_slam.graph.faults import cheapest_fault
from markerless_slam.graph.links import GATE, Link
from markerless_slam.graph.team_graph import Key, TeamGraph

RECENT_REFUSALS = 16
MARGIN = 2  # witnesses must outnumber what they overturn by this much
DRIFT_GATE, DRIFT_WEIGHT = 5**2 * GATE, 3


class Appeal:
    def __init__(self, graph: TeamGraph) -> None:
        self._graph = graph
        self._refused: deque[tuple[Key, str | None]] = deque(maxlen=RECENT_REFUSALS)

    def hear(self, key: Key, target: str | None) -> list[Verdict | Veto]:
        """Take note of a refusal. If it completes a case, return the records that accept it and its fellows."""
        graph, fact = self._graph, self._graph.measurements[key]
        is_shape = not isinstance(fact, Loop) and fact.source != TAG
        # A shape that moves may be a look-alike's.
        if not (isinstance(fact, Loop) or fact.oriented) or (is_shape and not (target and graph.is_fixed(target))):
            return []
        self._refused.append((key, target))
        witnesses: dict[tuple[Key, str | None], Link] = {}
        for each in reversed(self._refused):
            link = graph.link(*each) if each[0][0] == key[0] and not graph.is_accepted(each[0]) else None
            if (
                link
                and link.oriented
                and link.is_predicted(graph.solver)
                and all(link.agrees_with(other, graph.solver) for other in witnesses.values())
            ):
                witnesses[each] = link
        count, links = self._independent([each for each, _ in witnesses]), list(witnesses.values())
        fault = cheapest_fault(graph, links) if count >= MARGIN else None
        if fault is None:
            return []
        # A small disagreement is drift that the covariances understated, and is best spread along the track.
        is_drift = not fault.is_blind and np.median([link.surprise(graph.solver) for link in links]) < DRIFT_GATE
        if count < (min(fault.weight, DRIFT_WEIGHT) if is_drift else fault.weight) + MARGIN:
            return []
        # A shape may be seen flipped time after time, so it can outvote only other shapes.
        if is_shape and not all(self._is_of_a_shape(veto) for veto in fault.vetoes):
            return []
        for each in witnesses:
            self._refused.remove(each)
        verdicts = [Verdict(link.stamp, each[1], True, whom) for (each, whom), link in witnesses.items()]
        return [*verdicts, *([] if is_drift else fault.vetoes)]

    def _is_of_a_shape(self, veto: Veto) -> bool:
        fact = None if veto.sequence is None else self._graph.measurements[veto.run, veto.sequence]
        return isinstance(fact, Sighting) and fact.source != TAG

    def _independent(self, keys: list[Key]) -> int:
        """Count witnesses. Those that share a frame, at either end, may share their mistake."""
        facts, seen = [self._graph.measurements[key] for key in keys], Counter[Hashable]()
        for fact in facts:
            if isinstance(fact, Loop):
                seen[fact.other, fact.other_stamp] = 1
            elif fact.type == LOOSE_TAG and fact.target not in self._graph.surveyed:
                seen[fact.target] = 1  # it may have been moved, or have a twin
            else:
                seen[fact.target] += 1
        return min(seen.total(), len({fact.stamp for fact in facts}))
