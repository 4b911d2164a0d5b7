"""The graph unit: the only one that holds the log, the journal and the team graph."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gtsam import Pose3

from markerless_slam.core.measurements import Measurement
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose, Message, Outlook, Packet, Picture, TeamPose, Tick
from markerless_slam.core.records import Blind, Fact, Place, Record, Run, Sequel, Sighting, Submap, Verdict, Veto
from markerless_slam.core.team_file import Team
from markerless_slam.graph.bursts import Bursts
from markerless_slam.graph.flips import Flips
from markerless_slam.graph.judge import Judge
from markerless_slam.graph.overlaps import find_overlaps
from markerless_slam.graph.team_graph import Key, TeamGraph
from markerless_slam.robot.pictures import Album
from markerless_slam.team.journal import Journal
from markerless_slam.team.protocol import Peer
from markerless_slam.team.saved_map import SavedMap

RECENT_POSES = 200


@dataclass
class History:
    """What a robot went through but does not share. Each sighting has the key of the record that stands for it."""

    odometry: list[tuple[float, Pose3]] = field(default_factory=list)
    online: list[tuple[float, Pose3]] = field(default_factory=list)
    sightings: list[tuple[Sighting, Key]] = field(default_factory=list)
    pictures: Album = field(default_factory=Album)
    frames_with: Counter[str] = field(default_factory=Counter)


class BackEnd:
    def __init__(self, team: Team, run: Run, journal: Journal, saved: SavedMap | None = None) -> None:
        self.run, self.graph, self.history = run, TeamGraph(team), History()
        self.submaps: list[tuple[Run, Submap]] = []
        self._journal, self._peer = journal, Peer(run, team, journal)
        self._judge, self._flips, self._bursts = Judge(self.graph), Flips(), Bursts()
        self._poses: deque[LocalPose] = deque(maxlen=RECENT_POSES)
        self._sequences: dict[int, int] = {}
        self._blind_since: float | None = None
        self._frame = ""
        list(self._learn([*journal.earlier, *(self._peer.start_in(saved) if saved else ())]))
        journal.earlier.clear()

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        results: Sequence[Message] = []
        match message:
            case LocalPose():
                spell = self._blind_spell(message)
                return [*(self.handle(spell) if spell else []), *self._place(message), self._outlook(message)]
            case Sighting():
                results = self._sight(message)
            case Fact():
                results = self._peer.publish(message)
            case Packet():
                results = self._peer.receive(message.data)
            case Blob():
                self._journal.add_blob(message)
            case BlobWanted():
                results = [self._peer.fetch(message.digest)]
            case Tick():
                self.graph.tick()
                results = [*self._peer.tick(), *self._decide()]
            case Picture():
                self.history.pictures.add(message, self.history.sightings, self.graph)
        messages = list(self._learn(results))
        # Before anything is sent, so that no teammate holds a record that its owner could lose.
        self._journal.commit()
        return messages

    @property
    def dropped(self) -> Counter[str]:
        return self._peer.dropped

    def blob(self, digest: bytes) -> Blob | None:
        return self._journal.blob(digest)

    def want_clouds(self) -> None:
        """Have the coming ticks ask teammates for the submap clouds that this robot lacks."""
        for _, submap in self.submaps:
            self._peer.fetch(submap.cloud)

    def _learn(self, results: Sequence[Message]) -> Iterator[Message]:
        """Put the new records among `results` into the graph, and pass on what others need."""
        records = [result for result in results if isinstance(result, Record)]
        yield from (each for each in results if not isinstance(each, Record) or isinstance(each.fact, Place))
        if not records:
            return
        for record in records:
            self.graph.add(record)
            if record.run == self.run:
                self._judge.submit(record)
            elif isinstance(record.fact, Veto):
                self._judge.reopen()
            elif isinstance(record.fact, Sequel) and self.run in record.fact.runs:
                # This run has not ended, so the teammate has only restarted, and is still in the same mission.
                yield self._declare(Veto(record.fact.stamp, record.run, record.sequence))
        self.graph.update()
        yield from self._decide()
        for record in records:
            if isinstance(record.fact, Submap):
                if record.run == self.run:
                    yield from find_overlaps(self.graph, self.run, record.fact, self.submaps)
                self.submaps.append((record.run, record.fact))

    def _decide(self) -> Iterator[Packet]:
        for findings in self._judge.decisions():
            yield from [self._declare(finding) for _, finding in findings]
            self.graph.update()
        if self.run in self.graph.tracks and self.graph.is_placed(node := self.graph.tracks[self.run].nodes[-1]):
            before, self._frame = self._frame, self.graph.frame_name(node)
            if before not in ("", self._frame):
                self.graph.frame_changes.append(f"{self.run.robot}'s team frame moved from {before} to {self._frame}")
                logging.getLogger(__name__).warning(self.graph.frame_changes[-1])

    def _declare(self, finding: Verdict | Veto) -> Packet:
        record, packet = self._peer.publish(finding)
        self.graph.add(record)
        return packet

    def _sight(self, sighting: Sighting) -> Sequence[Message]:
        nearest = min(self._poses, key=lambda pose: abs(pose.stamp - sighting.stamp), default=None)
        odom_T_body = nearest.odom_T_body.pose if nearest else Pose3()
        sighting = self._flips.settle(sighting, odom_T_body)
        standing_for = self._bursts.add(sighting, odom_T_body)
        results: Sequence[Message] = []
        if standing_for is sighting:
            results = record, _ = self._peer.publish(sighting)
            self._sequences[id(sighting)] = record.sequence  # the history keeps it alive, so its id stays its own
        self.history.sightings.append((sighting, (self.run, self._sequences[id(standing_for)])))
        return results

    def _blind_spell(self, pose: LocalPose) -> Blind | None:
        """Return the spell without vision that this frame ends, if any."""
        if not self._poses:
            return None
        since, last = self._blind_since, self._poses[-1].stamp
        if "vision" in pose.sensors:
            self._blind_since = None
            return None if since is None else Blind(last, since)
        self._blind_since = last if since is None else since
        self._flips.forget()
        return None

    def _outlook(self, pose: LocalPose) -> Outlook:
        graph, members = self.graph, []
        if knot := graph.anchor(self.run, pose.knot):
            odom_T_team = pose.odom_T_body.pose * (graph.team_T_body(knot) * pose.knot_T_body.pose).inverse()
            for name, member in graph.team.members.items():
                if name != self.run.robot and (at := graph.latest(name)) and graph.solver.connected(knot.node, at.node):
                    members.append((member.type, odom_T_team * graph.team_T_body(at)))
        return Outlook(tuple(members))

    def _place(self, pose: LocalPose) -> list[TeamPose]:
        self._poses.append(pose)
        self.history.odometry.append((pose.stamp, pose.odom_T_body.pose))
        self.history.frames_with.update(pose.sensors)
        knot = self.graph.anchor(self.run, pose.knot)
        if knot is None or not self.graph.is_placed(knot.node):
            return []
        team_T_body = self.graph.team_T_body(knot) * pose.knot_T_body.pose
        self.history.online.append((pose.stamp, team_T_body))
        return [TeamPose(pose.stamp, team_T_body, team_T_body * pose.odom_T_body.pose.inverse())]
