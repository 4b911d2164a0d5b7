"""A teammate's faulty records must never stop a robot's back end."""

import numpy as np
import pytest
from gtsam import Pose3
from helpers import steps_along
from msgspec import Raw
from msgspec.structs import replace

from markerless_slam.core import codec
from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.messages import Packet
from markerless_slam.core.records import Blind, Loop, Place, Run, Sighting, Submap, Verdict, Veto, Void
from markerless_slam.core.team_file import Team
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal, read_journal
from markerless_slam.team.wire import Channel, Records

TEAM, OWN, OTHER = Team.of_robots(["a", "b"]), Run("a", "test"), Run("b", "test")
STEPS = steps_along([from_xyz_rpy((index, 0, 0)) for index in range(4)])
AHEAD = UncertainPose(from_xyz_rpy((0, 2, 0)), isotropic(0.01, 0.02))
SIGHTING = Sighting(1.5, "tag", "robot", "a", AHEAD)


def packet(sequence, fact):
    return Channel(TEAM.name).pack(Records([(OTHER, [(sequence, Raw(codec.encode(fact)))])])).data


def listener(path=None):
    back_end = BackEnd(TEAM, OWN, Journal(path, TEAM))
    for step in STEPS:
        back_end.handle(step)
    return back_end


@pytest.mark.parametrize(
    ("fact", "cause"),
    [
        (replace(STEPS[2], stamp=np.nan), "stamp"),
        (replace(STEPS[2], start=3.0), "ends before"),
        (replace(STEPS[2], up=np.zeros(3)), "unit vector"),
        (replace(STEPS[2], tilt_sigma=np.inf), "tilt_sigma"),
        (replace(STEPS[2], path=np.zeros((2, 8), "f4")), "quaternion"),
        (replace(STEPS[2], path=np.zeros((40_000, 8), "f4")), "too large"),
        (replace(STEPS[2], motion=UncertainPose(Pose3(), np.eye(3))), "6x6"),
        (replace(SIGHTING, body_T_target=UncertainPose(Pose3(), np.ones((6, 6)))), "positive definite"),
        (replace(SIGHTING, body_T_target=UncertainPose(Pose3(), np.eye(6) + np.eye(6, k=1) / 9)), "symmetric"),
        (replace(SIGHTING, body_T_target=UncertainPose(Pose3(), np.full((6, 6), np.nan))), "not finite"),
        (Submap(1.0, bytes(16), np.zeros(2), 3.0), "extent"),
        (Place(1.0, np.zeros(5), bytes(16)), "signature"),
    ],
)
def test_a_bad_record_is_reported_and_its_run_goes_on(fact, cause, tmp_path, caplog):
    back_end = listener(tmp_path / "journal.db")
    for sequence, each in enumerate([*STEPS[:2], fact, *STEPS[2:]]):
        back_end.handle(Packet(packet(sequence, each)))
    assert np.allclose(back_end.graph.trajectory("b").positions[:, 0], range(4))
    (void,) = (record.fact for record in read_journal(tmp_path / "journal.db")[1] if isinstance(record.fact, Void))
    assert cause in void.cause
    assert cause in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_no_damage_to_a_packet_raises(seed):
    rng, digest = np.random.default_rng(seed), bytes(16)
    facts = [
        *STEPS[:3],
        SIGHTING,
        Verdict(1.5, 3, True, "a"),
        Loop(2.0, "place", OWN, 2.0, AHEAD),
        Verdict(2.0, 5, True),
        Submap(0.0, digest, np.zeros(3), 2.0),
        Place(1.0, np.zeros((2, 17), np.uint8), digest),
        Blind(2.0, 1.0),
        Veto(3.0, OTHER, 5),
        STEPS[3],
    ]
    packets, dropped = [packet(*entry) for entry in enumerate(facts)], 0
    for _ in range(60):
        back_end = listener()
        for data in packets:
            damaged = np.frombuffer(data, np.uint8).copy()
            damaged[rng.integers(len(data), size=rng.integers(3))] = rng.integers(256)
            back_end.handle(Packet(damaged.tobytes()))
            back_end.handle(Packet(data))
        back_end.graph.converge()
        assert np.isfinite(back_end.graph.trajectory("a").rows).all()
        dropped += sum(back_end.dropped.values())
    assert dropped > 100
