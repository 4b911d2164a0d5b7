"""The protocol's promises, over a seeded radio."""

from collections import Counter, defaultdict
from random import Random

import pytest

from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Join, Record, Run, Verdict
from markerless_slam.core.team_file import Member, MemberType, Team
from markerless_slam.sim.radio import Radio
from markerless_slam.team.blobs import MOST_WANTED
from markerless_slam.team.journal import Journal, read_journal, read_journals
from markerless_slam.team.protocol import Peer
from markerless_slam.team.spans import Spans

TEAM = Team.of_robots(["a", "b", "c"])


def peer(name, team=TEAM, path=None, life="test"):
    return Peer(Run(name, life), team, Journal(path, team, resume=True))


def fact(number):
    return Verdict(float(number), number, accepted=True)


def listened(radio):
    """Return the records that each robot is given from now on."""
    given = defaultdict(list)
    radio.listener = lambda robot, results: given[robot].extend(each for each in results if isinstance(each, Record))
    return given


def test_spans_behave_as_sets():
    rng = Random(0)
    for _ in range(200):
        spans, sets = (Spans(), Spans()), (set(), set())
        for _ in range(8):
            which, first = rng.randrange(2), rng.randrange(30)
            spans[which].add(first, end := first + rng.randint(1, 6))
            sets[which].update(range(first, end))
        rest, expected = spans[0] - spans[1], sorted(sets[0] - sets[1], reverse=True)
        Spans.check(rest.edges)
        assert list(rest.descending()) == expected == [number for number in range(40, -1, -1) if number in rest]
        assert (list(rest.highest(4).descending()), rest.size) == (expected[:4], len(expected))


@pytest.mark.parametrize("count", [3, 9])
def test_each_record_arrives_once_through_loss_repeats_and_a_chain_of_relays(count):
    team = Team.of_robots(names := list("abcdefghi"[:count]))
    radio = Radio([peer(name, team) for name in names], count, loss=0.3, repeats=0.1, delay=0.3)
    radio.hears, given = lambda first, second: abs(ord(first) - ord(second)) == 1, listened(radio)
    for second in range(20):
        for name in names:
            radio.publish(name, fact(second))
        radio.wait(1)
    radio.wait(12 * count)
    expected = Counter(Record(Run(name, "test"), number, fact(number)) for name in names for number in range(20))
    assert all(Counter(given[name]) == expected for name in names)


@pytest.mark.parametrize("seed", range(20))
def test_three_robots_agree_within_5_seconds_of_a_partition(seed):
    radio = Radio(map(peer, "abc"), seed, loss=0.2)
    radio.hears = lambda *pair: "a" not in pair
    for second in range(60):
        radio.wait(1)
        for name in "abc":
            radio.publish(name, fact(second))
    assert not radio.agrees
    radio.hears = lambda *_: True
    radio.wait(5)
    assert radio.agrees


def well_stocked(team, count):
    holders = [peer(name, team) for name in team.robots[:-1]]
    for number in range(count):
        for each in holders:
            packet = each.publish(fact(number))[1]
            for other in holders:
                other.receive(packet.data)
    return holders


def test_a_late_joiner_gets_the_newest_first_from_all_holders_and_nothing_twice():
    holders = well_stocked(team := Team.of_robots(list("abcde")), 1500)
    size = sum(len(holders[0].journal.fact(row + 1)) + 4 for row in range(6000))
    given = listened(radio := Radio([*holders, peer("e", team)]))
    radio.wait(3)
    assert len(given["e"]) == 6000
    for holder in holders:
        numbers = [record.sequence for record in given["e"] if record.run == holder.run and record.sequence]
        assert min(numbers[:200]) > max(numbers[-200:])
        assert radio.bytes_sent[holder.run.robot] > size / 10
    assert radio.bytes_sent.total() < 1.1 * size


def test_catch_up_keeps_to_the_team_files_cap():
    team = Team({"a": Member("r"), "b": Member("r")}, {"r": MemberType()}, catch_up_bytes_per_second=20_000)
    radio = Radio([*well_stocked(team, 4000), peer("b", team)])
    radio.wait(4)
    assert 3 * 20_000 < radio.bytes_sent["a"] < 5 * 20_200
    assert not radio.agrees
    radio.wait(4)
    assert radio.agrees


def test_a_holder_that_cannot_hear_us_does_not_stall_catch_up():
    radio = Radio([*well_stocked(TEAM, 100), peer("c")])
    radio.hears = lambda *pair: pair != ("c", "a")
    radio.wait(4)
    assert radio.agrees


def test_a_record_lost_for_good_blocks_nothing_and_is_not_asked_for(tmp_path):
    gone, witness = peer("a"), peer("b")
    for number, packet in enumerate([gone.publish(fact(number))[1] for number in range(10)]):
        if number not in (0, 4):
            witness.receive(packet.data)
    radio = Radio([witness, peer("c", path=tmp_path / "c.db")])
    radio.wait(10)
    assert sorted(record.sequence for record in read_journal(tmp_path / "c.db")[1]) == [1, 2, 3, 5, 6, 7, 8, 9]
    assert [len(each.tick()) for each in radio.peers.values()] == [1, 1]


@pytest.mark.parametrize("seed", range(6))
def test_records_outlive_loss_partitions_and_crashes_with_or_without_the_disk(seed, tmp_path):
    rng, disks = Random(seed), {name: tmp_path / f"{name}.db" for name in "abc"}
    radio = Radio([peer(name, path=path) for name, path in disks.items()], seed, loss=0.2, repeats=0.1, delay=0.3)
    given = listened(radio)
    for second in range(60):
        if second % 8 == 7:
            name, keeps_disk = rng.choice("abc"), bool(second // 8 % 2)
            radio.peers[name].journal.close()
            disks[name] = disks[name] if keeps_disk else tmp_path / f"{name}{second}.db"
            radio.switch_on(peer(name, path=disks[name], life=str(second)))
            assert radio.peers[name].journal.earlier == (given[name] if keeps_disk else [])
            given[name] *= keeps_disk
        if second % 5 == 0:
            away = rng.choice("abc-")
            radio.hears = lambda *pair, away=away: away not in pair
        for name in "abc":
            radio.publish(name, fact(second))
        radio.wait(1)
    surviving = set().union(*given.values())
    radio.hears = lambda *_: True
    radio.wait(20)
    assert len(surviving) > 120
    for name, path in disks.items():
        assert Counter(given[name]) == Counter(read_journal(path)[1]) == Counter(surviving)


def test_a_blob_comes_once_from_its_maker_or_else_from_anyone():
    radio, blob = Radio(map(peer, "abc")), Blob(bytes(10_000))
    radio.peers["a"].journal.add_blob(blob)
    radio.send("b", [radio.peers["b"].fetch(blob.digest)])
    radio.wait(2)
    assert [each.journal.blob(blob.digest) for each in radio.peers.values()] == [blob, blob, None]
    radio.hears = lambda *pair: "a" not in pair
    radio.send("c", [radio.peers["c"].fetch(blob.digest)])
    radio.wait(2)
    assert radio.bytes_sent["b"] < 1000
    radio.wait(3)
    assert radio.peers["c"].fetch(blob.digest) == blob
    assert radio.bytes_sent["a"] < 11_000 > radio.bytes_sent["b"]


def test_the_queue_of_wanted_blobs_is_bounded():
    radio, blobs = Radio(map(peer, "ab")), [Blob(str(number).encode()) for number in range(MOST_WANTED + 5)]
    for blob in blobs:
        radio.peers["a"].journal.add_blob(blob)
        radio.peers["b"].fetch(blob.digest)  # and lost
    radio.wait(MOST_WANTED / 3)
    assert [blob for blob in blobs if radio.peers["b"].journal.blob(blob.digest)] == blobs[5:]


def team_of(names, **settings):
    return Team({name: Member("rover") for name in names}, {"rover": MemberType()}, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_a_robot_that_the_others_files_lack_joins_and_is_remembered_after_it_leaves(seed, tmp_path):
    teams = {"a": team_of("abc"), "b": team_of("abc"), "z": team_of("az")}
    radio = Radio([peer(name, team, tmp_path / f"{name}.db") for name, team in teams.items()], seed, loss=0.2)
    for second in range(10):
        for name in teams:
            radio.publish(name, fact(second))
        radio.wait(1)
    radio.wait(10)
    assert radio.agrees
    radio.hears = lambda *pair: "z" not in pair
    radio.switch_on(late := peer("c", team_of("abc")))
    radio.wait(15)
    assert late.log.spans(Run("z", "test")).size > 10
    assert late.team.robots == ["a", "b", "c", "z"]
    assert not any(each.dropped for each in (late, radio.peers["a"]))
    assert read_journals([tmp_path / "a.db"])[0].robots == late.team.robots
    assert set(read_journals([tmp_path / "z.db", tmp_path / "a.db"])[0].robots) == set("abcz")
    assert peer("a", teams["a"], tmp_path / "a.db", "again").team.robots == late.team.robots


@pytest.mark.parametrize(
    ("theirs", "cause"), [(team_of("az", name="other"), "another name"), (team_of("yz"), "no robot in common")]
)
def test_another_teams_robot_does_not_join(theirs, cause, caplog):
    given = listened(radio := Radio([peer("a", team_of("ab")), peer("z", theirs)]))
    radio.publish("z", fact(0))
    radio.wait(5)
    assert given["a"] == []
    assert cause in caplog.text


def test_a_joiner_may_not_take_a_members_tag_or_a_static_members_name():
    types = {"rover": MemberType(tags=(None,)), "lander": MemberType(static=True)}
    team = Team({"a": Member("rover", (5,)), "base": Member("lander")}, types)
    assert Join(0.0, "z", "drone", (6,), ("a",)).added_to(team).robots == ["a", "z"]
    for robot, kind, tag in ("z", "rover", 5), ("base", "rover", 6), ("z", "lander", 6):
        assert Join(0.0, robot, kind, (tag,), ("a",)).added_to(team) is team
