"""Two robots' twelve nodes, as processes that talk over real DDS."""

import heapq
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
import trimesh
from gtsam import Pose3
from helpers import COMMAND, close, random_pose
from rosbags.highlevel import AnyReader

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose, from_row
from markerless_slam.core.records import Verdict
from markerless_slam.recordings.recording import read_tum
from markerless_slam.ros.processes import node_commands
from markerless_slam.team.journal import read_journal

rclpy = pytest.importorskip("rclpy", reason="rclpy is not installed; `make test` installs it")

from geometry_msgs.msg import PoseWithCovarianceStamped  # noqa: E402
from nav_msgs.msg import Odometry, Path  # noqa: E402
from rclpy.qos import DurabilityPolicy, QoSProfile  # noqa: E402
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, PointCloud2  # noqa: E402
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
    "map_cloud": PointCloud2,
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


class Field:
    """Robots' processes, the bags that are played to them, and the last message of each that they publish."""

    def __init__(self, node, mission):
        self.robots, self.heard, self._node, self._mission = [], {}, node, mission

    def start(self, name, *arguments):
        command = [*COMMAND, "run", name, "--team", self._mission / "team.yaml", *arguments]
        self.robots.append(subprocess.Popen(command, start_new_session=True))
        for topic, kind in OUTPUTS.items():
            self._node.create_subscription(kind, f"/{name}/{topic}", partial(self.heard.__setitem__, (name, topic)), 10)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            assert all(robot.poll() is None for robot in self.robots)
            rclpy.spin_once(self._node, timeout_sec=0.05)

    def connect(self, messages, camera_nodes):
        """`camera_nodes` counts those of one robot."""
        publishers = self._publishers = {}
        for topic, kind in {topic: kind for _, topic, kind, _ in messages}.items():
            durability = DurabilityPolicy.TRANSIENT_LOCAL if topic == "/tf_static" else DurabilityPolicy.VOLATILE
            publishers[topic] = self._node.create_publisher(kind, topic, QoSProfile(depth=500, durability=durability))
        for topic, publisher in publishers.items():
            is_camera = "left" in topic or "right" in topic
            readers = camera_nodes * len(self.robots) if "/tf" in topic else camera_nodes if is_camera else 1
            self.wait_until(lambda publisher=publisher, readers=readers: publisher.get_subscription_count() >= readers)

    def play(self, messages):
        """Each frame waits for odometry's answer to the last, so the outcome does not hang on this computer's speed."""
        heard = self.heard
        for stamp, topic, _, data in messages:
            self._publishers[topic].publish(data)
            if topic.endswith("right/image_raw/compressed"):
                key = topic.split("/")[1], "odom"
                self.wait_until(lambda key=key, stamp=stamp: key in heard and seconds(heard[key]) > stamp / 1e9 - 0.01)

    def stop(self):
        for robot in self.robots:
            robot.send_signal(signal.SIGINT)
        assert all(robot.wait(PATIENCE) == 0 for robot in self.robots)


@pytest.fixture
def field(node, mission):
    yield (made := Field(node, mission))
    for process in made.robots:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_a_robot_starts_in_a_saved_map_and_shows_its_cloud(field, mission, replayed, tmp_path):
    field.start("porter", "--map", replayed, "--without", "markerless,tags,submaps", "--out", tmp_path)
    messages = recorded(mission / "porter")
    field.connect(messages, camera_nodes=2)
    first, second = ([each for each in messages if (each[0] - messages[0][0]) // 10**9 == n] for n in (0, 1))

    def is_tied():
        with suppress(InputError):  # the journal may not be there yet
            records = read_journal(tmp_path / "porter" / "journal.db")[1]
            return any(each.run == records[0].run and isinstance(each.fact, Verdict) for each in records)

    field.play(first)
    field.wait_until(is_tied)  # a pose needs a frame after that
    field.play(second)
    field.wait_until(lambda: ("porter", "pose") in field.heard and ("porter", "map_cloud") in field.heard)
    pose = field.heard["porter", "pose"]
    assert close(as_pose(pose.pose.pose), read_tum(mission / "truth" / "porter.tum").at(seconds(pose)), 0.1, 0.02)
    assert field.heard["porter", "map_cloud"].width == pytest.approx(
        len(trimesh.load(replayed / "map.ply").vertices), rel=0.02
    )
    field.stop()
    assert len(read_tum(tmp_path / "porter" / "final.tum")) == 10


def test_each_robot_places_the_other(field, mission, tmp_path):
    heard, wait_until = field.heard, field.wait_until
    for name in ROVERS:
        field.start(name, "--out", tmp_path / name)
    messages = list(heapq.merge(*(recorded(mission / name) for name in ROVERS), key=lambda entry: entry[0]))
    field.connect(messages, camera_nodes=5)
    field.play(messages)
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

    field.stop()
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
