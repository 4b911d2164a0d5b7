"""What the tests of the nodes share. Importing this skips a test module if rclpy is absent."""

import heapq
import itertools
import os
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

rclpy = pytest.importorskip("rclpy", reason="rclpy is not installed; `make test` installs it")

from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.signals import SignalHandlerOptions  # noqa: E402

from markerless_slam.core.team_file import Team  # noqa: E402
from markerless_slam.recordings.transforms import stamp_of  # noqa: E402
from markerless_slam.ros.player import Bags, Player  # noqa: E402
from markerless_slam.ros.serve import make_node, serve_nodes  # noqa: E402

PATIENCE = 180
_DOMAINS = itertools.count(os.getpid())


@contextmanager
def network(monkeypatch):
    """Yield a node in a DDS domain that no test just before has used."""
    monkeypatch.setenv("ROS_DOMAIN_ID", str(20 + next(_DOMAINS) % 70))
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("test")
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.shutdown()


def recorded(mission, *robots):
    """Return the entries of the robots' bags in order, and the type of each topic."""
    with ExitStack() as stack:
        bags = [Bags([mission / robot], Team.load(mission / "team.yaml"), stack) for robot in robots]
        kinds = {topic: kind for bag in bags for topic, kind in bag.kinds.items()}
        return list(heapq.merge(*bags, key=lambda entry: entry.time)), kinds


def during(entries, start, end):
    return [entry for entry in entries if start <= entry.time - entries[0].time + 1e-4 < end]


class Field:
    """Plays bags to robots, and keeps what they publish."""

    def __init__(self, node):
        self.node, self.heard, self.checks, self.uses_imu = node, {}, [], True
        self._in_step = []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)

    def listen(self, topic, kind, qos=100):
        """Return a list that gains each message."""
        self.node.create_subscription(kind, topic, self.heard.setdefault(topic, []).append, qos)
        return self.heard[topic]

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            assert all(check() for check in self.checks)
            self._executor.spin_once(timeout_sec=0.02)

    def connect(self, kinds, camera_nodes):
        self.publishers = Player(self.node, kinds).publishers
        self.await_readers(camera_nodes)

    def await_readers(self, camera_nodes):
        """`camera_nodes` counts those of one robot."""
        robots = sum("left/image" in topic for topic in self.publishers)
        for topic, publisher in self.publishers.items():
            if not topic.endswith(("imu", "odom")) or self.uses_imu:
                readers = robots * camera_nodes if topic.startswith("/tf") else camera_nodes
                readers = 1 if topic.endswith(("imu", "odom")) else readers
                self.wait_until(partial(lambda each, least: each.get_subscription_count() >= least, publisher, readers))

    def play(self, entries, in_step=True):
        """Each frame waits for odometry's answer to the last, so the outcome does not hang on this computer's speed."""
        for at, topic, data in entries:
            taken = {node: node.frames_taken for node in self._in_step}
            self.publishers[topic].publish(data)
            if in_step and topic.endswith("right/image_raw/compressed"):
                self.wait_until(partial(self._has_answered, topic.split("/")[1], at, taken))

    def _has_answered(self, robot, stamp, taken):
        if poses := self.heard.get(f"/{robot}/odom", [None]):
            is_posed = poses[-1] is None or abs(stamp_of(poses[-1]) - stamp) < 0.01
            return is_posed and all(node.frames_taken > before for node, before in taken.items())
        return False

    @contextmanager
    def serving(self, namespace, names, remap=(), **parameters):
        """Run nodes in this process, as `--one-process` does."""
        overrides = [rclpy.Parameter(name, value=str(value)) for name, value in parameters.items()]
        options = {"namespace": namespace, "parameter_overrides": overrides}
        nodes = [make_node(name, cli_args=["--ros-args", *remap], **options) for name in names]
        self._in_step = [node for node in nodes if hasattr(node, "frames_taken")]
        stopping, errors = threading.Event(), []

        def serve():
            try:
                serve_nodes(nodes, stopping)
            except Exception as error:
                errors.append(error)

        (thread := threading.Thread(target=serve)).start()
        self.checks.append(check := thread.is_alive)
        try:
            yield dict(zip(names, nodes, strict=True))
        finally:
            self.checks.remove(check)
            stopping.set()
            thread.join()
            if errors:
                raise errors[0]
