"""Whom to ask for which records: the newest first, each of one holder at a time."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from markerless_slam.core import codec
from markerless_slam.core.records import Run
from markerless_slam.team.log import Log
from markerless_slam.team.spans import Spans
from markerless_slam.team.wire import RecordsWanted

RECORDS_PER_REQUEST, MOST_REQUESTS = 250, 8
SILENT_TICKS = 5  # after these a robot counts as out of reach
MOST_COPIES = 3
IN_FLIGHT = 4  # so few missing records may only have been overtaken, or be about to be sent to another robot


@dataclass
class _Holder:
    """`offers` has only the runs of which it holds something that we lack."""

    heard: int
    offers: dict[Run, Spans] = field(default_factory=dict)
    failures: int = 0
    turn: int = 0


@dataclass(frozen=True)
class _Request:
    ticket: int
    tick: int
    spans: dict[Run, Spans]


class CatchUp:
    def __init__(self, run: Run, log: Log) -> None:
        self._log, self._now, self._turn = log, 0, 0
        self._first_ticket = zlib.crc32(codec.encode(run))  # all hear each answer, so tickets differ between robots
        self._holders: dict[Run, _Holder] = {}
        self._requests: dict[Run, _Request] = {}
        self._has_news = False

    def hear(self, holder: Run) -> bool:
        """Note that a robot is in reach, and tell whether that is news."""
        is_news = holder not in self._holders
        self._holders.setdefault(holder, _Holder(self._now)).heard = self._now
        return is_news

    def offer(self, holder: Run, run: Run, spans: Spans, is_hint: bool = False) -> None:
        """A hint, drawn from a new record's number, is taken only for a large gap: such records often swap places."""
        if (spans - self._log.spans(run)).size > (IN_FLIGHT if is_hint else 0):
            self._holders[holder].offers[run], self._has_news = spans, True

    def answered(self, ticket: int) -> None:
        """End the request with this ticket, and those that an answer to another robot has met."""
        for name, request in list(self._requests.items()):
            if request.ticket == ticket or not any(each - self._log.spans(run) for run, each in request.spans.items()):
                del self._requests[name]
                self._holders[name].failures, self._has_news = 0, True

    def tick(self) -> None:
        """Give up on requests. A large one gets a whole second, since it is costly to have it answered twice."""
        for name, holder in list(self._holders.items()):
            if request := self._requests.get(name):
                is_large = sum(each.size for each in request.spans.values()) >= RECORDS_PER_REQUEST
                if not (is_large and request.tick == self._now):
                    del self._requests[name]
                    holder.failures += 1
            if holder.heard + SILENT_TICKS <= self._now:
                del self._holders[name]
                self._requests.pop(name, None)
        self._now += 1

    def requests(self, at_tick: bool) -> Iterator[RecordsWanted]:
        """Holders take turns, and one that does not answer comes last: it may not hear us.

        After a failure the link is likely to be poor, so a request goes out more than once.
        """
        if not (at_tick or self._has_news):
            return
        self._has_news = False
        idle = [(name, each) for name, each in self._holders.items() if each.offers and name not in self._requests]
        for name, holder in sorted(idle, key=lambda entry: (entry[1].failures, entry[1].turn)):
            if len(self._requests) < MOST_REQUESTS and (spans := self._choose(holder)):
                if not at_tick and sum(each.size for each in spans.values()) <= IN_FLIGHT:
                    continue
                holder.turn = self._turn = self._turn + 1
                ticket, copies = (self._first_ticket + self._turn) % 2**32, min(1 + holder.failures, MOST_COPIES)
                self._requests[name] = _Request(ticket, self._now, spans)
                wanted = RecordsWanted(name, [(run, each.edges) for run, each in spans.items()], ticket, copies)
                yield from [wanted] * copies

    def _choose(self, holder: _Holder) -> dict[Run, Spans]:
        """Share a request among the runs. A run's first record comes early, as it may say which map the run is in."""
        free = {}
        for run, offered in list(holder.offers.items()):
            if not (lacking := offered - self._log.spans(run)):
                del holder.offers[run]
            for request in self._requests.values():
                if run in request.spans:
                    lacking -= request.spans[run]
            if lacking:
                free[run] = lacking
        chosen, room, runs = {}, RECORDS_PER_REQUEST, sorted(free, key=lambda run: free[run].size)[:RECORDS_PER_REQUEST]
        for index, run in enumerate(runs):
            chosen[run] = free[run].highest(room // (len(runs) - index))
            room -= chosen[run].size
            if 0 in free[run]:
                chosen[run].add(0, 1)
        return chosen
