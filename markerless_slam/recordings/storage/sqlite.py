"""rosbag2's db3 files."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from markerless_slam.recordings.storage.base import BagFile


class SqliteFile(BagFile):
    def __init__(self, path: Path, source: Path) -> None:
        super().__init__(path, source)
        self._last_row = 2**63 - 1
        with closing(self._connect()) as database:
            topics = database.execute("SELECT id, name, type FROM topics").fetchall()
            self._topics = {number: "/" + name.lstrip("/") for number, name, _ in topics}
            self.types = {self._topics[number]: kind for number, _, kind in topics}
            if not self._count(database):
                self._salvage(database)

    def read(self, topic: str) -> Iterator[bytes]:
        numbers = ",".join(str(int(number)) for number, name in self._topics.items() if name == topic)
        query = f"SELECT data FROM messages WHERE topic_id IN ({numbers}) AND id <= ? ORDER BY id"
        left = self.counts[topic]
        with closing(self._connect()) as database:
            try:
                for (data,) in database.execute(query, [self._last_row]):
                    left -= 1
                    yield data
            except sqlite3.DatabaseError:
                loss = f"{self.path}: is damaged; the last {left} messages on {topic} are lost"
                self.losses += [loss] if left and loss not in self.losses else []

    def _connect(self) -> sqlite3.Connection:
        # After a power loss, the last messages may be in the write-ahead log alone, which `immutable` passes over.
        log = Path(f"{self._source}-wal")
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        database = sqlite3.connect(f"{self._source.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema = ON")  # opens a file that is shorter than its header says
        return database

    def _promised_bytes(self) -> int:
        with self._source.open("rb") as file:
            header = file.read(32)
        page = int.from_bytes(header[16:18], "big")
        return (65536 if page == 1 else page) * int.from_bytes(header[28:32], "big")

    def _count(self, database: sqlite3.Connection) -> bool:
        """Count the messages, and tell whether the file seems whole."""
        if self._source.stat().st_size < self._promised_bytes():
            return False
        try:
            for number, nanoseconds in database.execute("SELECT topic_id, timestamp FROM messages NOT INDEXED"):
                self._note(number, nanoseconds)
        except sqlite3.DatabaseError:
            return False
        return True

    def _salvage(self, database: sqlite3.Connection) -> None:
        self.counts.clear()
        self._last_row, kept = 0, 0
        rows = "SELECT id, topic_id, timestamp, data FROM messages ORDER BY id"
        previous = None
        try:
            # A row counts once the next one has been read, since SQLite fills a cut page with zeros.
            for row in database.execute(rows):
                if previous:
                    self._last_row, kept = previous[0], kept + len(previous[3])
                    self._note(*previous[1:3])
                previous = row
        except (sqlite3.DatabaseError, TypeError):
            pass
        whole = max(self._promised_bytes(), self._source.stat().st_size)
        self._note_cut(f"hold {kept / 1e6:.2f} of the {whole / 1e6:.2f} MB that it had")

    def _note(self, number: int, nanoseconds: int) -> None:
        if number in self._topics:
            self.counts[self._topics[number]] += 1
            self._note_times(nanoseconds, nanoseconds)
