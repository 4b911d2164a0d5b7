import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from markerless_slam.core.errors import InputError
from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import Run, Verdict
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import Journal, read_journal
from markerless_slam.team.protocol import Peer

TEAM = Team.of_robots(["a", "b", "c"])


def peer(name, team=TEAM, path=None):
    return Peer(Run(name, "test"), team, Journal(path, team))


def fact(number):
    return Verdict(float(number), number, accepted=True)


def test_a_blob_travels_only_when_asked_for_and_is_asked_for_again():
    holder, asker, bystander, blob = peer("a"), peer("b"), peer("c"), Blob(b"features")
    holder.journal.add_blob(blob)
    assert isinstance(asker.fetch(blob.digest), Packet)  # and lost
    (reply,) = (reply for packet in asker.tick() + asker.tick() for reply in holder.receive(packet.data))
    assert bystander.receive(reply.data) == []
    assert asker.receive(reply.data) == [blob]
    assert asker.fetch(blob.digest) == blob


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
    assert listener.log.held == {}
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
