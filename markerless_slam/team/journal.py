"""A robot's records and blobs on disk, in SQLite. What is committed outlives the process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Record
from markerless_slam.core.team_file import Team
from markerless_slam.team.log import Log

FILE_NAME = "journal.db"
FORMAT = 2  # format 1 has fewer kinds of record, and is read as it is
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE team (data BLOB NOT NULL);
    CREATE TABLE records (arrival INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE blobs (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
"""


class Journal:
    """A new journal, in place of any at `path`, or in memory. With `resume`, one that is there goes on."""

    def __init__(self, path: Path | None, team: Team, resume: bool = False) -> None:
        if path and resume and path.exists():
            self.earlier = read_journal(path)[1]
            self._database = sqlite3.connect(path)
            self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            return
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_journal(path)
        self.earlier = []
        self._database = sqlite3.connect(path or ":memory:")
        self._database.executescript(_SCHEMA)
        self._database.execute("INSERT INTO team VALUES (?)", [codec.encode(team)])
        self.commit()

    def add_record(self, record: Record) -> None:
        self._database.execute("INSERT INTO records (data) VALUES (?)", [codec.encode(record)])

    def add_blob(self, blob: Blob) -> None:
        self._database.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", [blob.digest, blob.data])

    def blob(self, digest: bytes) -> Blob | None:
        row = self._database.execute("SELECT data FROM blobs WHERE digest = ?", [digest]).fetchone()
        return Blob(row[0]) if row else None

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        self.commit()
        # Back to one plain file, which opens on a read-only disk too. That fails only while someone is reading it.
        with suppress(sqlite3.OperationalError):
            self._database.execute("PRAGMA journal_mode = DELETE")
        self._database.close()


def remove_journal(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def find_journals(folder: Path) -> list[Path]:
    return sorted([*folder.glob(FILE_NAME), *folder.glob(f"*/{FILE_NAME}")])


def read_journal(path: Path) -> tuple[Team, list[Record]]:
    """Return the team and the records, in the order in which the robot came to hold them."""
    with _opened(path) as database:
        (team,) = (codec.decode(data, Team) for (data,) in database.execute("SELECT data FROM team"))
        rows = database.execute("SELECT data FROM records ORDER BY arrival")
        return team, [codec.decode(data, Record) for (data,) in rows]


def read_journals(paths: list[Path]) -> tuple[Team, list[Record]]:
    """Return all that the journals of one team hold between them, each record once."""
    journals, log = [read_journal(path) for path in paths], Log()
    for path, (team, _) in zip(paths, journals, strict=True):
        if (team.members.keys(), team.reference) != (journals[0][0].members.keys(), journals[0][0].reference):
            raise InputError(f"{path}: is of another team than {paths[0]}")
    return journals[0][0], [record for _, records in journals for record in records if log.accept(record)]


def read_blobs(path: Path) -> Iterator[Blob]:
    with _opened(path) as database:
        yield from (Blob(data) for (data,) in database.execute("SELECT data FROM blobs"))


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with (
        reading(path, sqlite3.Error),
        closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database,
    ):
        found = database.execute("PRAGMA user_version").fetchone()[0]
        if not 1 <= found <= FORMAT:
            raise ValueError(
                f"journal format {found} needs a newer markerless-slam" if found > FORMAT else "not a journal"
            )
        yield database
