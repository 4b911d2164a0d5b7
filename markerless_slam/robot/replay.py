"""A whole team in one process, driven by its recordings' stamps. The same input gives the same result."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import End, Message, Packet, Tick
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.units import INPUTS, Unit, receivers

RADIO_DELAY = 0.1
FRAMES_AHEAD = 40

# Hears a unit's name, the message that it was given and its results.
Listener = Callable[[str, Message | Measurement, Sequence[Message]], object]


class Robot:
    """Units that take nothing but frames work ahead, each in a thread; their results wait for the frame's turn."""

    def __init__(self, front_units: dict[str, Unit], back_end: BackEnd, listener: Listener | None = None) -> None:
        self._listener = listener
        self.back_end, self._units = back_end, front_units | {"graph": back_end}
        self._workers = {name: ThreadPoolExecutor(1) for name in front_units if INPUTS[name] == (StereoFrame,)}
        self._prepared: dict[str, deque[Future[Sequence[Message]]]] = {name: deque() for name in self._workers}
        self.seconds = dict.fromkeys(self._units, 0.0)
        self.bytes_sent = 0

    def prepare(self, frame: StereoFrame) -> None:
        """Announce a frame, before it is handled."""
        for name, worker in self._workers.items():
            self._prepared[name].append(worker.submit(self._work, name, frame))

    def handle(self, message: Message | Measurement) -> list[bytes]:
        """Run the units until they have nothing left to tell each other; return the packets for the radio."""
        packets = []
        queue = deque((receiver, message) for receiver in receivers(message, None))
        while queue:
            name, message = queue.popleft()
            if name not in self._units:
                continue
            results = self._prepared[name].popleft().result() if name in self._workers else self._work(name, message)
            if self._listener:
                self._listener(name, message, results)
            for result in results:
                if isinstance(result, Packet):
                    packets.append(result.data)
                else:
                    queue.extend((receiver, result) for receiver in receivers(result, name))
        self.bytes_sent += sum(map(len, packets))
        return packets

    def close(self) -> None:
        for worker in self._workers.values():
            worker.shutdown(cancel_futures=True)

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

    for name, measurement in _announced(robots, measurements):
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


def _announced(
    robots: Mapping[str, Robot], measurements: Iterable[tuple[str, Measurement]]
) -> Iterator[tuple[str, Measurement]]:
    waiting: deque[tuple[str, Measurement]] = deque()
    frames = 0
    for name, measurement in measurements:
        waiting.append((name, measurement))
        if isinstance(measurement, StereoFrame):
            robots[name].prepare(measurement)
            frames += 1
        while frames > FRAMES_AHEAD:
            frames -= isinstance(waiting[0][1], StereoFrame)
            yield waiting.popleft()
    yield from waiting
