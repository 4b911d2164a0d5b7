"""Tells the robots in a heap of bags apart: by their files where they share topics, and else by their namespaces."""

import glob
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice
from pathlib import Path
from typing import Any

from markerless_slam.preparation.pairs import Pair, shared_length, topics_of
from markerless_slam.recordings.bags import KINDS, TF_TO_CONNECT, first_message
from markerless_slam.recordings.ownership import are_simultaneous
from markerless_slam.recordings.storage.base import BagFile
from markerless_slam.recordings.storage.files import BAG_NAME, messages_on
from markerless_slam.recordings.transforms import TransformTree, frame_of

GNSS = "sensor_msgs/msg/NavSatFix"
# What recorders add to the names of a split bag's files: a date, then a number.
DATE = r"[_-]?\d{4}[_-]\d\d[_-]\d\d([_-]\d\d){3}"
BODY = re.compile(r"(^|[/_])(base_link|base_footprint|base|body|chassis)$")


@dataclass
class Robot:
    """`namespace` is empty, or the start of all its topics. `doubt` says why it may be no robot of its own."""

    name: str
    files: list[BagFile]
    pairs: list[Pair]
    namespace: str = ""
    bags: list[str] = field(default_factory=list)
    doubt: str = ""

    def topics(self, *kinds: str) -> list[str]:
        return [topic for topic in topics_of(self.files, *kinds) if topic.startswith(f"{self.namespace}/")]


def find_robots(files: Sequence[BagFile], find_pairs: Callable[[Sequence[BagFile]], list[Pair]]) -> list[Robot]:
    recordings = _recordings([file for file in files if topics_of([file], *KINDS["image"])])
    spare = [file for file in files if not topics_of([file], *KINDS["image"])]
    robots: list[Robot] = []
    for key, own in recordings.items():
        own = sorted(own + [file for file in spare if key in _homes(file, recordings)], key=lambda file: file.start)
        robots += _by_namespace(own, find_pairs(own), _label(key, recordings))
    if not robots and len(recordings) > 1:  # each camera may have a file of its own
        robots = _by_namespace(list(files), find_pairs(files), files[0].path.resolve().parent.name)
    robots = _join_sequels(robots)
    for robot in robots:
        if rivals := [each for each in robots if each is not robot and _left(each) == _left(robot)]:
            robot.bags = _patterns(robot.files, files)
            if not any(are_simultaneous(a, b) for a in robot.files for rival in rivals for b in rival.files):
                robot.doubt = "recorded at another time than the others, so it may be one of them, or on another clock"
    _give_names(robots)
    return robots


def read_tree(files: Sequence[BagFile], namespace: str) -> TransformTree:
    tree = TransformTree()
    for topic in dict.fromkeys(f"{prefix}/{name}" for prefix in ("", namespace) for name in ("tf_static", "tf")):
        if topic in topics_of(files, *KINDS["tf"]):
            for message in islice(messages_on(files, topic), TF_TO_CONNECT):
                tree.add(message, topic.endswith("static"))
    return tree


def camera_frame(files: Sequence[BagFile], pair: Pair) -> str:
    topics = pair.left.info, pair.left.topic, f"{pair.left.topic}/compressed"
    messages: list[Any] = [first_message(files, topic) for topic in topics if topic]
    return next(filter(None, (frame_of(message) for message in messages if message)), "left")


def body_above(tree: TransformTree, frame: str) -> str | None:
    bodies = [each for each in tree.ancestry(frame) if BODY.search(each)]
    return next((each for each in bodies if each.endswith("base_link")), bodies[-1] if bodies else None)


def _left(robot: Robot) -> str:
    return robot.pairs[0].left.topic


def _stem(file: BagFile) -> str:
    name: Any = BAG_NAME.fullmatch(file.path.name)
    return str(name["stem"])


def _recordings(files: Sequence[BagFile]) -> dict[Path, list[BagFile]]:
    """Group the files of each split bag. rover_1.bag and rover_2.bag are two robots if they ran at once."""
    groups = defaultdict(list)
    for file in files:
        groups[file.path.absolute().parent / (re.sub(f"({DATE})?(_\\d+)?$", "", _stem(file)) or "robot")].append(file)
    for key, group in list(groups.items()):
        images = {file: set(topics_of([file], *KINDS["image"])) for file in group}
        if any(are_simultaneous(a, b) and images[a] & images[b] for a, b in combinations(group, 2)):
            for file in groups.pop(key):
                part = re.fullmatch(f"(.*{DATE})_\\d+", _stem(file))
                groups[key.parent / (part[1] if part else _stem(file))].append(file)
    return groups


def _homes(file: BagFile, recordings: dict[Path, list[BagFile]]) -> list[Path]:
    """Return the recordings that a file without images may belong to: those whose paths begin most like its own."""
    likeness = {key: shared_length(str(key), str(file.path.absolute())) for key in recordings}
    best = [key for key in recordings if likeness[key] == max(likeness.values())]
    images = [topic for key in best for topic in topics_of(recordings[key], *KINDS["image"])]
    return best if len(images) == len(set(images)) else []


def _label(key: Path, recordings: dict[Path, list[BagFile]]) -> str:
    """Return the last part of the path that tells a recording from the others."""
    for depth in range(1, len(key.parts)):
        others = [other.parts[-depth:][0] for other in recordings if other != key]
        if (part := key.parts[-depth]) not in others and not re.fullmatch(f"rosbag2({DATE})?|robot", part):
            return re.sub(DATE, "", part)
    return "robot"


def _by_namespace(files: list[BagFile], pairs: list[Pair], label: str) -> list[Robot]:
    """Two rigs are on two robots if TF puts them on two bodies, or if each namespace has other sensors too."""
    others = topics_of(files, *KINDS["imu"], *KINDS["wheels"], *KINDS["tf"], GNSS)
    depth = shared_length(*(pair.namespace for pair in pairs)) + 1 if len(pairs) > 1 else 1
    spaces = defaultdict(list)
    for pair in pairs:
        spaces["".join(f"/{part}" for part in pair.namespace[:depth])].append(pair)
    bodies = {space: body_above(read_tree(files, space), camera_frame(files, own[0])) for space, own in spaces.items()}
    equipped = [space for space in spaces if space and any(topic.startswith(f"{space}/") for topic in others)]
    if len(spaces) == 1:
        space = "".join(f"/{part}" for part in pairs[0].namespace[:1])
        sensors = [topic for topic in others if not topic.startswith("/tf")]
        holds_all = sensors and all(topic.startswith(f"{space}/") for topic in sensors)
        is_own = space and (holds_all or bodies.get(space) == f"{space[1:]}/base_link")
        return [Robot(space[1:], files, pairs, space) if is_own else Robot(label, files, pairs)]
    on_own_bodies = None not in bodies.values() and len(set(bodies.values())) == len(spaces)
    has_own_tf = all(f"{space}/tf" in others or f"{space}/tf_static" in others for space in spaces)
    on_one_body = None not in bodies.values() and len(set(bodies.values())) == 1 and not has_own_tf
    if not pairs or on_one_body or not (on_own_bodies or len(equipped) == len(spaces)):
        return [Robot(label, files, pairs)] if pairs else []
    doubt = "" if on_own_bodies or has_own_tf else "its namespace is taken for a robot's; it may be a second camera's"
    return [Robot(space.rpartition("/")[2], files, own, space, doubt=doubt) for space, own in spaces.items()]


def _join_sequels(robots: list[Robot]) -> list[Robot]:
    """A namespace that comes back in a later bag is the same robot."""
    joined: list[Robot] = []
    for robot in robots:
        for earlier in joined:
            is_same = robot.namespace and _left(earlier) == _left(robot)
            if is_same and not any(are_simultaneous(a, b) for a in earlier.files for b in robot.files):
                earlier.files = sorted({*earlier.files, *robot.files}, key=lambda file: file.start)
                break
        else:
            joined.append(robot)
    return joined


def _patterns(own: Sequence[BagFile], files: Sequence[BagFile]) -> list[str]:
    """Return the shortest ends of paths that name these files and no others."""
    paths, others = [file.path.absolute() for file in own], [file.path.absolute() for file in files if file not in own]
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    if not any(other.is_relative_to(folder) for other in others):
        paths, others = [folder], [place for other in others for place in other.parents]

    def end(path: Path) -> str:
        ends = (glob.escape("/".join(path.parts[-depth:])) for depth in range(1, len(path.parts)))
        return next((each for each in ends if not any(other.match(each) for other in others)), glob.escape(str(path)))

    start = glob.escape(paths[0].name[: shared_length(*(path.name for path in paths))]) + "*"
    return [start] if len(paths) > 1 and not any(other.match(start) for other in others) else [*map(end, paths)]


def _give_names(robots: list[Robot]) -> None:
    """A name becomes a folder and a ROS namespace, so it keeps only letters, digits and _."""
    taken: set[str] = set()
    for robot in robots:
        if robot.bags and robot.namespace:  # a namespace that several share is a camera's
            robot.name, robot.namespace = robot.bags[0], ""
        plain = unicodedata.normalize("NFKD", robot.name).encode("ascii", "ignore").decode()
        base = re.sub(r"\W+", "_", re.sub(r"\.(bag|db3|mcap).*", "", plain)).strip("_")[:48]
        base = base if base[:1].isalpha() else f"robot_{base}".rstrip("_")
        names = (f"{base}_{number}" if number > 1 else base for number in range(1, len(robots) + 2))
        robot.name = next(name for name in names if name.lower() not in taken)
        taken.add(robot.name.lower())
