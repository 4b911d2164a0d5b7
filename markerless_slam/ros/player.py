"""Plays a team's bags together, on one /clock. `ros2 bag play` gives each bag a clock of its own."""

import heapq
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosbags.highlevel import AnyReader, AnyReaderError
from rosgraph_msgs.msg import Clock
from std_msgs.msg import UInt8MultiArray

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import topic_roles
from markerless_slam.recordings.storage.files import message_types
from markerless_slam.ros import conversion
from markerless_slam.ros.letters import LATCHED, LEAD_TOPIC, Lead
from markerless_slam.ros.polling import Polled
from markerless_slam.ros.sensors import ROLES, type_name

KINDS = {type_name(kind): kind for kinds, _ in ROLES.values() for kind in kinds}
CLOCK_SECONDS, SETTLE_SECONDS = 0.02, 2.0


class Entry(NamedTuple):
    """A message in CDR, and when it was recorded."""

    time: float
    topic: str
    data: bytes


class Bags:
    def __init__(self, paths: Sequence[Path], team: Team, stack: ExitStack) -> None:
        wanted = {topic for robot in team.robots for topic in topic_roles(team, robot)}
        self.kinds: dict[str, type] = {}
        self._readers = []
        for path in paths:
            with reading(path, AnyReaderError):
                reader = stack.enter_context(AnyReader([path], default_typestore=message_types(is_ros1=False)))
            connections = [each for each in reader.connections if each.topic in wanted and each.msgtype in KINDS]
            if not connections:
                raise InputError(f"{path}: holds none of the team file's topics")
            self.kinds |= {each.topic: KINDS[each.msgtype] for each in connections}
            self._readers.append((reader, connections))
        lefts = {
            name: {t for t, role in topic_roles(team, name).items() if role == "left_image"} for name in team.robots
        }
        self.robots = {name: topics for name, topics in lefts.items() if topics & self.kinds.keys()}

    def __iter__(self) -> Iterator[Entry]:
        return heapq.merge(*(self._entries(*each) for each in self._readers), key=lambda entry: entry.time)

    def _entries(self, reader: AnyReader, connections: list[Any]) -> Iterator[Entry]:
        for connection, nanoseconds, data in reader.messages(connections):
            # By the bag's own types, a header would keep the `seq` that ROS 2 lacks.
            cdr = data if reader.is2 else message_types(is_ros1=False).ros1_to_cdr(data, connection.msgtype)
            yield Entry(nanoseconds / 1e9, connection.topic, bytes(cdr))


class Player:
    def __init__(self, node: Node, kinds: dict[str, type]) -> None:
        self._node, self._clock = node, node.create_publisher(Clock, "/clock", 1)
        self.publishers = {topic: node.create_publisher(kind, topic, _qos(topic)) for topic, kind in kinds.items()}

    def wait_for(self, robots: Mapping[str, Collection[str]]) -> None:
        """Return once the robots are ready for frames. Each comes with the topics that its left image may have."""
        for robot, lefts in robots.items():
            leads = Polled(self._node, UInt8MultiArray, f"/{robot}/{LEAD_TOPIC}", LATCHED)
            while not any(codec.decode(message.data, Lead).epoch for message in leads.take()):
                time.sleep(0.1)
            leads.close()
            time.sleep(SETTLE_SECONDS)
            # Each camera node writes to the graph from its start, and reads images once it has compiled.
            images = [each for topic, each in self.publishers.items() if topic in lefts]
            stages = partial(self._node.count_publishers, f"/{robot}/graph/inbox")
            while sum(each.get_subscription_count() for each in images) < stages():
                time.sleep(0.1)

    def play(self, entries: Iterable[Entry], rate: float = 1.0) -> None:
        start, clock = None, -float("inf")
        for entry in entries:
            start = start or (time.monotonic(), entry.time)
            time.sleep(max(start[0] + (entry.time - start[1]) / rate - time.monotonic(), 0.0))
            if entry.time >= clock + CLOCK_SECONDS:
                clock = entry.time
                self._clock.publish(Clock(clock=conversion.header(clock, "").stamp))
            self.publishers[entry.topic].publish(entry.data)


def _qos(topic: str) -> QoSProfile:
    if topic.endswith("tf_static"):
        return QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return QoSProfile(depth=10 if "image" in topic else 200)
