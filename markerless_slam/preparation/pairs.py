"""Finds the stereo pairs among a bag's topics."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations, takewhile

from markerless_slam.recordings.bags import KINDS, first_message
from markerless_slam.recordings.lenses import Lens
from markerless_slam.recordings.storage.base import BagFile

NOT_A_PHOTO = re.compile(r"depth|disparity|confidence|mask|segment|debug|overlay", re.I)
RIGHT_OF = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
SIDE = re.compile(r"left|Left|LEFT|(?<![A-Za-z])[lL](?![A-Za-z])")
NUMBERED = re.compile(r"((?:cam|camera|infra|ir|image|fisheye)_?)(\d+)", re.I)


@dataclass(frozen=True)
class Eye:
    """`topic` leaves out /compressed. `lens` is what `info` says, if that is a calibration."""

    topic: str
    is_compressed: bool
    info: str | None
    lens: Lens | None


@dataclass(frozen=True)
class Pair:
    left: Eye
    right: Eye
    doubt: str = ""

    @property
    def namespace(self) -> list[str]:
        return shared_parts(self.left.topic, self.right.topic)


def shared_length(*names: Sequence[str]) -> int:
    """Return how many letters or parts all the names begin with."""
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False)))


def shared_parts(*topics: str) -> list[str]:
    return (parts := [topic.split("/")[1:-1] for topic in topics])[0][: shared_length(*parts)]


def topics_of(files: Sequence[BagFile], *kinds: str) -> list[str]:
    return sorted({topic for file in files for topic in +file.counts if file.types[topic] in kinds})


def nearest(topic: str, candidates: Collection[str]) -> list[str]:
    """Return the candidates, those that begin most like `topic` first."""
    return sorted(candidates, key=lambda other: (-shared_length(topic, other), len(other), other))


def find_pairs(files: Sequence[BagFile], calibrated: Collection[tuple[str | None, ...]] = ()) -> list[Pair]:
    """`calibrated` are the topics of the first two cameras in each calibration file."""
    free = {eye.topic: eye for eye in _eyes(files)}
    pairs = []
    for left, right, doubt in _proposals(dict(free), calibrated):
        if left in free and right in free and left != right:
            pair = Pair(free.pop(left), free.pop(right), doubt)
            if pair.left.lens and pair.right.lens and pair.left.lens.offset > pair.right.lens.offset:
                pair = Pair(pair.right, pair.left, "CameraInfo says that this is left, though its name does not")
            pairs.append(pair)
    return pairs


def _eyes(files: Sequence[BagFile]) -> Iterator[Eye]:
    infos, images = topics_of(files, *KINDS["info"]), topics_of(files, *KINDS["image"])
    for topic in dict.fromkeys(topic.removesuffix("/compressed") for topic in images):
        if NOT_A_PHOTO.search("/".join(topic.split("/")[-2:])):
            continue
        # CameraInfo lies beside its image or under it, and where both cameras share a folder it begins alike.
        beside = [info for info in infos if info.startswith(topic.rpartition("/")[0] + "/")]
        sided = [info for info in beside if bool(SIDE.search(info)) == bool(SIDE.search(topic))]
        info, lens = next(iter(nearest(topic, sided or beside)), None), None
        with suppress(ValueError, AttributeError):  # a driver without a calibration publishes zeros
            lens = Lens.of_info(first_message(files, info)) if info else None
        yield Eye(topic, topic not in images, info, lens)


def _proposals(eyes: dict[str, Eye], calibrated: Collection[tuple[str | None, ...]]) -> Iterator[tuple[str, str, str]]:
    """Yield a left topic, a right one and any doubt, from the surest sign to the weakest."""
    for topic in eyes:
        yield topic, SIDE.sub(lambda side: RIGHT_OF[side[0]], topic), ""
    for topics in calibrated:
        yield topics[0] or "", topics[-1] or "", ""
    closest_first = sorted(permutations(eyes.values(), 2), key=lambda two: -len(shared_parts(*(e.topic for e in two))))
    for left, right in closest_first:
        if left.lens and right.lens and left.lens.offset == 0 < right.lens.offset:
            ends = [re.sub(r"\d", "", eye.topic.rpartition("/")[2]) for eye in (left, right)]
            if left.lens.rectified == right.lens.rectified and (ends[0] == ends[1] or len(eyes) == 2):
                yield left.topic, right.topic, ""
    for topic in eyes:
        following = NUMBERED.sub(lambda name: f"{name[1]}{int(name[2]) + 1:0{len(name[2])}}", topic)
        yield topic, following, "the lower number is taken for the left camera"
    if len(eyes) == 2:
        yield min(eyes), max(eyes), "the only two image topics are taken for left and right"
