"""What all kinds of bag file share."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

MOST_RECORD_BYTES = 1 << 29
SPAN_BYTES = 1 << 20
CACHED_SPANS = 32
LEAST_ZEROS = 512


class BagFile(ABC):
    """`start` and `end` are the seconds at which its first and last messages were recorded."""

    is_ros1 = False

    def __init__(self, path: Path, source: Path) -> None:
        self.path, self._source = path, source  # they differ where the file had to be unpacked
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.start, self.end = math.inf, -math.inf
        self.losses: list[str] = []

    @abstractmethod
    def read(self, topic: str) -> Iterator[bytes]:
        """Yield a topic's messages in the order in which they were written."""

    def _note_times(self, first_nanoseconds: int, last_nanoseconds: int) -> None:
        self.start, self.end = min(self.start, first_nanoseconds / 1e9), max(self.end, last_nanoseconds / 1e9)

    def _note_cut(self, lost: str) -> None:
        kept = f"{self.counts.total()} messages over {max(self.end - self.start, 0):.1f} s"
        self.losses.append(f"{self.path}: is cut short or damaged; {kept} are readable, and {lost}")


class Span(NamedTuple):
    """A run of whole records, most often one chunk."""

    offset: int
    size: int
    topics: frozenset[str]


class ChunkedFile(BagFile):
    """Each topic is read at its own pace, since a converter may write one after the other."""

    def __init__(self, path: Path, source: Path) -> None:
        super().__init__(path, source)
        self._spans: list[Span] = []
        self._topic_sets: dict[frozenset[str], frozenset[str]] = {}
        self._size = source.stat().st_size
        with source.open("rb") as file:
            first = self._read_start(file)
            try:
                self._read_index(file)
            except OSError:
                raise
            except Exception:  # each library has its own for an index that is absent or damaged
                self._spans, self.counts = [], Counter()
                self._scan(file, first)

    @abstractmethod
    def _read_start(self, file: BinaryIO) -> int:
        """Check the kind of file, and return the offset of its first record."""

    @abstractmethod
    def _read_index(self, file: BinaryIO) -> None: ...

    @abstractmethod
    def _record_size(self, file: BinaryIO) -> int:
        """Return the size of the record at the file's position."""

    @abstractmethod
    def _messages(self, records: bytes) -> Iterator[tuple[str, int, bytes]]:
        """Yield the topic, time and data of each message, and take note of new topics."""

    @abstractmethod
    def _is_closed(self, file: BinaryIO) -> bool:
        """Tell whether the file is whole, though it has no index to use."""

    def read(self, topic: str) -> Iterator[bytes]:
        for span in self._spans:
            if topic in span.topics:
                yield from _load(self, span).get(topic, ())

    def unpack(self, span: Span) -> dict[str, list[bytes]]:
        messages: dict[str, list[bytes]] = {}
        with self._source.open("rb") as file:
            file.seek(span.offset)
            records = file.read(min(span.size, MOST_RECORD_BYTES))
        try:
            for topic, _, data in self._messages(records):
                messages.setdefault(topic, []).append(data)
        except Exception:  # as many kinds as there are decompressors
            loss = f"{self.path}: a damaged chunk of {span.size / 1e6:.1f} MB at byte {span.offset} is lost"
            self.losses += [] if loss in self.losses else [loss]
        return messages

    def _add_span(self, offset: int, size: int, topics: frozenset[str]) -> None:
        self._spans.append(Span(offset, size, self._topic_sets.setdefault(topics, topics)))

    def _written_size(self, file: BinaryIO) -> int:
        """A file system may fill with zeros what it had no time to write, and a record must not end in those."""
        end = self._size
        while end:
            file.seek(start := max(end - SPAN_BYTES, 0))
            if (end := start + len(file.read(end - start).rstrip(b"\0"))) > start:
                break
        return end if self._size - end > LEAST_ZEROS else self._size

    def _scan(self, file: BinaryIO, offset: int) -> None:
        """Find the messages without an index."""
        begin, lost, topics = offset, 0, set[str]()
        end = self._written_size(file)
        while offset < end:
            file.seek(offset)
            try:
                size = self._record_size(file)
            except ValueError:
                break
            if size > min(end - offset, MOST_RECORD_BYTES):
                break
            file.seek(offset)
            try:
                found, is_damaged = [entry[:2] for entry in self._messages(file.read(size))], False
            except Exception:
                found, is_damaged, lost = [], True, lost + size
            for topic, nanoseconds in found:
                self.counts[topic] += 1
                self._note_times(nanoseconds, nanoseconds)
                topics.add(topic)
            offset += size
            if is_damaged or offset - begin >= SPAN_BYTES:
                self._add_span(begin, offset - begin - size * is_damaged, frozenset(topics))
                begin, topics = offset, set()
        self._add_span(begin, offset - begin, frozenset(topics))
        if lost or not self._is_closed(file):
            lost += self._size - offset
            self._note_cut(f"{lost / 1e6:.2f} of its {self._size / 1e6:.2f} MB are not")


@lru_cache(CACHED_SPANS)
def _load(file: ChunkedFile, span: Span) -> dict[str, list[bytes]]:
    """The topics of a recorded bag pass through the same chunks at about the same time."""
    return file.unpack(span)
