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
from markerless_slam.robot import restarts
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap
from markerless_slam.robot.pictures import identity


@dataclass(frozen=True)
class JudgedSighting:
    observer: str
    target: str
    accepted: bool
    sighting: Sighting
    reason: str = ""  # why it is not accepted

    @classmethod
    def of(cls, graph: TeamGraph, sighting: Sighting, key: Key) -> "JudgedSighting":
        verdict = graph.verdicts.get(key)
        target = (verdict and verdict.target) or sighting.target or ""
        return cls(key[0].robot, target, graph.is_accepted(key), sighting, reason_against(graph, key))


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
    frame_changes: list[str] = field(default_factory=list)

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
            by_frame = {identity(each.sighting): each for each in judged}
            pictures += [
                (by_frame[key], each) for each in history.pictures if (key := identity(each.sighting)) in by_frame
            ]
            sightings += judged

        def blob(digest: bytes) -> Blob | None:
            """A robot holds a teammate's cloud only if it has asked for it."""
            return next(filter(None, (back_end.blob(digest) for back_end in back_ends)), None)

        clouds = JointMap(graph, back_ends[0].submaps, blob).clouds()
        sightings.sort(key=lambda each: each.sighting.stamp)
        frames_with = {back_end.run.robot: back_end.history.frames_with for back_end in back_ends}
        dropped = {back_end.run.robot: back_end.dropped for back_end in back_ends}
        changes = [change for back_end in back_ends for change in back_end.graph.frame_changes]
        return cls(graph, tracks, sightings, clouds, pictures, frames_with, dropped, changes)

    @classmethod
    def of_graph(cls, graph: TeamGraph, online: dict[str, Trajectory]) -> "Outcome":
        tracks = {robot: {"online": track, "final": graph.trajectory(robot)} for robot, track in online.items()}
        sightings = [JudgedSighting.of(graph, fact, key) for key, fact in _todays(graph) if isinstance(fact, Sighting)]
        return cls(graph, tracks, sightings, frame_changes=graph.frame_changes)

    def loops(self) -> list[tuple[Key, Loop, bool]]:
        """Return each with whether it is accepted. What ties a restarted node's runs together closes no loop."""
        facts = ((key, fact) for key, fact in _todays(self.graph) if isinstance(fact, Loop))
        return [(key, fact, self.graph.is_accepted(key)) for key, fact in facts if fact.source != restarts.SOURCE]


def _todays(graph: TeamGraph) -> list[tuple[Key, Sighting | Loop]]:
    return [(key, fact) for key, fact in graph.measurements.items() if graph.missions.of(key[0]) == TODAY]


def reason_against(graph: TeamGraph, key: Key) -> str:
    """Say why a sighting or loop is not accepted, or nothing if it is."""
    if graph.is_accepted(key):
        return ""
    if (verdict := graph.verdicts.get(key)) is None:
        fact = graph.measurements.get(key)
        is_unnamed = isinstance(fact, Sighting) and fact.target is None
        return "still waiting for its identity" if is_unnamed else "still waiting for the track at its other end"
    if verdict.target in graph.repeated:
        return "one frame showed two of this tag"
    return "taken back, since later measurements contradict it" if verdict.accepted else verdict.reason or "refused"
