"""The owner's verdicts: whom a sighting shows, and whether a measurement fits what is known."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from markerless_slam.core.records import Loop, Record, Run, Sighting, Verdict, Veto
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.graph import identity
from markerless_slam.graph.appeal import Appeal
from markerless_slam.graph.consensus import true_loops
from markerless_slam.graph.factors import Edge
from markerless_slam.graph.links import Link
from markerless_slam.graph.solver import DIRECT_NODES
from markerless_slam.graph.team_graph import Key, TeamGraph

# When a member's tag disagrees this often in a row, it is the graph that is wrong.
REFUSALS_BEFORE_YIELDING = 3
BACKLOG = 30  # this many loops at once are decided together
RETRY_GROWTH = 4  # each wait for another try, in knots, is this much longer than the last
MOST_FELLOWS, TRAIL_SECONDS, STEP_SECONDS = 30, 120.0, 10.0
FAR_OFF, NOBODY_THERE = "it is far from what the graph predicts", "no member of its type can be there"
OUTVOTED, TWIN = "it disagrees with the other loops", "two tags have this id"

Decision = dict[Key, Verdict]


@dataclass
class _Wait:
    tries: int = 0
    until_size: int = 0
    trailed: int = 0  # how many members' tracks its trail has been held against


class Judge:
    def __init__(self, graph: TeamGraph) -> None:
        self._graph, self._appeal = graph, Appeal(graph)
        self._held: dict[Key, _Wait] = {}
        self._refused: list[Key] = []
        self._reopened: list[Key] = []
        self._refusals: Counter[tuple[Run, str]] = Counter()
        self._tried_on: tuple[object, int] = graph.solver, 0

    def submit(self, record: Record) -> None:
        if isinstance(record.fact, Sighting | Loop):
            self._held[record.run, record.sequence] = _Wait()
        elif isinstance(record.fact, Verdict):  # its owner vouches for it
            self._held.pop((record.run, record.fact.sequence), None)

    def reopen(self) -> None:
        """Look again at all refusals, since a veto has changed what they were held against."""
        self._reopened = list(self._refused)

    def decisions(self, final: bool = False) -> Iterator[list[tuple[Run, Verdict | Veto]]]:
        """Decide what can be decided. The graph must have each list of findings before the next is asked for.

        Once the records are `final`, no second loop will come to confirm the only one between two maps.
        """
        graph, is_new = self._graph, final
        while True:
            # After a merge or a rebuild, all that waits is worth a new try.
            is_new |= self._tried_on != (state := (graph.solver, graph.solver.merges))
            self._tried_on = state
            due = [key for key, wait in self._held.items() if is_new or wait.until_size <= graph.solver.size]
            if decision := self._decide_backlog(due, final):
                yield self._closed(decision)
            for key in due:
                if key in self._held and (findings := self._try(key, final)):
                    yield findings
            while self._reopened:
                if findings := self._rehear(self._reopened.pop()):
                    yield findings
            if self._tried_on == (graph.solver, graph.solver.merges):
                return

    def _try(self, key: Key, final: bool) -> list[tuple[Run, Verdict | Veto]]:
        graph, wait = self._graph, self._held[key]
        if not self._is_ready(key, final):
            return []
        if not (decision := self._decide(key, final)):
            wait.tries += 1
            wait.until_size = graph.solver.size + len(graph.team.robots) * RETRY_GROWTH**wait.tries
            return []
        findings, verdict = self._closed(decision), decision[key]
        may_appeal = not verdict.accepted and verdict.target not in graph.repeated
        if may_appeal and (overturned := self._appeal.hear(key, verdict.target)):
            self.reopen()
            return [(key[0], finding) for finding in overturned]
        return findings

    def _rehear(self, key: Key) -> list[tuple[Run, Verdict | Veto]]:
        verdict, fact = self._graph.verdicts[key], self._graph.measurements[key]
        if verdict.accepted or key in self._held:
            return []
        if isinstance(fact, Loop) or fact.target:
            return [(key[0], replace(verdict, accepted=True, reason=""))] if self._fits(key, verdict.target) else []
        self._held[key] = _Wait()
        if (decision := self._identify(key, fact, final=False)) and decision[key].accepted:
            return self._closed(decision)
        del self._held[key]
        return []

    def _is_ready(self, key: Key, final: bool) -> bool:
        """Tell whether the tracks that a measurement needs have come."""
        graph, fact = self._graph, self._graph.measurements[key]
        if graph.anchor(key[0], fact.stamp) is None:
            return False
        if isinstance(fact, Loop):
            return graph.anchor(fact.other, fact.other_stamp) is not None
        if fact.target is not None:
            return graph.is_fixed(fact.target) or graph.locate(fact.target, fact.stamp) is not None
        tracks = (track for name in self._candidates(key, fact) for track in graph.tracks_of(name))
        is_old = graph.tracks[key[0]].stamps[-1] > fact.stamp + STEP_SECONDS
        return final or is_old or not any(0 < fact.stamp - track.stamps[-1] < STEP_SECONDS for track in tracks)

    def _candidates(self, key: Key, fact: Sighting) -> list[str]:
        return [
            name for name, each in self._graph.team.members.items() if each.type == fact.type and name != key[0].robot
        ]

    def _closed(self, decision: Decision) -> list[tuple[Run, Verdict | Veto]]:
        for key, verdict in decision.items():
            del self._held[key]
            if not verdict.accepted:
                self._refused.append(key)
        return [(key[0], verdict) for key, verdict in decision.items()]

    def _verdict(self, key: Key, target: str | None, refusal: str = "") -> Decision:
        return {key: Verdict(self._graph.measurements[key].stamp, key[1], not refusal, target, refusal)}

    def _gated(self, key: Key, target: str | None, passes: bool) -> Decision:
        return self._verdict(key, target, "" if passes else FAR_OFF)

    def _decide_backlog(self, due: list[Key], final: bool) -> Decision:
        graph, solver = self._graph, self._graph.solver
        if len(due) < BACKLOG or (solver.size > DIRECT_NODES and not final):
            return {}
        loops = (
            key for key in due if isinstance(graph.measurements[key], Loop) and (final or not self._held[key].tries)
        )
        links = {
            key: link for key in loops if (link := graph.link(key, None)) and link.observer.node != link.target.node
        }
        if len(links) < BACKLOG:
            return {}
        edges = [Edge(link.observer.node, link.target.node, link.between_nodes(solver)) for link in links.values()]
        decision: Decision = {}
        for key, is_true, is_open in zip(links, *true_loops(solver, edges, graph.places(), final), strict=True):
            decision |= {} if is_open else self._verdict(key, None, "" if is_true else OUTVOTED)
        return decision

    def _decide(self, key: Key, final: bool) -> Decision:
        graph, fact = self._graph, self._graph.measurements[key]
        if isinstance(fact, Loop):
            return self._decide_loop(key, final)
        if fact.type == LOOSE_TAG:
            if fact.target in graph.repeated:
                return self._verdict(key, fact.target, TWIN)
            return self._gated(key, fact.target, self._fits(key, fact.target) is not False)
        return self._identify(key, fact, final) if fact.target is None else self._decide_named(key, fact.target)

    def _decide_loop(self, key: Key, final: bool) -> Decision:
        graph, link = self._graph, self._graph.link(key, None)
        assert link
        if link.is_predicted(graph.solver):
            return self._gated(key, None, link.fits(graph.solver))
        # It would join two maps, so another must confirm it: the robot's own, or one that a teammate holds back.
        others = [each for each in graph.undecided_loops if each != key][-MOST_FELLOWS:]
        fellows = [each for other in others if (each := graph.link(other, None)) and each.stamp != link.stamp]
        fellows = [each for each in [*fellows, *map(Link.reversed, fellows)] if each.runs_beside(link, graph.solver)]
        is_confirmed = any(each.agrees_with(link, graph.solver) for each in fellows) or (final and not fellows)
        return self._verdict(key, None) if is_confirmed else {}

    def _decide_named(self, key: Key, target: str) -> Decision:
        pair = key[0], target
        self._refusals[pair] = self._refusals[pair] + 1 if self._fits(key, target) is False else 0
        return self._gated(key, target, not 0 < self._refusals[pair] <= REFUSALS_BEFORE_YIELDING)

    def _identify(self, key: Key, fact: Sighting, final: bool) -> Decision:
        graph, solver = self._graph, self._graph.solver
        names = self._candidates(key, fact)
        if len(names) == 1 and graph.is_fixed(names[0]):  # it has no motion to be known by
            return self._decide_static(key, fact, names[0], final)
        links = {name: link for name in names if (link := graph.link(key, name))}
        fits = {name: identity.fit_of(link, solver) for name, link in links.items() if link.is_predicted(solver)}
        if name := identity.by_place(fits, unplaced=len(names) - len(fits)):
            return self._verdict(key, name)
        if not (possible := [name for name in names if name not in fits or fits[name].is_possible]):
            return self._verdict(key, names[0] if len(names) == 1 else None, NOBODY_THERE)
        if len(links) <= self._held[key].trailed:  # it is part of each later sighting's trail
            return {}
        self._held[key].trailed = len(links)
        trails = {name: self._trail(key, fact, name) for name in possible if name in links}
        best, *others = sorted(trails, key=lambda name: -len(trails[name])) or [""]
        leads = best and all(len(trails[best]) >= len(trails[name]) + identity.LEAST_LEAD for name in others)
        if leads and identity.is_telling(list(trails[best].values()), solver):
            return {each: self._verdict(each, best)[each] for each in trails[best]}
        return {}

    def _decide_static(self, key: Key, fact: Sighting, name: str, final: bool) -> Decision:
        """A shape can be seen flipped. So where nothing predicts it, it waits for a second view, which must agree."""
        graph, fits = self._graph, self._fits(key, name)
        if fits is not None:
            return self._gated(key, name, fits)
        if not fact.oriented:
            return {}
        here = graph.anchor(key[0], fact.stamp)
        assert here
        views = [
            Link(other.stamp, at, here, other.body_T_target)  # any one node will do for the target that all share
            for _, other in islice(self._alike(key, fact), MOST_FELLOWS)
            if other.oriented and (at := graph.anchor(key[0], other.stamp))
        ]
        is_confirmed = any(each.stamp != fact.stamp and each.agrees_with(views[0], graph.solver) for each in views)
        is_unopposed = len(views) == 1 and (final or self._held[key].tries > 0)
        if not (is_confirmed or is_unopposed):
            return {}
        self._tried_on = None, 0  # the others now have a prediction to be held against
        return self._verdict(key, name)

    def _alike(self, key: Key, fact: Sighting) -> Iterator[tuple[Key, Sighting]]:
        """Yield this sighting, and then the run's others of its type that wait, the newest first."""
        yield key, fact
        for each in reversed(self._held):
            other, is_own = self._graph.measurements[each], each != key and each[0] == key[0]
            if is_own and isinstance(other, Sighting) and (other.type, other.target) == (fact.type, None):
                yield each, other

    def _trail(self, key: Key, fact: Sighting, name: str) -> dict[Key, Link]:
        """Return the waiting sightings that move as this member says that it did."""
        graph, links = self._graph, dict[Key, Link]()
        for each, other in self._alike(key, fact):
            if abs(other.stamp - fact.stamp) < TRAIL_SECONDS and (link := graph.link(each, name)):
                if link.runs_beside(links.get(key, link), graph.solver):
                    links[each] = link
                if len(links) == MOST_FELLOWS:
                    break
        follows = identity.trail_of(list(links.values()), graph.solver)
        return {each: link for (each, link), kept in zip(links.items(), follows, strict=True) if kept}

    def _fits(self, key: Key, target: str | None) -> bool | None:
        """Return None where the graph predicts nothing."""
        link, solver = self._graph.link(key, target), self._graph.solver
        return link.fits(solver) if link and link.is_predicted(solver) else None
