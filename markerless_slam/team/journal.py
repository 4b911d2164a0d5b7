"""A robot's records and blobs on disk, in SQLite. What is committed outlives the process."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import Raw, Struct

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Join, Record, Run
from markerless_slam.core.team_file import Team

FILE_NAME = "journal.db"
FORMAT = 3  # earlier formats have fewer kinds of record and array, and are read as they are
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    BEGIN;
    PRAGMA user_version = {FORMAT};
    CREATE TABLE IF NOT EXISTS team (data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS records (arrival INTEGER PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS blobs (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
    DELETE FROM team;
"""


class _Envelope(Struct, frozen=True, array_like=True, tag="record", tag_field="kind"):
    """A record whose fact stays encoded."""

    run: Run
    sequence: int
    fact: Raw


class Journal:
    """A new journal, in place of any at `path`, or in memory. With `resume`, one that is there goes on."""

    def __init__(self, path: Path | None, team: Team, resume: bool = False) -> None:
        self.earlier: list[Record] = []
        if path and resume and _was_begun(path):
            former, self.earlier = read_journal(path)
            if not (united := _united(team, former)):
                raise InputError(f"{path}: is of another team than the team file's, so cannot go on")
            team = united
        elif path:
            path.parent.mkdir(parents=True, exist_ok=True)
            remove_journal(path)
        self._database = sqlite3.connect(path or ":memory:")
        self._database.executescript(_SCHEMA)
        self._database.execute("INSERT INTO team VALUES (?)", [codec.encode(team)])
        self.commit()
        self.earlier_rows = [row for (row,) in self._database.execute("SELECT arrival FROM records ORDER BY arrival")]

    def add_record(self, record: Record) -> int:
        return self.add_fact(record.run, record.sequence, Raw(codec.encode(record.fact)))

    def add_fact(self, run: Run, sequence: int, fact: Raw) -> int:
        """Store a record, and return its row."""
        data = codec.encode(_Envelope(run, sequence, fact))
        return self._database.execute("INSERT INTO records (data) VALUES (?)", [data]).lastrowid or 0

    def fact(self, row: int | None) -> Raw:
        (data,) = self._database.execute("SELECT data FROM records WHERE arrival = ?", [row]).fetchone()
        return codec.decode(data, _Envelope).fact  # type: ignore[no-any-return]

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
    """Return all that the journals of one team hold between them, each record once, and all who were in it."""
    team, records = read_journal(paths[0])
    by_key = {(record.run, record.sequence): record for record in records}
    for path in paths[1:]:
        other, records = read_journal(path)
        if not (united := _united(team, other)):
            raise InputError(f"{path}: is of another team than {paths[0]}")
        team = united
        for record in records:
            by_key.setdefault((record.run, record.sequence), record)
    for record in by_key.values():
        if isinstance(record.fact, Join):
            team = record.fact.added_to(team)
    return team, list(by_key.values())


def read_blobs(path: Path) -> Iterator[Blob]:
    with _opened(path) as database:
        yield from (Blob(data) for (data,) in database.execute("SELECT data FROM blobs"))


def _united(team: Team, other: Team) -> Team | None:
    """Return the team with the other's robots too, if the two differ only in who has joined or left."""
    for robot in other.robots:
        team = Join.of(other, robot).added_to(team)
    is_same = (team.name, team.reference) == (other.name, other.reference) and set(other.robots) <= set(team.robots)
    return team if is_same else None


def _was_begun(path: Path) -> bool:
    """A robot that was killed as it started leaves a file without tables."""
    if not path.exists():
        return False
    with reading(path, sqlite3.Error), closing(sqlite3.connect(path)) as database:
        return bool(database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])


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
