"""Back ends that start in a saved map. Every mission has the same stamps."""

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, steps_along

from markerless_slam.core import codec
from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UP, UncertainPose, from_xyz_rpy, isotropic, transform
from markerless_slam.core.messages import Blob, Packet, Tick
from markerless_slam.core.records import Loop, Run, Sighting, Submap
from markerless_slam.core.team_file import Member, MemberType, Team
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap
from markerless_slam.team.journal import Journal
from markerless_slam.team.saved_map import SavedMap

STARTS = {"a1": (1, 2, 0.3), "b1": (8, 5, -2), "c1": (0, -5, 1), "a2": (-6, 9, 1.5), "b2": (4, -3, 3), "b3": (7, 7, 0)}
LANDER = from_xyz_rpy((3, -2, 0), (0, 0, 1.0))
SEEN = isotropic(0.005, 0.02)


def truth(life, stamp):
    """`life` is a robot's name and the number of the day."""
    x, y, heading = STARTS[life]
    return from_xyz_rpy((x, y, 0), (0, 0, heading)) * Pose3.Expmap(stamp * np.array([0, 0, 0.1, 0.8, 0, 0]))


def sighting(life, stamp, target):
    name, pose = ("lander", LANDER) if target == "lander" else (target[0], truth(target, stamp))
    return Sighting(stamp, "tag", "", name, UncertainPose(truth(life, stamp).between(pose), SEEN))


def loops(life, other):
    seen = {stamp: UncertainPose(truth(life, stamp).between(truth(other, 2)), SEEN) for stamp in (4.0, 5.0)}
    return [Loop(stamp, "place", Run(*other), 2.0, pose) for stamp, pose in seen.items()]


def mission(folder, facts, saved=None, without_map=(), driving=None):
    """Drive each life in turn, so that a sighting comes before its target's track. Some may be `driving` already."""
    members = {life[0]: Member("rover") for life in [*facts, *(driving or ())]} | {"lander": Member("lander")}
    team, ends = (
        Team(members, {"lander": MemberType(static=True), "rover": MemberType()}, "lander"),
        dict(driving or {}),
    )
    for life in facts:
        given = SavedMap.load(saved) if saved and life not in without_map else None
        ends[life] = BackEnd(team, Run(*life), Journal(folder / life[0] / "journal.db", team), given)

    def give(life, message):
        for packet in [each for each in ends[life].handle(message) if isinstance(each, Packet)]:
            for other in ends.keys() - {life}:
                give(other, packet)

    for life, own in facts.items():
        for message in *steps_along([truth(life, stamp) for stamp in range(8)]), *own:
            give(life, message)
    for life in [*ends] * 3:
        give(life, Tick())
    for end in ends.values():
        end.graph.converge()
    return ends


def is_true(back_end, life, world_T_team):
    track = back_end.graph.trajectory(life[0])
    return len(track) == 8 and close(track.at(7), world_T_team.between(truth(life, 7)), 0.005, 0.001)


@pytest.mark.parametrize("without_map", [(), ("b2",)])
def test_three_days_share_the_first_ones_frame_and_sightings_keep_to_their_day(tmp_path, without_map):
    first = {"a1": [sighting("a1", 1.0, "lander"), sighting("a1", 3.0, "b1")], "b1": [sighting("b1", 4.0, "c1")]}
    mission(tmp_path / "1", first | {"c1": []})
    second = {"a2": [*loops("a2", "c1"), sighting("a2", 3.0, "b2")], "b2": []}
    for end in mission(tmp_path / "2", second, tmp_path / "1", without_map).values():
        assert is_true(end, "a2", LANDER)
        assert is_true(end, "b2", LANDER)
        assert end.graph.tracks_of("c") == []
    assert is_true(mission(tmp_path / "3", {"b3": [*loops("b3", "b2")]}, tmp_path / "2")["b3"], "b3", LANDER)


def test_a_robot_that_restarts_from_its_journal_stays_in_its_teammates_mission(tmp_path):
    teammate = mission(tmp_path / "1", {"a1": [sighting("a1", 1.0, "lander")], "b1": []})["a1"]
    ends = mission(tmp_path / "2", {"b2": [sighting("b2", 3.0, "a1")]}, tmp_path / "1", driving={"a1": teammate})
    for end in ends.values():
        assert is_true(end, "a1", LANDER)
        assert close(end.graph.team_T_body(end.graph.anchor(Run(*"b2"), 7)), LANDER.between(truth("b2", 7)), 0.01, 0.01)
    assert SavedMap.load(tmp_path / "2").sequel.runs == (Run(*"a1"), Run(*"b1"), Run(*"b2"))


def test_a_map_that_never_saw_its_reference_keeps_its_own_frame(tmp_path):
    mission(tmp_path / "1", {"a1": []})
    untied = mission(tmp_path / "2", {"b2": [sighting("b2", 1.0, "lander")]}, tmp_path / "1")["b2"].graph
    assert not untied.is_placed(untied.latest("b").node)
    tied = mission(tmp_path / "3", {"b2": [sighting("b2", 1.0, "lander"), *loops("b2", "a1")]}, tmp_path / "1")["b2"]
    assert tied.graph.is_placed(tied.graph.latest("b").node)
    assert is_true(tied, "b2", truth("a1", 0))


def test_the_joint_map_loses_a_teammate_and_keeps_the_ground_and_what_stands_elsewhere(tmp_path):
    def pillar(foot):
        return foot.translation() + np.mgrid[-0.2:0.2:0.05, -0.2:0.2:0.05, 0.2:1.0:0.05].reshape(3, -1).T + 0.01

    # The rock stands where the teammate is at that time on the next day.
    ghost, rock = pillar(truth("b1", 4.5)), pillar(truth("b2", 4.5))
    ground = ghost[ghost[:, 2] < 0.22] * (1, 1, 0)
    points = transform(truth("a1", 2).inverse(), np.vstack([ghost, rock, ground])).astype("f4")
    blob = Blob(codec.encode(Cloud(points, np.zeros(points.shape, np.uint8), 0.05, UP)))
    submap = Submap(2.0, blob.digest, np.zeros(3), 5.0)
    mission(tmp_path / "1", {"a1": [sighting("a1", 3.0, "b1"), blob, submap], "b1": []})
    end = mission(tmp_path / "2", {"b2": [*loops("b2", "a1")]}, tmp_path / "1")["b2"]
    (cloud,) = JointMap(end.graph, end.submaps, end.blob).clouds()
    kept = transform(truth("a1", 0), cloud.points)

    def gap(points):
        return np.linalg.norm(points[:, None] - kept, axis=2).min(1)

    assert gap(ghost).min() > 0.15
    assert gap(np.vstack([rock, ground])).max() < 0.08
