"""The node that holds the journal and the graph, and talks to teammates. A base station is this node alone."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from markerless_slam.core.errors import InputError
from markerless_slam.core.messages import End, LocalPose, Message, Packet, TeamPose, Tick
from markerless_slam.core.output import choose_output
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.robot.placing import AT_START, Placer, main_node
from markerless_slam.robot.restarts import Restarts
from markerless_slam.robot.units import INPUTS, receivers
from markerless_slam.robot.viewer import Viewer
from markerless_slam.ros import conversion
from markerless_slam.ros.frames import Frames
from markerless_slam.ros.handover import Handover
from markerless_slam.ros.letters import Letter, Post
from markerless_slam.ros.map_outputs import MapOutputs
from markerless_slam.ros.node import StageNode
from markerless_slam.ros.processes import BASE
from markerless_slam.ros.radio import Radio
from markerless_slam.ros.saving import SaveService
from markerless_slam.ros.session import SESSION_FILE, Session, claim
from markerless_slam.ros.teammates import Teammates
from markerless_slam.team.journal import FILE_NAME
from markerless_slam.team.saved_map import SavedMap

PAUSE = 0.01
LAST_WORDS_SECONDS = 5.0  # that the other nodes get to send their last step and cloud
UNPLACED_SECONDS, DROPPED_SECONDS, BUSY_SECONDS = 10.0, 10.0, 5.0


class GraphNode(StageNode):
    def __init__(self, name: str = "graph", **options: Any) -> None:
        self._drives = name != BASE
        super().__init__(name, self._drives, **options)
        settings = self.settings
        if not self._drives and self.robot in self.team.members:
            raise InputError(f"{settings.team}: {self.robot} is a member; give the base station another name")
        self._folder = Path(settings.out) if settings.out else choose_output(None, f"run-{self.robot}")
        self._saved = SavedMap.load(Path(settings.map), self._folder) if settings.map else None
        self._viewer = Viewer(settings.view) if settings.view else None
        self._resumed = Session.resumed(settings)
        if not self._resumed:
            claim(self._folder, self.robot)
        self._handover = Handover(self._resumed.epoch if self._resumed else 0)
        self._placer = Placer(self._resumed.placement if self._resumed else AT_START)
        self._note_session()
        self._post = Post(self, [other for other in INPUTS if other != "graph"]) if self._drives else None
        self._radio, self._teammates = Radio(self), Teammates(self, self.team, self.robot, self._drives)
        self._outputs = MapOutputs(self, self._drives)
        self._looped_at = time.monotonic()
        self._pose: LocalPose | None = None
        self._node: int | None = None
        self._ended, self._dropped, self._dropped_at = 0, Counter[str](), dict[str, float]()
        self._saving = SaveService(self)

    def work(self, is_stopping: Callable[[], bool]) -> None:
        path = self._folder / self.robot / FILE_NAME
        self._runs = Restarts(self.team, self.robot, path, self._saved, resume=bool(self._resumed))
        self._saved = None
        with closing(self._runs), closing(self._outputs):
            self.get_logger().info(f"{'going on with the ' if self._resumed else ''}journal: {path}")
            next_tick = 0.0
            while not is_stopping():
                if (now := time.monotonic()) >= next_tick:
                    next_tick = now + 1.0
                    self._tick()
                self._take()
                self._saving.serve(partial(self._save, self._folder))
            self._take_last_words()
            print(self._save(self._folder), flush=True)
            if self._viewer:
                self._viewer.show(self._runs.back_end, is_last=True)

    def end_for_good(self) -> None:
        (self._folder / self.robot / SESSION_FILE).unlink(missing_ok=True)

    def report(self) -> None:
        self._teammates.greet()
        now, faults = time.monotonic(), self._teammates.silent() | self._teammates.mismatches()
        for cause, dropped in self._dropped.items():
            if now - self._dropped_at.get(cause, now) < DROPPED_SECONDS:
                faults[cause] = f"dropped {dropped} {cause}"
        if self._pose and not self._placer.placement.team_T_map and now - self.began > UNPLACED_SECONDS:
            faults["placed"] = (
                "not tied to the team frame, so there is no pose yet: look at a teammate or a mapped place"
            )
        if now - self._looped_at > BUSY_SECONDS:
            faults["busy"] = f"the graph has been busy for {now - self._looped_at:.0f} s"
        traffic = {"bytes sent": self._radio.bytes_sent, "bytes received": self._radio.bytes_received}
        self.diagnostics.report(faults, traffic | {f"dropped {cause}": each for cause, each in self._dropped.items()})

    @property
    def _frames(self) -> Frames:
        return self._post.lead.frames if self._post and self._post.lead else Frames.of(self.settings)

    def _take(self) -> None:
        self._looped_at = time.monotonic()
        letters, packets, before = self._post.collect() if self._post else [], self._radio.take(), self._pose
        self._ended += sum(isinstance(letter.message, End) for letter in letters)
        if start := self._handover.advance():
            self._begin_run(*start)
        for letter in self._handover.current(letters):
            self._read(letter)
        for packet in packets:
            self._pass_on(self._runs.handle(packet))
        if self._pose is not before:
            self._place()
        if not (letters or packets):
            time.sleep(PAUSE)

    def _take_last_words(self) -> None:
        deadline = time.monotonic() + LAST_WORDS_SECONDS
        senders = self.count_publishers(self.resolve_topic_name("~/inbox"))
        while self._ended < senders and time.monotonic() < deadline:
            self._take()
        while start := self._handover.advance(at_once=True):
            self._begin_run(*start)

    def _begin_run(self, stamp: float, letters: list[Letter]) -> None:
        if self._runs.goes_back(stamp):
            folder = next(path for n in count(1) if not (path := self._folder / f"before-jump-{n}").exists())
            folder.mkdir()
            self._save(folder)
            self.get_logger().warning(f"time went back; the results so far are in {folder}")
        self._pose, self._node = None, None
        self._pass_on(self._runs.begin_run(stamp))
        self._note_session()
        for letter in letters:
            self._read(letter)

    def _read(self, letter: Letter) -> None:
        if isinstance(message := letter.message, End):
            return
        self._pass_on(results := self._runs.handle(message))
        if isinstance(message, LocalPose):
            self._pose = message
            for result in results:
                if isinstance(result, TeamPose):
                    top = conversion.header(conversion.time(letter.nanoseconds), self._frames.team)
                    self._outputs.publish_pose(self._runs.back_end, message, result, top)

    def _pass_on(self, results: Sequence[Message]) -> None:
        for result in results:
            if isinstance(result, Packet):
                self._radio.send(result)
            elif self._post:
                self._post.send(self._handover.epoch, result, receivers(result, "graph"))

    def _place(self) -> None:
        back_end = self._runs.back_end
        if self._post and self._pose:
            self._node = self._placer.place(back_end.graph, back_end.run, self._pose)
            if self._node is not None:
                self._post.send(self._handover.epoch, self._placer.placement, ["odometry"])

    def _tick(self) -> None:
        self._pass_on(self._runs.handle(Tick()))
        self._place()
        self._note_session()
        back_end = self._runs.back_end
        self._dropped_at |= dict.fromkeys(back_end.dropped - self._dropped, time.monotonic())
        self._dropped = back_end.dropped.copy()
        if (node := self._node if self._drives else main_node(back_end.graph)) is not None:
            self._outputs.publish_map(back_end, node, self._placer if self._drives else None, self._frames)
        if self._viewer:
            back_end.want_clouds()
            self._viewer.show(back_end)

    def _note_session(self) -> None:
        Session(self.settings.session, self._handover.epoch, self._placer.placement).save(self._folder / self.robot)

    def _save(self, folder: Path) -> str:
        outcome = Outcome.of_robots([self._runs.back_end])
        if not self._drives:
            del outcome.tracks[self.robot], outcome.frames_with[self.robot]
        return publish(folder, f"Live run of {self.robot}", outcome, Truth())
