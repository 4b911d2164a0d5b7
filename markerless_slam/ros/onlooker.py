"""A node for a command that only looks: it has a context of its own, and takes no ROS arguments."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from markerless_slam.ros.processes import use_dds_profile


@contextmanager
def onlooker(name: str, namespace: str = "", for_radio: bool = False) -> Iterator[Node]:
    use_dds_profile(for_radio)
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = Node(f"markerless_slam_{name}_{os.getpid()}", namespace=f"/{namespace}", context=context)
    try:
        yield node
    finally:
        node.destroy_node()
        context.shutdown()
