"""Which runs drove together. Stamps cannot tell, since a saved map's may overlap today's."""

import math

from markerless_slam.core.records import Run, Sequel
from markerless_slam.core.team_file import Team

TODAY = math.inf


class Missions:
    """Earlier missions are numbered from 0. A run that no sequel lists is today's."""

    def __init__(self, team: Team) -> None:
        self._numbers: dict[Run, float] = {}
        self._teams: dict[float, Team] = {TODAY: team}
        self._authors: dict[float, Run] = {}

    def add(self, author: Run, sequel: Sequel) -> bool:
        """Return whether this is news. Where sequels disagree, the outcome does not depend on their order."""
        before = dict(self._numbers), dict(self._teams)
        self._numbers |= {run: min(self.of(run), sequel.mission) for run in sequel.runs}
        if author <= self._authors.get(sequel.mission, author):
            self._authors[sequel.mission], self._teams[sequel.mission] = author, sequel.team
        return before != (self._numbers, self._teams)

    def of(self, run: Run) -> float:
        return self._numbers.get(run, TODAY)

    def team(self, mission: float) -> Team:
        return self._teams[mission]

    @property
    def numbers(self) -> list[float]:
        return sorted(self._teams)

    @property
    def has_map(self) -> bool:
        return len(self._teams) > 1
