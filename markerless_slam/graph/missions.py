"""Which runs drove together. Stamps cannot tell, since a saved map's may overlap today's."""

import math
from collections.abc import Iterable

from markerless_slam.core.records import Run, Sequel
from markerless_slam.core.team_file import Team

TODAY = math.inf


class Missions:
    """Earlier missions are numbered from 0. A run that no sequel lists is today's."""

    def __init__(self, team: Team, sequels: Iterable[Sequel] = ()) -> None:
        """Of two sequels that give one mission different teams, the first counts."""
        self._numbers: dict[Run, float] = {}
        self._teams: dict[float, Team] = {TODAY: team}
        for sequel in sequels:
            self._numbers |= {run: min(self.of(run), sequel.mission) for run in sequel.runs}
            self._teams.setdefault(sequel.mission, sequel.team)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Missions) and vars(self) == vars(other)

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
