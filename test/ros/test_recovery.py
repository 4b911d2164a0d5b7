"""What the nodes keep through a jump in time, a crash and a respawn. No images are needed."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, steps_along
from msgspec.structs import replace
from ros_helpers import rclpy

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy
from markerless_slam.core.messages import End, LocalPose, Tick
from markerless_slam.core.records import Place, Record, Run, Step
from markerless_slam.core.team_file import Member
from markerless_slam.recordings.transforms import TransformTree, stamp_of
from markerless_slam.robot.placing import AT_START
from markerless_slam.team.journal import read_journal

# isort: split
from rclpy.executors import SingleThreadedExecutor
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from markerless_slam.core import codec
from markerless_slam.ros import camera_node, conversion, handover
from markerless_slam.ros.broadcaster import Broadcaster
from markerless_slam.ros.frames import Chassis, Frames
from markerless_slam.ros.letters import LATCHED, Lead, Letter, Post
from markerless_slam.ros.processes import NICENESS, give_way
from markerless_slam.ros.saving import SaveService
from markerless_slam.ros.serve import make_node
from markerless_slam.ros.session import SESSION_FILE
from markerless_slam.ros.settings import Settings

STEPS = steps_along([from_xyz_rpy((x, 0, 0)) for x in range(3)])
LATER = [replace(step, stamp=step.stamp + 100, start=step.start + 100) for step in STEPS]


@pytest.fixture
def team(tmp_path):
    (path := tmp_path / "team.yaml").write_text("{types: {rover: }, members: {scout: {type: rover}}}")
    return path


@pytest.fixture
def post_of(field):
    """Return a function that gives the post of one of scout's nodes, for the test to play that node."""
    nodes = []

    def post(name, receiver):
        nodes.append(rclpy.create_node(name, namespace="scout"))
        return Post(nodes[-1], [receiver])

    yield post
    for node in nodes:
        node.destroy_node()


def test_a_new_epoch_waits_for_the_last_letters_of_the_old_one(monkeypatch):
    monkeypatch.setattr(handover, "HANDOVER_SECONDS", 600.0)
    epochs, (old, new) = handover.Handover(0), (Letter(5, STEPS[0]), Letter(7, LATER[0]))
    assert [each.epoch for each in epochs.current([old, new, old])] == [5, 5]
    assert epochs.advance() is None
    monkeypatch.setattr(handover, "HANDOVER_SECONDS", 0.0)
    stamp, letters = epochs.advance()
    assert (stamp, [each.epoch for each in letters], epochs.current([old])) == (100, [7], [])


def test_a_stop_just_after_a_jump_keeps_the_new_run(field, team, post_of, tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "HANDOVER_SECONDS", 600.0)
    with field.serving("scout", ["graph"], team=team, out=tmp_path / "out"):
        post = post_of("odometry", "graph")
        for epoch, messages in (1, STEPS), (2, [*LATER, End()]):
            for message in messages:
                post.send(epoch, message, ["graph"])
    steps = [each for each in read_journal(tmp_path / "out/scout/journal.db")[1] if isinstance(each.fact, Step)]
    assert ([each.fact.stamp for each in steps], len({each.run for each in steps})) == ([0, 1, 2, 100, 101, 102], 2)
    assert not (tmp_path / "out/scout" / SESSION_FILE).exists()


def test_a_failed_process_leaves_what_its_respawn_needs(field, team, tmp_path, monkeypatch):
    monkeypatch.setattr(camera_node.FollowerNode, "work", lambda *_: 1 / 0)
    monkeypatch.setattr("markerless_slam.ros.graph_node.LAST_WORDS_SECONDS", 0.0)
    with pytest.raises(ZeroDivisionError), field.serving("scout", ["graph", "tags"], team=team, out=tmp_path / "out"):
        pass
    assert (tmp_path / "out/scout" / SESSION_FILE).exists()


def test_a_save_that_fails_is_answered_and_ends_nothing(field):
    def save():
        raise InputError("out: No space left on device")

    node = rclpy.create_node("graph", namespace="scout")
    service, client = SaveService(node), field.node.create_client(Trigger, "/scout/save")
    field.wait_until(client.service_is_ready)
    answer, executor = client.call_async(Trigger.Request()), SingleThreadedExecutor()
    executor.add_node(node)
    threading.Thread(target=executor.spin, daemon=True).start()
    field.wait_until(lambda: service.serve(save) or answer.done())
    executor.shutdown()
    node.destroy_node()
    assert (answer.result().success, answer.result().message) == (False, "out: No space left on device")


def test_a_place_from_an_earlier_epoch_still_reaches_its_stage(field, team, post_of):
    places = make_node("places", namespace="scout", parameter_overrides=[rclpy.Parameter("team", value=str(team))])
    lead = conversion.byte_array(codec.encode(Lead(2, Frames.of(places.settings))))
    field.node.create_publisher(UInt8MultiArray, "/scout/odometry/lead", LATCHED).publish(lead)
    field.wait_until(lambda: places.collect() or places.epoch == 2)
    post, record = post_of("graph", "places"), Record(Run("porter", "a"), 0, Place(0.0, np.zeros((0, 17), "u1"), b""))

    def has_queued():
        for epoch, message in (1, Tick()), (1, record), (2, End()):
            post.send(epoch, message, ["places"])
        places.collect()
        return len(places.queue) > 3

    field.wait_until(has_queued)
    assert [type(each) for each in places.queue if not isinstance(each, End)] == [Record]
    places.destroy_node()


def test_a_stage_says_when_it_is_compiling(field, team, monkeypatch):
    tags = make_node("tags", namespace="scout", parameter_overrides=[rclpy.Parameter("team", value=str(team))])
    said = []
    monkeypatch.setattr(camera_node, "COMPILING_SECONDS", -1.0)
    monkeypatch.setattr(camera_node, "rehearse", lambda *_: said.extend(tags.faults()))
    tags.rehearse()
    assert (said, tags.faults()) == (["compiling"], {})
    tags.destroy_node()


def broadcast(field, broadcaster):
    """Return the tree of what it sends now."""
    (heard := field.heard["/tf"] if "/tf" in field.heard else field.listen("/tf", TFMessage)).clear()
    tree, earliest = TransformTree(), time.time() + Settings.tf_tolerance
    field.wait_until(lambda: broadcaster.broadcast() or (heard and stamp_of(heard[-1].transforms[0]) > earliest))
    tree.add(heard[-1], static=True)
    return tree


def test_the_team_frame_as_map_frame_holds_while_a_new_run_is_not_yet_tied(field):
    settings, team_T_map = Settings(robot="scout", map_frame="map", team_frame="map"), from_xyz_rpy((3, 4, 0))
    broadcaster = Broadcaster(field.node, settings, Chassis(settings, Member("rover")))
    for placement in replace(AT_START, team_T_map=team_T_map), AT_START:
        broadcaster.placement = placement
        assert close(broadcast(field, broadcaster).lookup("map", "scout/odom", 0.0), team_T_map, 1e-9, 1e-9)


def test_a_respawned_odometry_finds_another_nodes_odom_frame_before_it_ties_the_map_to_it(field):
    settings, now, theirs = Settings(robot="scout"), time.time(), from_xyz_rpy((3, 4, 0), (0, 0, 1))
    broadcaster = Broadcaster(field.node, settings, Chassis(settings, Member("rover")))
    broadcaster.is_resumed, broadcaster.placement = True, replace(AT_START, team_T_map=Pose3())
    broadcaster.hear(TFMessage(transforms=[conversion.transform(now + 1, "wheels", "scout/base_link", theirs)]))
    assert not broadcast(field, broadcaster).connects("scout/map", "wheels")
    still = UncertainPose(Pose3(), np.eye(6))
    broadcaster.follow(LocalPose(now, still, np.zeros(6), now, still, now, Pose3()), conversion.time(0), None)
    assert close(broadcast(field, broadcaster).lookup("wheels", "scout/map", 0.0), theirs, 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("names", "yields"), [(["tags", "places"], True), (["graph"], False), (["tags", "graph"], False)]
)
def test_only_optional_stages_give_way(names, yields):
    before = os.getpriority(os.PRIO_PROCESS, 0)
    with ThreadPoolExecutor(1) as thread:
        after = thread.submit(lambda: give_way(names) or os.getpriority(os.PRIO_PROCESS, threading.get_native_id()))
    assert after.result() == (max(before, NICENESS) if yields else before)
