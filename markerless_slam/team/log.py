"""Which records a robot holds: its own, and copies of its teammates'. Their bytes stay in the journal."""

from collections import defaultdict

from markerless_slam.core.records import Run
from markerless_slam.team.spans import Spans


class Log:
    def __init__(self) -> None:
        self.held: dict[Run, Spans] = {}
        self.rows: dict[Run, dict[int, int]] = defaultdict(dict)

    def add(self, run: Run, sequence: int, row: int) -> None:
        """`row` is where the journal has the record."""
        self.rows[run][sequence] = row
        if run not in self.held:
            self.held[run] = Spans()
        self.held[run].add(sequence, sequence + 1)

    def row(self, run: Run, sequence: int) -> int | None:
        return self.rows[run].get(sequence) if run in self.rows else None

    def spans(self, run: Run) -> Spans:
        return self.held.get(run) or Spans()
