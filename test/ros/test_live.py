"""Two robots' twelve nodes, as processes that talk over real DDS."""

import heapq
import os
import signal
import struct
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from gtsam import Pose3
from helpers import COMMAND, close, random_pose
from rosbags.highlevel import AnyReader

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UncertainPose, from_row
from markerless_slam.recordings.recording import read_tum
from markerless_slam.ros.processes import node_commands
from markerless_slam.team.journal import read_journal

rclpy = pytest.importorskip("rclpy", reason="rclpy is not installed; `make test` installs it")

from geometry_msgs.msg import PoseWithCovarianceStamped  # noqa: E402
from nav_msgs.msg import Odometry, Path  # noqa: E402
from rclpy.qos import DurabilityPolicy, QoSProfile  # noqa: E402
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu  # noqa: E402
from tf2_msgs.msg import TFMessage  # noqa: E402
from visualization_msgs.msg import MarkerArray  # noqa: E402

from markerless_slam.ros import conversion  # noqa: E402

ROVERS = "scout", "porter"
SENSORS = {kind.__name__: kind for kind in (CameraInfo, CompressedImage, Imu, Odometry, TFMessage)}
OUTPUTS = {
    "odom": Odometry,
    "pose": PoseWithCovarianceStamped,
    "path": Path,
    "markers": MarkerArray,
    "sightings/image": Image,
}
PATIENCE = 180


def as_pose(message):
    position, turn = message.position, message.orientation
    return from_row([position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w])


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def recorded(folder):
    with AnyReader([folder]) as bag:
        return [
            (stamp, c.topic, SENSORS[c.msgtype.rpartition("/")[2]], bytes(data)) for c, stamp, data in bag.messages()
        ]


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(20 + os.getpid() % 70))
    rclpy.init()
    made = rclpy.create_node("test")
    yield made
    made.destroy_node()
    rclpy.shutdown()


@pytest.fixture
def robots(node, mission, tmp_path):
    commands = ([*COMMAND, "run", name, "--team", mission / "team.yaml", "--out", tmp_path / name] for name in ROVERS)
    processes = [subprocess.Popen(command, start_new_session=True) for command in commands]
    yield processes
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_each_robot_places_the_other(node, robots, mission, tmp_path):
    def wait_until(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            assert all(robot.poll() is None for robot in robots)
            rclpy.spin_once(node, timeout_sec=0.05)

    heard = {}
    for name in ROVERS:
        for topic, kind in OUTPUTS.items():
            node.create_subscription(
                kind, f"/{name}/{topic}", partial(lambda key, m: heard.update({key: m}), (name, topic)), 10
            )
    messages = list(heapq.merge(*(recorded(mission / name) for name in ROVERS), key=lambda entry: entry[0]))
    publishers = {}
    for topic, kind in {topic: kind for _, topic, kind, _ in messages}.items():
        durability = DurabilityPolicy.TRANSIENT_LOCAL if topic == "/tf_static" else DurabilityPolicy.VOLATILE
        publishers[topic] = node.create_publisher(kind, topic, QoSProfile(depth=500, durability=durability))
    readers = {topic: 10 if "/tf" in topic else 5 if "left" in topic or "right" in topic else 1 for topic in publishers}
    wait_until(lambda: all(publishers[topic].get_subscription_count() >= count for topic, count in readers.items()))

    # Each frame waits for odometry's answer to the last, so the outcome does not hang on this computer's speed.
    for stamp, topic, _, data in messages:
        publishers[topic].publish(data)
        if topic.endswith("right/image_raw/compressed"):
            key = topic.split("/")[1], "odom"
            wait_until(lambda key=key, stamp=stamp: key in heard and seconds(heard[key]) > stamp / 1e9 - 0.01)

    truth = {name: read_tum(mission / "truth" / f"{name}.tum") for name in ROVERS}

    def has_placed(name, other):
        """The marker stands at the teammate's latest knot, which is at most 2 s old."""
        markers = heard[name, "markers"].markers if (name, "markers") in heard else []
        poses = [as_pose(marker.pose) for marker in markers if (marker.ns, marker.id) == (other, 0)]
        return any(
            close(pose, truth[other].at(stamp), 0.25, 0.05) for pose in poses for stamp in truth[other].stamps[-11:]
        )

    wait_until(lambda: has_placed("scout", "porter") and has_placed("porter", "scout"))
    wait_until(lambda: all((name, topic) in heard for name in ROVERS for topic in ("pose", "path", "sightings/image")))
    for name in ROVERS:
        pose = heard[name, "pose"]
        assert close(as_pose(pose.pose.pose), truth[name].at(seconds(pose)), 0.25, 0.05)

    for robot in robots:
        robot.send_signal(signal.SIGINT)
    assert [robot.wait(PATIENCE) for robot in robots] == [0, 0]
    for name, other in (ROVERS, ROVERS[::-1]):
        assert {record.run.robot for record in read_journal(tmp_path / name / name / "journal.db")[1]} == set(ROVERS)
        placed = read_tum(tmp_path / name / other / "final.tum")
        assert len(placed) > 45
        assert np.linalg.norm(placed.positions - truth[other].positions_at(placed.stamps), axis=1).max() < 0.25
        assert (tmp_path / name / "map.ply").stat().st_size > 50_000


def test_a_graph_node_keeps_out_of_another_robots_folder(node, mission, tmp_path):
    def graph_node(robot):
        return node_commands(sys.executable, robot, mission / "team.yaml", tmp_path)["graph"]

    with subprocess.Popen(graph_node("scout")) as scout:
        try:
            while scout.poll() is None and not (tmp_path / "scout" / "journal.db").exists():
                time.sleep(0.1)
            porter = subprocess.run(graph_node("porter"), capture_output=True, text=True, timeout=60)
        finally:
            scout.terminate()
    assert (porter.returncode, scout.returncode) == (2, 0)
    assert "holds another run" in porter.stderr


def test_covariances_are_turned_into_the_ros_convention():
    rng = np.random.default_rng(0)
    pose, root = random_pose(rng), rng.normal(0, 1e-3, (6, 6))
    moved = [pose * Pose3.Expmap(column) for column in root.T]
    shifts = [each.translation() - pose.translation() for each in moved]
    turns = [pose.rotation().Logmap(each.rotation() * pose.rotation().inverse()) for each in moved]
    errors = np.hstack([shifts, turns])
    message = conversion.pose_with_covariance(UncertainPose(pose, root @ root.T))
    assert message.covariance.reshape(6, 6) == pytest.approx(errors.T @ errors, abs=5e-8)


def test_a_cloud_has_the_layout_that_rviz_reads():
    cloud = Cloud(np.array([[1, 2, 3]], "f4"), np.array([[0x10, 0x20, 0x30]], np.uint8), 0.05, np.array([0, 0, 1.0]))
    message = conversion.point_cloud(conversion.header(1.5, "map"), [cloud, cloud])
    assert (message.width, seconds(message)) == (2, 1.5)
    assert struct.unpack_from("<fffI", message.data, message.point_step) == (1, 2, 3, 0x302010)
