import time
from types import SimpleNamespace

import numpy as np
import pytest
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, LocalPose, Outlook
from markerless_slam.robot.memory import Memory
from markerless_slam.robot.replay import Robot, replay

STAMPS = [index / 5 for index in range(8)]
STILL = UncertainPose(Pose3(), np.eye(6))


def frame(stamp):
    return StereoFrame(stamp, Camera.centred(4, 4, 1.0), 0.2, Pose3(), list, list)


def replayed(markerless):
    """Return what the graph hears. It answers each pose with an outlook that names the pose's stamp."""
    heard = []

    def odometry(message):
        stamp = getattr(message, "stamp", 0)
        return [LocalPose(stamp, STILL, np.zeros(6), 0, STILL, 0, Pose3())] * isinstance(message, StereoFrame)

    def graph(message):
        heard.append(message.stamp if isinstance(message, LocalPose) else getattr(message, "data", None))
        if isinstance(message, LocalPose):
            return [Outlook(((str(message.stamp), Pose3()),))]
        return []

    units = {"odometry": SimpleNamespace(handle=odometry), "markerless": SimpleNamespace(handle=markerless)}
    robot = Robot(units, SimpleNamespace(handle=graph))
    try:
        replay({"scout": robot}, (("scout", frame(stamp)) for stamp in STAMPS), lambda: None)
    finally:
        robot.close()
    return [each for each in heard if each is not None]


@pytest.mark.parametrize("seconds", [0.0, 0.01])
def test_feedback_comes_after_a_fixed_delay_however_slow_a_unit_is(seconds):
    latest = ["none"]

    def markerless(message):
        time.sleep(seconds)
        if isinstance(message, Outlook):
            latest.append(message.odom_T_members[0][0])
        return [Blob(latest[-1].encode())] * isinstance(message, StereoFrame)

    heard = replayed(markerless)
    assert heard[::2] == STAMPS
    assert heard[1::2] == [b"none"] * 4 + [b"0.0", b"0.2", b"0.4", b"0.6"]


def test_a_fault_in_taking_feedback_is_not_lost():
    def markerless(message):
        if isinstance(message, Outlook) and message.odom_T_members[0][0] == "0.0":
            raise ValueError("broken")
        return []

    with pytest.raises(ValueError, match="broken"):
        replayed(markerless)


def test_a_second_replay_works_only_on_frames_that_are_new_to_its_robot():
    memory, worked = Memory(), []

    def work(given):
        worked.append(given.stamp)
        return len(worked)

    assert memory.around("scout", "tags", work)(frame(1.0)) == 1
    again = memory.around("scout", "tags", work)
    assert [again(frame(1.0)), again(frame(2.0)), memory.around("porter", "tags", work)(frame(1.0))] == [1, 2, 3]
