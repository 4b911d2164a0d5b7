"""Steps arrive in any order, and the graph wants each run's in turn."""

from collections import defaultdict
from collections.abc import Iterator

from markerless_slam.core.records import Run, Step

PATIENCE_TICKS = 3


class Backlog:
    """Keeps every step, and holds one back for a few seconds while the step before it is missing."""

    def __init__(self) -> None:
        self.late = 0  # steps that came after a later one had been let through
        self._steps: dict[Run, list[Step]] = defaultdict(list)
        self._ends: dict[Run, float] = {}
        self._early: dict[Run, dict[float, Step]] = defaultdict(dict)  # by their starts
        self._ticks: dict[Run, int] = defaultdict(int)

    def add(self, run: Run, step: Step) -> Iterator[Step]:
        """Yield the steps that can now follow the run's last."""
        self._steps[run].append(step)
        if run in self._ends and step.stamp <= self._ends[run]:
            self.late += 1
        elif step.start == step.stamp or (run in self._ends and step.start <= self._ends[run]):
            yield from self._chain(run, step)
        else:
            self._early[run][step.start] = step

    def tick(self) -> Iterator[tuple[Run, Step]]:
        """Yield the steps that have waited long enough, each as the start of a new chain or its sequel."""
        for run, early in self._early.items():
            self._ticks[run] = self._ticks[run] + 1 if early else 0
            if self._ticks[run] >= PATIENCE_TICKS:
                for start in sorted(early):
                    if start in early:
                        yield from ((run, step) for step in self._chain(run, early.pop(start)))

    @property
    def is_clear(self) -> bool:
        return not self.late and not any(self._early.values())

    def everything(self, early_too: bool) -> list[tuple[Run, Step]]:
        """Return the steps for a graph that starts afresh."""
        self.late = 0
        if early_too:
            self._early.clear()
            self._ends = {run: max(step.stamp for step in steps) for run, steps in self._steps.items()}
        return [(run, step) for run, end in self._ends.items() for step in self._steps[run] if step.stamp <= end]

    def _chain(self, run: Run, step: Step | None) -> Iterator[Step]:
        while step is not None:
            self.late += step.stamp <= self._ends.get(run, step.stamp - 1)
            self._ends[run] = max(step.stamp, self._ends.get(run, step.stamp))
            yield step
            step = self._early[run].pop(step.stamp, None)
