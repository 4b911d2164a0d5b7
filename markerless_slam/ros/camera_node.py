"""The shell round a unit that takes frames."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sensor_msgs.msg import Image

from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import End, LocalPose, Message
from markerless_slam.core.records import Record, Run, Sighting
from markerless_slam.robot.rehearsal import rehearse
from markerless_slam.robot.units import INPUTS, SightingUnit, Unit, front_unit, receivers
from markerless_slam.ros import conversion
from markerless_slam.ros.letters import Post
from markerless_slam.ros.node import StageNode
from markerless_slam.ros.processes import give_way
from markerless_slam.ros.sensors import Sensors
from markerless_slam.team.journal import FILE_NAME, read_journal
from markerless_slam.team.saved_map import SavedMap

# Frames that may wait for a busy unit; older ones are dropped.
BACKLOG = {"odometry": 10, "submaps": 4, "places": 4, "tags": 1, "markerless": 1}
MOST_QUEUED = 10_000
LAST_WORDS_SECONDS = 1.0
ERROR_SECONDS, BUSY_SECONDS, COMPILING_SECONDS = 5.0, 5.0, 3.0


class CameraNode(StageNode):
    """Takes frames in one epoch after another, each with a fresh unit."""

    pause = 0.02

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.unit_name, is_odometry = name, name == "odometry"
        self.post = Post(self, [other for other in INPUTS if other != name] if is_odometry else ["graph"])
        self.sensors = Sensors(self, self.settings, self.team, is_odometry, max(BACKLOG[name], 3))
        self.unit, self.epoch = self.new_unit(), 0
        self.queue: deque[Message | Measurement] = deque(maxlen=MOST_QUEUED)
        self.frames_taken = self.frames_dropped = 0
        self._error = -ERROR_SECONDS, ""
        self._busy_since = self._compiling_since = float("inf")

    def new_unit(self) -> Unit:
        return front_unit(self.unit_name, self.team, self.robot)

    def rehearse(self) -> None:
        self._compiling_since = time.monotonic()
        try:
            rehearse(self.unit_name, self.team, self.robot)
        finally:
            self._compiling_since = float("inf")

    def collect(self) -> None:
        """Fill the queue, and change the epoch when it is time."""
        raise NotImplementedError

    def passed(self, message: Message | Measurement, results: Sequence[Message]) -> None:
        """Publish what the unit's results show."""

    def work(self, is_stopping: Callable[[], bool]) -> None:
        while not is_stopping():
            self.collect()
            if not (self.queue and self.epoch):
                time.sleep(self.pause)
            while self.queue and self.epoch:
                self.feed(message := self.queue.popleft())
                if isinstance(message, StereoFrame):
                    break
        self.feed(End())
        self.post.send(self.epoch, End(), ["graph"])
        time.sleep(LAST_WORDS_SECONDS)  # for DDS to deliver them

    def enqueue(self, messages: Sequence[Message | Measurement]) -> None:
        self.queue.extend(messages)
        if any(isinstance(message, StereoFrame) for message in messages):
            frames = [index for index, each in enumerate(self.queue) if isinstance(each, StereoFrame)]
            for index in reversed(frames[: -BACKLOG[self.unit_name]]):
                del self.queue[index]
                self.frames_dropped += bool(self.epoch)

    def begin(self, epoch: int) -> None:
        if self.epoch:
            self.feed(End())
            self.queue.clear()
            self.unit = self.new_unit()
        self.epoch = epoch

    def feed(self, message: Message | Measurement) -> None:
        self._busy_since = time.monotonic()
        try:
            results = self.unit.handle(message)
        except InputError as error:  # one damaged image must not end a mission
            self._error = time.monotonic(), str(error)
            return
        finally:
            self._busy_since = float("inf")
        self.frames_taken += isinstance(message, StereoFrame)
        self.passed(message, results)
        for result in results:
            taken = conversion.nanoseconds(self.sensors.taken_at(result.stamp)) if isinstance(result, LocalPose) else 0
            self.post.send(self.epoch, result, receivers(result, self.unit_name), taken)

    def faults(self) -> dict[str, str]:
        now, faults = time.monotonic(), {}
        if now - self._error[0] < ERROR_SECONDS:
            faults["input"] = self._error[1]
        if now - self._busy_since > BUSY_SECONDS:
            faults["busy"] = f"one frame has taken {now - self._busy_since:.0f} s"
        if now - self._compiling_since > COMPILING_SECONDS:
            faults["compiling"] = "compiling, which takes about half a minute on the first start; wait before driving"
        return faults

    def counts(self) -> dict[str, object]:
        return {"frames taken": self.frames_taken, "frames dropped": self.frames_dropped}

    def report(self) -> None:
        self.diagnostics.report(self.faults(), self.counts())


class FollowerNode(CameraNode):
    """Any stage but odometry. It yields the processor to odometry, and follows its epochs."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._known_places: set[tuple[Run, int]] = set()
        if isinstance(self.unit, SightingUnit):
            self._image = self.create_publisher(Image, "sightings/image", 1)

    def work(self, is_stopping: Callable[[], bool]) -> None:
        give_way([self.unit_name])  # for when it shares odometry's process
        self.rehearse()
        super().work(is_stopping)

    def collect(self) -> None:
        measurements, letters = self.sensors.take(), self.post.collect()
        if self.post.lead and self.post.lead.epoch > self.epoch:
            if self.epoch:  # what waits here may be from before the jump
                self.sensors.take()
                self.sensors.start_afresh()
                measurements = []
            self.begin(self.post.lead.epoch)
            self._recall_places()
        # A record holds in any epoch, and may come before the graph node knows of this one.
        current = (each.message for each in letters if each.epoch >= self.epoch or isinstance(each.message, Record))
        self.enqueue([*filter(self._is_new, current), *measurements])

    def passed(self, message: Message | Measurement, results: Sequence[Message]) -> None:
        sightings = [result for result in results if isinstance(result, Sighting)]
        if not (isinstance(self.unit, SightingUnit) and isinstance(message, StereoFrame) and sightings):
            return
        if self._image.get_subscription_count():
            top = conversion.header(self.sensors.taken_at(message.stamp), self.sensors.heard("left_image").frame)
            self._image.publish(conversion.image(top, self.unit.draw(message, sightings)))

    def _recall_places(self) -> None:
        """Read those that the graph node sent before this unit was there."""
        if self.unit_name != "places":
            return
        settings, self._known_places = self.settings, set()
        journal, messages = Path(settings.out, self.robot, FILE_NAME), list[Message]()
        with suppress(InputError):  # there may be no journal yet
            messages += SavedMap(*read_journal(journal), [journal]).places if settings.out else []
        if settings.map and not messages:
            messages += SavedMap.load(Path(settings.map)).places
        for message in filter(self._is_new, messages):
            self.unit.handle(message)

    def _is_new(self, message: Message) -> bool:
        if not isinstance(message, Record):
            return True
        is_new = (message.run, message.sequence) not in self._known_places
        self._known_places.add((message.run, message.sequence))
        return is_new
