"""Playing bags to live nodes."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import numpy as np
import pytest
from bag_maker import writing
from gtsam import Pose3
from ros_helpers import PATIENCE

from markerless_slam.core import codec
from markerless_slam.core.camera import Camera
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.transforms import frame_of, stamp_of

# isort: split
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image
from std_msgs.msg import UInt8MultiArray

from markerless_slam.ros import conversion, player
from markerless_slam.ros.frames import Frames
from markerless_slam.ros.letters import LATCHED, Lead
from markerless_slam.ros.settings import Settings

LEFT = "/scout/left/image_raw"


@pytest.mark.parametrize(("container", "name"), [("bag", "scout.bag"), ("db3", "scout"), ("mcap-lz4", "scout.mcap")])
def test_a_bags_messages_reach_rclpy_as_they_were_recorded(container, name, tmp_path):
    camera = Camera.centred(4, 2, 100.0)
    with writing(tmp_path / "scout", container) as bag:
        bag.image(LEFT, 1.5, np.arange(8, dtype=np.uint8).reshape(2, 4))
        bag.info("/scout/left/camera_info", 2.5, camera, 0.0)
        bag.tf("/tf", 3.5, "base_link", "eye", Pose3())
    with ExitStack() as stack:
        bags = player.Bags([tmp_path / name], Team.of_robots(["scout"]), stack)
        image, info, tf = (deserialize_message(entry.data, bags.kinds[entry.topic]) for entry in bags)
    assert (stamp_of(image), frame_of(image), bytes(image.data)) == (1.5, "eye", bytes(range(8)))
    assert info.k.tolist() == camera.matrix.ravel().tolist()
    assert (stamp_of(tf.transforms[0]), tf.transforms[0].child_frame_id) == (3.5, "eye")


def test_playing_waits_until_every_stage_reads_images(field, monkeypatch):
    monkeypatch.setattr(player, "SETTLE_SECONDS", 0.0)
    lead = conversion.byte_array(codec.encode(Lead(1, Frames.of(Settings(robot="scout")))))
    field.node.create_publisher(UInt8MultiArray, "/scout/odometry/lead", LATCHED).publish(lead)
    for _ in range(2):
        field.node.create_publisher(UInt8MultiArray, "/scout/graph/inbox", 1)
    field.listen(LEFT, Image)
    with ThreadPoolExecutor(1) as thread:
        ready = thread.submit(player.Player(field.node, {LEFT: Image}).wait_for, {"scout": [LEFT]})
        was_early = bool(wait([ready], 0.5).done)
        field.listen(LEFT, Image)
        ready.result(PATIENCE)
    assert not was_early
