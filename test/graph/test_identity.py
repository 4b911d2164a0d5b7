"""Robots that look alike, and have never been tied to each other."""

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, records_of, steps_along

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.records import Loop, Record, Run, Sighting, Veto
from markerless_slam.core.team_file import Team
from markerless_slam.graph.judge import Judge
from markerless_slam.graph.offline import settle, solve
from markerless_slam.graph.team_graph import TeamGraph

KNOTS = 14
# x, y and heading at the start; then turn and distance a second
DRIVES = {
    "a": (0, 0, 0.3, 0.05, 0.5),
    "b": (8, 5, -2, 0.2, 0.8),
    "c": (-6, 9, 1.5, -0.15, 0.7),
    "stranger": (3, -9, 1, 0.3, 0.6),
    "straight": (5, 5, 0, 0, 0.8),
    "straight_too": (-4, 7, 2, 0, 0.8),
    "twin_of_b": (-9, -4, 0.5, 0.2, 0.8),
}


def truth(robot, stamp):
    x, y, heading, turn, speed = DRIVES[robot]
    return from_xyz_rpy((x, y, 0), (0, 0, heading)) * Pose3.Expmap(stamp * np.array([0, 0, turn, speed, 0, 0]))


def glimpses(robot, oriented=True, named=None, stamps=range(1, 13)):
    rng = np.random.default_rng(0)
    for stamp in np.array(stamps) + 0.3:
        seen = truth("a", stamp).between(truth(robot, stamp)) * Pose3.Expmap(rng.normal(0, 0.01, 6))
        pose, radians = (seen, 0.02) if oriented else (from_xyz_rpy(seen.translation()), UNKNOWN_SIGMA)
        yield Sighting(stamp, "markerless", "robot", named, UncertainPose(pose, isotropic(radians, 0.03)), oriented)


def run(members, *facts):
    records = []
    for robot in members:
        own = [*steps_along([truth(robot, stamp) for stamp in range(KNOTS)]), *facts * (robot == "a")]
        records += records_of(robot, sorted(own, key=lambda fact: fact.stamp))
    return solve(Team.of_robots(list(members)), sorted(records, key=lambda record: record.fact.stamp), False)


def taken_for(graph):
    return [graph.verdicts[key].target for key in graph.measurements if graph.is_accepted(key)]


def is_true(graph, robot):
    return close(graph.trajectory(robot).at(KNOTS - 1), truth("a", 0).between(truth(robot, KNOTS - 1)), 0.1, 0.03)


@pytest.mark.parametrize("oriented", [True, False])
def test_two_robots_merge_on_a_teammates_motion_while_a_stranger_drives_by(oriented):
    graph, _ = run("abc", *glimpses("b", oriented), *glimpses("stranger", oriented))
    assert taken_for(graph) == ["b"] * 12
    assert is_true(graph, "b")


@pytest.mark.parametrize(
    ("members", "seen"),
    [("ab", "stranger"), (["a", "straight"], "straight_too"), (["a", "b", "twin_of_b"], "b")],
    ids=["a stranger", "a stranger that drives straight, as the member does", "two members that move alike"],
)
def test_nobody_is_named_unless_one_members_motion_stands_out(members, seen):
    assert taken_for(run(members, *glimpses(seen))[0]) == []


def test_a_member_that_is_tied_by_a_tag_is_known_by_its_place_though_another_is_not_tied():
    graph, _ = run("abc", *glimpses("b", named="b", stamps=[0]), *glimpses("b", stamps=[4]))
    assert taken_for(graph) == ["b", "b"]


def test_a_stranger_where_no_member_can_be_is_refused_with_a_reason():
    graph, _ = run("ab", *glimpses("b", named="b", stamps=[0]), *glimpses("stranger", stamps=[4]))
    assert [verdict.reason for verdict in graph.verdicts.values()] == ["", "no member of its type can be there"]


def test_sightings_from_a_radio_outage_join_the_maps_once_the_teammates_track_comes():
    own, other = (steps_along([truth(robot, stamp) for stamp in range(40)]) for robot in "ab")
    records = records_of("a", sorted([*own, *glimpses("b")], key=lambda fact: fact.stamp)) + records_of("b", other)
    assert taken_for(solve(Team.of_robots(["a", "b"]), records, False)[0]) == ["b"] * 12


def test_a_refused_stranger_is_not_named_just_because_a_veto_widens_the_prediction():
    graph = TeamGraph(Team.of_robots(["a", "b"]))
    judge, spots = Judge(graph), [(1.0, "b", 0, 1.0), (2.0, "b", 0, 0.02), (3.0, None, 8, 0.02)]
    seen = [
        Sighting(stamp, "tag", "robot", name, UncertainPose(from_xyz_rpy((5, y, 0)), isotropic(0.05, metres)))
        for stamp, name, y, metres in spots
    ]
    steps = steps_along([Pose3()] * 5)
    for record in records_of("b", steps) + records_of("a", [*steps, *seen]):
        graph.add(record)
        judge.submit(record)
        settle(graph, judge)
    graph.add(Record(Run("b", "test"), 5, Veto(2.0, Run("a", "test"), 6)))
    judge.reopen()
    settle(graph, judge)
    assert [graph.is_accepted(key) for key in graph.measurements] == [True, False, False]


def test_maps_merge_only_on_loops_that_agree():
    def loop(stamp, error):
        seen = truth("a", stamp).between(truth("b", 1)) * from_xyz_rpy((error, 0, 0))
        return Loop(float(stamp), "place", Run("b", "test"), 1.0, UncertainPose(seen, isotropic(0.005, 0.02)))

    graph, _ = run("ab", loop(2, 5.0), loop(4, 0.0))
    assert graph.used == {}
    graph, _ = run("ab", loop(2, 5.0), loop(4, 0.0), loop(7, 0.0))
    assert [graph.is_accepted(key) for key in graph.measurements] == [False, True, True]
    assert is_true(graph, "b")
