"""What `replay` and `solve` read, whatever the format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import Measurement
from markerless_slam.core.records import Record, Run
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.truth_files import read_tum as read_tum


@dataclass(frozen=True)
class Truth:
    """For scoring only. Unless it is `in_team_frame`, one rigid alignment of the whole team comes first."""

    tracks: dict[str, Trajectory] = field(default_factory=dict)
    in_team_frame: bool = False


@dataclass(frozen=True)
class Recording:
    """`messages(member, topics)` yields the topic and message of those in a member's bags, stamped as recorded."""

    team: Team
    streams: dict[str, Callable[[], Iterator[Measurement]]]
    frames: int
    truth: Truth
    warnings: list[str] = field(default_factory=list)  # complete once the streams have been read
    messages: Callable[[str, Collection[str]], Iterator[tuple[str, Any]]] = field(default=lambda *_: iter(()))
    seconds: dict[str, float] = field(default_factory=dict)  # how long each robot's bags ran


@dataclass(frozen=True)
class RecordSet:
    """`judged` records bring their own verdicts. `vertex_id` names a knot, by its run and stamp, in graph.g2o."""

    team: Team
    records: list[Record]
    judged: bool
    truth: Truth = field(default_factory=Truth)
    vertex_id: Callable[[Run, float], int] | None = None


def read_rows(path: Path, delimiter: str | None = None) -> list[list[str]]:
    """Return the fields of each line that is neither blank nor a comment."""
    with reading(path):
        lines = (line.strip() for line in path.read_text("utf-8-sig").splitlines())
        return [[cell.strip() for cell in line.split(delimiter)] for line in lines if line and not line.startswith("#")]


def to_numbers(path: Path, rows: list[list[str]], columns: int, may_be_empty: bool = False) -> Array:
    """Return the first `columns` of the rows as finite numbers."""
    if not rows and not may_be_empty:
        raise InputError(f"{path}: holds no data")
    if short := next((row for row in rows if len(row) < columns), None):
        raise InputError(f"{path}: the line {' '.join(short)[:60]!r} has fewer than {columns} columns")
    with reading(path):
        table = np.array([row[:columns] for row in rows], float).reshape(-1, columns)
    if not np.isfinite(table).all():
        raise InputError(f"{path}: holds a number that is not finite")
    return table


def read_table(path: Path, columns: int, delimiter: str | None = None, may_be_empty: bool = False) -> Array:
    return to_numbers(path, read_rows(path, delimiter), columns, may_be_empty)
