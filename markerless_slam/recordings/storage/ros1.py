"""ROS 1 bags. rosbags' own reader needs an intact index, and holds an entry for every message in memory."""

import bz2
import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32

from markerless_slam.recordings.storage.base import MOST_RECORD_BYTES, ChunkedFile

MAGIC = b"#ROSBAG V2.0\n"
MOST_HEADER_BYTES = 1 << 20


class Ros1File(ChunkedFile):
    is_ros1 = True

    def __init__(self, path: Path, source: Path) -> None:
        self._topics: dict[int, str] = {}
        super().__init__(path, source)

    def _read_start(self, file: BinaryIO) -> int:
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError("is no ROS 1 bag of version 2.0")
        self._header, _ = _record(file)
        if self._header.get("encryptor"):
            raise ValueError("is encrypted; run `rosbag decrypt` on it")
        return file.tell()

    def _read_index(self, file: BinaryIO) -> None:
        if not (end := self._header.get_uint64("index_pos")):
            raise ValueError("the bag was never closed")
        file.seek(end)
        for _ in range(self._header.get_uint32("conn_count")):
            self._connect(*_record(file))
        offsets = []
        for _ in range(self._header.get_uint32("chunk_count")):
            header, data = _record(file)
            counts = [(self._topics[number], count) for number, count in struct.iter_unpack("<II", data)]
            for topic, count in counts:
                self.counts[topic] += count
                self._note_times(header.get_time("start_time"), header.get_time("end_time"))
            self._add_span(header.get_uint64("chunk_pos"), 0, frozenset(topic for topic, _ in counts))
            offsets.append(header.get_uint64("chunk_pos"))
        offsets.sort()
        ends = dict(zip(offsets, [*offsets[1:], end], strict=False))
        self._spans = sorted(span._replace(size=ends[span.offset] - span.offset) for span in self._spans)

    def _record_size(self, file: BinaryIO) -> int:
        try:
            if not 0 < (header_size := read_uint32(file)) < MOST_HEADER_BYTES:
                raise ValueError("no record begins here")
            file.seek(header_size, io.SEEK_CUR)
            return 8 + header_size + read_uint32(file)
        except ReaderError as error:
            raise ValueError(error) from error

    def _messages(self, records: bytes) -> Iterator[tuple[str, int, bytes]]:
        stream = io.BytesIO(records)
        while stream.tell() < len(records):
            header, data = _record(stream)
            kind = header.get_uint8("op")
            if kind == RecordType.MSGDATA:
                yield self._topics[header.get_uint32("conn")], header.get_time("time"), data
            elif kind == RecordType.CONNECTION:
                self._connect(header, data)
            elif kind == RecordType.CHUNK and data:  # the records of a chunk that was never closed follow it
                yield from self._messages(_decompressed(header.get_string("compression"), data))

    def _is_closed(self, file: BinaryIO) -> bool:
        return False

    def _connect(self, header: Header, data: bytes) -> None:
        topic = "/" + header.get_string("topic").lstrip("/")
        details = Header.read(io.BytesIO(struct.pack("<I", len(data)) + data))
        self._topics[header.get_uint32("conn")] = topic
        kind = details.get_string("type").replace("tf/tfMessage", "tf2_msgs/TFMessage")
        self.types[topic] = kind.replace("/", "/msg/")


def _record(stream: BinaryIO) -> tuple[Header, bytes]:
    header = Header.read(stream)
    return header, read_bytes(stream, min(read_uint32(stream), MOST_RECORD_BYTES))


def _decompressed(compression: str, data: bytes) -> bytes:
    if compression == "none":
        return data
    decompressor = {"bz2": bz2.BZ2Decompressor, "lz4": lz4.frame.LZ4FrameDecompressor}[compression]()
    parts: list[bytes] = []
    while not decompressor.eof:
        if len(parts) << 22 > MOST_RECORD_BYTES or (parts and decompressor.needs_input):
            raise ValueError("the chunk is too large or ends early")
        parts.append(decompressor.decompress(b"" if parts else data, 1 << 22))
    return b"".join(parts)
