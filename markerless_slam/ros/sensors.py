"""A node's sensor topics, each subscribed to once it has a publisher, in the way that the publisher offers it."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from builtin_interfaces.msg import Time
from msgspec.structs import replace
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from tf2_msgs.msg import TFMessage

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.measurements import Measurement
from markerless_slam.core.messages import GivenPose
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import SensorDecoder, topic_roles
from markerless_slam.recordings.transforms import child_of, frame_of, stamp_of
from markerless_slam.ros import conversion
from markerless_slam.ros.frames import Chassis
from markerless_slam.ros.polling import Polled
from markerless_slam.ros.settings import Settings

GIVEN = "given"
# In the order in which they are passed on, so that a frame follows all that it needs. Each has its types and depth.
ROLES: dict[str, tuple[tuple[type, ...], int]] = {
    "tf_static": ((TFMessage,), 200),
    "tf": ((TFMessage,), 500),
    "left_info": ((CameraInfo,), 1),
    "right_info": ((CameraInfo,), 1),
    "imu": ((Imu,), 2000),
    "wheels": ((Odometry,), 500),
    GIVEN: ((Odometry,), 500),
    "right_image": ((Image, CompressedImage), 10),
    "left_image": ((Image, CompressedImage), 10),
}
JUMP_BACK_SECONDS, GAP_SECONDS = 0.5, 10.0
DISCOVERY_SECONDS = 0.25
STAMPS_KEPT = 200  # more than the frames that may wait for TF, for a unit and for their poses


def type_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


@dataclass
class Source:
    """One topic, and what has been heard of it. rclpy remaps every name that it is given, so it gets `unmapped`."""

    role: str
    topic: str
    unmapped: str
    offers: list[Any] = field(default_factory=list)
    readers: list[Polled] = field(default_factory=list)
    heard_at: float | None = None
    stamps: deque[float] = field(default_factory=lambda: deque(maxlen=30))
    frame: str = ""


class Sensors:
    """`jumps` counts the times that the stamps went back, or went on after a long gap in every sensor."""

    def __init__(self, node: Node, settings: Settings, team: Team, for_odometry: bool, image_depth: int = 10) -> None:
        robot, member = settings.robot, team.members[settings.robot]
        self._node, self._robot, self._image_depth, self._offset = node, robot, image_depth, member.clock_offset
        # The decoder gets the topics as remapped, since their names say whether images are rectified.
        roles = {role: topic for topic, role in reversed(topic_roles(team, robot).items()) if role[:2] != "tf"}
        topics = replace(member.topics, **{role: node.resolve_topic_name(topic) for role, topic in roles.items()})
        self._team = replace(team, members=team.members | {robot: replace(member, topics=topics)})
        # TF's topics stay as they are, and a compressed image's follows its raw one.
        unmapped = {getattr(topics, role): topic for role, topic in roles.items()}
        wanted = topic_roles(self._team, robot)
        if not for_odometry or settings.odometry_topic:
            wanted = {topic: role for topic, role in wanted.items() if role not in ("imu", "wheels")}
        if for_odometry and settings.odometry_topic:
            given = node.resolve_topic_name(settings.odometry_topic)
            wanted[given], unmapped[given] = GIVEN, settings.odometry_topic
        self.sources = [
            Source(role, topic, unmapped.get(topic, topic))
            for role in ROLES
            for topic in wanted
            if wanted[topic] == role
        ]
        self.decoder, self.chassis = SensorDecoder(self._team, robot), Chassis(settings, member)
        self.on_tf: Callable[[Any], None] = lambda _: None
        self.jumps, self.framed_at = 0, -float("inf")
        self.error = -float("inf"), ""  # the last message that could not be used: when it came, and why
        self._lasting: dict[object, tuple[str, Any]] = {}  # what a new decoder would not hear again
        self._next_discovery = 0.0
        self._image_stamps: deque[tuple[float, Time]] = deque(maxlen=STAMPS_KEPT)

    def take(self) -> list[Measurement | GivenPose]:
        if time.monotonic() > self._next_discovery:
            self._discover()
        # Images are taken first, so that all that was published before them is taken too.
        taken = [(source, each.take()) for source in reversed(self.sources) for each in source.readers][::-1]
        if self._has_jumped(taken):
            self.jumps += 1
            self.start_afresh()
            taken = [(source, messages) for source, messages in taken if source.role == "tf_static"]
        results = [each for source, messages in taken for message in messages for each in self._add(source, message)]
        return [self._in_team_time(each) for each in results] if self._offset else results

    def heard(self, role: str) -> Source:
        """Return the source of this role that last had a message."""
        return max((each for each in self.sources if each.role == role), key=lambda each: each.heard_at or 0.0)

    def taken_at(self, stamp: float) -> Time:
        """Return a frame's stamp, which is in the team's time, exactly as its left image had it."""
        exact = next((header for each, header in reversed(self._image_stamps) if each == stamp), None)
        return exact or conversion.time(conversion.nanoseconds(stamp - self._offset))

    def start_afresh(self) -> None:
        self.decoder = SensorDecoder(self._team, self._robot)
        for topic, message in self._lasting.values():
            self.decoder.add(topic, message)
        for source in self.sources:
            source.stamps.clear()

    def _in_team_time(self, result: Measurement | GivenPose) -> Measurement | GivenPose:
        if isinstance(result, GivenPose):
            return replace(result, stamp=result.stamp + self._offset)
        return dataclasses.replace(result, stamp=result.stamp + self._offset)

    def _has_jumped(self, taken: list[tuple[Source, list[Any]]]) -> bool:
        for source, messages in taken:
            if source.role == "left_image" and messages:
                stamps = [*list(source.stamps)[-1:], *map(stamp_of, messages)]
                # If the IMU went on, the camera has only been away, and odometry bridges that.
                is_bridged = any(each.role in ("imu", GIVEN) and _covers(each, stamps[0]) for each in self.sources)
                for before, after in pairwise(stamps):
                    if after < before - JUMP_BACK_SECONDS or (after > before + GAP_SECONDS and not is_bridged):
                        return True
        return False

    def _add(self, source: Source, message: Any) -> list[Measurement] | list[GivenPose]:
        source.heard_at = time.monotonic()
        if source.role.startswith("tf"):
            self.chassis.add(source.unmapped, message, source.role == "tf_static")
            if source.role == "tf":
                self.on_tf(message)
        else:
            source.stamps.append(stamp_of(message))
            source.frame = frame_of(message)
        if source.role == "left_image":
            self._image_stamps.append((stamp_of(message) + self._offset, message.header.stamp))
        try:
            results = self._given(source, message) if source.role == GIVEN else self.decoder.add(source.topic, message)
        except InputError as error:  # a driver may be put right while this runs
            self.error = source.heard_at, str(error)
            return []
        if source.role == "tf_static":
            self._lasting[tuple(link.child_frame_id for link in message.transforms)] = source.topic, message
        elif source.role.endswith("info"):
            self._lasting[source.role] = source.topic, message
        if results and source.role not in ("imu", "wheels", GIVEN):
            self.framed_at = source.heard_at
        return results

    def _given(self, source: Source, message: Any) -> list[GivenPose]:
        with reading(source.topic):
            child = child_of(message) or self.chassis.body
            if (body_T_child := self.chassis.body_T(child)) is None:
                raise ValueError(f"static TF does not connect its child frame {child} to {self.chassis.body}")
            return [GivenPose(stamp_of(message), conversion.from_pose(message.pose.pose) * body_T_child.inverse())]

    def _discover(self) -> None:
        for source in self.sources:
            source.offers = self._node.get_publishers_info_by_topic(source.unmapped)
            # Of an image's raw and compressed topics only one is read, and the raw one if it is there first.
            rivals = (each for each in self.sources if each.role == source.role and each is not source)
            is_spare = source.role.endswith("image") and any(each.readers and each.offers for each in rivals)
            needed = [] if is_spare else list(self._readings(source))
            if (needed or is_spare) and needed != [(reader.kind, reader.qos) for reader in source.readers]:
                for reader in source.readers:
                    reader.close()
                source.readers = [Polled(self._node, kind, source.unmapped, qos) for kind, qos in needed]
        self._next_discovery = time.monotonic() + DISCOVERY_SECONDS * (4 if self.framed_at > 0 else 1)

    def _readings(self, source: Source) -> Iterator[tuple[type, QoSProfile]]:
        kinds, depth = ROLES[source.role]
        if source.role == "tf_static":
            yield TFMessage, QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for kind in kinds:
            if offers := [each.qos_profile for each in source.offers if each.topic_type == type_name(kind)]:
                # Best effort loses large images, but a reliable reader hears nothing from a best-effort driver.
                is_reliable = all(each.reliability == ReliabilityPolicy.RELIABLE for each in offers)
                is_latched = is_reliable and all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers)
                qos = QoSProfile(depth=self._image_depth if source.role.endswith("image") else depth)
                qos.reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
                if is_latched and source.role.endswith("info"):
                    qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
                if not (is_latched and source.role == "tf_static"):
                    yield kind, qos
                return


def _covers(source: Source, stamp: float) -> bool:
    """Tell whether the source went on after this stamp, and did not jump itself."""
    is_steady = all(after - before <= GAP_SECONDS for before, after in pairwise(source.stamps))
    return bool(source.stamps) and source.stamps[-1] > stamp + GAP_SECONDS / 2 and is_steady
