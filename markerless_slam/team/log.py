"""Every record that a robot holds: its own, and copies of its teammates'."""

from collections import defaultdict

from markerless_slam.core.records import AnyFact, Record, Run


class Log:
    """Each run's records are held without gaps, so their number says which they are."""

    def __init__(self) -> None:
        self._runs: dict[Run, list[Record]] = defaultdict(list)

    def append(self, run: Run, fact: AnyFact) -> Record:
        record = Record(run, self.count(run), fact)
        self._runs[run].append(record)
        return record

    def accept(self, record: Record) -> bool:
        """Keep a teammate's record if it is the next of its run. Any other is held already, or will be fetched."""
        is_next = record.sequence == self.count(record.run)
        if is_next:
            self._runs[record.run].append(record)
        return is_next

    def count(self, run: Run) -> int:
        return len(self._runs.get(run, ()))

    def counts(self) -> list[tuple[Run, int]]:
        return [(run, len(records)) for run, records in self._runs.items()]

    def records(self, run: Run, first: int, limit: int) -> list[Record]:
        return self._runs.get(run, [])[first : first + limit]
