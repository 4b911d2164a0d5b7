"""The life of one node, from start to signal."""

import secrets
import threading
from contextlib import closing
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.core.records import Run
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.files import REPORT
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.units import SightingUnit, front_unit
from markerless_slam.ros.node import Listener, UnitNode
from markerless_slam.ros.outputs import GraphOutputs, OdometryOutputs, SightingOutputs
from markerless_slam.team.journal import FILE_NAME, Journal


def serve(name: str, stopping: threading.Event) -> None:
    # rclpy's own handlers would shut the context down before the last messages are sent.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = UnitNode(name)
        if name == "graph":
            _serve_graph(node, stopping)
        else:
            unit = front_unit(name, node.team, node.robot)
            listener: Listener = OdometryOutputs(node) if name == "odometry" else lambda *_: None
            node.serve(
                unit, SightingOutputs(node, unit) if isinstance(unit, SightingUnit) else listener, stopping.is_set
            )
        node.destroy_node()
    finally:
        rclpy.shutdown()


def _serve_graph(node: UnitNode, stopping: threading.Event) -> None:
    given = node.setting("out", "")
    folder = Path(given) if given else choose_output(None, f"run-{node.robot}")
    saved = node.saved_map(folder)
    if (path := folder / node.robot / FILE_NAME).exists():
        raise InputError(f"{path}: holds an earlier run; choose another output folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:  # claims the folder, even against a robot that starts in the same instant
        with (folder / REPORT).open("x") as report:
            report.write("<p>This run has not ended. <code>markerless-slam solve</code> reports on its journal.</p>\n")
    except FileExistsError:
        raise InputError(f"{folder}: holds another run; give each robot an output folder of its own") from None
    with closing(Journal(path, node.team)) as journal:
        back_end = BackEnd(node.team, Run(node.robot, secrets.token_hex(6)), journal, saved)
        node.get_logger().info(f"journal: {path}")
        node.serve(back_end, GraphOutputs(node, back_end), stopping.is_set)
        print(publish(folder, f"Live run of {node.robot}", Outcome.of_robots([back_end]), Truth()), flush=True)
