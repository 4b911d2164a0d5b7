import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, records_of, steps_along
from msgspec.structs import replace

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.core.team_file import LooseTags, Team
from markerless_slam.graph.offline import solve
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.metrics import summarise
from markerless_slam.results.outcome import Outcome

STARTS = {"a": from_xyz_rpy((20, 30, 1), (0, 0, 2.0)), "b": from_xyz_rpy((14, 36, 1), (0, 0, -0.5))}
PLACES = {1: ((18, 37, 2), (1.57, 0, 3.0)), 2: ((12, 31, 1.5), (1.57, 0, -1.0))}
TAGS = {number: from_xyz_rpy(*place) for number, place in PLACES.items()}


def truth(robot, stamp):
    return STARTS[robot] * Pose3.Expmap(stamp * np.array([0, 0, 0.1, 0.8, 0, 0]))


def seen(robot, stamp, number, oriented=True):
    pose = truth(robot, stamp).between(TAGS[number])
    # A position is far surer across the line of sight than along it, so a wrongly turned covariance shows.
    covariance = isotropic(0.01 if oriented else UNKNOWN_SIGMA, 0.005)
    if not oriented:
        pose = from_xyz_rpy(pose.translation() * (1 + 0.01 * (-1) ** stamp))
        covariance[3:, 3:] += 0.02**2 * np.outer(pose.translation(), pose.translation())
    return Sighting(float(stamp), "tag", LOOSE_TAG, f"tag-{number}", UncertainPose(pose, covariance), oriented)


def run(surveyed=(), **sightings):
    team = replace(
        Team.of_robots(list(sightings)), loose_tags=tuple(LooseTags((n,), 0.2, *PLACES[n]) for n in surveyed)
    )
    records = []
    for robot, own in sightings.items():
        facts = [*steps_along([truth(robot, stamp) for stamp in range(12)]), *own]
        records += records_of(robot, sorted(facts, key=lambda fact: fact.stamp))
    return solve(team, sorted(records, key=lambda record: record.fact.stamp), judged=False)


def test_a_tag_is_one_variable_that_joins_two_robots_once_its_rotation_is_known():
    far = [seen("a", stamp, 1, oriented=False) for stamp in range(5)]
    graph, _ = run(a=[*far, seen("a", 6, 1), seen("a", 6, 2)], b=[seen("b", 9, 1)])
    assert list(graph.fixed) == ["tag-1", "tag-2"]
    assert all(map(graph.is_accepted, graph.measurements))
    assert close(graph.team_T_node(graph.fixed["tag-1"]), STARTS["a"].between(TAGS[1]), 0.01, 0.002)
    assert close(graph.trajectory("b").at(11), STARTS["a"].between(truth("b", 11)), 0.02, 0.002)


def test_a_tag_known_only_by_position_lends_no_heading():
    graph, _ = run(a=[seen("a", stamp, 1, oriented=False) for stamp in range(5)], b=[seen("b", 9, 1)])
    assert not graph.solver.connected(graph.latest("a").node, graph.latest("b").node)


@pytest.mark.parametrize("last", [seen("a", 7, 1), seen("a", 7, 2, oriented=False)], ids=["a pose", "a second tag"])
def test_surveyed_tags_give_the_frame_as_soon_as_they_fix_the_heading(last):
    graph, online = run((1, 2), a=[*(seen("a", stamp, 1, oriented=False) for stamp in range(6)), last])
    assert 7 < online["a"].stamps[0] <= 8
    assert close(graph.trajectory("a").at(11), truth("a", 11), 0.1, 0.01)


def test_a_survey_that_contradicts_gravity_is_called_out(monkeypatch):
    def warnings():
        outcome = Outcome.of_graph(*run(surveyed=[1], a=[seen("a", stamp, 1) for stamp in (2, 5, 8)]))
        return " ".join(summarise(outcome, Truth())["warnings"])

    assert warnings() == ""
    monkeypatch.setitem(PLACES, 1, (PLACES[1][0], (0, 0, 3.0)))
    assert "tag-1 leans 90°" in warnings()


def test_an_id_that_one_frame_shows_twice_is_taken_back_by_all():
    sightings = {"a": [seen("a", 2, 1)], "b": [replace(seen("b", 3, 2), target="tag-1")]}
    graph, _ = run(**sightings)
    assert graph.solver.connected(graph.latest("a").node, graph.latest("b").node)
    sightings["b"].append(replace(seen("b", 8, 1), unique=False))
    graph, _ = run(**sightings)
    assert not graph.solver.connected(graph.latest("a").node, graph.latest("b").node)
    assert not any(map(graph.is_accepted, graph.measurements))
