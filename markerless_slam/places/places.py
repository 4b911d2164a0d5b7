"""Place recognition among all known places: the robot's own, its teammates' and a saved map's."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from markerless_slam.core import codec
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose
from markerless_slam.core.records import Loop, Place, Run
from markerless_slam.places.excerpt import Excerpt
from markerless_slam.places.features import Features
from markerless_slam.places.reading import read_features
from markerless_slam.places.schedule import Schedule
from markerless_slam.places.signature import INDEXED_WORDS, LEAST_VOTES, Index, excerpt_in, signature_of
from markerless_slam.places.verification import LEAST_INLIERS, verify

SOURCE = "place"
RECENT_KEYFRAMES = 10  # odometry ties these to a new one better than recognition could
CANDIDATES_PER_RUN, MOST_RUNS = 2, 3
MOST_ATTEMPTS = 256
# The radio's budget: each described frame earns part of a teammate's excerpt, and only a few can be saved up.
EXCERPTS_PER_FRAME, MOST_EXCERPTS_SAVED = 0.22, 6.0
FETCHED_CANDIDATES = 3  # excerpts that are here already cost nothing, so are tried first, on any votes
# A place stamped this far ahead of our frames comes from another day's clock, not from a running teammate.
OTHER_CLOCK_SECONDS = 30.0


class _Spot(NamedTuple):
    """A known place. Of two places, the owner of the one with the higher `rank` closes their loop.

    `digest` names its whole features, or its excerpt where those are not at hand.
    """

    run: Run
    stamp: float
    digest: bytes
    rank: tuple[float, str]
    is_excerpt: bool = False


@dataclass(eq=False)
class _Attempt:
    """One view and the places of one run that it may show. They are tried in turn, until it does show one."""

    view: _Spot
    candidates: list[_Spot]
    blobs: dict[bytes, Blob]

    @property
    def lacking(self) -> list[bytes]:
        return [spot.digest for spot in (self.view, self.candidates[0]) if spot.digest not in self.blobs]


class Places:
    """Holds signatures only. Features stay in the journal, and come back as answers to `BlobWanted`."""

    def __init__(self, robot: str, describe: Callable[[StereoFrame], Features] = Features.of) -> None:
        self._describe = describe
        self._index, self._schedule = Index(), Schedule()
        self._run = Run(robot, "")  # its id comes with the record of the first keyframe
        self._now = -math.inf
        self._spots: list[_Spot] = []
        self._recent: deque[_Spot] = deque(maxlen=RECENT_KEYFRAMES)
        self._unrecorded: dict[tuple[float, bytes], Array] = {}
        self._attempts: deque[_Attempt] = deque(maxlen=MOST_ATTEMPTS)
        self._fetched: set[bytes] = set()
        self._credit = MOST_EXCERPTS_SAVED
        self._last_blob = Blob(b"")

    def observe(self, frame: StereoFrame, pose: LocalPose) -> list[Blob | Place | BlobWanted]:
        """Make a keyframe if one is due. A frame that only serves the search leaves no record but its loops."""
        self._now, odom_T_camera = frame.stamp, pose.odom_T_body.pose * frame.body_T_camera
        self._schedule.advance(frame.stamp, "vision" in pose.sensors)
        is_keyframe = self._schedule.wants_keyframe(frame.stamp, odom_T_camera)
        if not is_keyframe and not (self._schedule.wants_search(frame.stamp) and len(self._spots) > len(self._tied())):
            return []
        features = self._describe(frame)
        words = features.words
        self._schedule.tried(frame.stamp, blank := len(words) < LEAST_INLIERS)
        if blank:
            return []
        blob = Blob(codec.encode(features))
        self._credit = min(self._credit + EXCERPTS_PER_FRAME, MOST_EXCERPTS_SAVED)
        if not is_keyframe:
            view = _Spot(self._run, frame.stamp, blob.digest, (math.inf, ""))
            return [*self._look_up(view, words, {view.digest: blob})]
        self._schedule.made_keyframe(odom_T_camera, features)
        self._unrecorded[frame.stamp, blob.digest] = words
        excerpt = Blob(codec.encode(Excerpt.of(features)))
        return [blob, excerpt, Place(frame.stamp, signature_of(words, excerpt.digest), blob.digest)]

    def recognise(self, run: Run, place: Place) -> list[BlobWanted]:
        """Learn the place of any record, and ask for the features of the loops that it promises.

        If its whole features are at hand, as a saved map's are, give them to `close_loop` just before.
        """
        own_words = self._unrecorded.pop((place.stamp, place.features), None) if run.robot == self._run.robot else None
        # Nobody is left to close a saved map's loops, whatever its stamps say.
        is_saved = own_words is None and (run.robot == self._run.robot or place.stamp > self._now + OTHER_CLOCK_SECONDS)
        words = self._words_at_hand(place) if own_words is None else own_words
        excerpt = excerpt_in(place.signature) if words is None else None
        rank = -math.inf if is_saved else place.stamp, run.robot
        spot = _Spot(run, place.stamp, excerpt or place.features, rank, excerpt is not None)
        if own_words is not None:
            self._run = run
        words = place.signature if words is None else words
        wanted = self._look_up(spot, words, {}) if self._recent or own_words is not None else []
        self._index.add(words[:INDEXED_WORDS])
        self._spots.append(spot)
        if own_words is not None:
            self._recent.append(spot)
        return wanted

    def close_loop(self, blob: Blob) -> list[Loop | BlobWanted]:
        """Return the loops that these features close, and ask for the next candidate of each attempt that fails."""
        self._last_blob, digest, loops, going_on = blob, blob.digest, [], []
        for attempt in [each for each in self._attempts if digest in each.lacking]:
            attempt.blobs[digest] = blob
            if attempt.lacking:
                continue
            self._attempts.remove(attempt)
            if loop := self._verify(attempt):
                self._schedule.closed_loop(loop.stamp)
                loops.append(loop)
            else:
                going_on.append(attempt)
        return [*loops, *self._pursue(going_on)]

    def _words_at_hand(self, place: Place) -> Array | None:
        features = self._last_blob.digest == place.features and read_features(self._last_blob.data, is_excerpt=False)
        self._last_blob = Blob(b"")
        return features.words if features else None

    def _tied(self) -> list[_Spot]:
        return [spot for spot in self._recent if spot.stamp >= self._schedule.search_began]

    def _is_own(self, spot: _Spot) -> bool:
        return spot.run in (self._run, Run(self._run.robot, ""))

    def _look_up(self, view: _Spot, words: Array, blobs: dict[bytes, Blob]) -> list[BlobWanted]:
        tied, by_run = self._tied(), dict[Run, tuple[list[_Spot], list[_Spot]]]()
        for index, votes in self._index.ranked(words):
            spot = self._spots[index]
            if not (is_fetched := spot.digest in self._fetched) and votes < LEAST_VOTES:
                continue
            if self._is_own(view):
                is_ours = spot.rank < view.rank and spot not in tied
            else:
                is_ours = self._is_own(spot) and view.rank < spot.rank
            if is_ours:
                by_run.setdefault(spot.run, ([], []))[not is_fetched].append(spot)
        choices = (fetched[:FETCHED_CANDIDATES] + others[:CANDIDATES_PER_RUN] for fetched, others in by_run.values())
        return self._pursue([_Attempt(view, spots, dict(blobs)) for spots in choices][:MOST_RUNS])

    def _pursue(self, attempts: list[_Attempt]) -> list[BlobWanted]:
        """Ask for what each attempt needs next, or give it up if no candidate is left that the budget allows."""
        going_on = [
            each for each in attempts if each.candidates and self._pay(each.view) and self._pay(each.candidates[0])
        ]
        self._attempts.extend(going_on)
        return [BlobWanted(digest) for digest in dict.fromkeys(each for one in going_on for each in one.lacking)]

    def _pay(self, spot: _Spot) -> bool:
        if spot.is_excerpt and spot.digest not in self._fetched:
            if self._credit < 1:
                return False
            self._credit -= 1
            self._fetched.add(spot.digest)
        return True

    def _verify(self, attempt: _Attempt) -> Loop | None:
        """Try, and strike off, the candidates whose features have come."""
        while attempt.candidates and not attempt.lacking:
            spot = attempt.candidates.pop(0)
            own, other = (attempt.view, spot) if self._is_own(attempt.view) else (spot, attempt.view)
            ours, theirs = (read_features(attempt.blobs[each.digest].data, each.is_excerpt) for each in (own, other))
            if ours and theirs and (body_T_other := verify(ours, theirs)):
                return Loop(own.stamp, SOURCE, other.run, other.stamp, body_T_other)
        return None
