import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, records_of, steps_along
from msgspec.structs import replace

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UncertainPose, from_xyz_rpy, isotropic, levelled
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.records import Loop, Record, Run, Sighting, Verdict
from markerless_slam.core.team_file import Member, MemberType, Team
from markerless_slam.graph.bursts import Bursts
from markerless_slam.graph.offline import solve
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal

LANDER = from_xyz_rpy((3, -2, 0.2), (0.06, -0.04, 1.0))
STARTS = {"a": (0, 0, 0.3), "b": (8, 5, -2.0), "c": (-6, 9, 1.5)}
KNOTS = 12


def truth(robot, stamp):
    x, y, heading = STARTS[robot]
    return from_xyz_rpy((x, y, 0), (0, 0, heading)) * Pose3.Expmap(stamp * np.array([0, 0, 0.1, 0.8, 0, 0]))


def team_of(robots, reference="lander"):
    members = {"lander": Member("lander")} | {robot: Member("rover") for robot in robots}
    return Team(members, {"lander": MemberType(static=True), "rover": MemberType()}, reference)


def sighting(observer, target, stamp, named=True, error=None):
    seen = truth(observer, stamp).between(LANDER if target == "lander" else truth(target, stamp)) * (error or Pose3())
    kind = "lander" if target == "lander" else "rover"
    return Sighting(stamp, "tag", kind, target if named else None, UncertainPose(seen, isotropic(0.005, 0.02)))


def run(team, judged=False, **measurements):
    records = []
    for robot in team.robots:
        facts = [*steps_along([truth(robot, stamp) for stamp in range(KNOTS)]), *measurements.get(robot, [])]
        records += records_of(robot, sorted(facts, key=lambda fact: fact.stamp))
    return solve(team, sorted(records, key=lambda record: record.fact.stamp), judged)


def is_true(graph, robot, world_T_team=None):
    team_T_world = (world_T_team or levelled(LANDER)).inverse()
    return close(graph.trajectory(robot).at(KNOTS - 1), team_T_world * truth(robot, KNOTS - 1), 0.005, 0.001)


def decisions(graph, robot):
    return [(verdict.accepted, verdict.target) for (run, _), verdict in graph.verdicts.items() if run.robot == robot]


def test_a_tilted_lander_gives_a_level_frame_and_a_sighting_between_knots_merges_maps():
    graph, online = run(team_of("ab"), a=[sighting("a", "lander", 2.3), sighting("a", "b", 5.6)])
    assert is_true(graph, "a")
    assert is_true(graph, "b")
    assert 2.3 < online["a"].stamps[0] <= 4 < 5.6 < online["b"].stamps[0] <= 7


def test_a_loop_merges_maps_and_the_first_robot_gives_the_frame():
    loop = Loop(
        7.0, "place", Run("a", "test"), 2.0, UncertainPose(truth("b", 7).between(truth("a", 2)), isotropic(0.01, 0.01))
    )
    graph, _ = run(team_of("ab", reference=None), b=[loop])
    assert is_true(graph, "b", truth("a", 0))


@pytest.mark.parametrize("observer", "ab")
def test_without_an_imu_the_frame_is_the_first_robots_whoever_joins_the_maps(observer):
    target, records = "ab".replace(observer, ""), []
    for robot, believed_up in (("a", [0.0, 0.0, 1.0]), ("b", [0.28, 0.0, 0.96])):
        steps = steps_along([truth(robot, stamp) for stamp in range(KNOTS)])
        steps = [replace(step, up=np.array(believed_up), tilt_sigma=None) for step in steps]
        records += records_of(robot, [*steps, *[sighting(observer, target, 5.0)] * (robot == observer)])
    graph, _ = solve(team_of("ab", reference=None), records, False)
    assert is_true(graph, "a", truth("a", 0))
    assert is_true(graph, "b", truth("a", 0))


def test_a_flipped_sighting_is_refused():
    flipped = sighting("a", "lander", 6, named=False, error=from_xyz_rpy((0, 0, 0), (0, 0, np.pi)))
    graph, _ = run(team_of("a"), a=[sighting("a", "lander", 1), flipped, sighting("a", "lander", 8, named=False)])
    assert decisions(graph, "a") == [(True, "lander"), (False, "lander"), (True, "lander")]
    assert is_true(graph, "a")


@pytest.mark.parametrize("flips", [1, 2])
def test_flipped_first_views_of_the_lander_do_not_misplace_a_robot(flips):
    turned = [from_xyz_rpy((0, 0, 0), (0, 0, np.pi * (stamp <= flips))) for stamp in range(11)]
    views = [sighting("b", "lander", stamp, named=False, error=turned[stamp]) for stamp in range(1, 11)]
    graph, _ = run(team_of("ab"), a=[sighting("a", "lander", 0)], b=[replace(s, source="markerless") for s in views])
    assert is_true(graph, "b")


def test_a_position_that_nothing_predicted_is_gated_once_something_does():
    stray = sighting("b", "lander", 1, named=False, error=from_xyz_rpy((4, 0, 0)))
    own = [replace(stray, oriented=False), sighting("b", "lander", 6)]
    graph, _ = run(team_of("ab"), a=[sighting("a", "lander", 0)], b=own)
    assert decisions(graph, "b") == [(True, "lander"), (False, "lander")]  # in the order of judging


def test_one_unopposed_glance_at_the_lander_places_a_robot_on_its_way():
    _, online = run(team_of("a"), a=[sighting("a", "lander", 0, named=False)])
    assert 0 < online["a"].stamps[0] < KNOTS - 3


def test_a_look_alike_is_held_until_only_one_rover_can_be_there():
    own = [sighting("a", "lander", 1), sighting("a", "c", 2, named=False)]
    assert decisions(run(team_of("abc"), a=own)[0], "a") == [(True, "lander")]
    graph, _ = run(team_of("abc"), a=own, b=[sighting("b", "lander", 6)], c=[sighting("c", "lander", 7)])
    assert decisions(graph, "a") == [(True, "lander"), (True, "c")]


def test_positions_alone_merge_two_maps():
    def position(stamp):
        seen = from_xyz_rpy(truth("a", stamp).between(truth("b", stamp)).translation())
        return Sighting(stamp, "tag", "rover", "b", UncertainPose(seen, isotropic(UNKNOWN_SIGMA, 0.02)), oriented=False)

    graph, _ = run(team_of("ab", reference="a"), a=[position(stamp + 0.4) for stamp in range(8)])
    assert is_true(graph, "b", truth("a", 0))


def test_a_position_alone_does_not_give_the_team_frame():
    seen = UncertainPose(from_xyz_rpy(truth("a", 1).between(LANDER).translation()), isotropic(UNKNOWN_SIGMA, 0.02))
    position = Sighting(1.0, "tag", "lander", "lander", seen, oriented=False)
    graph, online = run(team_of("a"), a=[position, sighting("a", "lander", 6)])
    assert online["a"].stamps[0] > 6
    assert is_true(graph, "a")


def test_a_later_verdict_takes_a_factor_back():
    wrong = sighting("a", "lander", 1, error=from_xyz_rpy((3, 0, 0)))
    graph, _ = run(team_of("a"), a=[wrong, sighting("a", "lander", 5)])
    assert not is_true(graph, "a")
    for (owner, sequence), verdict in list(graph.verdicts.items()):
        graph.add(Record(owner, 99, Verdict(11.0, sequence, not verdict.accepted, "lander")))
    graph.converge()
    assert is_true(graph, "a")


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_arrival_gives_the_same_map(seed):
    rng, queues = np.random.default_rng(seed), {}
    for robot, other in ("ab", "bc", "ca"):
        noisy = [
            sighting(robot, target, stamp, error=Pose3.Expmap(rng.normal(0, 0.005, 6)))
            for target, stamp in [(other, 2.5), ("lander", 4.2), (other, 9.7)]
        ]
        steps = steps_along([truth(robot, stamp) for stamp in range(KNOTS)])
        queues[robot] = records_of(
            robot, [*noisy, *(Verdict(0.0, i, True, s.target) for i, s in enumerate(noisy)), *steps]
        )
    in_turn = [record for queue in queues.values() for record in queue]
    shuffled = [queues[record.run.robot].pop(0) for record in rng.permutation(np.array(in_turn, object))]
    first, second = (solve(team_of("abc"), records, judged=True)[0] for records in (in_turn, shuffled))
    for robot in "abc":
        assert first.trajectory(robot).positions == pytest.approx(second.trajectory(robot).positions, abs=1e-3)


def test_fifty_frames_of_a_parked_target_make_one_factor_and_driving_makes_more():
    seen, parked, driving = sighting("a", "lander", 0), Bursts(), Bursts()
    assert {parked.add(replace(seen, stamp=0.1 * i), Pose3()).stamp for i in range(50)} == {0.0}
    firsts = {driving.add(sighting("a", "lander", 0.1 * i), truth("a", 0.1 * i)).stamp for i in range(50)}
    assert len(firsts) == 4  # it drives 3.9 m


def test_the_outlook_puts_a_member_where_odometry_would_find_it(tmp_path):
    team, odom_T_world = team_of("ab"), from_xyz_rpy((5, -1, 0), (0, 0, 2.0))
    back_end = BackEnd(team, Run("a", "test"), Journal(tmp_path / "journal.db", team))
    for fact in *steps_along([truth("a", stamp) for stamp in range(4)]), sighting("a", "lander", 1.0):
        back_end.handle(fact)
    now, since_knot = odom_T_world * truth("a", 3.5), truth("a", 3).between(truth("a", 3.5))
    exact = [UncertainPose(pose, isotropic(0.001, 0.001)) for pose in (now, since_knot)]
    *_, outlook = back_end.handle(LocalPose(3.5, exact[0], np.zeros(6), 3.0, exact[1], 0.0, now))
    ((kind, odom_T_lander),) = outlook.odom_T_members  # b has not been heard of
    assert kind == "lander"
    assert close(odom_T_lander, odom_T_world * LANDER, 0.01, 0.005)
