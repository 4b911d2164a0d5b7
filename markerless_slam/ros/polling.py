"""Subscriptions that a node reads when it is ready to."""

from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _NeverExecuted(CallbackGroup):
    def can_execute(self, entity: object) -> bool:
        return False


class Polled:
    """rclpy's executor costs more for each message than most of our work on it, and fixes no order between topics.

    Messages wait in DDS, which keeps the newest `qos.depth`.
    """

    def __init__(self, node: Node, kind: type, topic: str, qos: QoSProfile) -> None:
        self.kind, self.qos, self._node = kind, qos, node
        self._subscription = node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_NeverExecuted())

    def take(self) -> list[Any]:
        messages: list[Any] = []
        with (handle := self._subscription.handle):
            while len(messages) < self.qos.depth and (taken := handle.take_message(self.kind, False)):
                messages.append(taken[0])
        return messages

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
