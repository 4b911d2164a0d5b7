"""MCAP files of ROS 1 or ROS 2 messages, with or without chunks and a summary."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk

from markerless_slam.recordings.storage.base import MOST_RECORD_BYTES, ChunkedFile

MAGIC = b"\x89MCAP0\r\n"
PREFIX = struct.Struct("<BQ")
ENDING = PREFIX.pack(2, 20) + bytes(20) + MAGIC  # a footer, at which the library stops reading


class McapFile(ChunkedFile):
    def __init__(self, path: Path, source: Path) -> None:
        self._schemas: dict[int, str] = {}
        self._topics: dict[int, str] = {}
        super().__init__(path, source)

    def _read_start(self, file: BinaryIO) -> int:
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError("is no MCAP file")
        return len(MAGIC)

    def _read_index(self, file: BinaryIO) -> None:
        if not self._is_closed(file):
            raise ValueError("the file was never closed")
        file.seek(0)
        summary = SeekingReader(file, record_size_limit=MOST_RECORD_BYTES).get_summary()
        if not (summary and summary.statistics and summary.chunk_indexes):
            raise ValueError("the summary does not say where the messages are")
        for record in *summary.schemas.values(), *summary.channels.values():
            self._declare(record)
        for channel, count in summary.statistics.channel_message_counts.items():
            self.counts[self._topics[channel]] += count
        for chunk in summary.chunk_indexes:
            topics = frozenset(self._topics[channel] for channel in chunk.message_index_offsets or self._topics)
            self._add_span(chunk.chunk_start_offset, chunk.chunk_length, topics)
            self._note_times(chunk.message_start_time, chunk.message_end_time)

    def _record_size(self, file: BinaryIO) -> int:
        if len(prefix := file.read(PREFIX.size)) < PREFIX.size or prefix[0] == 0:
            raise ValueError("no record begins here")
        return int(PREFIX.size + PREFIX.unpack(prefix)[1])

    def _messages(self, records: bytes) -> Iterator[tuple[str, int, bytes]]:
        if records[:1] == ENDING[:1]:
            return
        stream = io.BytesIO(records[: self._before_footer(records)] + ENDING)
        for outer in StreamReader(stream, skip_magic=True, emit_chunks=True).records:
            if isinstance(outer, Chunk) and outer.uncompressed_size > MOST_RECORD_BYTES:
                raise ValueError("the chunk is too large")
            for record in breakup_chunk(outer, validate_crc=True) if isinstance(outer, Chunk) else [outer]:
                if isinstance(record, Message):
                    yield self._topics[record.channel_id], record.log_time, record.data
                else:
                    self._declare(record)

    def _before_footer(self, records: bytes) -> int:
        size = len(ENDING) - len(MAGIC)
        return len(records) - size * records[-size:].startswith(ENDING[: PREFIX.size])

    def _is_closed(self, file: BinaryIO) -> bool:
        file.seek(-len(MAGIC), io.SEEK_END)
        return self._size > len(ENDING) and file.read() == MAGIC

    def _declare(self, record: Any) -> None:
        if isinstance(record, Schema):
            self._schemas[record.id] = record.name if "/msg/" in record.name else record.name.replace("/", "/msg/")
        elif isinstance(record, Channel):
            topic = self._topics[record.id] = "/" + record.topic.lstrip("/")
            is_ros = record.message_encoding in ("cdr", "ros1")
            self.types[topic] = self._schemas.get(record.schema_id, "") if is_ros else record.message_encoding
            self.is_ros1 |= record.message_encoding == "ros1"
