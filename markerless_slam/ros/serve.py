"""The life of one process's nodes, from start to signal."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import rclpy
from rclpy.signals import SignalHandlerOptions

from markerless_slam.core.errors import InputError
from markerless_slam.ros.camera_node import FollowerNode
from markerless_slam.ros.diagnostics import RosLog
from markerless_slam.ros.graph_node import GraphNode
from markerless_slam.ros.node import StageNode
from markerless_slam.ros.odometry_node import OdometryNode
from markerless_slam.ros.processes import BASE, node_names, use_dds_profile


def serve(names: Sequence[str], ros_arguments: Sequence[str], stopping: threading.Event) -> None:
    if unknown := set(names) - {*node_names(), BASE}:
        raise InputError(f"{min(unknown)} is none of the nodes {', '.join(node_names())}, {BASE}")
    use_dds_profile(for_radio=set(names) <= {"graph", BASE})
    # rclpy's own handlers would shut the context down before the last messages are sent.
    try:
        rclpy.init(args=["markerless_slam", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # a remapping or a parameter file that ROS cannot parse
        raise InputError(str(error)) from error
    log = logging.getLogger("markerless_slam")
    log.addHandler(RosLog("markerless_slam"))
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        serve_nodes([make_node(name) for name in names], stopping)
    finally:
        rclpy.shutdown()


def serve_nodes(nodes: Sequence[StageNode], stopping: threading.Event) -> None:
    """When one node fails, all stop."""
    with ThreadPoolExecutor(len(nodes)) as threads:
        lives = [threads.submit(node.serve, stopping) for node in nodes]
        for life in lives:
            life.add_done_callback(lambda _: stopping.set())
        while not stopping.wait(0.2):  # Python runs signal handlers only in this thread, and only when it wakes
            pass
    for node in nodes:
        node.destroy_node()
    for life in lives:
        life.result()
    for node in nodes:
        node.end_for_good()


def make_node(name: str, **options: object) -> StageNode:
    if name in ("graph", BASE):
        return GraphNode(name, **options)
    return OdometryNode(**options) if name == "odometry" else FollowerNode(name, **options)
