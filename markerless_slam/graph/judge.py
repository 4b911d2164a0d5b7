"""The owner's verdicts: whom a sighting shows, and whether a measurement fits what is known."""

from collections import Counter

from markerless_slam.core.records import Loop, Record, Run, Sighting, Verdict
from markerless_slam.graph.team_graph import Key, TeamGraph

GATE = 30.0  # squared Mahalanobis distance; an honest pose exceeds it once in 25,000
# When a tag disagrees this often in a row, it is the graph that is wrong.
REFUSALS_BEFORE_YIELDING = 3


class Judge:
    def __init__(self, graph: TeamGraph) -> None:
        self._graph = graph
        self._held: list[Key] = []
        self._refusals: Counter[tuple[Run, str]] = Counter()

    def submit(self, record: Record) -> None:
        if isinstance(record.fact, Sighting | Loop):
            self._held.append((record.run, record.sequence))

    def next_verdict(self) -> tuple[Run, Verdict] | None:
        """Decide the oldest measurement that can be decided. The graph should have it before the next is asked for."""
        for key in self._held:
            fact = self._graph.measurements[key]
            if self._graph.anchor(key[0], fact.stamp) is None:
                continue
            if (decision := self._decide(key, fact)) is not None:
                self._held.remove(key)
                return key[0], Verdict(fact.stamp, key[1], *decision)
        return None

    def _decide(self, key: Key, fact: Sighting | Loop) -> tuple[bool, str | None] | None:
        if isinstance(fact, Loop):
            return None if self._graph.link(key, None) is None else (self._fits(key, None) is not False, None)
        if fact.target is not None:
            return self._decide_named(key, fact.target)
        members = self._graph.team.members
        candidates = [name for name, member in members.items() if member.type == fact.type and name != key[0].robot]
        if not all(self._graph.is_fixed(name) or self._graph.link(key, name) for name in candidates):
            return None
        possible = [name for name in candidates if self._fits(key, name) is not False]
        if len(possible) > 1:
            return None
        return (True, possible[0]) if possible else (False, candidates[0] if len(candidates) == 1 else None)

    def _decide_named(self, key: Key, target: str) -> tuple[bool, str] | None:
        if not self._graph.is_fixed(target) and self._graph.link(key, target) is None:
            return None
        pair = key[0], target
        self._refusals[pair] = self._refusals[pair] + 1 if self._fits(key, target) is False else 0
        return not 0 < self._refusals[pair] <= REFUSALS_BEFORE_YIELDING, target

    def _fits(self, key: Key, target: str | None) -> bool | None:
        """Return None where the graph predicts nothing."""
        link, solver = self._graph.link(key, target), self._graph.solver
        if link is None or not solver.connected(link.observer.node, link.target.node):
            return None
        return link.surprise(solver) < GATE
