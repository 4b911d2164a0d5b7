import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import Run, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import Journal, read_journal
from markerless_slam.team.protocol import Peer

TEAM = Team.of_robots(["a", "b", "c"])
HEARS = {"a": "b", "b": "ac", "c": "b"}  # a and c are out of each other's range


def peer(name, team=TEAM, path=None):
    return Peer(Run(name, "test"), team, Journal(path, team))


def fact(number):
    return Verdict(float(number), number, accepted=True)


@pytest.mark.parametrize("seed", range(5))
def test_all_come_to_hold_the_same_records_through_loss_repeats_and_a_relay(seed):
    rng, peers, air = np.random.default_rng(seed), {name: peer(name) for name in HEARS}, []

    def send(sender, results):
        packets = [result.data for result in results if isinstance(result, Packet)]
        air.extend(
            (hearer, data)
            for data in packets
            for hearer in HEARS[sender]
            for _ in range(rng.choice(3, p=[0.3, 0.6, 0.1]))
        )

    for second in range(80):
        for name, each in peers.items():
            send(name, each.publish(fact(second)) if second < 30 else [])
            send(name, each.tick())
        while len(air) > 3:
            hearer, data = air.pop(rng.integers(len(air)))
            send(hearer, peers[hearer].receive(data))
    for each in peers.values():
        for name in peers:
            assert [record.fact for record in each.log.records(Run(name, "test"), 0, 99)] == list(map(fact, range(30)))


def test_a_blob_travels_only_when_asked_for_and_is_asked_for_again():
    holder, asker, bystander, blob = peer("a"), peer("b"), peer("c"), Blob(b"features")
    holder.journal.add_blob(blob)
    assert isinstance(asker.fetch(blob.digest), Packet)  # and lost
    (reply,) = (reply for packet in asker.tick() for reply in holder.receive(packet.data))
    assert bystander.receive(reply.data) == []
    assert asker.receive(reply.data) == [blob]
    assert asker.fetch(blob.digest) == blob


def exchange(peers, packets):
    """Deliver packets, and all answers to them, at once; return the bytes that each sent."""
    sent = dict.fromkeys(peers, 0)
    while packets:
        sender, packet = packets.pop(0)
        sent[sender] += len(packet.data)
        for hearer in (each for each in peers if each is not sender):
            packets += [(hearer, each) for each in hearer.receive(packet.data) if isinstance(each, Packet)]
    return sent


def test_a_late_joiner_catches_up_as_fast_as_the_cap_allows():
    holder, joiner = Peer(Run("a", "test"), TEAM, Journal(None, TEAM), bytes_per_second=30_000), peer("b")
    size = sum(len(codec.encode(holder.publish(fact(number))[0])) for number in range(3000))
    sent = []
    while joiner.log.count(holder.run) < 3000 and len(sent) < 20:
        joiner.tick()
        sent.append(exchange([holder, joiner], [(holder, packet) for packet in holder.tick()])[holder])
    assert max(sent) < 30_200
    assert len(sent) == size // 30_000 + 1 > 2


@pytest.mark.parametrize("seed", range(5))
def test_records_outlive_partitions_and_their_owners_crashes(seed):
    rng, peers, heard = np.random.default_rng(seed), [peer(name) for name in "abc"], {}
    for second in range(60):
        if second < 50 and rng.random() < 0.15:  # a restart with an empty disk
            index = rng.integers(3)
            peers[index] = Peer(Run(peers[index].run.robot, str(second)), TEAM, Journal(None, TEAM))
            heard = {run: max(each.log.count(run) for each in peers) for run in heard}
        together = [each for each in peers if second >= 50 or rng.random() < 0.6]
        packets = [(each, each.publish(fact(second))[1]) for each in peers if second < 50]
        packets += [(each, packet) for each in peers for packet in each.tick()]
        exchange(together, [(sender, packet) for sender, packet in packets if sender in together])
        heard |= {each.run: each.log.count(each.run) for each in peers}
    assert len(heard) > 3
    for each in peers:
        assert dict(each.log.counts()) == {run: count for run, count in heard.items() if count}


def test_a_killed_robot_has_journalled_all_that_it_sent(tmp_path):
    script = f"""
import itertools, pathlib
from markerless_slam.core.records import Blind, Run
from markerless_slam.core.team_file import Team
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal
team = Team.of_robots(["a"])
back_end = BackEnd(team, Run("a", "test"), Journal(pathlib.Path({str(tmp_path / "journal.db")!r}), team))
for stamp in itertools.count():
    print(len(back_end.handle(Blind(float(stamp), 0.0))), flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        sent = sum(int(process.stdout.readline()) for _ in range(300))
        process.send_signal(signal.SIGKILL)
        sent += sum(map(int, process.stdout))
    assert 300 <= sent <= len(read_journal(tmp_path / "journal.db")[1])


def test_strangers_and_noise_are_dropped():
    listener, rng = peer("a"), np.random.default_rng(0)
    assert listener.receive(peer("z", Team.of_robots(["z"])).publish(fact(0))[1].data) == []
    assert all(listener.receive(bytes([rng.integers(3)]) + rng.bytes(rng.integers(40))) == [] for _ in range(500))
    assert listener.log.counts() == []
    assert sum(listener.dropped.values()) == 501


def test_a_journal_that_is_still_open_can_be_read(tmp_path):
    writer = peer("a", path=tmp_path / "what? #1" / "journal.db")
    written = [writer.publish(fact(number))[0] for number in range(5)]
    writer.journal.commit()
    assert read_journal(tmp_path / "what? #1" / "journal.db") == (TEAM, written)


def test_a_newer_journal_is_refused_by_name(tmp_path):
    Journal(tmp_path / "journal.db", TEAM).close()
    sqlite3.connect(tmp_path / "journal.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(InputError, match=r"journal\.db: journal format 99 needs a newer"):
        read_journal(tmp_path / "journal.db")


def test_a_closed_journal_is_one_file_even_after_it_is_read(tmp_path):
    Journal(tmp_path / "journal.db", TEAM).close()
    assert read_journal(tmp_path / "journal.db") == (TEAM, [])
    assert [path.name for path in tmp_path.iterdir()] == ["journal.db"]
