import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gtsam import Pose3
from helpers import ROOT, close, real_data
from msgspec import structs

from markerless_slam.core import codec
from markerless_slam.core.camera import look_at
from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, LocalPose
from markerless_slam.core.records import Loop, Place, Run
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.places.excerpt import Excerpt
from markerless_slam.places.features import Features
from markerless_slam.places.places import Places
from markerless_slam.places.reading import read_features
from markerless_slam.places.signature import Index
from markerless_slam.places.verification import verify
from markerless_slam.places.vocabulary import Vocabulary
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.team.journal import read_journal

OFFSET = from_xyz_rpy((0.2, 0, 0.25), (0, 0.12, 0))


class Robot:
    """The stage, with the journal and the log that the graph unit would keep for it."""

    def __init__(self, name, journal, run="today"):
        self.run, self.stage, self.journal = Run(name, run), Places(name), journal
        self.places, self.loops, self.asked = [], [], set()

    def see(self, frame, odom_T_body, sensors=("vision",)):
        pose = UncertainPose(odom_T_body, np.eye(6))
        local = LocalPose(frame.stamp, pose, np.zeros(6), 0.0, pose, 0.0, Pose3(), sensors)
        self._serve(self.stage.observe(frame, local))

    def hear(self, other):
        for place in other.places:
            self._serve(self.stage.recognise(other.run, place))

    def _serve(self, messages):
        for message in messages:
            if isinstance(message, Blob):
                self.journal[message.digest] = message
            elif isinstance(message, Place):
                self.places.append(message)
                self._serve(self.stage.recognise(self.run, message))
            elif isinstance(message, Loop):
                self.loops.append(message)
            else:
                self.asked.add(message.digest)
                self._serve(self.stage.close_loop(self.journal[message.digest]))


def spot(index):
    return look_at(np.array([-15.0, 4.0 * index - 20, 1.3]), np.array([-20.0, 4.0 * index - 20, 0]))


@pytest.fixture(scope="module")
def view(photograph):
    """Return a function that gives the frame at a spot, or just beside it, with any stamp."""

    @cache
    def images(index, beside):
        frame = photograph(spot(index) * OFFSET if beside else spot(index))
        return replace(frame, load_left=cache(frame.load_left), load_right=cache(frame.load_right))

    return lambda index, stamp, beside=False: replace(images(index, beside), stamp=stamp)


def test_a_revisit_closes_and_new_ground_does_not(view):
    scout = Robot("scout", {})
    for index in range(12):
        scout.see(view(index, index), spot(index))
    assert scout.loops == []
    scout.see(view(0, 20, beside=True), spot(0))
    (loop,) = scout.loops
    assert (loop.stamp, loop.other, loop.other_stamp) == (20, scout.run, 0)
    assert close(loop.body_T_other.pose, OFFSET.inverse(), 0.02, 0.005)
    assert verify(Features.of(view(1, 0)), Features.of(view(7, 0))) is None


@pytest.mark.parametrize("late", [False, True])
def test_one_robot_alone_closes_a_pair_however_late_the_records_come(view, late):
    scout, porter = Robot("scout", journal := {}), Robot("porter", journal)
    scout.see(view(0, 0), spot(0))
    porter.see(view(3, 0), spot(3))
    if not late:
        porter.hear(scout)
    porter.see(view(0, 5, beside=True), spot(0))
    if late:
        porter.hear(scout)
    scout.hear(porter)
    (loop,) = porter.loops
    assert (loop.stamp, loop.other, loop.other_stamp, scout.loops) == (5, scout.run, 0, [])
    assert close(loop.body_T_other.pose, OFFSET.inverse(), 0.02, 0.005)


@pytest.mark.parametrize("mapper", ["scout", "porter"])
def test_a_standing_robot_finds_itself_in_a_saved_map_and_then_keeps_quiet(view, mapper):
    earlier, scout = Robot(mapper, journal := {}, "yesterday"), Robot("scout", journal)
    for index in range(3):
        earlier.see(view(index, 10 + index), spot(index))  # stamps need not precede today's
    scout.hear(earlier)
    for stamp in np.arange(0, 30, 0.2):
        scout.see(view(1, stamp, beside=True), Pose3())
    assert [(loop.other, loop.other_stamp) for loop in scout.loops] == [(earlier.run, 11)] * 3
    assert (scout.loops[-1].stamp < 3, len(scout.places)) == (True, 1)


def test_a_robot_that_was_carried_back_finds_even_its_latest_keyframes(view):
    scout = Robot("scout", {})
    for index in range(3):
        scout.see(view(index, index), spot(index))
    scout.see(view(2, 3), spot(2), sensors=())
    scout.see(view(1, 4, beside=True), spot(2))
    assert [(loop.stamp, loop.other_stamp) for loop in scout.loops] == [(4, 1)]


def test_a_hand_held_rig_that_hardly_leaves_its_spot_makes_a_keyframe_as_its_view_changes():
    recording, robot = open_recording([real_data("euroc_mh01")], None), Robot("a", {})
    odometry = Odometry(ImuNoise())
    frames = [each for each in recording.streams["robot"]() if isinstance(each, StereoFrame)][:80:2]
    for frame in frames:
        robot.see(frame, odometry.track(frame)[-1].odom_T_body.pose)
    assert 2 <= len(robot.places) <= 5


def test_the_ground_is_known_from_aside_but_not_from_its_pattern_alone(photograph, view):
    known = Features.of(view(5, 0))
    aside = look_at(np.array([-15.5, 1.5, 1.3]), np.array([-19.5, -1.5, 0]))
    assert close(verify(known, turned := Features.of(photograph(aside))).pose, spot(5).between(aside), 0.03, 0.01)
    assert verify(known, structs.replace(turned, ground=None)) is None

    # Every tenth mark agrees exactly, as where a pattern repeats under different stains.
    codes = np.random.default_rng(0).integers(0, 256, known.ground.descriptors.shape, np.uint8)
    codes[::10] = known.ground.descriptors[::10]
    bare = structs.replace(known, observations=known.observations[:0], descriptors=known.descriptors[:0])
    assert verify(known, bare) is not None
    assert verify(known, structs.replace(bare, ground=structs.replace(known.ground, descriptors=codes))) is None


def test_the_places_of_a_format_1_journal_are_still_found_and_verified():
    path = ROOT / "test" / "stored" / "journal-1.db"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        blobs = dict(database.execute("SELECT digest, data FROM blobs"))
    places, index = [record.fact for record in read_journal(path)[1] if isinstance(record.fact, Place)], Index()
    for place in places:
        index.add(place.signature)
    index.add(np.zeros((3, 5), np.float32))  # from some later version
    (key,) = (key for key, place in enumerate(places) if place.features in blobs)
    features = codec.decode(blobs[places[key].features], Features)
    assert index.promising(features.words)[0] == key
    assert close(verify(features, features).pose, Pose3(), 1e-3, 1e-3)


def test_the_vocabulary_finds_noisy_words_from_before_and_after_it_grew():
    rng, vocabulary = np.random.default_rng(0), Vocabulary(match_bits=24)
    keyframes, first_size = rng.integers(0, 256, (500, 150, 16), np.uint8), vocabulary.nbytes
    for codes in keyframes:
        vocabulary.add(codes)
    assert vocabulary.nbytes > first_size
    for index in 0, 499:
        voted, weights = vocabulary.votes(keyframes[index] ^ np.packbits(rng.random((150, 128)) < 0.1, axis=1))
        assert set(voted) == {index}
        assert weights.sum() > 100


def test_loops_in_a_real_room_agree_with_motion_capture():
    recording = open_recording([real_data("euroc_v101_sparse")], None)
    truth, robot = recording.truth.tracks["robot"], Robot("robot", {})
    for index, frame in enumerate(each for each in recording.streams["robot"]() if isinstance(each, StereoFrame)):
        robot.see(frame, from_xyz_rpy((10 * index, 0, 0)))  # far apart, so each is a keyframe
    assert len(robot.loops) >= 40
    for loop in robot.loops:
        assert close(loop.body_T_other.pose, truth.at(loop.stamp).between(truth.at(loop.other_stamp)), 0.2, 0.06)


def test_a_teammate_is_asked_only_for_excerpts_and_only_within_the_budget(view, monkeypatch):
    monkeypatch.setattr("markerless_slam.places.places.MOST_EXCERPTS_SAVED", 2.0)
    scout, porter = Robot("scout", journal := {}), Robot("porter", journal)
    for index in range(4):
        scout.see(view(index, index), spot(index))
    porter.hear(scout)
    for stamp, index in enumerate([0, 1, 2, 3, 0], 10):
        porter.see(view(index, stamp, beside=True), spot(index))
    assert [loop.other_stamp for loop in porter.loops] == [0, 1, 0]  # the last costs nothing
    theirs = porter.asked - {place.features for place in porter.places}
    assert [len(journal[digest].data) < 5200 for digest in theirs] == [True, True]
    assert all(place.signature.nbytes < 1000 for place in scout.places)


def test_a_saved_maps_places_are_matched_by_their_whole_features(view):
    earlier, scout = Robot("porter", journal := {}, "yesterday"), Robot("scout", journal)
    earlier.see(view(0, 0), spot(0))
    scout.stage.close_loop(journal[earlier.places[0].features])
    scout.hear(earlier)
    scout.see(view(0, 5, beside=True), Pose3())
    assert len(scout.loops) == 1
    assert scout.asked == {earlier.places[0].features, scout.places[0].features}


@pytest.mark.parametrize("is_excerpt", [False, True])
def test_no_damage_to_features_raises(view, is_excerpt):
    rng, own = np.random.default_rng(0), Features.of(view(0, 0))
    sound = Excerpt.of(own) if is_excerpt else own
    data, refused = codec.encode(sound), 0
    damaged = [
        codec.encode(structs.replace(sound, **{name: np.zeros((3, 2), "f4")})) for name in sound.__struct_fields__
    ]
    for _ in range(40):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[rng.integers(rng.choice([140, len(data)]), size=3)] = rng.integers(256, size=3)
        damaged.append(changed.tobytes())
    for each in damaged:
        if features := read_features(each, is_excerpt):
            verify(own, features)
        refused += features is None
    assert len(sound.__struct_fields__) < refused < len(damaged)
