"""Each way to set a robot up wrongly has its message."""

import threading
import time
from itertools import permutations
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace
from ros_helpers import during, recorded

from markerless_slam import __version__
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import ImuNoise, Team

# isort: split
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import String

from markerless_slam.recordings.images import decode_image
from markerless_slam.ros import conversion, preflight, sensors, teammates
from markerless_slam.ros.diagnostics import Diagnostics
from markerless_slam.ros.letters import LATCHED
from markerless_slam.ros.sensor_faults import sensor_faults
from markerless_slam.ros.sensors import _covers
from markerless_slam.ros.settings import Settings

LEFT, RIGHT = (f"/scout/{side}/image_raw/compressed" for side in ("left", "right"))


@pytest.fixture(scope="module")
def team(mission):
    return Team.load(mission / "team.yaml")


@pytest.fixture
def messages(mission):
    entries, kinds = recorded(mission, "scout")
    return [(topic, deserialize_message(data, kinds[topic])) for _, topic, data in during(entries, 0, 0.5)]


def drivers(node, messages, qos=None):
    """Return a function that publishes all the messages."""
    kinds = {topic: type(message) for topic, message in messages}
    usual = {topic: LATCHED if topic == "/tf_static" else QoSProfile(depth=200) for topic in kinds} | (qos or {})
    publishers = {topic: node.create_publisher(kind, topic, usual[topic]) for topic, kind in kinds.items()}
    return lambda: [publishers[topic].publish(message) for topic, message in messages]


def heard(field, team, messages, qos=None, remap=(), before=False):
    """Return the faults, and the frames, that come of the messages."""
    node = rclpy.create_node("odometry", namespace="scout", cli_args=["--ros-args", *remap])
    publish = drivers(field.node, messages, qos)
    if before:
        publish()
    listener = sensors.Sensors(node, Settings(robot="scout"), team, for_odometry=True)
    taken = listener.take()
    if before:
        messages[:] = [each for each in messages if each[0] != "/tf_static"]
    publish()
    for _ in range(10):
        time.sleep(0.02)
        taken += listener.take()
    faults = "\n".join(sensor_faults(node, listener, team, "scout").values())
    node.destroy_node()
    return faults, [each for each in taken if isinstance(each, StereoFrame)]


def renamed(messages, old, new):
    return [(topic.replace(old, new), message) for topic, message in messages]


def shifted(messages, topic, nanoseconds=0, seconds=0):
    for header in (message.header for name, message in messages if name == topic):
        header.stamp.sec, header.stamp.nanosec = header.stamp.sec + seconds, header.stamp.nanosec + nanoseconds
    return messages


def without(messages, word):
    return [each for each in messages if word not in each[0]]


MISTAKES = {
    "no messages on /scout/left/image_raw: nothing publishes it; similar topics: /cam/left/image_raw/compressed": (
        lambda each: renamed(each, "/scout/left/image", "/cam/left/image")
    ),
    "no messages on /scout/imu: nothing publishes it; similar topics: /scout/imu/data": (
        lambda each: renamed(each, "/imu", "/imu/data")
    ),
    "its type is sensor_msgs/msg/PointCloud2, not sensor_msgs/msg/Image": (
        lambda each: [*without(each, RIGHT), ("/scout/right/image_raw", PointCloud2())]
    ),
    "no CameraInfo on /scout/right/camera_info": lambda each: without(each, "right/camera_info"),
    "to scout/left_optical": lambda each: [one for one in each if one[0] != "/tf"],
    "/scout/imu is not used, since TF does not connect": lambda each: without(each, "/tf_static"),
    f"unsynchronised stereo: the stamps of {LEFT} and {RIGHT} are 30 ms apart": (
        lambda each: shifted(each, RIGHT, nanoseconds=30_000_000)
    ),
    f"the stamps of /scout/imu and {LEFT} are 37.": lambda each: shifted(each, "/scout/imu", seconds=37),
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_in_the_sensors_is_named(field, team, messages, line):
    assert line in heard(field, team, MISTAKES[line](messages))[0]


def test_static_tf_that_is_not_latched_is_named(field, team, messages):
    faults, _ = heard(field, team, messages, {"/tf_static": QoSProfile(depth=1)}, before=True)
    assert "incompatible QoS: /tf_static is published as volatile" in faults


def test_raw_best_effort_and_remapped_images_are_no_fault(field, team, messages):
    for index, (topic, message) in enumerate(messages):
        if topic == LEFT:
            messages[index] = "/camera/image", conversion.image(message.header, decode_image(message.data)[::8, ::8])
    assert isinstance(dict(messages)["/camera/image"], Image)
    qos = dict.fromkeys(["/camera/image", RIGHT, "/scout/imu", "/tf"], qos_profile_sensor_data)
    faults, frames = heard(field, team, messages, qos, remap=["-r", "left/image_raw:=/camera/image"])
    assert (faults, len(frames)) == ("", 3)


def test_remapping_can_swap_left_and_right(field, team, messages):
    """rclpy remaps a name each time that it is given one, and twice would swap them back."""
    swap = ["-r", "left/camera_info:=right/camera_info", "-r", "right/camera_info:=left/camera_info"]
    other = {f"/scout/{one}/camera_info": f"/scout/{two}/camera_info" for one, two in permutations(["left", "right"])}
    faults, frames = heard(field, team, [(other.get(topic, topic), each) for topic, each in messages], remap=swap)
    assert (faults, len(frames)) == ("", 3)


def test_a_subscriber_that_asks_too_much_is_named(field):
    field.node.create_publisher(Path, "/scout/path", 1)
    field.listen("/scout/path", Path, LATCHED)
    diagnostics, statuses = Diagnostics(field.node, "scout"), field.listen("/diagnostics", DiagnosticArray)
    field.wait_until(lambda: diagnostics.report({}, {}) or statuses)
    assert "incompatible QoS: test hears nothing on /scout/path" in statuses[0].status[0].message


def test_dropped_frames_are_counted(field, mission, tmp_path):
    from nav_msgs.msg import Odometry

    entries, kinds = recorded(mission, "scout")
    statuses, _ = field.listen("/diagnostics", DiagnosticArray), field.listen("/scout/odom", Odometry)
    lost = [each.time for each in entries if each.topic == RIGHT][2::5]
    with field.serving("scout", ["odometry"], team=mission / "team.yaml"):
        field.connect(kinds, camera_nodes=1)
        field.play([each for each in during(entries, 0, 3.1) if each.topic != RIGHT or each.time not in lost])
        field.wait_until(lambda: any("20% of frames dropped" in each.status[0].message for each in statuses))


def test_teammates_notice_each_others_mistakes(field, team, monkeypatch):
    def robot(name, team, distribution):
        monkeypatch.setenv("ROS_DISTRO", distribution)
        return teammates.Teammates(field.node, team, name, drives=True)

    scout = robot("scout", team, "jazzy")
    assert "porter is silent: not heard from yet" in scout.silent(patience=0)["porter"]
    # Only porter's computer has the Kalibr file that gives its noise.
    members = team.members | {"porter": replace(team.members["porter"], imu_noise=ImuNoise(1e-3))}
    alike = robot("porter", replace(team, members=dict(reversed(members.items()))), "jazzy")
    field.wait_until(lambda: alike.greet() or not scout.silent(patience=0) or "last heard" in scout.silent(0)["porter"])
    assert not scout.silent()
    assert not scout.mismatches()

    ahead = team.members | {"porter": replace(team.members["porter"], clock_offset=2.0)}
    others = robot("porter", replace(team, members=ahead), "humble"), robot("scout", team, "jazzy")
    field.wait_until(lambda: not [each.greet() for each in others] or len(scout.mismatches()) == 4)
    assert "\n".join(sorted(scout.mismatches().values())).split("\n") == [
        "another computer also runs as scout",
        "porter runs the ROS distribution humble, and we run jazzy; mixing them can exhaust a robot's memory",
        scout.mismatches()["porter clock"],
        "porter's team file differs from ours; copy one file to every robot",
    ]
    assert " s ahead of ours" in scout.mismatches()["porter clock"]


@pytest.mark.parametrize(("lags", "is_fault"), [((0.3, 0.9, 1.6), False), ((0.3, 0.301, 0.9), True)])
def test_late_hellos_are_not_taken_for_a_wrong_clock(field, team, monkeypatch, lags, is_fault):
    monkeypatch.setattr(teammates, "time", SimpleNamespace(time=lambda: 1000.0, monotonic=time.monotonic))
    scout = teammates.Teammates(field.node, team, "scout", drives=True)
    for lag in lags:
        hello = teammates.Hello(team.name, "porter", "a", True, 1000 - lag, teammates.digest(team), "", __version__)
        scout._hear(String(data=msgspec.json.encode(hello).decode()))
    assert list(scout.mismatches()) == ["porter clock"] * is_fault


def test_check_runs_the_same_tests(field, mission, messages, monkeypatch, caplog):
    monkeypatch.setattr(preflight, "LISTEN_SECONDS", 3.0)
    publish, done = drivers(field.node, without(messages, "right/camera_info")), threading.Event()
    (driver := threading.Thread(target=lambda: [publish() for _ in iter(lambda: done.wait(0.3), True)])).start()
    faults = preflight.check_live(mission / "team.yaml", "scout")
    done.set()
    driver.join()
    assert "no CameraInfo on /scout/right/camera_info: nothing publishes it" in "\n".join(faults)
    assert "porter is silent" in caplog.text


def test_an_imu_bridges_a_cameras_absence_but_not_a_leap_of_the_clock():
    assert _covers(SimpleNamespace(stamps=[159.99, 160.0]), 100.0)
    assert not _covers(SimpleNamespace(stamps=[100.0, 100.01, 160.0]), 100.0)
