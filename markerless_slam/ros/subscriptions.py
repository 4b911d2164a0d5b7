"""A node's sensor topics, each subscribed to once it has a publisher, in the way that the publisher offers it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu
from tf2_msgs.msg import TFMessage

from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import SensorDecoder, topic_roles

KINDS = {"image": (Image, 10), "info": (CameraInfo, 1), "imu": (Imu, 1000), "wheels": (Odometry, 200)}
SILENCE_SECONDS = 5.0


class SensorSubscriptions:
    def __init__(
        self, node: Node, team: Team, robot: str, inertial: bool, deliver: Callable[[list[Measurement]], None]
    ) -> None:
        self._node, self._deliver, self._decoder = node, deliver, SensorDecoder(team, robot)
        self._unheard = {
            t: role for t, role in topic_roles(team, robot).items() if inertial or role not in ("imu", "wheels")
        }
        self._complain_at: float | None = time.monotonic() + SILENCE_SECONDS
        self._complains = inertial
        node.create_timer(0.2, self._discover)

    def _discover(self) -> None:
        for topic, role in list(self._unheard.items()):
            if topic not in self._unheard:
                continue
            if role.startswith("tf"):
                latched = DurabilityPolicy.TRANSIENT_LOCAL if role == "tf_static" else DurabilityPolicy.VOLATILE
                kind, qos = TFMessage, QoSProfile(depth=200, durability=latched)
                del self._unheard[topic]
            elif offers := self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(topic)):
                kind, depth = KINDS[role.rpartition("_")[2]]
                kind = CompressedImage if offers[0].topic_type.endswith("/CompressedImage") else kind
                # Best effort loses most large images, but a reliable reader hears nothing from a best-effort driver.
                reliable = all(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
                qos = QoSProfile(
                    depth=depth, reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
                )
                self._unheard = {name: other for name, other in self._unheard.items() if other != role}
            else:
                continue
            self._node.create_subscription(kind, topic, partial(self._receive, topic), qos)
        if self._complains and self._complain_at is not None and time.monotonic() > self._complain_at:
            self._node.get_logger().warning(f"no stereo frame yet: {self._decoder.lacking()}")
            self._complain_at += 4 * SILENCE_SECONDS

    def _receive(self, topic: str, message: Any) -> None:
        measurements = self._decoder.add(topic, message)
        if any(isinstance(measurement, StereoFrame) for measurement in measurements):
            self._complain_at = None
        self._deliver(measurements)
