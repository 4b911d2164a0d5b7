"""Simulated records of a few rovers: in any order, with false loops, and too many to keep in iSAM2."""

import gtsam
import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, random_pose, records_of, steps_along
from msgspec.structs import replace

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.messages import Packet, Tick
from markerless_slam.core.records import Loop, Record, Run, Sighting, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.graph import solver, team_graph
from markerless_slam.graph.offline import solve, with_verdicts
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.sim.records import Fleet
from markerless_slam.team.journal import Journal

FLEET = Fleet.of(robots=3, hours=0.2, seed=0)


@pytest.fixture(scope="module")
def records():
    return list(FLEET.records())


def positions(graph):
    return np.array([graph.trajectory(robot).positions for robot in FLEET.team.robots])


@pytest.fixture(scope="module")
def whole(records):
    return solve(FLEET.team, records, judged=True, steps_per_update=20)[0]


def test_the_map_is_near_the_truth(whole):
    assert np.abs(positions(whole)[..., :2] - FLEET.tracks[..., :2]).max() < 0.5


@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_any_order_gives_the_same_map_once_the_radio_is_idle(records, whole, order):
    graph, rng = TeamGraph(FLEET.team), np.random.default_rng(0)
    for count, index in enumerate(rng.permutation(len(records)) if order == "shuffled" else range(len(records))[::-1]):
        graph.add(records[index])
        if count % 40 == 0:
            graph.tick()
    for _ in range(5):
        graph.tick()
    assert positions(graph) == pytest.approx(positions(whole), abs=0.002)


def test_an_earlier_verdict_that_comes_late_supersedes_nothing(records):
    graph, seen = TeamGraph(FLEET.team), next(each for each in records if isinstance(each.fact, Sighting))
    for sequence, accepted in (901, False), (900, True):
        graph.add(Record(seen.run, sequence, Verdict(0.0, seen.sequence, accepted, "lander")))
    graph.add(seen)
    assert not graph.is_accepted((seen.run, seen.sequence))


def test_a_large_graph_is_frozen_behind_and_converges_to_the_same_map(records, whole, monkeypatch):
    for name, value in {"WHOLE_NODES": 90, "WINDOW_NODES": 30, "DIRECT_NODES": 0, "DIRECT_LINKS": 0}.items():
        monkeypatch.setattr(solver, name, value)
    graph, online = solve(FLEET.team, records, judged=True)
    assert not graph.solver.is_whole
    assert np.abs(online["rover0"].positions[:, :2] - FLEET.tracks[0, 1:, :2]).max() < 0.7
    assert positions(graph) == pytest.approx(positions(whole), abs=0.002)
    bound, exact = (each.solver.relative(100, 400).covariance.diagonal() for each in (graph, whole))
    assert np.all(bound > 0.9 * exact)
    assert np.all(bound[2:5] < 30 * exact[2:5])

    monkeypatch.setattr(team_graph, "WHOLE_NODES", 90)
    monkeypatch.setattr(team_graph, "CHUNK_NODES", 50)
    assert positions(solve(FLEET.team, records[::-1], judged=True)[0]) == pytest.approx(positions(whole), abs=0.002)


def test_a_large_graph_rebuilds_once_for_a_landmark_whose_rotation_comes_late(monkeypatch):
    monkeypatch.setattr(team_graph, "WHOLE_NODES", 5)
    facts = steps_along([from_xyz_rpy((knot, 0, 0)) for knot in range(12)])
    for stamp, radians in (2.0, UNKNOWN_SIGMA), (5.0, 0.01):
        seen = UncertainPose(from_xyz_rpy((9 - stamp, 1, 0)), isotropic(radians, 0.01))
        facts += [Sighting(stamp, "tag", "", "tag-7", seen, radians < 1), Verdict(stamp, len(facts), True, "tag-7")]
    graph, _ = solve(Team.of_robots(["a"]), records_of("a", facts), judged=True)
    assert (len(graph.used), graph.unoriented) == (2, set())


@pytest.mark.parametrize("seed", range(10))
def test_positions_join_two_maps_in_whatever_order_they_come(seed):
    track, facts = [from_xyz_rpy((5 + 0.4 * min(knot, 3), 3, 0)) for knot in range(30)], steps_along([Pose3()] * 30)
    for knot in range(25):
        seen = UncertainPose(track[knot], isotropic(UNKNOWN_SIGMA, 0.02))
        facts += [Sighting(float(knot), "tag", "robot", "b", seen, False), Verdict(0.0, len(facts), True, "b")]
    records = records_of("b", steps_along(track)) + records_of("a", facts)
    shuffled = [records[index] for index in np.random.default_rng(seed).permutation(len(records))]
    graph, _ = solve(Team.of_robots(["b", "a"]), shuffled, judged=True)
    assert graph.trajectory("b").positions[0] == pytest.approx((5, 3, 0), abs=0.01)


def test_the_graph_carries_on_when_isam_throws(records, whole, monkeypatch):
    class Brittle(gtsam.ISAM2):
        def update(self, factors, values):
            super().update(factors, values)
            if self.getLinearizationPoint().size() % 7 == 0:
                thrown.append(True)
                raise RuntimeError("indeterminant linear system")

    thrown = []
    monkeypatch.setattr(gtsam, "ISAM2", Brittle)
    graph, _ = solve(FLEET.team, records, judged=True, steps_per_update=10)
    assert len(thrown) > 2
    assert positions(graph) == pytest.approx(positions(whole), abs=0.002)


@pytest.mark.parametrize("looseness", [0.1, 1, 100])
def test_half_of_the_loops_may_be_false_whatever_the_stated_covariances(looseness):
    """Two robots drive the same spiral, and share no frame. False loops come alone, and in fives that agree."""
    rng, knots, sigmas = np.random.default_rng(1), 150, np.array([0.002, 0.02])
    twist, stated = np.array([0, 0, 2 * np.pi / 50, 1, 0, 0.02]), isotropic(*looseness * sigmas)
    truth, runs = [Pose3.Expmap(knot * twist) for knot in range(knots)], [Run(name, "test") for name in "ab"]

    def measured(pose):
        return UncertainPose(pose * random_pose(rng, *sigmas), stated)

    def loop(knot, other, mistake):
        return Loop(float(knot), "file", runs[0], float(other), measured(truth[knot].between(mistake * truth[other])))

    loops = [loop(knot, other, Pose3()) for knot in range(knots) for other in (knot, knot - 50) if other >= 0]
    count = len(loops)
    while len(loops) < 2 * count:
        knot, mistake = rng.integers(knots - 8), from_xyz_rpy(rng.choice([-1, 1], 3) * rng.uniform(0.7, 3, 3))
        other = rng.choice([knot + 2, rng.integers(knots - 8)])
        loops += [loop(knot + ahead, other + ahead, mistake) for ahead in range(rng.choice([1, 5]))]
    steps = [replace(step, motion=measured(step.motion.pose), tilt_sigma=None) for step in steps_along(truth) * 2]
    facts = [(runs[index // knots], step) for index, step in enumerate(steps)] + [(runs[1], each) for each in loops]
    judged = with_verdicts(Team.of_robots(["a", "b"]), [Record(run, at, fact) for at, (run, fact) in enumerate(facts)])
    accepted = [record.fact.accepted for record in judged if isinstance(record.fact, Verdict)]
    assert accepted == [True] * count + [False] * (len(loops) - count)


def test_a_fast_targets_sighting_allows_for_the_clocks_and_its_cameras_pointing():
    team, poses = Team.of_robots(["a", "b"]), [from_xyz_rpy((10 * stamp, 5, 0), (0, 0, 0)) for stamp in range(3)]
    graph = TeamGraph(replace(team, clock_sigma=0.05))
    for robot, track in ("a", [Pose3()] * 3), ("b", poses):
        for index, step in enumerate(steps_along(track)):
            graph.add(Record(Run(robot, "test"), index, step))
    graph.add(
        Record(Run("a", "test"), 3, Sighting(1.0, "tag", "robot", "b", UncertainPose(poses[1], np.zeros((6, 6)))))
    )
    covariance = graph.link((Run("a", "test"), 3), "b").observer_T_target.covariance
    assert np.sqrt(covariance.diagonal()) == pytest.approx([*[np.radians(0.1)] * 3, 0.5, 0, 0], abs=1e-5)


def test_a_merge_that_moves_the_frame_is_announced_by_the_robot_that_it_moves(caplog):
    team, b_in_a = Team.of_robots(["a", "b"]), from_xyz_rpy((3, 4, 0), (0, 0, 1))
    ends = {name: BackEnd(team, Run(name, "test"), Journal(None, team)) for name in "ab"}

    def give(name, message):
        for packet in ends[name].handle(message):
            if isinstance(packet, Packet):
                give("ab".replace(name, ""), packet)

    for name, message in ((name, each) for each in (*steps_along([Pose3()] * 3), Tick()) for name in "ab"):
        give(name, message)
    give("a", Sighting(1.0, "tag", "robot", "b", UncertainPose(b_in_a, isotropic(0.01, 0.01))))
    assert ends["a"].graph.frame_changes == []
    assert "b's team frame moved from the start of b at 0 s to the start of a at 0 s" in caplog.text
    assert close(ends["b"].graph.trajectory("b").at(2), b_in_a, 1e-3, 1e-3)
