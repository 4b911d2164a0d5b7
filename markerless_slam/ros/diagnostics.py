"""A node's faults, on /diagnostics and in the log."""

import logging
import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy

REMINDER_SECONDS = 30.0
NOT_FOR_USERS = "/inbox", "/lead", "/rosout", "/parameter_events", "/diagnostics", "/hello", "/records"


class Diagnostics:
    def __init__(self, node: Node, robot: str) -> None:
        self._node, self._robot = node, robot
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, tuple[float, str]] = {}

    def report(self, faults: Mapping[str, str], values: Mapping[str, object], is_down: bool = False) -> None:
        """Log each fault when it appears, now and then while it lasts, and when it ends."""
        faults, now, log = {**faults, **self._unserved()}, time.monotonic(), self._node.get_logger()
        for key in self._logged.keys() - faults.keys():
            log.info(f"no longer so: {self._logged.pop(key)[1]}")
        for key, line in faults.items():
            if key not in self._logged or now - self._logged[key][0] > REMINDER_SECONDS:
                self._logged[key] = now, line
                log.warning(line)
        if self._publisher.get_subscription_count():
            level = DiagnosticStatus.ERROR if is_down else DiagnosticStatus.WARN
            status = DiagnosticStatus(
                level=level if faults else DiagnosticStatus.OK,
                name=f"markerless_slam: {self._robot} {self._node.get_name()}",
                message="; ".join(faults.values()) or "OK",
                hardware_id=self._robot,
                values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
            )
            array = DiagnosticArray(status=[status])
            array.header.stamp = self._node.get_clock().now().to_msg()
            self._publisher.publish(array)

    def _unserved(self) -> dict[str, str]:
        """Name the subscribers that ask for more than one of our topics offers, and so hear nothing."""
        faults, latched = {}, DurabilityPolicy.TRANSIENT_LOCAL
        for publisher in list(self._node.publishers):
            if not (topic := publisher.topic_name).endswith(NOT_FOR_USERS):
                for reader in self._node.get_subscriptions_info_by_topic(topic):
                    # Ours are all reliable, so only a wish for old messages can go unmet.
                    if reader.qos_profile.durability == latched != publisher.qos_profile.durability:
                        cause = "it asks for transient local, and the topic is volatile"
                        faults[topic] = f"incompatible QoS: {reader.node_name} hears nothing on {topic}: {cause}"
        return faults


class RosLog(logging.Handler):
    """Passes on what the stages log."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._log = get_logger(name)

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of source.
        if record.levelno >= logging.ERROR:
            self._log.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._log.warning(record.getMessage())
        else:
            self._log.info(record.getMessage())
