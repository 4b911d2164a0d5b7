"""A whole team in one process, driven by its recordings' stamps. The same input gives the same result."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import End, LocalPose, Message, Outlook, Packet, Tick
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.units import Unit, receivers

RADIO_DELAY = 0.1
FEEDBACK_DELAY = 0.65  # the front units work this far ahead of the graph, so that a slow frame holds up no other unit
UNTHREADED = "odometry", "graph"  # they take many small messages, which are not worth handing over

# Hears a unit's name, the message that it was given and its results.
Listener = Callable[[str, Message | Measurement, Sequence[Message]], object]


class _Job(NamedTuple):
    unit: str
    message: Message | Measurement
    results: Callable[[], Sequence[Message]]


class Robot:
    """Each unit gets its messages, and its results are taken, in an order that no thread's speed can change."""

    def __init__(self, front_units: dict[str, Unit], back_end: BackEnd, listener: Listener | None = None) -> None:
        self._listener = listener
        self.back_end, self._units = back_end, front_units | {"graph": back_end}
        self._workers = {name: ThreadPoolExecutor(1) for name in self._units if name not in UNTHREADED}
        self._prepared: deque[list[_Job]] = deque()
        self.seconds = dict.fromkeys(self._units, 0.0)
        self.bytes_sent = 0

    def prepare(self, measurement: Measurement) -> None:
        """Set the front units to work on a measurement. Their results wait until it is handled."""
        jobs = self._start(measurement, ["odometry"])
        if isinstance(measurement, StereoFrame):
            poses: list[Message] = [each for job in jobs for each in job.results() if isinstance(each, LocalPose)]
            for message in [*poses, measurement]:
                jobs += self._start(message, [name for name in receivers(message, None) if name in self._workers])
        self._prepared.append(jobs)

    def handle(self, message: Message | Measurement) -> list[bytes]:
        """Run the units until they have nothing left to tell each other; return the packets for the radio."""
        is_prepared, packets = isinstance(message, Measurement), []
        queue = deque(self._prepared.popleft() if is_prepared else self._start(message, receivers(message, None)))
        while queue:
            job = queue.popleft()
            results = job.results()
            if self._listener:
                self._listener(job.unit, job.message, results)
            for result in results:
                if isinstance(result, Packet):
                    packets.append(result.data)
                elif isinstance(result, Outlook):  # nothing answers it, so a busy unit need not be waited for yet
                    later = self._prepared[-1] if self._prepared else queue
                    later.extend(self._start(result, receivers(result, job.unit)))
                else:
                    queue += self._start(result, receivers(result, job.unit) if job.unit == "graph" else ["graph"])
        self.bytes_sent += sum(map(len, packets))
        return packets

    def close(self) -> None:
        for worker in self._workers.values():
            worker.shutdown(cancel_futures=True)

    def _start(self, message: Message | Measurement, names: Iterable[str]) -> list[_Job]:
        return [_Job(name, message, self._submit(name, message)) for name in names if name in self._units]

    def _submit(self, name: str, message: Message | Measurement) -> Callable[[], Sequence[Message]]:
        if name in self._workers:
            return self._workers[name].submit(self._work, name, message).result
        results = self._work(name, message)
        return lambda: results

    def _work(self, name: str, message: Message | Measurement) -> Sequence[Message]:
        began = time.perf_counter()
        results = self._units[name].handle(message)
        self.seconds[name] += time.perf_counter() - began
        return results


def merged(
    streams: Mapping[str, Iterable[Measurement]], start: float = 0.0, duration: float = math.inf
) -> Iterator[tuple[str, Measurement]]:
    """Yield all robots' measurements in order of time, from `start` seconds after the first frame."""

    def named(name: str) -> Iterator[tuple[str, Measurement]]:
        return ((name, measurement) for measurement in streams[name])

    begin = math.inf
    for name, measurement in heapq.merge(*map(named, streams), key=lambda entry: entry[1].stamp):
        if measurement.stamp > begin + duration:
            return
        is_frame = isinstance(measurement, StereoFrame)
        if is_frame and begin == math.inf:
            begin = measurement.stamp + start
        if not is_frame or measurement.stamp >= begin:
            yield name, measurement


def replay(
    robots: Mapping[str, Robot], measurements: Iterable[tuple[str, Measurement]], on_frame: Callable[[], object]
) -> None:
    in_flight: deque[tuple[float, str, bytes]] = deque()
    now = next_tick = -math.inf

    def give(name: str, message: Message | Measurement) -> None:
        in_flight.extend((now + RADIO_DELAY, name, data) for data in robots[name].handle(message))

    def deliver(until: float) -> None:
        while in_flight and in_flight[0][0] <= until:
            _, sender, data = in_flight.popleft()
            for name in robots:
                if name != sender:
                    give(name, Packet(data))

    for name, measurement in _prepared(robots, measurements):
        now = max(now, measurement.stamp)
        deliver(now)
        if now >= next_tick:
            next_tick = now + 1.0
            for each in robots:
                give(each, Tick())
        give(name, measurement)
        if isinstance(measurement, StereoFrame):
            on_frame()
    for name in robots:
        give(name, End())
    deliver(math.inf)


def _prepared(
    robots: Mapping[str, Robot], measurements: Iterable[tuple[str, Measurement]]
) -> Iterator[tuple[str, Measurement]]:
    waiting: deque[tuple[str, Measurement]] = deque()
    for name, measurement in measurements:
        while waiting and abs(measurement.stamp - waiting[0][1].stamp) > FEEDBACK_DELAY:
            yield waiting.popleft()
        robots[name].prepare(measurement)
        waiting.append((name, measurement))
    yield from waiting
