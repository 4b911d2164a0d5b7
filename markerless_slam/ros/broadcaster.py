"""A robot's TF and `odom`. It lives with odometry, so that a busy graph node cannot hold it up."""

import math
import time
from collections import deque
from typing import Any

from builtin_interfaces.msg import Time
from gtsam import Pose3
from nav_msgs.msg import Odometry
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from markerless_slam.core.messages import LocalPose
from markerless_slam.recordings.transforms import TransformTree, child_of, frame_of, stamp_of
from markerless_slam.robot.placing import AT_START
from markerless_slam.ros import conversion
from markerless_slam.ros.frames import Chassis
from markerless_slam.ros.settings import Settings

SAME_CLOCK_SECONDS = 5.0
LONGEST_EXTRAPOLATION = 1.0


class Broadcaster:
    """Where another node gives the body its parent, `map` is tied to that node's odom frame, as REP 105 asks."""

    def __init__(self, node: Node, settings: Settings, chassis: Chassis) -> None:
        self._node, self._settings, self._chassis, self.placement = node, settings, chassis, AT_START
        self._publishers: dict[str, Any] = {}
        self._odom = None if settings.odometry_topic else node.create_publisher(Odometry, "odom", 50)
        self._sent: deque[Any] = deque(maxlen=500)  # which come back to us
        self._given_frame: str | None = None
        self._their_frame: str | None = None
        self._odom_T_theirs, self._last_broadcast = Pose3(), math.nan
        self._team_T_map = Pose3()
        self.is_resumed = False  # until a respawned node has found another node's odom frame again
        self.forget()

    def forget(self) -> None:
        """Drop all that has a stamp."""
        self._poses: deque[LocalPose] = deque(maxlen=100)
        self._their_links, self._their_stamp = TransformTree(), -math.inf
        self._sensor_clock: tuple[float, float] | None = None  # a frame's stamp, and when it was taken

    def hear(self, message: TFMessage) -> None:
        root = self._chassis.root
        for link in message.transforms:
            if child_of(link) == root and link not in self._sent:
                if self._their_frame is None and self._odom and self._settings.publish_odom_tf:
                    self._node.get_logger().info(f"another node broadcasts {frame_of(link)} to {root}, so we do not")
                self._their_links.add(TFMessage(transforms=[link]), static=False)
                self._their_frame, self._their_stamp = frame_of(link), stamp_of(link)

    def follow(self, pose: LocalPose, taken: Time, given_frame: str | None) -> None:
        """Take odometry's pose for the image stamped `taken`. One from the robot's own odometry names its frame."""
        chassis, frames, self._given_frame = self._chassis, self._chassis.frames, given_frame
        self._poses.append(pose)
        is_same_clock = abs(self._node.get_clock().now().nanoseconds / 1e9 - pose.stamp) < SAME_CLOCK_SECONDS
        self._sensor_clock = None if is_same_clock else (pose.stamp, time.monotonic())
        if self._odom is None:
            return
        if self._odom.get_subscription_count():
            frame = f"{frames.odom}_visual" if frames.odom == self._their_frame else frames.odom
            self._odom.publish(conversion.odometry(conversion.header(taken, frame), chassis.body, pose))
        body_T_root = chassis.body_T(chassis.root) or Pose3()
        if self._their_frame is None and self._settings.publish_odom_tf:
            link = conversion.transform(taken, frames.odom, chassis.root, pose.odom_T_body.pose * body_T_root)
            self._sent.appendleft(link)
            self._send(frames.topic, [link])
        elif self._their_frame and (both := [each for each in self._poses if each.stamp <= self._their_stamp]):
            theirs_T_root = self._their_links.lookup(self._their_frame, chassis.root, both[-1].stamp)
            self._odom_T_theirs = both[-1].odom_T_body.pose * body_T_root * theirs_T_root.inverse()
            self.is_resumed = False

    def broadcast(self) -> None:
        settings, frames, placement = self._settings, self._chassis.frames, self.placement
        stamp = self._now() + settings.tf_tolerance
        if stamp == self._last_broadcast:  # time stands still, and tf2 would complain of repeats
            return
        self._last_broadcast, links = stamp, []
        # A map frame that is named as the team frame is the team frame, once the robot is tied to that.
        is_one_frame = frames.map == frames.team
        self._team_T_map = placement.team_T_map or self._team_T_map  # it holds while a new run is not yet tied
        parent_T_map = self._team_T_map if is_one_frame else Pose3()
        if settings.publish_map_tf and not (self.is_resumed and self._their_frame and self._odom):
            odom = self._given_frame or self._their_frame or frames.odom
            links.append((frames.map, odom, parent_T_map * placement.map_T_odom * self._odom_T_theirs))
        if settings.publish_team_tf and placement.team_T_map and not is_one_frame:
            links.append((frames.team, frames.map, placement.team_T_map))
        for name, map_T_member in placement.map_T_members if settings.publish_teammate_tf else ():
            links.append((frames.map, frames.teammate.replace("{}", name), parent_T_map * map_T_member))
        if links:
            self._send(frames.topic, [conversion.transform(stamp, *link) for link in links])

    def _now(self) -> float:
        """Return the time by the sensors' clock, which a bag without /clock does not share with us."""
        if clock := self._sensor_clock:
            return clock[0] + min(time.monotonic() - clock[1], LONGEST_EXTRAPOLATION)
        return float(self._node.get_clock().now().nanoseconds / 1e9)

    def _send(self, topic: str, links: list[Any]) -> None:
        if topic not in self._publishers:
            self._publishers[topic] = self._node.create_publisher(TFMessage, topic, 100)
        self._publishers[topic].publish(TFMessage(transforms=links))
