"""From records to the team's poses."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, Array, UncertainPose, isotropic, level_rotation, levelled
from markerless_slam.core.records import Blind, Join, Loop, Record, Run, Sequel, Sighting, Step, Verdict, Veto
from markerless_slam.core.sightings import MOUNT_SIGMA
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.assembly import Assembly
from markerless_slam.graph.backlog import Backlog
from markerless_slam.graph.links import Link, relative
from markerless_slam.graph.missions import TODAY, Missions
from markerless_slam.graph.solver import WHOLE_NODES, Solver
from markerless_slam.graph.tracks import Anchor, Track

Key = tuple[Run, int]
CHUNK_NODES = 600  # a large graph is rebuilt in order of time, this many at once
LATE_GROWTH, REFRESH_GROWTH, REFRESH_EFFORT = 4.0, 1.25, 0.25
NODES_PER_TICK = {True: 200, False: 10}  # which space the batch solves of a whole graph, and of one partly frozen
TRACK_GAP = 1000


class TeamGraph:
    def __init__(self, team: Team) -> None:
        self.team, self.missions = team, Missions(team)
        self.measurements: dict[Key, Sighting | Loop] = {}
        self.verdicts: dict[Key, Verdict] = {}
        self.blind_spells: dict[Run, list[Blind]] = defaultdict(list)
        self.cuts: dict[Run, set[float]] = defaultdict(set)
        self.repeated: set[str] = set()  # landmarks of which there are several
        self.undecided_loops: dict[Key, None] = {}
        self.frame_changes: list[str] = []
        self._backlog, self._late_at_tick, self._ticks = Backlog(), 0, 0
        self._verdict_numbers: dict[Key, int] = {}
        self._sequels: dict[Key, Sequel] = {}
        self._vetoed: set[Key] = set()
        self._turnable: set[str] = set()  # landmarks whose rotation was seen only after their position
        self._team_T_world: dict[int, Pose3] = {}
        self._waiting: dict[Key, None] = {}
        self._outdated = False
        self._start_afresh()

    @property
    def solver(self) -> Solver:
        return self._assembly.solver

    @property
    def tracks(self) -> dict[Run, Track]:
        return self._assembly.tracks

    @property
    def fixed(self) -> dict[str, int]:
        """Return the nodes of static members and landmarks."""
        return self._assembly.fixed

    def add(self, record: Record) -> None:
        match fact := record.fact:
            case Step():
                for step in self._backlog.add(record.run, fact):
                    self._assembly.add_step(record.run, step, self.cuts[record.run])
            case Sighting() | Loop():
                self.measurements[key := (record.run, record.sequence)] = fact
                if isinstance(fact, Sighting) and fact.target and not fact.unique:
                    self._outdated |= fact.target not in self.repeated
                    self.repeated.add(fact.target)
                if isinstance(fact, Loop) and key not in self.verdicts:
                    self.undecided_loops[key] = None
                self._queue(key)
            case Verdict() if record.sequence >= self._verdict_numbers.get(key := (record.run, fact.sequence), -1):
                previous, self.verdicts[key] = self.verdicts.get(key), fact
                self._verdict_numbers[key] = record.sequence
                self._outdated |= key in self.used and fact != previous
                self.undecided_loops.pop(key, None)
                self._queue(key)
            case Blind():
                self.blind_spells[record.run].append(fact)
            case Veto():
                self._outdated = True
                self._turnable.clear()
                if fact.sequence is None:
                    self.cuts[fact.run].add(fact.stamp)
                else:
                    self._vetoed.add((fact.run, fact.sequence))
                    self._sort_missions()
            case Join():
                self.team = fact.added_to(self.team)
                self.missions = self._missions()
                self._outdated |= fact.robot in self.fixed  # teammates' sightings of it were taken for a landmark's
            case Sequel():
                self._sequels[record.run, record.sequence] = fact
                self._sort_missions()

    def update(self) -> None:
        # A rebuild for each batch of old steps would make catching up quadratic.
        late, size = self._backlog.late, self.solver.size
        self._outdated |= late > 0 and (size + late < CHUNK_NODES or late > LATE_GROWTH * size)
        self._use_waiting()
        while self._outdated:
            self._rebuild(early_too=False)
        self.solver.update()
        if not self.solver.is_whole and self.solver.size > REFRESH_GROWTH * self._size_converged:
            self._converge(REFRESH_EFFORT)
        self._team_T_world.clear()

    def tick(self) -> None:
        """Call this each second. It stops waiting for missing steps, and converges when that costs little."""
        for run, step in self._backlog.tick():
            self._assembly.add_step(run, step, self.cuts[run])
        self._outdated |= 0 < self._backlog.late == self._late_at_tick
        self._late_at_tick, self._ticks = self._backlog.late, self._ticks + 1
        self.update()
        solver = self.solver
        if solver.links > self._links_converged and NODES_PER_TICK[solver.is_whole] * self._ticks > solver.size:
            self._converge(1.0 if solver.is_whole else REFRESH_EFFORT)

    def converge(self) -> None:
        if not self._backlog.is_clear:
            self._rebuild(early_too=True)
        self.update()
        self._converge(1.0)

    def is_accepted(self, key: Key) -> bool:
        verdict = self.verdicts.get(key) if key in self.measurements else None
        return bool(verdict and verdict.accepted and key not in self._vetoed and verdict.target not in self.repeated)

    def places(self) -> Array:
        """Number the nodes along their chains of steps, with a wide gap from one chain to the next."""
        places, place = -TRACK_GAP * np.arange(1, self.solver.size + 1), 0
        for track in self.tracks.values():
            for index, node in enumerate(track.nodes):
                places[node] = (place := place + (1 if track.is_joined(index) else TRACK_GAP))
        return places

    def link(self, key: Key, target: str | None) -> Link | None:
        """Tie a measurement to the graph, taking a sighting to show `target`, if both of its ends are there."""
        fact = self.measurements[key]
        observer = self.anchor(key[0], fact.stamp)
        if isinstance(fact, Loop):
            other = self.anchor(fact.other, fact.other_stamp)
            return Link(fact.stamp, observer, other, fact.body_T_other) if observer and other else None
        mission = self.missions.of(key[0])
        seen = self.locate(target, fact.stamp, mission) if target else None
        if not (observer and seen and target):
            return None
        # By its own clock, the target was seen a little earlier or later.
        tracks = [] if self.is_fixed(target, mission) else self.tracks_of(target, mission)
        slip = self.team.clock_sigma * next((t.twist(fact.stamp) for t in tracks if t.anchor(fact.stamp)), np.zeros(6))
        if not fact.oriented:
            slip[3:] = self.solver.pose(observer.node).between(self.solver.pose(seen.node)).rotation().rotate(slip[3:])
        # Its track is that of its camera, which points a little askew on the body that was seen.
        unsure = np.outer(slip, slip) + isotropic(MOUNT_SIGMA * bool(tracks), 0.0)
        link = Link(fact.stamp, observer, seen, fact.body_T_target.widened(unsure), fact.oriented)
        return link.position_only() if target in self.unoriented else link

    def anchor(self, run: Run, stamp: float) -> Anchor | None:
        return self.tracks[run].anchor(stamp) if run in self.tracks else None

    def locate(self, name: str, stamp: float, mission: float = TODAY) -> Anchor | None:
        """Return a member or landmark at an instant, in whichever of its runs of that mission covers it."""
        if self.is_fixed(name, mission):
            return Anchor(self.fixed[name]) if name in self.fixed else None
        return next(filter(None, (track.anchor(stamp) for track in self.tracks_of(name, mission))), None)

    def latest(self, name: str) -> Anchor | None:
        """Return a member where it was last heard of."""
        if self.is_fixed(name):
            return self.locate(name, 0.0)
        return Anchor(tracks[-1].nodes[-1]) if (tracks := self.tracks_of(name)) else None

    def is_fixed(self, name: str, mission: float = TODAY) -> bool:
        team = self.missions.team(mission)
        return name not in team.members or team.type_of(name).static

    def tracks_of(self, robot: str, mission: float = TODAY) -> list[Track]:
        own = (track for run, track in self.tracks.items() if run.robot == robot and self.missions.of(run) == mission)
        return sorted(own, key=lambda track: track.stamps[0])

    @property
    def has_given_frame(self) -> bool:
        """Tell whether a saved map, surveyed tags or a reference member give the team frame."""
        return bool(self.missions.has_map or self.surveyed or self.team.reference)

    def is_placed(self, node: int) -> bool:
        """Tell whether the node is connected to what gives the team frame, or nothing does."""
        origin = self._given_origin() if self.has_given_frame else node
        return origin is not None and self.solver.connected(origin, node)

    def origin(self, node: int) -> Anchor:
        """Return the node that gives this one's frame: the given one, or else the connected robots' earliest."""
        chains = (each for run in sorted(self.tracks) for each in self.tracks[run].nodes)
        candidates = chain([self._given_origin()], self._starts(TODAY), chains, [self._assembly.survey])
        return Anchor(next(n for n in candidates if n is not None and self.solver.connected(n, node)))

    def frame_name(self, node: int) -> str:
        """Say what gives the node's frame."""
        origin = self.origin(node).node
        for run, track in self.tracks.items():
            if origin in track.nodes[:1]:
                return f"the start of {run.robot} at {track.stamps[0]:.0f} s"
        return next((name for name, each in self.fixed.items() if each == origin), "a point of the map")

    def team_T_node(self, node: int) -> Pose3:
        if (part := self.solver.part(node)) not in self._team_T_world:
            self._team_T_world[part] = self._world_T_team(self.origin(node).node).inverse()
        return self._team_T_world[part] * self.solver.pose(node)

    def team_T_body(self, anchor: Anchor) -> Pose3:
        return self.team_T_node(anchor.node) * anchor.node_T_body.pose

    def relative(self, first: Anchor, second: Anchor) -> UncertainPose:
        return relative(self.solver, first, second)

    def trajectory(self, robot: str, mission: float = TODAY) -> Trajectory:
        def poses() -> Iterator[tuple[float, Pose3]]:
            for track in self.tracks_of(robot, mission):
                knots = {node: self.team_T_node(node) for node in track.nodes}
                yield from ((stamp, knots[node] * motion) for stamp, node, motion in track.frames())

        return Trajectory.of(poses())

    def _world_T_team(self, origin: int) -> Pose3:
        if self.solver.knows_gravity(origin):
            return levelled(self.solver.pose(origin))
        # The solver's own tilt then depends on the order in which parts merged, which differs between robots.
        ups = (track.steps[track.nodes.index(origin)].up for track in self.tracks.values() if origin in track.nodes)
        return self.solver.pose(origin) * Pose3(level_rotation(next(ups, UP)), np.zeros(3)).inverse()

    def _given_origin(self) -> int | None:
        """The first mission gives the frame, by what it saw itself, so that later ones cannot move it."""
        mission = self.missions.numbers[0]
        team, seen = self.missions.team(mission), self._seen_in[mission]
        if any(name in seen for name in team.surveyed):
            return self._assembly.survey
        if team.reference in seen:
            return self.fixed[team.reference]
        if team.reference and (tracks := self.tracks_of(team.reference, mission)):
            return tracks[0].nodes[0]
        return next(self._starts(mission), None) if self.missions.has_map else None

    def _starts(self, mission: float) -> Iterator[int]:
        """Yield the runs' first knots by time, and then by name, on which all robots agree whatever their files say."""
        runs = (run for run in self.tracks if self.missions.of(run) == mission)
        yield from (
            self.tracks[run].nodes[0] for run in sorted(runs, key=lambda run: (self.tracks[run].stamps[0], run))
        )

    def _missions(self) -> Missions:
        return Missions(self.team, (self._sequels[key] for key in sorted(self._sequels.keys() - self._vetoed)))

    def _sort_missions(self) -> None:
        missions = self._missions()
        self._outdated |= missions != self.missions
        self.missions = missions

    def _converge(self, effort: float) -> None:
        self.solver.converge(effort)
        self._size_converged, self._links_converged, self._ticks = self.solver.size, self.solver.links, 0
        self._team_T_world.clear()

    def _queue(self, key: Key) -> None:
        self._waiting.pop(key, None)
        if self.is_accepted(key) and key not in self.used:
            self._waiting[key] = None

    def _rebuild(self, early_too: bool) -> None:
        steps = sorted(self._backlog.everything(early_too), key=lambda e: (self.missions.of(e[0]), e[1].stamp, e[0]))
        self._start_afresh()
        if len(steps) <= WHOLE_NODES:
            for run, step in steps:
                self._assembly.add_step(run, step, self.cuts[run])
            self.solver.expect_a_leap()
        else:
            self._grow(steps)
        self._use_waiting()

    def _grow(self, steps: list[tuple[Run, Step]]) -> None:
        """Solve on the way, since hours of odometry alone are too poor a start."""
        times = {key: (self.missions.of(key[0]), self.measurements[key].stamp) for key in self._waiting}
        later, self._waiting = sorted(times, key=times.__getitem__, reverse=True), {}
        for first in range(0, len(steps), CHUNK_NODES):
            for run, step in steps[first : first + CHUNK_NODES]:
                self._assembly.add_step(run, step, self.cuts[run])
            while later and times[later[-1]] <= (self.missions.of(run), step.stamp):
                self._waiting[later.pop()] = None
            self._use_waiting()
            self.solver.expect_a_leap()
            self.solver.update()
        self._waiting |= dict.fromkeys(later)

    def _start_afresh(self) -> None:
        """Start from the latest verdicts, since a withdrawn factor may have been all that joined two parts."""
        teams = [self.missions.team(mission) for mission in reversed(self.missions.numbers)]
        self.surveyed = {name: pose for team in teams for name, pose in team.surveyed.items()}
        self._assembly, self._outdated = Assembly(self.surveyed), False
        self._size_converged = self._links_converged = self._ticks = 0
        self.used: dict[Key, Link] = {}
        self.unoriented: set[str] = set()  # landmarks of which only the position is known
        self._seen_in: dict[float, set[str]] = defaultdict(set)
        # Oriented ones first, so that a landmark starts with its rotation.
        accepted = sorted(filter(self.is_accepted, self.verdicts), key=lambda key: not self._is_oriented(key))
        self._waiting = dict.fromkeys(accepted)

    def _is_oriented(self, key: Key) -> bool:
        return not isinstance(fact := self.measurements[key], Sighting) or fact.oriented

    def _use_waiting(self) -> None:
        for key in list(self._waiting):
            if not self._outdated and (link := self._tie(key)):
                self._assembly.add_link(link)
                self.used[key] = link
                del self._waiting[key]

    def _tie(self, key: Key) -> Link | None:
        """Return an accepted measurement's link, unless a track that it needs has yet to arrive."""
        fact, target, mission = self.measurements[key], self.verdicts[key].target, self.missions.of(key[0])
        observer = self.anchor(key[0], fact.stamp)
        if isinstance(fact, Sighting) and observer and target and self.is_fixed(target, mission):
            if target not in self.fixed:
                if not fact.oriented and (target in self.missions.team(mission).members or target in self._turnable):
                    return None  # its rotation comes first: a member's heading may become the team frame's
                seen = observer.node_T_body.pose * fact.body_T_target.pose
                self.fixed[target] = self.solver.add_child(observer.node, seen)
                if not fact.oriented:
                    self.unoriented.add(target)
            elif target in self.unoriented and fact.oriented:
                self._outdated = True  # its factors so far lean on a rotation that was made up
                self._turnable.add(target)
                return None
            if fact.oriented or target in self.surveyed:
                self._seen_in[mission].add(target)
        return self.link(key, target)
