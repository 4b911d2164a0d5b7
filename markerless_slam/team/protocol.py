"""Catch-up over any broadcast medium that may lose, repeat or reorder packets.

New records go to all. Every second a robot says what it holds; whoever lacks something asks one holder for it.
"""

import logging
from typing import Annotated

from msgspec import Meta, Struct

from markerless_slam.core import codec
from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import AnyFact, Record, Run, Sequel
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import Journal
from markerless_slam.team.log import Log

RECORDS_PER_REPLY = 200
BLOBS_PER_REQUEST = 8
Count = Annotated[int, Meta(ge=0)]


class _Wire(Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Records(_Wire, frozen=True):
    records: list[Record]


class Holdings(_Wire, frozen=True):
    holder: Run
    counts: list[tuple[Run, Count]]


class RecordsWanted(_Wire, frozen=True):
    holder: Run
    run: Run
    first: Count


class BlobsWanted(_Wire, frozen=True):
    digests: list[bytes]


class BlobData(_Wire, frozen=True):
    data: bytes


Wire = Records | Holdings | RecordsWanted | BlobsWanted | BlobData


class Peer:
    """One robot's end. Its methods return packets to send, and the records and blobs that it has come to hold."""

    def __init__(self, run: Run, team: Team, journal: Journal) -> None:
        self.run, self.log, self.journal = run, Log(), journal
        self._robots = set(team.robots)
        self._earlier: set[Run] = set()  # a saved map may hold robots that are not in the team
        self._wanted: dict[bytes, None] = {}
        self._asked: set[Run] = set()
        self._complained = False

    def publish(self, fact: AnyFact) -> tuple[Record, Packet]:
        record = self.log.append(self.run, fact)
        self._hold(record)
        return record, _packet(Records([record]))

    def adopt(self, record: Record) -> None:
        """Hold a record of a saved map as if a teammate had sent it."""
        if self.log.accept(record):
            self._hold(record)

    def fetch(self, digest: bytes) -> Blob | Packet:
        if blob := self.journal.blob(digest):
            return blob
        self._wanted[digest] = None
        return _packet(BlobsWanted([digest]))

    def tick(self) -> list[Packet]:
        self._asked.clear()
        packets = [_packet(Holdings(self.run, self.log.counts()))]
        if again := list(self._wanted)[:BLOBS_PER_REQUEST]:
            # To the back of the queue, so that an absent robot's blobs do not starve the others.
            self._wanted.update({digest: self._wanted.pop(digest) for digest in again})
            packets.append(_packet(BlobsWanted(again)))
        return packets

    def receive(self, data: bytes) -> list[Record | Blob | Packet]:
        try:
            message: Wire = codec.decode(data, Wire)
        except ValueError as error:
            self._complain(f"dropping packets that cannot be read: {error}")
            return []
        match message:
            case Records():
                return [record for record in message.records if self._keep(record)]
            case Holdings():
                lacking = [
                    run for run, count in message.counts if count > self.log.count(run) and self._is_foreign(run)
                ]
                wanted = [RecordsWanted(message.holder, r, self.log.count(r)) for r in lacking if r not in self._asked]
                self._asked.update(lacking)
                return [_packet(request) for request in wanted]
            case RecordsWanted() if message.holder == self.run:
                return [_packet(Records(self.log.records(message.run, message.first, RECORDS_PER_REPLY)))]
            case BlobsWanted():
                blobs = map(self.journal.blob, message.digests[:BLOBS_PER_REQUEST])
                return [_packet(BlobData(blob.data)) for blob in blobs if blob]
            case BlobData() if (blob := Blob(message.data)).digest in self._wanted:
                del self._wanted[blob.digest]
                self.journal.add_blob(blob)
                return [blob]
        return []

    def _keep(self, record: Record) -> bool:
        kept = self._is_foreign(record.run) and self.log.accept(record)
        if kept:
            self._hold(record)
        return kept

    def _hold(self, record: Record) -> None:
        self.journal.add_record(record)
        if isinstance(record.fact, Sequel):
            self._earlier.update(record.fact.runs)

    def _is_foreign(self, run: Run) -> bool:
        if not (is_known := run.robot in self._robots or run in self._earlier):
            self._complain(f"dropping the records of {run.robot!r}, which is no robot in the team file")
        return run != self.run and is_known

    def _complain(self, text: str) -> None:
        if not self._complained:
            logging.getLogger(__name__).warning(text)
        self._complained = True


def _packet(message: Wire) -> Packet:
    return Packet(codec.encode(message))
