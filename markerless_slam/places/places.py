"""Place recognition among all known places: the robot's own, its teammates' and a saved map's."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from markerless_slam.core import codec
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import Blob, BlobWanted, LocalPose
from markerless_slam.core.records import Loop, Place, Run
from markerless_slam.places.features import Features
from markerless_slam.places.schedule import Schedule
from markerless_slam.places.signature import SIGNATURE_WORDS, Index
from markerless_slam.places.verification import LEAST_INLIERS, verify

SOURCE = "place"
RECENT_KEYFRAMES = 10  # odometry ties these to a new one better than recognition could
CANDIDATES_PER_RUN, MOST_RUNS = 2, 3
MOST_ATTEMPTS = 256
# A place stamped this far ahead of our frames comes from another day's clock, not from a running teammate.
OTHER_CLOCK_SECONDS = 30.0


class _Spot(NamedTuple):
    """A known place. Of two places, the owner of the one with the higher `rank` closes their loop."""

    run: Run
    stamp: float
    digest: bytes
    rank: tuple[float, str]


@dataclass(eq=False)
class _Attempt:
    """One view and the places of one run that it may show. The first that it does show ends the attempt."""

    view: _Spot
    candidates: list[_Spot]
    blobs: dict[bytes, Blob]

    @property
    def lacking(self) -> list[bytes]:
        return [spot.digest for spot in (self.view, *self.candidates) if spot.digest not in self.blobs]


class Places:
    """Holds signatures only. Features stay in the journal, and come back as answers to `BlobWanted`."""

    def __init__(self, robot: str) -> None:
        self._index, self._schedule = Index(), Schedule()
        self._run = Run(robot, "")  # its id comes with the record of the first keyframe
        self._now = -math.inf
        self._spots: list[_Spot] = []
        self._recent: deque[_Spot] = deque(maxlen=RECENT_KEYFRAMES)
        self._unrecorded: dict[tuple[float, bytes], Array] = {}
        self._attempts: deque[_Attempt] = deque(maxlen=MOST_ATTEMPTS)

    def observe(self, frame: StereoFrame, pose: LocalPose) -> list[Blob | Place | BlobWanted]:
        """Make a keyframe if one is due. A frame that only serves the search leaves no record but its loops."""
        self._now, odom_T_camera = frame.stamp, pose.odom_T_body.pose * frame.body_T_camera
        self._schedule.advance(frame.stamp, "vision" in pose.sensors)
        is_keyframe = self._schedule.wants_keyframe(frame.stamp, odom_T_camera)
        if not is_keyframe and not (self._schedule.wants_search(frame.stamp) and len(self._spots) > len(self._tied())):
            return []
        features = Features.of(frame)
        words = features.words
        self._schedule.tried(frame.stamp, blank := len(words) < LEAST_INLIERS)
        if blank:
            return []
        blob = Blob(codec.encode(features))
        if not is_keyframe:
            view = _Spot(self._run, frame.stamp, blob.digest, (math.inf, ""))
            return [*self._look_up(view, words, {view.digest: blob})]
        self._schedule.made_keyframe(odom_T_camera, features)
        self._unrecorded[frame.stamp, blob.digest] = words
        return [blob, Place(frame.stamp, words[:SIGNATURE_WORDS], blob.digest)]

    def recognise(self, run: Run, place: Place) -> list[BlobWanted]:
        """Learn the place of any record, and ask for the features of the loops that it promises."""
        own_words = self._unrecorded.pop((place.stamp, place.features), None) if run.robot == self._run.robot else None
        # Nobody is left to close a saved map's loops, whatever its stamps say.
        is_saved = own_words is None and (run.robot == self._run.robot or place.stamp > self._now + OTHER_CLOCK_SECONDS)
        spot = _Spot(run, place.stamp, place.features, (-math.inf if is_saved else place.stamp, run.robot))
        if own_words is not None:
            self._run = run
        words = place.signature if own_words is None else own_words
        wanted = self._look_up(spot, words, {}) if self._recent or own_words is not None else []
        self._index.add(place.signature)
        self._spots.append(spot)
        if own_words is not None:
            self._recent.append(spot)
        return wanted

    def close_loop(self, blob: Blob) -> list[Loop]:
        digest, loops = blob.digest, []
        for attempt in [each for each in self._attempts if digest in each.lacking]:
            attempt.blobs[digest] = blob
            if loop := self._verify(attempt):
                self._schedule.closed_loop(loop.stamp)
                loops.append(loop)
            if loop or not attempt.candidates:
                self._attempts.remove(attempt)
        return loops

    def _tied(self) -> list[_Spot]:
        return [spot for spot in self._recent if spot.stamp >= self._schedule.search_began]

    def _is_own(self, spot: _Spot) -> bool:
        return spot.run in (self._run, Run(self._run.robot, ""))

    def _look_up(self, view: _Spot, words: Array, blobs: dict[bytes, Blob]) -> list[BlobWanted]:
        tied, by_run = self._tied(), dict[Run, list[_Spot]]()
        for spot in (self._spots[index] for index in self._index.promising(words)):
            if self._is_own(view):
                is_ours = spot.rank < view.rank and spot not in tied
            else:
                is_ours = self._is_own(spot) and view.rank < spot.rank
            if is_ours:
                by_run.setdefault(spot.run, []).append(spot)
        attempts = [_Attempt(view, spots[:CANDIDATES_PER_RUN], dict(blobs)) for spots in by_run.values()][:MOST_RUNS]
        self._attempts.extend(attempts)
        return [BlobWanted(digest) for digest in dict.fromkeys(each for one in attempts for each in one.lacking)]

    def _verify(self, attempt: _Attempt) -> Loop | None:
        """Try, and strike off, the candidates whose features have come."""
        if attempt.view.digest in attempt.blobs:
            for spot in [each for each in attempt.candidates if each.digest in attempt.blobs]:
                attempt.candidates.remove(spot)
                own, other = (attempt.view, spot) if self._is_own(attempt.view) else (spot, attempt.view)
                features = (codec.decode(attempt.blobs[each.digest].data, Features) for each in (own, other))
                if body_T_other := verify(*features):
                    return Loop(own.stamp, SOURCE, other.run, other.stamp, body_T_other)
        return None
