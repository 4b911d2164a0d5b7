"""The shell round one unit: topics in, topics out."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import UInt8MultiArray

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import End, Message, Packet, Tick
from markerless_slam.core.team_file import Team
from markerless_slam.robot.units import INPUTS, Unit, receivers
from markerless_slam.ros import conversion
from markerless_slam.ros.subscriptions import SensorSubscriptions
from markerless_slam.team.saved_map import SavedMap

RADIO_TOPIC = "/markerless_slam/records"
# Latched, so that nothing is lost on a node that starts a moment later than its neighbours.
INBOX_QOS = QoSProfile(depth=500, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# Frames that may wait for a busy unit; older ones are dropped.
BACKLOG = {"odometry": 10, "submaps": 10, "places": 10, "tags": 1, "markerless": 1}
LAST_WORDS_SECONDS = 2.0

Listener = Callable[[Message | Measurement, Sequence[Message]], None]


class UnitNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.unit_name = name
        self.robot = self.setting("robot", self.get_namespace().strip("/"))
        self.team = Team.load_for(self.robot, Path(self.setting("team", "team.yaml")))
        self._queue: deque[Message | Measurement] = deque()
        self._arrivals = 0

    def setting(self, name: str, default: str) -> str:
        return str(self.declare_parameter(name, default).value)

    def saved_map(self, out: Path | None = None) -> SavedMap | None:
        given = self.setting("map", "")
        return SavedMap.load(Path(given), out) if given else None

    def serve(self, unit: Unit, listener: Listener, is_stopping: Callable[[], bool]) -> None:
        """Feed `unit` until told to stop; `listener` sees each message with its results."""
        # Read here, since a map may hold more places than an inbox does.
        if self.unit_name == "places" and (saved := self.saved_map()):
            for record in saved.places:
                unit.handle(record)
        self._connect()
        executor = SingleThreadedExecutor(context=self.context)
        executor.add_node(self)

        def work() -> None:
            # A wait takes one message from each topic, so the IMU's must be drained before a frame is worked on.
            arrivals, timeout = -1, 0.0 if self._queue else 0.1
            while arrivals != self._arrivals:
                arrivals = self._arrivals
                executor.spin_once(timeout_sec=timeout)
                timeout = 0.0
            while self._queue and not isinstance(self._handle(self._queue.popleft(), unit, listener), StereoFrame):
                pass

        while not is_stopping():
            work()
        self._handle(End(), unit, listener)
        # The graph waits for the others' last step and cloud; they stay until those are delivered.
        deadline = time.monotonic() + LAST_WORDS_SECONDS * (1.0 if self.unit_name == "graph" else 0.5)
        while time.monotonic() < deadline:
            if self.unit_name == "graph":
                work()
            else:
                time.sleep(0.05)

    def _connect(self) -> None:
        name = self.unit_name
        wanted = [other for other in INPUTS if other != name and name in ("graph", "odometry")] or ["graph"]
        self._inboxes = {other: self.create_publisher(UInt8MultiArray, f"{other}/inbox", INBOX_QOS) for other in wanted}
        self.create_subscription(UInt8MultiArray, "~/inbox", self._from_neighbour, INBOX_QOS)
        if name == "graph":
            self._radio = self.create_publisher(UInt8MultiArray, RADIO_TOPIC, 200)
            self.create_subscription(UInt8MultiArray, RADIO_TOPIC, self._from_radio, 200)
            self.create_timer(1.0, lambda: self._enqueue([Tick()]))
        else:
            SensorSubscriptions(self, self.team, self.robot, name == "odometry", self._enqueue)

    def _from_neighbour(self, message: UInt8MultiArray) -> None:
        self._enqueue([codec.decode(message.data, Message)])

    def _from_radio(self, message: UInt8MultiArray) -> None:
        self._enqueue([Packet(message.data.tobytes())])

    def _enqueue(self, messages: Iterable[Message | Measurement]) -> None:
        self._arrivals += 1
        for message in messages:
            self._queue.append(message)
            if isinstance(message, StereoFrame):
                frames = [index for index, each in enumerate(self._queue) if isinstance(each, StereoFrame)]
                if len(frames) > BACKLOG[self.unit_name]:
                    del self._queue[frames[0]]

    def _handle(self, message: Message | Measurement, unit: Unit, listener: Listener) -> Message | Measurement:
        try:
            results = unit.handle(message)
        except InputError as error:  # one damaged image must not end a mission
            self.get_logger().error(str(error), throttle_duration_sec=5.0)
            return message
        for result in results:
            if isinstance(result, Packet):
                self._radio.publish(conversion.byte_array(result.data))
            elif names := receivers(result, self.unit_name):
                data = conversion.byte_array(codec.encode(result))
                for name in names:
                    self._inboxes[name].publish(data)
        listener(message, results)
        return message
