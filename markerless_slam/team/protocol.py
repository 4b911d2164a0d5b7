"""Catch-up over any broadcast medium that may lose, repeat or reorder packets.

New records go to all. Every second a robot says some of what it holds; whoever lacks something asks one holder for it.
"""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice, zip_longest

from msgspec import Raw

from markerless_slam.core import codec
from markerless_slam.core.messages import Blob, Packet
from markerless_slam.core.records import AnyFact, Join, Record, Run, Sequel, Void
from markerless_slam.core.team_file import Team
from markerless_slam.team.blobs import BLOBS_PER_REQUEST, WantedBlobs
from markerless_slam.team.catch_up import MOST_COPIES, RECORDS_PER_REQUEST, CatchUp
from markerless_slam.team.compact import encode_compactly
from markerless_slam.team.journal import Journal
from markerless_slam.team.log import Log
from markerless_slam.team.saved_map import SavedMap
from markerless_slam.team.spans import Spans
from markerless_slam.team.validation import read_fact
from markerless_slam.team.wire import BlobData, BlobsWanted, Channel, Holdings, Records, RecordsWanted, Strangers

BYTES_PER_ANSWER, MOST_DEFERRED = 200_000, 8
RECORDS_PER_SECOND = 20_000  # far above real use; records past it are not lost, but fetched later
GREETINGS, RELAY_TICKS, MOST_RELAYED = 3, 10, 8
STRANGERS = "records of robots that are not in the team"


class Peer:
    """One robot's end. Its methods return packets to send, and the records and blobs that it has come to hold.

    Each record is returned once, in any order. `team` grows as robots join.
    """

    def __init__(self, run: Run, team: Team, journal: Journal) -> None:
        self.run, self.team, self.log, self.journal = run, team, Log(), journal
        self.dropped: Counter[str] = Counter()  # by cause
        self._channel, self._catch_up, self._blobs = Channel(team.name), CatchUp(run, self.log), WantedBlobs()
        self._robots = set(team.robots)
        self._earlier: set[Run] = set()  # a saved map may hold robots that are not in the team
        self._sequels: list[Sequel] = []  # this robot's
        self._introductions: dict[str, Packet] = {}
        self._allowance = team.catch_up_bytes_per_second
        self._relayed: Counter[Run] = Counter()  # runs that were asked for lately, and for how many more ticks
        self._deferred: deque[RecordsWanted] = deque(maxlen=MOST_DEFERRED)  # requests that came past the cap
        self._greetings = self._turn = 0
        self._taken: Counter[str] = Counter()
        self._sent: Counter[tuple[Run, int] | bytes] = Counter()
        for row, record in zip(journal.earlier_rows, journal.earlier, strict=True):
            self._note(record, row)

    def publish(self, fact: AnyFact) -> tuple[Record, Packet]:
        sequence = self.log.spans(self.run).end
        record, data = self._hold(self.run, sequence, Raw(encode_compactly(fact)))
        return record, self._channel.pack(Records([(self.run, [(sequence, data)])]))

    def adopt(self, record: Record) -> bool:
        """Hold a record of a saved map as if a teammate had sent it, and tell whether it is new."""
        if is_new := self.log.row(record.run, record.sequence) is None:
            self._note(record, self.journal.add_record(record))
        return is_new

    def start_in(self, saved: SavedMap) -> list[Record]:
        """Return the records that a map adds. Teammates hear of them by catch-up. A resumed journal has them all."""
        sequel = saved.sequel
        is_resumed = any((each.mission, each.runs) == (sequel.mission, sequel.runs) for each in self._sequels)
        records = [] if is_resumed else [self.publish(sequel)[0]]
        records += filter(self.adopt, saved.records)
        for blob in saved.blobs():
            self.journal.add_blob(blob)
        self.journal.commit()
        return records

    def fetch(self, digest: bytes) -> Blob | Packet:
        return self.journal.blob(digest) or self._channel.pack(self._blobs.want(digest))

    def tick(self) -> list[Packet]:
        self._taken.clear()
        self._sent.clear()
        self._allowance = min(self._allowance, 0) + self.team.catch_up_bytes_per_second
        self._catch_up.tick()
        deferred = [self._deferred.popleft() for _ in range(len(self._deferred))]
        answers = [packet for wanted in deferred for packet in self._answer(wanted)]
        copies = 2 if self._greetings else 1
        messages = *[self._holdings()] * copies, self._blobs.again()
        return [*(self._channel.pack(each) for each in messages if each), *answers, *self._requests(at_tick=True)]

    def receive(self, data: bytes) -> list[Record | Blob | Packet]:
        try:
            message = self._channel.unpack(data)
        except ValueError as error:
            self._drop(str(error))
            return []
        match message:
            case Records():
                return [*self._take(message), *self._requests()]
            case Holdings() if message.holder != self.run:
                return [*self._compare(message), *self._requests()]
            case RecordsWanted() if message.holder == self.run:
                return [*self._answer(message)]
            case BlobsWanted():
                return [*self._send_blobs(message)]
            case BlobData() if self._blobs.arrived((blob := Blob(message.data)).digest):
                self.journal.add_blob(blob)
                return [blob]
            case Strangers() if message.holder == self.run:
                return [*self._introduce(message.robots)]
        return []

    def _holdings(self) -> Holdings:
        """Tell of our own run, those that we relay, and one more in turn. A robot just come in reach hears of all."""
        others = [run for run in self.log.held if run != self.run]
        self._relayed -= Counter(self._relayed.keys())
        if self._greetings:
            self._greetings -= 1
        elif others:
            self._turn += 1
            relayed = [run for run, _ in self._relayed.most_common(MOST_RELAYED) if run != self.run]
            others = list(dict.fromkeys([others[self._turn % len(others)], *relayed]))
        return Holdings(self.run, [(run, spans.edges) for run in (self.run, *others) if (spans := self.log.spans(run))])

    def _compare(self, holdings: Holdings) -> Iterator[Packet]:
        self._hear(holdings.holder)
        for run, edges in holdings.spans:
            if run != self.run and self._is_known(run):
                self._catch_up.offer(holdings.holder, run, Spans(edges))
        if strangers := {run.robot for run, _ in holdings.spans if run != self.run and not self._is_known(run)}:
            yield self._channel.pack(Strangers(holdings.holder, sorted(strangers)))

    def _hear(self, holder: Run) -> None:
        if self._catch_up.hear(holder):
            self._greetings = GREETINGS

    def _requests(self, at_tick: bool = False) -> Iterator[Packet]:
        return map(self._channel.pack, self._catch_up.requests(at_tick))

    def _take(self, message: Records) -> Iterator[Record]:
        for run, facts in message.runs:
            for sequence, data in facts:
                if run != self.run and self.log.row(run, sequence) is None and self._admits(run, data):
                    yield self._hold(run, sequence, data)[0]
            if message.ticket is None and facts and run != self.run and self._is_known(run):
                self._hear(run)
                self._catch_up.offer(run, run, Spans([0, facts[-1][0] + 1]), is_hint=True)
        if message.ticket is not None:
            self._catch_up.answered(message.ticket)

    def _answer(self, wanted: RecordsWanted) -> Iterator[Packet]:
        """Take from the runs in turn, newest first. What has just been sent to one robot was heard by all."""
        if self._allowance <= 0:
            self._deferred.append(wanted)
            return
        asked = {run: Spans(edges) for run, edges in wanted.spans[:RECORDS_PER_REQUEST]}
        queues = [_keys(run, spans - (spans - self.log.spans(run))) for run, spans in asked.items()]
        keys = (key for turn in zip_longest(*queues) for key in turn if key)
        runs: dict[Run, list[tuple[int, Raw]]] = {}
        room = min(BYTES_PER_ANSWER, self._allowance)
        for run, sequence in islice(keys, 2 * RECORDS_PER_REQUEST):
            if room <= 0:
                break
            if self._sent[run, sequence] < min(wanted.copies, MOST_COPIES):
                self._sent[run, sequence] += 1
                runs.setdefault(run, []).append((sequence, data := self.journal.fact(self.log.row(run, sequence))))
                room -= len(data) + 4
        if runs:
            self._relayed |= Counter(dict.fromkeys(runs, RELAY_TICKS))
            yield self._charged(Records([(run, facts[::-1]) for run, facts in runs.items()], wanted.ticket))

    def _send_blobs(self, wanted: BlobsWanted) -> Iterator[Packet]:
        for digest, from_anyone in wanted.digests[:BLOBS_PER_REQUEST]:
            is_due = (
                (from_anyone or digest not in self._blobs.copies) and self._allowance > 0 and not self._sent[digest]
            )
            if is_due and (blob := self.journal.blob(digest)):
                self._sent[digest] += 1
                yield self._charged(BlobData(blob.data))

    def _charged(self, answer: Records | BlobData) -> Packet:
        """An answer that overdraws this second's allowance is charged to the next. Whoever gets none asks again."""
        packet = self._channel.pack(answer)
        self._allowance -= len(packet.data)
        return packet

    def _introduce(self, robots: list[str]) -> Iterator[Record | Packet]:
        for robot in sorted(self._robots.intersection(robots)):
            if robot not in self._introductions:
                record, self._introductions[robot] = self.publish(Join.of(self.team, robot))
                yield record
            yield self._introductions[robot]

    def _is_known(self, run: Run) -> bool:
        return run.robot in self._robots or run in self._earlier

    def _admits(self, run: Run, data: Raw) -> bool:
        if not (self._is_known(run) or self._joins(run, data)):
            return False
        if self._taken[run.robot] >= RECORDS_PER_SECOND:
            self._drop(f"records of {run.robot!r} past {RECORDS_PER_SECOND} a second")
            return False
        self._taken[run.robot] += 1
        return True

    def _joins(self, run: Run, data: Raw) -> bool:
        """Of a stranger's records, only one that introduces it is taken."""
        try:
            if isinstance(fact := read_fact(data), Join) and fact.robot == run.robot:
                if not (objection := fact.objection(self.team)):
                    return True
                self._drop("introductions that do not fit the team file", f", such as {run.robot}'s, as {objection}")
                return False
        except ValueError:
            pass
        self._drop(STRANGERS, f", such as {run.robot!r}, unless they introduce themselves")
        return False

    def _hold(self, run: Run, sequence: int, data: Raw) -> tuple[Record, Raw]:
        """The owner too takes its fact from the bytes, so that all hold exactly the same."""
        try:
            fact = read_fact(data)
        except ValueError as error:
            self._drop(f"records of {run.robot!r} that cannot be used", f", as {error}")
            data = Raw(codec.encode(fact := Void(0.0, str(error)[:200])))
        self._note(record := Record(run, sequence, fact), self.journal.add_fact(run, sequence, data))
        return record, data

    def _note(self, record: Record, row: int) -> None:
        self.log.add(record.run, record.sequence, row)
        if isinstance(fact := record.fact, Sequel):
            self._earlier.update(fact.runs)
            self._sequels += [fact] * (record.run.robot == self.run.robot)
        elif isinstance(fact, Join) and (team := fact.added_to(self.team)) is not self.team:
            self.team, self._robots = team, set(team.robots)
            self.dropped.pop(STRANGERS, None)  # those will be fetched now; another stranger's are counted anew
            logging.getLogger(__name__).warning("%s has joined the team", fact.robot)

    def _drop(self, what: str, detail: str = "") -> None:
        self.dropped[what] += 1
        if self.dropped[what] == 1:
            logging.getLogger(__name__).warning("dropping %s%s", what, detail)


def _keys(run: Run, spans: Spans) -> Iterator[tuple[Run, int]]:
    return ((run, sequence) for sequence in spans.descending())
