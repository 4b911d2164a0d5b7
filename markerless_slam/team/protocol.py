"""Catch-up over any broadcast medium that may lose, repeat or reorder packets.

New records go to all. Every second a robot says what it holds; whoever lacks something asks one holder for it.
A packet is a byte for the version, then MessagePack.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from msgspec import Meta, Raw, Struct

from markerless_slam.core import codec
from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import AnyFact, Record, Run, Sequel, Void
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import Journal
from markerless_slam.team.log import Log
from markerless_slam.team.validation import check

VERSION = 1
BYTES_PER_SECOND = 2_000_000  # of answers to teammates' requests
RECORDS_PER_REPLY, BYTES_PER_REPLY = 200, 200_000
# Limits far above real use. Records past the rate are not lost: they are fetched later.
RECORD_BYTES, PACKET_BYTES, RECORDS_PER_SECOND = 1 << 20, 1 << 26, 20_000
BLOBS_PER_REQUEST = 8
Count = Annotated[int, Meta(ge=0)]


class _Wire(Struct, frozen=True, array_like=True, tag=str.lower):
    pass


class Records(_Wire, frozen=True):
    """Each is decoded alone, so that a bad one spoils no others."""

    records: list[Raw]


class _Envelope(Struct, frozen=True, array_like=True, tag="record", tag_field="kind"):
    run: Run
    sequence: Count
    fact: Raw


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

    def __init__(self, run: Run, team: Team, journal: Journal, bytes_per_second: float = BYTES_PER_SECOND) -> None:
        self.run, self.log, self.journal = run, Log(), journal
        self._robots = set(team.robots)
        self._earlier: set[Run] = set()  # a saved map may hold robots that are not in the team
        self._wanted: dict[bytes, None] = {}
        self._asked: dict[Run, tuple[Run, int]] = {}  # the holder that was asked this second, and how many it has
        self._bytes_per_second = self._allowance = bytes_per_second
        self._taken: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()  # by cause
        for record in journal.earlier:
            self.log.accept(record)

    def publish(self, fact: AnyFact) -> tuple[Record, Packet]:
        record = self.log.append(self.run, self._usable(self.run, codec.encode(fact)))
        self._hold(record)
        return record, _packet(Records([Raw(codec.encode(record))]))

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
        self._taken.clear()
        self._allowance = min(self._allowance, 0) + self._bytes_per_second
        packets = [_packet(Holdings(self.run, self.log.counts()))]
        if again := list(self._wanted)[:BLOBS_PER_REQUEST]:
            # To the back of the queue, so that an absent robot's blobs do not starve the others.
            self._wanted.update({digest: self._wanted.pop(digest) for digest in again})
            packets.append(_packet(BlobsWanted(again)))
        return packets

    def receive(self, data: bytes) -> list[Record | Blob | Packet]:
        if data[:1] != bytes([VERSION]) or len(data) > PACKET_BYTES:
            self._drop("packets that are too large, or from another version of markerless-slam")
            return []
        try:
            message: Wire = codec.decode(data[1:], Wire)
        except ValueError:
            self._drop("packets that cannot be read")
            return []
        match message:
            case Records():
                kept = [record for raw in message.records if (record := self._keep(raw))]
                # No need to wait a second for the next batch.
                return [*kept, *self._ask(dict.fromkeys(record.run for record in kept))]
            case Holdings():
                lacking = {
                    run: (message.holder, count)
                    for run, count in message.counts
                    if count > self.log.count(run) and run not in self._asked and self._is_foreign(run)
                }
                self._asked |= lacking
                return [*self._ask(lacking)]
            case RecordsWanted() if message.holder == self.run:
                return [*self._within_cap(self._batch(message.run, message.first))]
            case BlobsWanted():
                blobs = map(self.journal.blob, message.digests[:BLOBS_PER_REQUEST])
                return [*self._within_cap(BlobData(blob.data) for blob in blobs if blob)]
            case BlobData() if (blob := Blob(message.data)).digest in self._wanted:
                del self._wanted[blob.digest]
                self.journal.add_blob(blob)
                return [blob]
        return []

    def _ask(self, runs: Iterable[Run]) -> Iterator[Packet]:
        for run in runs:
            if run in self._asked and self._asked[run][1] > self.log.count(run):
                yield _packet(RecordsWanted(self._asked[run][0], run, self.log.count(run)))

    def _batch(self, run: Run, first: int) -> Iterator[Records]:
        encoded, size = [], 0
        for record in self.log.records(run, first, RECORDS_PER_REPLY):
            encoded.append(Raw(codec.encode(record)))
            if (size := size + len(encoded[-1])) > min(BYTES_PER_REPLY, self._allowance):
                break
        yield Records(encoded)

    def _within_cap(self, answers: Iterator[Wire]) -> Iterator[Packet]:
        """An answer that overdraws this second's allowance is charged to the next. Whoever gets none asks again."""
        while self._allowance > 0 and (answer := next(answers, None)):
            packet = _packet(answer)
            self._allowance -= len(packet.data)
            yield packet

    def _keep(self, raw: Raw) -> Record | None:
        try:
            envelope: _Envelope = codec.decode(bytes(raw), _Envelope)
        except ValueError:
            self._drop("packets that cannot be read")
            return None
        run = envelope.run
        if not self._is_foreign(run) or envelope.sequence != self.log.count(run):
            return None
        if self._taken[run.robot] >= RECORDS_PER_SECOND:
            self._drop(f"records of {run.robot!r} past {RECORDS_PER_SECOND} a second")
            return None
        self._taken[run.robot] += 1
        self._hold(record := self.log.append(run, self._usable(run, bytes(envelope.fact))))
        return record

    def _usable(self, run: Run, data: bytes) -> AnyFact:
        """The owner too takes its fact from the bytes, so that all hold exactly the same."""
        try:
            if len(data) > RECORD_BYTES:
                raise ValueError("it is too large")
            check(fact := codec.decode(data, AnyFact))
        except ValueError as error:
            self._drop(f"records of {run.robot!r} that cannot be used", f", as {error}")
            return Void(0.0, str(error))
        return fact  # type: ignore[no-any-return]

    def _hold(self, record: Record) -> None:
        self.journal.add_record(record)
        if isinstance(record.fact, Sequel):
            self._earlier.update(record.fact.runs)

    def _is_foreign(self, run: Run) -> bool:
        if not (is_known := run.robot in self._robots or run in self._earlier):
            self._drop("records of robots that are not in the team file", f", such as {run.robot!r}")
        return run != self.run and is_known

    def _drop(self, what: str, detail: str = "") -> None:
        self.dropped[what] += 1
        if self.dropped[what] == 1:
            logging.getLogger(__name__).warning("dropping %s%s", what, detail)


def _packet(message: Wire) -> Packet:
    return Packet(bytes([VERSION]) + codec.encode(message))
