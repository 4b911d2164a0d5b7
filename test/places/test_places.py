import numpy as np
from gtsam import Pose3
from helpers import close, real_data

from markerless_slam.core.camera import look_at
from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Run
from markerless_slam.places.features import Features, verify
from markerless_slam.places.places import Places
from markerless_slam.places.vocabulary import Vocabulary
from markerless_slam.recordings.inputs import open_recording


def visit(places, frame, odom_T_body):
    pose = UncertainPose(odom_T_body, np.eye(6))
    return places.observe(frame, LocalPose(frame.stamp, pose, np.zeros(6), 0.0, pose, 0.0, Pose3()))


def loops_for(places, robot, blob, place):
    return [loop for _ in places.recognise(Run(robot, "test"), place) for loop in places.close_loop(blob)]


def spot(index):
    return look_at(np.array([-15.0, 4.0 * index - 20, 1.3]), np.array([-20.0, 4.0 * index - 20, 0]))


def test_own_and_teammates_revisits_close_and_new_ground_does_not(photograph):
    scout, porter, offset = Places("scout"), Places("porter"), from_xyz_rpy((0.2, 0, 0.25), (0, 0.12, 0))
    for index in range(12):
        assert loops_for(scout, "scout", *visit(scout, photograph(spot(index), index), spot(index))) == []
    (own,) = loops_for(scout, "scout", *visit(scout, photograph(spot(0) * offset, 20), spot(0)))
    (shared,) = loops_for(scout, "porter", *visit(porter, photograph(spot(5) * offset, 30), Pose3()))
    assert (own.stamp, own.other_stamp, shared.stamp, shared.other.robot) == (0, 20, 5, "porter")
    assert all(close(loop.body_T_other.pose, offset, 0.02, 0.005) for loop in (own, shared))
    assert verify(Features.of(photograph(spot(1))), Features.of(photograph(spot(7)))) is None


def test_the_vocabulary_grows_only_by_what_is_new():
    rng, vocabulary = np.random.default_rng(0), Vocabulary()
    keyframes = rng.integers(0, 256, (20, 100, 16), np.uint8)
    for codes in [*keyframes, keyframes[3]]:
        vocabulary.add(codes)
    assert len(vocabulary) == 2000
    noisy = keyframes[7] ^ np.packbits(rng.random((100, 128)) < 0.08, axis=1)
    assert list(vocabulary.votes(noisy)) == [7]


def test_loops_in_a_real_room_agree_with_motion_capture():
    recording = open_recording([real_data("euroc_v101_sparse")], None)
    truth, places, loops = recording.truth.tracks["robot"], Places("robot"), []
    for index, frame in enumerate(each for each in recording.streams["robot"]() if isinstance(each, StereoFrame)):
        if keyframe := visit(places, frame, from_xyz_rpy((10 * index, 0, 0))):  # far apart, so each is a keyframe
            loops += loops_for(places, "robot", *keyframe)
    assert len(loops) >= 15
    for loop in loops:
        assert close(loop.body_T_other.pose, truth.at(loop.stamp).between(truth.at(loop.other_stamp)), 0.2, 0.06)
