"""The bytes on the radio and on disk."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import ROOT, random_pose, steps_along
from msgspec import Raw
from msgspec.structs import replace

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose, to_row
from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Blind, Join, Place, Run, Sequel
from markerless_slam.core.team_file import Team
from markerless_slam.team.compact import encode_compactly
from markerless_slam.team.journal import Journal, read_journal
from markerless_slam.team.protocol import Peer
from markerless_slam.team.saved_map import SavedMap
from markerless_slam.team.wire import BlobData, BlobsWanted, Channel, Holdings, Records, RecordsWanted, Strangers

TEAM, OWN, OTHER = Team.of_robots(["a", "b"]), Run("a", "test"), Run("b", "test")


def noisy_step(rng, root):
    path = np.array([[index / 10, *to_row(random_pose(rng, 0.002, 0.002))] for index in range(1, 20)], "f4")
    return replace(steps_along([random_pose(rng)])[0], motion=UncertainPose(random_pose(rng), root @ root.T), path=path)


@pytest.mark.parametrize("weakest", [1.0, 1e-4])
def test_rounding_keeps_a_steps_path_and_its_weights_even_if_nearly_singular(weakest):
    rng = np.random.default_rng(0)
    step = noisy_step(rng, np.linalg.qr(rng.normal(size=(6, 6)))[0] * [1, 0.5, 0.3, 0.2, 0.1, weakest])
    record, packet = Peer(OWN, TEAM, Journal(None, TEAM)).publish(step)
    assert np.all(np.abs(record.fact.path - step.path) < [1e-6, *[6e-5] * 3, *[2e-5] * 4])
    assert np.allclose(np.linalg.solve(record.fact.motion.covariance, step.motion.covariance), np.eye(6), atol=1e-4)
    assert len(packet.data) < 0.8 * len(codec.encode(record))


def test_no_damage_to_any_kind_of_message_raises():
    rng, channel = np.random.default_rng(0), Channel(TEAM.name)
    facts = [noisy_step(rng, np.eye(6)), Join.of(Team.of_robots(["a", "z"]), "z"), Sequel(0.0, 0, (OTHER,), TEAM)]
    messages = [
        *(Records([(OTHER, [(index, Raw(encode_compactly(fact)))])]) for index, fact in enumerate(facts)),
        Records([(OTHER, [(7, Raw(codec.encode(Blind(1.0, 0.0))))])], 5),
        Holdings(OTHER, [(OTHER, [0, 9, 20, 2**40]), (Run("z", ""), [0, 1])]),
        RecordsWanted(OWN, [(OWN, [0, 2**40]), (OTHER, [1, 3])], 5, 2),
        BlobsWanted([(Blob(b"x").digest, True)]),
        BlobData(b"x"),
        Strangers(OWN, ["a", "z"]),
    ]
    packets, dropped = [channel.pack(message).data for message in messages], 0
    nested = packets[0][:5] + b"\x93\x00\x91\x92\x92\xa1b\xa0\x91\x92\x00" + b"\x91" * 200_000 + b"\x00\xc0"
    for _ in range(300):
        peer = Peer(OWN, TEAM, Journal(None, TEAM))
        peer.publish(Blind(1.0, 0.0))
        for data in packets * 2:
            start, noise = rng.integers(5, len(data)), rng.bytes(rng.integers(4))
            peer.receive(data[:start] + noise + data[start + rng.choice([len(noise), rng.integers(4)]) :])
        peer.tick()
        dropped += peer.dropped.total()
    assert peer.receive(nested) == []
    assert dropped > 1500


def test_a_resumed_journal_starts_in_its_map_once(tmp_path):
    mapper = Peer(Run("b", "yesterday"), TEAM, Journal(tmp_path / "map" / "journal.db", TEAM))
    mapper.journal.add_blob(blob := Blob(b"features"))
    facts = [*steps_along([random_pose(np.random.default_rng(0))]), Place(0.0, np.zeros((1, 17), "u1"), blob.digest)]
    for fact in facts:
        mapper.publish(fact)
    mapper.journal.close()
    saved, added = SavedMap.load(tmp_path / "map"), []
    for life in "first", "second":
        with closing(Journal(tmp_path / "journal.db", TEAM, resume=True)) as journal:
            added.append([type(record.fact) for record in Peer(Run("a", life), TEAM, journal).start_in(saved)])
    assert added == [[Sequel, *map(type, facts)], []]
    assert list(saved.places) == [blob, saved.records[1]]


def test_a_journal_resumes_from_an_older_format_or_an_empty_file_but_not_for_another_team(tmp_path):
    team, records = read_journal(path := shutil.copy(ROOT / "test" / "stored" / "journal-2.db", tmp_path / "old.db"))
    with pytest.raises(InputError, match=r"old\.db: is of another team"):
        Journal(path, TEAM, resume=True)
    with closing(Journal(path, team, resume=True)) as journal:
        Peer(Run("scout", "again"), team, journal).publish(Blind(1.0, 0.0))
    assert len(read_journal(path)[1]) == len(records) + 1
    sqlite3.connect(tmp_path / "empty.db").close()
    assert Journal(tmp_path / "empty.db", TEAM, resume=True).earlier == []
