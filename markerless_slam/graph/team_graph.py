"""From records to the team's poses."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, UncertainPose, level_rotation, levelled
from markerless_slam.core.records import Loop, Record, Run, Sighting, Step, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.links import Link, align_parts
from markerless_slam.graph.solver import Solver
from markerless_slam.graph.tracks import Anchor, Track

# Consecutive knots share their error of roll and pitch, which comes from one accelerometer bias.
TILT_INFLATION, LEAST_TILT_SIGMA = 3.0, 0.002
POINTS_PER_ALIGNMENT = 10

Key = tuple[Run, int]


class TeamGraph:
    def __init__(self, team: Team) -> None:
        self.team, self.solver = team, Solver()
        self.tracks: dict[Run, Track] = defaultdict(Track)
        self.fixed: dict[str, int] = {}  # the nodes of static members and landmarks
        self.measurements: dict[Key, Sighting | Loop] = {}
        self.verdicts: dict[Key, Verdict] = {}
        self._waiting: dict[Key, None] = {}
        self._used: set[Key] = set()
        self._strays: list[Link] = []  # positions seen between parts that are not yet aligned
        self._outdated = False
        self._team_T_world: dict[int, Pose3] = {}

    def add(self, record: Record) -> None:
        match fact := record.fact:
            case Step():
                self._add_step(self.tracks[record.run], fact)
            case Sighting() | Loop():
                self.measurements[record.run, record.sequence] = fact
            case Verdict() if (key := (record.run, fact.sequence)) in self.measurements:
                previous, self.verdicts[key] = self.verdicts.get(key), fact
                self._outdated |= key in self._used and fact != previous
                self._waiting.pop(key, None)
                if fact.accepted and key not in self._used:
                    self._waiting[key] = None

    def update(self) -> None:
        if self._outdated:
            self._rebuild()
        for key in list(self._waiting):
            if self._use(key):
                self._used.add(key)
                del self._waiting[key]
        self.solver.update()
        self._team_T_world.clear()

    def converge(self) -> None:
        self.update()
        self.solver.converge()

    def link(self, key: Key, target: str | None) -> Link | None:
        """Tie a measurement to the graph, taking a sighting to show `target`, if both of its ends are there."""
        fact = self.measurements[key]
        observer = self.anchor(key[0], fact.stamp)
        if isinstance(fact, Loop):
            other = self.anchor(fact.other, fact.other_stamp)
            return Link(fact.stamp, observer, other, fact.body_T_other) if observer and other else None
        seen = self.locate(target, fact.stamp) if target else None
        return Link(fact.stamp, observer, seen, fact.body_T_target, fact.oriented) if observer and seen else None

    def anchor(self, run: Run, stamp: float) -> Anchor | None:
        return self.tracks[run].anchor(stamp) if run in self.tracks else None

    def locate(self, name: str, stamp: float) -> Anchor | None:
        """Return a member or landmark at an instant, in whichever of its runs covers that."""
        if name in self.fixed:
            return Anchor(self.fixed[name])
        anchors = (track.anchor(stamp) for run, track in self.tracks.items() if run.robot == name)
        return next(filter(None, anchors), None)

    def latest(self, name: str) -> Anchor | None:
        """Return a member where it was last heard of."""
        tracks = self.tracks_of(name)
        node = tracks[-1].nodes[-1] if tracks else self.fixed.get(name)
        return None if node is None else Anchor(node)

    def is_fixed(self, name: str) -> bool:
        return name not in self.team.members or self.team.type_of(name).static

    def is_placed(self, node: int) -> bool:
        """Tell whether the node is connected to the reference member, or none is named."""
        origin = self._first_node(self.team.reference) if self.team.reference else node
        return origin is not None and self.solver.connected(origin, node)

    def origin(self, node: int) -> Anchor:
        """Return the node that gives this one's frame: the reference's first, or else the first connected robot's."""
        firsts = (self._first_node(name) for name in filter(None, [self.team.reference, *self.team.robots]))
        chains = (each for track in self.tracks.values() for each in track.nodes)
        return Anchor(next(n for n in chain(firsts, chains) if n is not None and self.solver.connected(n, node)))

    def team_T_node(self, node: int) -> Pose3:
        if (part := self.solver.part(node)) not in self._team_T_world:
            self._team_T_world[part] = self._world_T_team(self.origin(node).node).inverse()
        return self._team_T_world[part] * self.solver.pose(node)

    def team_T_body(self, anchor: Anchor) -> Pose3:
        return self.team_T_node(anchor.node) * anchor.node_T_body.pose

    def relative(self, first: Anchor, second: Anchor) -> UncertainPose:
        return first.node_T_body.inverse() * self.solver.relative(first.node, second.node) * second.node_T_body

    def tracks_of(self, robot: str) -> list[Track]:
        return sorted((t for run, t in self.tracks.items() if run.robot == robot), key=lambda track: track.stamps[0])

    def trajectory(self, robot: str) -> Trajectory:
        def poses() -> Iterator[tuple[float, Pose3]]:
            for track in self.tracks_of(robot):
                knots = {node: self.team_T_node(node) for node in track.nodes}
                yield from ((stamp, knots[node] * motion) for stamp, node, motion in track.frames())

        return Trajectory.of(poses())

    def _world_T_team(self, origin: int) -> Pose3:
        if self.solver.knows_gravity(origin):
            return levelled(self.solver.pose(origin))
        # The solver's own tilt then depends on the order in which parts merged, which differs between robots.
        ups = (track.steps[track.nodes.index(origin)].up for track in self.tracks.values() if origin in track.nodes)
        return self.solver.pose(origin) * Pose3(level_rotation(next(ups, UP)), np.zeros(3)).inverse()

    def _first_node(self, name: str) -> int | None:
        tracks = self.tracks_of(name)
        return tracks[0].nodes[0] if tracks else self.fixed.get(name)

    def _add_step(self, track: Track, step: Step) -> None:
        if track.stamps and step.stamp <= track.stamps[-1]:
            return
        if track.continues_with(step):
            node = self.solver.add_child(track.nodes[-1], step.motion.pose)
            self.solver.add_between(track.nodes[-1], node, step.motion, robust=False)
        else:
            node = self.solver.add_root(Pose3(level_rotation(step.up), np.zeros(3)))
        if step.tilt_sigma is not None:
            self.solver.add_gravity(node, step.up, TILT_INFLATION * max(step.tilt_sigma, LEAST_TILT_SIGMA))
        track.append(step, node)

    def _use(self, key: Key) -> bool:
        """Make a factor of an accepted measurement, unless a track that it needs has yet to arrive."""
        fact, target = self.measurements[key], self.verdicts[key].target
        observer = self.anchor(key[0], fact.stamp)
        if isinstance(fact, Sighting) and observer and target and self.is_fixed(target) and target not in self.fixed:
            if target in self.team.members and not fact.oriented:
                return False  # a member's heading may become the team frame's
            self.fixed[target] = self.solver.add_child(
                observer.node, observer.node_T_body.pose * fact.body_T_target.pose
            )
        if (link := self.link(key, target)) is None:
            return False
        first, second = link.observer.node, link.target.node
        if self.solver.connected(first, second):
            self._add_factor(link)
            return True
        self._strays.append(link)
        parts = {self.solver.part(first), self.solver.part(second)}
        between = [
            s for s in self._strays if {self.solver.part(s.observer.node), self.solver.part(s.target.node)} == parts
        ]
        if link.oriented:
            alignment: Pose3 | None = link.observer_world_T_target_world(self.solver)
        else:
            alignment = align_parts(between[-POINTS_PER_ALIGNMENT:], first, self.solver)
        if alignment is not None:
            self.solver.merge(first, second, alignment)
            for stray in between:
                self._add_factor(stray)
            self._strays = [s for s in self._strays if not self.solver.connected(s.observer.node, s.target.node)]
        return True

    def _add_factor(self, link: Link) -> None:
        if link.observer.node != link.target.node:
            self.solver.add_between(link.observer.node, link.target.node, link.between_nodes(self.solver), robust=True)

    def _rebuild(self) -> None:
        """Start again from the latest verdicts, since a withdrawn factor may have been all that joined two parts."""
        tracks, self.tracks = self.tracks, defaultdict(Track)
        self.solver, self.fixed, self._used, self._strays, self._outdated = Solver(), {}, set(), [], False
        for run, track in tracks.items():
            for step in track.steps:
                self._add_step(self.tracks[run], step)
        self._waiting = {key: None for key, verdict in self.verdicts.items() if verdict.accepted}
