"""The node that leads: it tracks the body, says when time has jumped, and tells why there are no frames."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gtsam import Pose3
from msgspec.structs import replace
from std_msgs.msg import UInt8MultiArray

from markerless_slam.core import codec
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import LocalPose, Message, Placement
from markerless_slam.robot.units import GivenOdometryUnit, Unit, odometry_unit
from markerless_slam.ros import conversion
from markerless_slam.ros.broadcaster import Broadcaster
from markerless_slam.ros.camera_node import CameraNode
from markerless_slam.ros.letters import LATCHED, LEAD_TOPIC, Lead
from markerless_slam.ros.sensor_faults import SILENCE_SECONDS, sensor_faults
from markerless_slam.ros.sensors import GIVEN
from markerless_slam.ros.session import Session

DISCOVERY_SECONDS = 1.9
RECENT_FRAMES, MOST_LOST = 100, 0.05


class OdometryNode(CameraNode):
    pause = 0.003

    def __init__(self, **options: Any) -> None:
        self._odom_T_body = Pose3()
        super().__init__("odometry", **options)
        self._broadcaster = Broadcaster(self, self.settings, self.sensors.chassis)
        if session := Session.resumed(self.settings):
            self._broadcaster.placement, self._odom_T_body = session.placement, session.placement.odom_T_body
            self.unit, self._broadcaster.is_resumed = self.new_unit(), True
        self.sensors.on_tf = self._broadcaster.hear
        self.chores.append((1 / self.settings.tf_rate, self._broadcaster.broadcast))
        self._leads = self.create_publisher(UInt8MultiArray, LEAD_TOPIC, LATCHED)
        self._rehearsal = threading.Thread(target=None if self.settings.odometry_topic else self.rehearse, daemon=True)
        self._stamps: deque[float] = deque(maxlen=RECENT_FRAMES)
        self._faults: dict[str, str] = {}
        self._jumps, self._next_check, self._rate = 0, self.began + DISCOVERY_SECONDS, 0.0
        self._lead: Lead | None = None

    def new_unit(self) -> Unit:
        if self.settings.odometry_topic:
            return GivenOdometryUnit()
        return odometry_unit(self.team, self.robot, self._odom_T_body)

    def work(self, is_stopping: Callable[[], bool]) -> None:
        self._rehearsal.start()
        super().work(is_stopping)

    def collect(self) -> None:
        measurements, letters = self.sensors.take(), self.post.collect()
        if not self._rehearsal.is_alive() and (not self.epoch or self.sensors.jumps != self._jumps):
            if self.epoch:
                self.get_logger().warning("the stamps have jumped, so a new run begins")
            self._jumps = self.sensors.jumps
            self._stamps.clear()
            self._broadcaster.forget()
            self.begin(time.monotonic_ns())  # which a respawned node's exceeds
        for letter in letters:
            if letter.epoch == self.epoch and isinstance(letter.message, Placement):
                self._broadcaster.placement = letter.message
            elif letter.epoch == self.epoch:
                self.queue.append(letter.message)
        self.enqueue(measurements)
        if self._lead is None or self._lead.epoch != self.epoch or time.monotonic() > self._next_check:
            self._check()

    def passed(self, message: Message | Measurement, results: Sequence[Message]) -> None:
        if isinstance(message, StereoFrame) and not self._stamps:
            self.get_logger().info(f"tracking, on {message.camera.width}x{message.camera.height} stereo")
        for pose in results:
            if isinstance(pose, LocalPose):
                self._odom_T_body = pose.odom_T_body.pose
                self._stamps.append(pose.stamp)
                given = self.sensors.heard(GIVEN).frame if self.settings.odometry_topic else None
                in_own_time = replace(pose, stamp=pose.stamp - self.clock_offset)
                self._broadcaster.follow(in_own_time, self.sensors.taken_at(pose.stamp), given)

    def report(self) -> None:
        faults, values = self.faults() | self._faults, self.counts() | {"Hz": f"{self._rate:.1f}"}
        self.diagnostics.report(faults, values, is_down=time.monotonic() - self.sensors.framed_at > SILENCE_SECONDS)

    def _check(self) -> None:
        if (lead := Lead(self.epoch, self.sensors.chassis.frames)) != self._lead:
            self._lead = lead
            self._leads.publish(conversion.byte_array(codec.encode(lead)))
        if time.monotonic() > self._next_check:
            self._next_check = time.monotonic() + 0.5
            self._faults = sensor_faults(self, self.sensors, self.team, self.robot) | self._losses()

    def _losses(self) -> dict[str, str]:
        """Gaps between stamps count frames wherever they were lost: in the driver, in DDS or here."""
        if len(self._stamps) < 10:
            return {}
        gaps = np.diff(self._stamps)
        left = self.sensors.heard("left_image")
        period = min(np.percentile(gaps, 25), np.median(np.diff(left.stamps)) if len(left.stamps) > 9 else np.inf)
        self._rate, lost = 1 / gaps.mean(), 1 - len(gaps) / np.maximum(np.rint(gaps / max(period, 1e-3)), 1).sum()
        if lost <= MOST_LOST:
            return {}
        cause = "odometry cannot keep up: lower the camera's rate or size, or leave out stages"
        if not self.frames_dropped:
            cause = "they did not arrive as pairs: check the driver, and give it our DDS profile or make it reliable"
        return {"dropped": f"{lost:.0%} of frames dropped; {cause}"}
