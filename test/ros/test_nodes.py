"""One robot's nodes in this process, over real DDS."""

import shutil

import numpy as np
import pytest
import yaml
from gtsam import Pose3
from helpers import ROOT, close
from ros_helpers import during, recorded

from markerless_slam.cli.main import main
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.records import Sequel, Step
from markerless_slam.recordings.recording import read_tum
from markerless_slam.recordings.transforms import TransformTree, stamp_of
from markerless_slam.team.journal import read_journal

# isort: split
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from markerless_slam.ros import conversion
from markerless_slam.ros.letters import LATCHED
from markerless_slam.ros.settings import DESCRIPTIONS

RVIZ_TYPES = {
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "Map": "nav_msgs/msg/OccupancyGrid",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "Path": "nav_msgs/msg/Path",
    "PoseWithCovariance": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "Image": "sensor_msgs/msg/Image",
}


@pytest.fixture(scope="module")
def scout(mission):
    return recorded(mission, "scout")


def links(messages, parent, child):
    pairs = (link for message in messages for link in message.transforms)
    return [link for link in pairs if (link.header.frame_id, link.child_frame_id) == (parent, child)]


def latest(messages, parent, child):
    """Return what a TF listener would, were it asked for the end of time."""
    tree = TransformTree()
    for message in messages:
        tree.add(message, static=True)
    return tree.lookup(parent, child, 0.0) if tree.connects(parent, child) else None


def test_a_robot_gives_nav2_and_rviz_what_they_need_and_a_looped_bag_starts_a_new_run(field, mission, scout, tmp_path):
    (entries, kinds), truth = scout, read_tum(mission / "truth" / "scout.tum")
    odom, tf = field.listen("/scout/odom", Odometry), field.listen("/tf", TFMessage)
    statuses = field.listen("/diagnostics", DiagnosticArray)
    with field.serving("scout", ["odometry", "tags", "graph"], team=mission / "team.yaml", out=tmp_path) as nodes:
        field.wait_until(lambda: len(links(tf, "scout/map", "scout/odom")) > 2)  # before any frame
        assert not links(tf, "map", "scout/map")
        assert all(nodes["graph"].describe_parameter(name).description for name in DESCRIPTIONS)
        for display in yaml.safe_load((ROOT / "config" / "team.rviz").read_text())["Visualization Manager"]["Displays"]:
            if (kind := display["Class"].removeprefix("rviz_default_plugins/")) not in ("Grid", "TF"):
                (offer,) = field.node.get_publishers_info_by_topic(f"/scout/{display['Topic']['Value']}")
                assert offer.topic_type == RVIZ_TYPES[kind]
                assert offer.qos_profile.durability.name == display["Topic"]["Durability Policy"].upper().replace(
                    " ", "_"
                )
        field.wait_until(lambda: any("/scout/left/image_raw" in each.status[0].message for each in statuses))
        assert DiagnosticStatus.ERROR in [each.status[0].level for each in statuses]

        field.connect(kinds, camera_nodes=2)
        field.play(during(entries, 0, 4))
        field.wait_until(lambda: links(tf, "map", "scout/map") and links(tf, "scout/map", "scout/teammates/lander"))
        tf[:] = [each for each in tf if stamp_of(each.transforms[0]) < entries[-1].time]
        assert close(latest(tf, "map", "scout/base_link"), truth.at(stamp_of(odom[-1])), 0.25, 0.05)
        assert close(latest(tf, "scout/map", "scout/odom"), Pose3(), 0.05, 0.02)  # tying did not move `map`
        field.wait_until(lambda: stamp_of(links(tf, "scout/map", "scout/odom")[-1]) >= stamp_of(odom[-1]) + 0.5)
        saving = field.node.create_client(Trigger, "/scout/save")
        field.wait_until(saving.service_is_ready)
        field.wait_until((saved := saving.call_async(Trigger.Request())).done)
        assert saved.result().success
        assert len(read_tum(tmp_path / "scout" / "final.tum")) > 5

        before, epoch = conversion.from_pose(odom[-1].pose.pose), nodes["tags"].epoch
        field.play(during(entries, 0, 0.1), in_step=False)
        field.wait_until(lambda: nodes["tags"].epoch > epoch)
        odom.clear()
        field.play(during(entries, 0.1, 3))
        assert close(conversion.from_pose(odom[0].pose.pose), before, 0.01, 0.3)  # odom goes on from where it was
    records = read_journal(tmp_path / "scout" / "journal.db")[1]
    first, second = dict.fromkeys(record.run for record in records if isinstance(record.fact, Step))
    assert [(each.run, each.fact.runs) for each in records if isinstance(each.fact, Sequel)] == [(second, (first,))]
    for folder, frames in (tmp_path / "before-jump-1", 20), (tmp_path, 14):
        track = read_tum(folder / "scout" / "final.tum")
        assert len(track) in (frames, frames + 1)
        assert (np.diff(track.stamps) > 0).all()
        assert np.linalg.norm(track.positions - truth.positions_at(track.stamps), axis=1).max() < 0.25


def test_poses_bear_their_images_stamps_to_the_nanosecond(field, mission, scout, tmp_path):
    """A synchroniser asks for equal stamps, and tf2 refuses a time that is 1 ns after its last."""
    entries, kinds, taken = during(scout[0], 0, 2.1), scout[1], []
    for index, entry in enumerate(entries):
        if "image" in entry.topic:
            image = deserialize_message(entry.data, kinds[entry.topic])
            image.header.stamp.nanosec += 7
            taken.append(image.header.stamp)
            entries[index] = entry._replace(data=serialize_message(image))
    odom, tf = field.listen("/scout/odom", Odometry), field.listen("/tf", TFMessage)
    poses, images = (
        field.listen("/scout/pose", PoseWithCovarianceStamped),
        field.listen("/scout/sightings/image", Image),
    )
    with field.serving("scout", ["odometry", "tags", "graph"], team=mission / "team.yaml", out=tmp_path):
        field.connect(kinds, camera_nodes=2)
        field.play(entries)
        field.wait_until(lambda: poses and images and links(tf, "scout/odom", "scout/base_link"))
    for messages in odom, poses, images, links(tf, "scout/odom", "scout/base_link"):
        assert all(each.header.stamp in taken for each in messages)


def as_nav2_has_it(entries, kinds, truth):
    """Return the bag with plain frames on /scout/tf, and an odometry of the robot's own, which starts elsewhere."""
    odom_T_team, changed = from_xyz_rpy((3, -7, 0), (0, 0, 2)), []
    for at, topic, data in entries:
        message = deserialize_message(data, kinds[topic])
        for part in getattr(message, "transforms", [message]):
            part.header.frame_id = part.header.frame_id.removeprefix("scout/")
            if hasattr(part, "child_frame_id"):
                part.child_frame_id = part.child_frame_id.removeprefix("scout/")
        if topic == "/scout/wheel_odom":
            message.header.frame_id, message.pose.pose = "odom", conversion.pose(odom_T_team * truth.at(at))
        if topic == "/tf":
            message.transforms.append(conversion.transform(at, "odom", "base_link", odom_T_team * truth.at(at)))
        changed.append(entries[0]._make([at, topic.replace("/tf", "/scout/tf"), serialize_message(message)]))
    return changed, {topic.replace("/tf", "/scout/tf"): kind for topic, kind in kinds.items()}


@pytest.mark.parametrize("odometry_topic", ["", "wheel_odom"])
def test_the_map_is_tied_to_a_robots_own_odom_frame(field, mission, scout, tmp_path, odometry_topic):
    truth = read_tum(mission / "truth" / "scout.tum")
    entries, kinds = as_nav2_has_it(during(scout[0], 0, 3.1), scout[1], truth)
    tf, field.uses_imu = field.listen("/scout/tf", TFMessage, 1000), not odometry_topic
    settings = {"team": mission / "team.yaml", "out": tmp_path, "odometry_topic": odometry_topic}
    with field.serving("scout", ["odometry", "tags", "graph"], **settings) as nodes:
        field.connect(kinds, camera_nodes=2)
        field.wait_until(lambda: nodes["tags"].epoch and field.publishers["/scout/wheel_odom"].get_subscription_count())
        field.wait_until(lambda: field.publishers["/scout/tf"].get_subscription_count() > 2)
        field.play(entries)
        field.wait_until(lambda: links(tf, "team", "map"))
        field.wait_until(
            lambda: len(links(tf, "odom", "base_link")) >= len([e for e in entries if e.topic[-3:] == "/tf"])
        )
    theirs = links(tf, "odom", "base_link")
    assert len(theirs) <= len([each for each in entries if each.topic == "/scout/tf"]) + (not odometry_topic)
    assert close(latest(tf, "team", "base_link"), truth.at(stamp_of(theirs[-1])), 0.25, 0.05)
    assert len(read_tum(tmp_path / "scout" / "final.tum")) == 16


def test_a_base_station_and_inspect_get_the_map_by_radio(field, mission, replayed, tmp_path, capsys):
    from markerless_slam.robot.placing import AT_START
    from markerless_slam.ros.session import Session

    team, home = mission / "team.yaml", shutil.copytree(replayed / "scout", tmp_path / "robot" / "scout")
    Session("token", 1, AT_START).save(home)
    markers, grids = field.listen("/base/markers", MarkerArray), field.listen("/base/map", OccupancyGrid, LATCHED)
    with (
        field.serving("scout", ["graph"], team=team, out=home.parent, session="token"),
        field.serving("base", ["base"], team=team, out=tmp_path / "base"),
    ):
        field.wait_until(lambda: grids and markers and "edges/markerless" in [each.ns for each in markers[-1].markers])
        assert main(["inspect", "--team", str(team), "--duration", "4", "--robot", "porter", "--kind", "step"]) == 0
    steps = [each for each in read_journal(home / "journal.db")[1] if isinstance(each.fact, Step)]
    assert f": step {sum(each.run.robot == 'porter' for each in steps)}\n" in capsys.readouterr().out
    shown = {(each.ns, each.id): each for each in markers[-1].markers}
    assert {shown[name, 0].type for name in ("scout", "porter", "lander")} == {Marker.TRIANGLE_LIST}
    assert 0 < shown["porter", 2].scale.z < 1
    assert len({str(marker.color) for (space, _), marker in shown.items() if space.startswith("edges/")}) >= 3
    costs = np.array(grids[-1].data)
    assert (costs == -1).any()
    assert np.mean(costs[costs >= 0] < 100) > 0.7
    ours, theirs = (read_tum(folder / "porter" / "final.tum") for folder in (tmp_path / "base", replayed))
    assert np.abs(ours.positions - theirs.positions).max() < 0.01
