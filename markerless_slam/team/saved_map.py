"""A result folder's journals, as the map that a later mission starts in."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Place, Record, Sequel, Sighting, Step, Veto
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import find_journals, read_blobs, read_journals


@dataclass(frozen=True)
class SavedMap:
    team: Team
    records: list[Record]
    journals: list[Path]

    @classmethod
    def load(cls, folder: Path, out: Path | None = None) -> "SavedMap":
        """Refuse an `out` whose results would take the place of the map's."""
        if not folder.is_dir():
            raise InputError(f"{folder}: is no folder; a map is the output folder of an earlier replay or run")
        if not (journals := find_journals(folder)):
            raise InputError(f"{folder}: holds no journal; a map is the output folder of an earlier replay or run")
        homes = {home for path in journals for home in (path.parents[0].resolve(), path.resolve().parents[1])}
        if out and out.resolve() in {folder.resolve(), *homes}:
            raise InputError(f"{out}: holds the map, which is never written over; choose another output folder")
        team, records = read_journals(journals)
        if not any(isinstance(record.fact, Step) for record in records):
            raise InputError(f"{folder}: holds no track, so is no map")
        if not any(isinstance(record.fact, Place | Sighting) for record in records):
            logging.getLogger(__name__).warning("%s: holds no places and no sightings to find a robot by", folder)
        return cls(team, records, journals)

    @property
    def sequel(self) -> Sequel:
        """Return the fact with which a run says that it starts in this map."""
        vetoed = {(each.fact.run, each.fact.sequence) for each in self.records if isinstance(each.fact, Veto)}
        facts = (record.fact for record in self.records if (record.run, record.sequence) not in vetoed)
        earlier = [fact for fact in facts if isinstance(fact, Sequel)]
        runs = {record.run for record in self.records}.difference(*(each.runs for each in earlier))
        return Sequel(0.0, max((each.mission + 1 for each in earlier), default=0), tuple(sorted(runs)), self.team)

    @property
    def places(self) -> Iterator[Record | Blob]:
        """Yield each place, just after its features if the map has them: they say more than its signature."""
        places: dict[bytes, list[Record]] = {}
        for record in self.records:
            if isinstance(record.fact, Place):
                places.setdefault(record.fact.features, []).append(record)
        for blob in self.blobs():
            for record in places.pop(blob.digest, ()):
                yield from (blob, record)
        for records in places.values():
            yield from records

    def blobs(self) -> Iterator[Blob]:
        for path in self.journals:
            yield from read_blobs(path)
