"""Robots' nodes as processes that talk over real DDS."""

import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path as FilePath

import numpy as np
import pytest
import trimesh
from gtsam import Pose3
from helpers import COMMAND, close, random_pose
from ros_helpers import PATIENCE, during, recorded

from markerless_slam.core import codec
from markerless_slam.core.cloud import Cloud
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.records import Loop, Place, Step, Verdict
from markerless_slam.recordings.recording import read_tum
from markerless_slam.recordings.transforms import stamp_of
from markerless_slam.ros.processes import ros_arguments
from markerless_slam.team.journal import read_journal

# isort: split
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import UInt8MultiArray
from visualization_msgs.msg import MarkerArray

from markerless_slam.ros import conversion
from markerless_slam.ros.letters import LATCHED, Lead

ROVERS = "scout", "porter"
OUTPUTS = {
    "odom": Odometry,
    "pose": PoseWithCovarianceStamped,
    "path": Path,
    "markers": MarkerArray,
    "map_cloud": PointCloud2,
    "sightings/image": Image,
}


@pytest.fixture
def start(field, mission):
    """Return a function that runs a robot, and listens to it."""
    robots = []

    def run(name, *arguments):
        # All nodes get one priority, since frames come here as fast as odometry takes them.
        command = ["nice", "-n", "10", *COMMAND, "run", name, "--team", mission / "team.yaml", *arguments]
        robots.append(robot := subprocess.Popen(command, start_new_session=True))
        field.checks.append(lambda: robot.poll() is None)
        for topic, kind in OUTPUTS.items():
            field.listen(f"/{name}/{topic}", kind, 10)
        return robot

    yield run
    for robot in robots:
        if robot.poll() is None:
            os.killpg(robot.pid, signal.SIGKILL)
            robot.wait()


def facts(journal, kind):
    with suppress(InputError):  # the journal may not be there yet
        return [record for record in read_journal(journal)[1] if isinstance(record.fact, kind)]
    return []


def process_of(robot, node):
    children = FilePath(f"/proc/{robot.pid}/task/{robot.pid}/children").read_text().split()
    return next(int(pid) for pid in children if FilePath(f"/proc/{pid}/comm").read_text().strip() == node)


def await_graph(field, robot):
    """A graph node learns of our readers in order, so a path from it shows that it knows the one for poses."""
    (paths := field.heard[f"/{robot}/path"]).clear()
    field.wait_until(lambda: paths)


def readers_in(field, node):
    """Return the node's readers of each topic that we play. A killed process's stay listed for a while."""
    listed = {topic: field.node.get_subscriptions_info_by_topic(topic) for topic in field.publishers}
    return {
        topic: {bytes(each.endpoint_gid) for each in readers if each.node_name == node}
        for topic, readers in listed.items()
        if field.publishers[topic].get_subscription_count() >= len(readers)
    }


def test_a_robot_starts_in_a_saved_map_and_outlives_its_nodes(field, start, mission, replayed, tmp_path):
    robot = start("porter", "--map", replayed, "--without", "markerless,tags,submaps", "--out", tmp_path)
    (entries, kinds), journal = recorded(mission, "porter"), tmp_path / "porter" / "journal.db"
    poses, clouds, truth = (
        field.heard["/porter/pose"],
        field.heard["/porter/map_cloud"],
        mission / "truth" / "porter.tum",
    )
    saved = {record.run for record in facts(replayed / "porter" / "journal.db", Step)}
    field.connect(kinds, camera_nodes=2)
    field.play(during(entries, 0, 1))
    field.wait_until(lambda: any(each.run not in saved for each in facts(journal, Verdict)))
    await_graph(field, "porter")
    field.play(during(entries, 1, 2))  # a pose needs a frame after the tie
    field.wait_until(lambda: poses and clouds)
    assert close(conversion.from_pose(poses[-1].pose.pose), read_tum(truth).at(stamp_of(poses[-1])), 0.1, 0.02)
    assert clouds[-1].width == pytest.approx(len(trimesh.load(replayed / "map.ply").vertices), rel=0.02)

    os.kill(process_of(robot, "graph"), signal.SIGKILL)
    field.play(during(entries, 2, 5))
    field.wait_until(lambda: any(each.fact.source == "restart" for each in facts(journal, Loop)))
    await_graph(field, "porter")
    field.play(during(entries, 5, 6))
    field.wait_until(lambda: stamp_of(poses[-1]) > entries[0].time + 5)
    assert close(conversion.from_pose(poses[-1].pose.pose), read_tum(truth).at(stamp_of(poses[-1])), 0.1, 0.02)

    leads = field.listen("/porter/odometry/lead", UInt8MultiArray, LATCHED)
    field.wait_until(lambda: leads)
    epoch, old = codec.decode(leads[-1].data, Lead).epoch, readers_in(field, "odometry")
    os.kill(process_of(robot, "odometry"), signal.SIGKILL)
    field.wait_until(lambda: codec.decode(leads[-1].data, Lead).epoch > epoch)
    field.wait_until(lambda: all(readers_in(field, "odometry").get(topic, set()) - old[topic] for topic in old))
    ties, odom = len(facts(journal, Verdict)), field.heard["/porter/odom"]
    before = conversion.from_pose(odom[-1].pose.pose)
    field.play(during(entries, 6, 7))
    assert close(conversion.from_pose(odom[-5].pose.pose), before, 1.0, 0.3)  # odom does not go back to its origin
    for at in np.arange(7, 8.9, 0.2):  # slowly, until the places node too has found the new process
        field.play(during(entries, at, at + 0.2))
        places = [each.fact.stamp for each in facts(journal, Place) if each.run not in saved]
        if max(places) < entries[0].time + 5.9:
            time.sleep(1)
    field.play(during(entries, 9, 11))  # a loop is judged at the next knot, up to 2 s later
    field.wait_until(lambda: len(facts(journal, Verdict)) > ties)
    field.play(during(entries, 11, 11.7))
    field.wait_until(lambda: stamp_of(poses[-1]) > entries[0].time + 11)
    assert close(conversion.from_pose(poses[-1].pose.pose), read_tum(truth).at(stamp_of(poses[-1])), 0.1, 0.02)
    robot.terminate()
    assert robot.wait(PATIENCE) == 0
    track = read_tum(tmp_path / "porter" / "final.tum")
    assert (np.diff(track.stamps) > 0).all()
    assert track.stamps[[0, -1]] - entries[0].time == pytest.approx([0, 11.6], abs=0.01)


def test_each_robot_places_the_other(field, start, mission, tmp_path):
    heard, wait_until = field.heard, field.wait_until
    robots = [
        start("scout", "--out", tmp_path / "scout"),
        start("porter", "--out", tmp_path / "porter", "--one-process"),
    ]
    entries, kinds = recorded(mission, *ROVERS)
    field.connect(kinds, camera_nodes=5)
    field.play(entries)
    truth = {name: read_tum(mission / "truth" / f"{name}.tum") for name in ROVERS}

    def has_placed(name, other):
        """The marker stands at the teammate's latest knot, which is at most 2 s old."""
        markers = [marker for array in heard[f"/{name}/markers"][-1:] for marker in array.markers]
        poses = [conversion.from_pose(marker.pose) for marker in markers if (marker.ns, marker.id) == (other, 0)]
        return any(
            close(pose, truth[other].at(stamp), 0.25, 0.05) for pose in poses for stamp in truth[other].stamps[-11:]
        )

    wait_until(lambda: has_placed("scout", "porter") and has_placed("porter", "scout"))
    wait_until(
        lambda: all(heard[f"/{name}/{topic}"] for name in ROVERS for topic in ("pose", "path", "sightings/image"))
    )
    for name in ROVERS:
        pose = heard[f"/{name}/pose"][-1]
        assert close(conversion.from_pose(pose.pose.pose), truth[name].at(stamp_of(pose)), 0.25, 0.05)

    for robot in robots:
        robot.send_signal(signal.SIGINT)
    assert [robot.wait(PATIENCE) for robot in robots] == [0, 0]
    for name, other in (ROVERS, ROVERS[::-1]):
        assert {record.run.robot for record in read_journal(tmp_path / name / name / "journal.db")[1]} == set(ROVERS)
        placed = read_tum(tmp_path / name / other / "final.tum")
        assert len(placed) > 45
        assert np.linalg.norm(placed.positions - truth[other].positions_at(placed.stamps), axis=1).max() < 0.25
        assert (tmp_path / name / "map.ply").stat().st_size > 50_000


def test_a_graph_node_keeps_out_of_another_robots_folder(field, mission, tmp_path):
    def graph_node(robot):
        return [
            sys.executable,
            "-m",
            "markerless_slam.cli.node",
            "graph",
            *ros_arguments(robot, {"team": mission / "team.yaml", "out": tmp_path}),
        ]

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
    assert (message.width, stamp_of(message)) == (2, 1.5)
    assert struct.unpack_from("<fffI", message.data, message.point_step) == (1, 2, 3, 0x302010)
