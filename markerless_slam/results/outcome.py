"""Everything that a run produced, in the form that the files and the report are made from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.messages import Blob, Picture
from markerless_slam.core.records import Loop, Sighting
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.missions import TODAY
from markerless_slam.graph.team_graph import Key, TeamGraph
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap


@dataclass(frozen=True)
class JudgedSighting:
    observer: str
    target: str
    accepted: bool
    sighting: Sighting

    @classmethod
    def of(cls, graph: TeamGraph, sighting: Sighting, key: Key) -> "JudgedSighting":
        verdict = graph.verdicts.get(key)
        target = (verdict and verdict.target) or sighting.target or ""
        return cls(key[0].robot, target, graph.is_accepted(key), sighting)


@dataclass(frozen=True)
class Outcome:
    """`tracks` holds, for each robot, its `odometry` (if it ran), `online` and `final` trajectories."""

    graph: TeamGraph
    tracks: dict[str, dict[str, Trajectory]]
    sightings: list[JudgedSighting]
    clouds: list[Cloud] | None = None
    pictures: list[tuple[JudgedSighting, Picture]] = field(default_factory=list)
    frames_with: dict[str, Counter[str]] = field(default_factory=dict)
    dropped: dict[str, Counter[str]] = field(default_factory=dict)

    @classmethod
    def of_robots(cls, back_ends: Sequence[BackEnd]) -> "Outcome":
        """The back ends hold the same records, so the first one's graph speaks for all."""
        for back_end in back_ends:
            back_end.graph.converge()
        graph, sightings, pictures = back_ends[0].graph, [], []
        tracks = {robot: {"final": graph.trajectory(robot)} for robot in graph.team.robots if graph.tracks_of(robot)}
        for back_end in back_ends:
            history = back_end.history
            own = tracks.setdefault(back_end.run.robot, {"final": Trajectory.of([])})
            own |= {"odometry": Trajectory.of(history.odometry), "online": Trajectory.of(history.online)}
            judged = [JudgedSighting.of(graph, sighting, key) for sighting, key in history.sightings]
            by_frame = {_identity(each.sighting): each for each in judged}
            pictures += [
                (by_frame[key], each) for each in history.pictures if (key := _identity(each.sighting)) in by_frame
            ]
            sightings += judged

        def blob(digest: bytes) -> Blob | None:
            """A robot holds a teammate's cloud only if it has asked for it."""
            return next(filter(None, (back_end.blob(digest) for back_end in back_ends)), None)

        clouds = JointMap(graph, back_ends[0].submaps, blob).clouds()
        sightings.sort(key=lambda each: each.sighting.stamp)
        frames_with = {back_end.run.robot: back_end.history.frames_with for back_end in back_ends}
        dropped = {back_end.run.robot: back_end.dropped for back_end in back_ends}
        return cls(graph, tracks, sightings, clouds, pictures, frames_with, dropped)

    @classmethod
    def of_graph(cls, graph: TeamGraph, online: dict[str, Trajectory]) -> "Outcome":
        tracks = {robot: {"online": track, "final": graph.trajectory(robot)} for robot, track in online.items()}
        sightings = [JudgedSighting.of(graph, fact, key) for key, fact in _todays(graph) if isinstance(fact, Sighting)]
        return cls(graph, tracks, sightings)

    def loops(self) -> list[tuple[Key, Loop, bool]]:
        return [(key, fact, self.graph.is_accepted(key)) for key, fact in _todays(self.graph) if isinstance(fact, Loop)]


def _todays(graph: TeamGraph) -> list[tuple[Key, Sighting | Loop]]:
    return [(key, fact) for key, fact in graph.measurements.items() if graph.missions.of(key[0]) == TODAY]


def _identity(sighting: Sighting) -> tuple[float, str, str, float]:
    return sighting.stamp, sighting.source, sighting.type, sighting.body_T_target.pose.x()
