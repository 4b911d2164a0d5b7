"""A rover drives a circle, is carried back to its start at CARRIED, and drives the circle again."""

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, steps_along
from msgspec.structs import replace

from markerless_slam.core.geometry import UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Blind, Loop, Run, Sighting, Veto
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.core.team_file import Team
from markerless_slam.graph.offline import solve
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal, read_journal

TEAM, RUN = Team.of_robots(["a"]), Run("a", "test")
CARRIED, KNOTS = 20, 36
SEEN = isotropic(0.003, 0.01)
ELSEWHERE = from_xyz_rpy((7, -4, 0), (0, 0, 1.0))


def truth(stamp, stride=1.0):
    return Pose3.Expmap((stamp if stamp < CARRIED else stamp - CARRIED) * np.array([0, 0, 0.15, stride, 0, 0]))


def loop(stamp, error=None, other=None, stride=1.0):
    other = stamp - CARRIED + 1.0 if other is None else other
    seen = truth(stamp, stride).between(truth(other, stride)) * (error or Pose3())
    return Loop(float(stamp), "place", RUN, other, UncertainPose(seen, SEEN))


def drive(measurements, told=None, blind=(19, 20, 24), stride=1.0, path=None):
    """Return the back end and its online poses. Odometry says `told` of the carrying, by default that it stood.

    Vision drops out at the `blind` stamps: by default also at 24, which is not where the fault lies.
    """
    steps, rng = steps_along([truth(stamp, stride) for stamp in range(KNOTS)]), np.random.default_rng(0)
    noise = [Pose3.Expmap(rng.normal(0, 1, 6) * np.repeat([0.0003, 0.003], 3)) for _ in steps]
    steps = [
        replace(step, motion=replace(step.motion, pose=step.motion.pose * error))
        for step, error in zip(steps, noise, strict=True)
    ]
    steps[CARRIED] = replace(steps[CARRIED], motion=told or UncertainPose(Pose3(), isotropic(0.001, 0.001)))
    back_end, still = BackEnd(TEAM, RUN, Journal(path, TEAM)), UncertainPose(Pose3(), isotropic(1e-4, 1e-4))
    for step in steps:
        for fact in step, *(each for each in measurements if each.stamp == step.stamp):
            back_end.handle(fact)
        sensors = () if step.stamp in blind else ("vision",)
        back_end.handle(LocalPose(step.stamp, still, np.zeros(6), step.stamp, still, 0.0, Pose3(), sensors))
    return back_end, dict(back_end.history.online)


def is_true(graph, stride=1.0):
    graph.converge()
    track = graph.trajectory("a")
    return all(close(track.at(stamp), truth(stamp, stride), 0.06 * stride, 0.01) for stamp in range(KNOTS))


@pytest.mark.parametrize(("stride", "sigma"), [(1.0, 10.0), (30.0, 100.0)])
def test_one_loop_crosses_a_step_that_odometry_knows_to_be_a_guess(stride, sigma):
    guess = UncertainPose(Pose3(), isotropic(1.5, sigma))
    back_end, online = drive([loop(25, stride=stride)], guess, stride=stride)
    assert not close(online[24], truth(24, stride), 10 * stride, 2.0)
    assert close(online[25], truth(25, stride), 0.06 * stride, 0.01)
    assert is_true(back_end.graph, stride)


def test_three_loops_cut_the_blind_step_and_the_journal_gives_the_same_map(tmp_path):
    back_end, online = drive([loop(25), loop(26, ELSEWHERE), loop(27), loop(28)], path=tmp_path / "journal.db")
    assert not close(online[27], truth(27), 5.0, 1.0)
    assert close(online[28], truth(28), 0.06, 0.01)
    assert is_true(back_end.graph)
    again, _ = solve(*read_journal(tmp_path / "journal.db"), judged=True)
    assert again.trajectory("a").rows == pytest.approx(back_end.graph.trajectory("a").rows, abs=1e-3)


def test_after_a_long_blind_spell_two_loops_do():
    back_end, online = drive([loop(22), loop(23)], blind=(17, 18, 19, 20))
    assert not close(online[22], truth(22), 5.0, 1.0)
    assert is_true(back_end.graph)


def test_without_a_blind_spell_it_takes_twelve():
    _, online = drive([loop(stamp) for stamp in range(23, 36)], blind=())
    assert not close(online[33], truth(33), 5.0, 1.0)
    assert close(online[34], truth(34), 0.06, 0.01)


def test_a_look_alike_stretch_and_a_dropped_frame_cut_nothing():
    told = UncertainPose(truth(CARRIED - 1).between(truth(CARRIED)), isotropic(0.001, 0.01))
    far = from_xyz_rpy((40, 0, 0))
    seen = {stamp: truth(stamp).between(far * truth(stamp - 19)) for stamp in range(23, 30)}
    loops = [Loop(float(stamp), "place", RUN, stamp - 19.0, UncertainPose(pose, SEEN)) for stamp, pose in seen.items()]
    assert is_true(drive(loops, told, blind=(21,))[0].graph)


def test_true_loops_throw_out_the_false_one_that_came_first():
    guess = UncertainPose(Pose3(), isotropic(1.5, 10.0))
    back_end, online = drive([loop(25, ELSEWHERE), *map(loop, range(26, 30))], guess)
    assert not close(online[27], truth(27), 2.0, 0.5)
    assert is_true(back_end.graph)


def twin(stamp):
    """A second tag with the id of the one at the origin."""
    seen = UncertainPose(truth(stamp).between(ELSEWHERE if stamp > 2 else Pose3()), SEEN)
    return Sighting(float(stamp), "tag", LOOSE_TAG, "tag-1", seen)


FALSE = {
    "one loop": [loop(26, ELSEWHERE)],
    "one keyframe again and again": [loop(stamp, ELSEWHERE, other=3.0) for stamp in range(23, 30)],
    "loops that disagree": [loop(stamp, from_xyz_rpy((stamp - 20, 2, 0))) for stamp in range(23, 30)],
    "a tag's twin": [twin(stamp) for stamp in (0, *range(21, 30))],
}


@pytest.mark.parametrize("name", FALSE)
def test_false_measurements_cut_nothing(name, tmp_path):
    told = UncertainPose(truth(CARRIED - 1).between(truth(CARRIED)), isotropic(0.001, 0.01))
    back_end, _ = drive(FALSE[name], told, blind=(17, 18, 19, 20, 24), path=tmp_path / "journal.db")
    assert is_true(back_end.graph)
    assert not any(isinstance(record.fact, Veto) for record in read_journal(tmp_path / "journal.db")[1])


def test_a_teammate_that_sees_the_carried_robots_tags_cuts_its_track_for_both():
    team, parked = Team.of_robots(["a", "b"]), from_xyz_rpy((2, 6, 0), (0, 0, -1.0))
    steps = steps_along([truth(stamp) for stamp in range(KNOTS)])
    steps[CARRIED] = replace(steps[CARRIED], motion=UncertainPose(Pose3(), isotropic(0.001, 0.001)))
    seen = [
        Sighting(stamp, "tag", "robot", "a", UncertainPose(parked.between(truth(stamp)), SEEN))
        for stamp in (2.5, 4.5, 20.2, 24.5, 26.5)
    ]
    ends = {name: BackEnd(team, Run(name, "test"), Journal(None, team)) for name in "ab"}
    facts = [("a", fact) for fact in (*steps, Blind(20.0, 18.0))] + [
        ("b", f) for f in (*steps_along([parked] * KNOTS), *seen)
    ]

    def give(name, message):
        for packet in ends[name].handle(message):
            give("ab".replace(name, ""), packet)

    for name, fact in sorted(facts, key=lambda entry: entry[1].stamp):
        give(name, fact)
    assert all(is_true(end.graph) for end in ends.values())
