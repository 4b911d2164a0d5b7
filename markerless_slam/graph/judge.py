"""The owner's verdicts: whom a sighting shows, and whether a measurement fits what is known."""

from collections import Counter

from msgspec.structs import replace

from markerless_slam.core.records import Loop, Record, Run, Sighting, Verdict, Veto
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.graph.appeal import Appeal
from markerless_slam.graph.links import GATE
from markerless_slam.graph.team_graph import Key, TeamGraph

# When a member's tag disagrees this often in a row, it is the graph that is wrong.
REFUSALS_BEFORE_YIELDING = 3


class Judge:
    def __init__(self, graph: TeamGraph) -> None:
        self._graph, self._appeal = graph, Appeal(graph)
        self._held: list[Key] = []
        self._refused: list[Key] = []
        self._reopened: list[Key] = []
        self._refusals: Counter[tuple[Run, str]] = Counter()

    def submit(self, record: Record) -> None:
        if isinstance(record.fact, Sighting | Loop):
            self._held.append((record.run, record.sequence))

    def reopen(self) -> None:
        """Look again at all refusals, since a veto has changed what they were held against."""
        self._reopened = list(self._refused)

    def next_decision(self) -> tuple[Run, list[Verdict | Veto]] | None:
        """Decide the oldest measurement that can be decided. The graph should have it before the next is asked for."""
        while self._reopened:
            verdict = self._graph.verdicts[key := self._reopened.pop()]
            if not verdict.accepted and self._fits(key, verdict.target):
                return key[0], [replace(verdict, accepted=True)]
        for key in self._held:
            fact = self._graph.measurements[key]
            if self._graph.anchor(key[0], fact.stamp) is None:
                continue
            if (decision := self._decide(key, fact)) is not None:
                self._held.remove(key)
                return key[0], self._pronounce(key, Verdict(fact.stamp, key[1], *decision))
        return None

    def _pronounce(self, key: Key, verdict: Verdict) -> list[Verdict | Veto]:
        if verdict.accepted or verdict.target in self._graph.repeated:
            return [verdict]
        self._refused.append(key)
        if overturned := self._appeal.hear(key, verdict.target):
            self.reopen()
        return overturned or [verdict]

    def _decide(self, key: Key, fact: Sighting | Loop) -> tuple[bool, str | None] | None:
        if isinstance(fact, Loop):
            return None if self._graph.link(key, None) is None else (self._fits(key, None) is not False, None)
        if fact.type == LOOSE_TAG:
            return fact.target not in self._graph.repeated and self._fits(key, fact.target) is not False, fact.target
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
