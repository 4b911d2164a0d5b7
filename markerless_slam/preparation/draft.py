"""Drafts a team file from bags and the files beside them."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import MOST_MEMBERS
from markerless_slam.preparation.member import Entry, draft_member
from markerless_slam.preparation.pairs import Pair, find_pairs, topics_of
from markerless_slam.preparation.robots import Robot, find_robots
from markerless_slam.preparation.shelf import Shelf
from markerless_slam.recordings.bags import KINDS, first_message
from markerless_slam.recordings.sensors import is_rectified_name
from markerless_slam.recordings.storage.base import BagFile
from markerless_slam.recordings.storage.files import BAG_NAME, files_under, find_bags, open_bags
from markerless_slam.recordings.transforms import stamp_of

HEADING = "# Drafted by `markerless-slam init`. Look over each GUESS; docs/team-file.md lists every key."
KEY_ORDER = "type", "bags", "clock_offset", "body_frame", "topics", "calibration", "truth"
PLAIN = re.compile(r"(?!(yes|no|on|off|true|false|null)$)(\.{0,2}/|[a-z])[\w/.^-]*", re.I | re.A)
CLOCKS_APART = 3.0  # seconds; less may be one camera starting before another


@dataclass
class Draft:
    members: dict[str, Entry]
    bags: list[BagFile]
    faults: list[str]
    cad: list[Path]
    tag_family: str | None = None
    tag_notes: list[str] = field(default_factory=list)

    def text(self, folder: Path) -> str:
        """Paths start at `folder`, where the file will be."""
        cad = shlex.quote(str(self.cad[0])) if self.cad else "ROVER.urdf"
        lines = [HEADING, "", "types:", "  rover:"]
        lines += [_comment(f"model: ./rover  # to be seen without a marker: markerless-slam train {cad}", 4)]
        lines += ["", "members:"]
        for name, entry in self.members.items():
            lines += [f"  {_scalar(name, folder)}:", *_lines(entry, folder)]
        lines += ["", f"tag_family: {self.tag_family}"] if self.tag_family else []
        lines += ["", *map(_comment, self.tag_notes)] if self.tag_notes else []
        return "\n".join(lines) + "\n"


def draft_team(inputs: Sequence[Path]) -> Draft:
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    if not (paths := [bag for path in inputs for bag in find_bags(path)]):
        raise InputError(f"{inputs[0]}: holds no bags; a EuRoC or KITTI folder needs no team file")
    bags, faults = open_bags(paths)
    beside = list(dict.fromkeys(file for path in inputs for file in files_under(path)))
    shelf = Shelf(beside, [path for path in inputs if path.is_file() and not BAG_NAME.fullmatch(path.name)])
    robots = find_robots(bags, partial(find_pairs, calibrated=shelf.topics))
    if not robots:
        images = ", ".join(topics_of(bags, *KINDS["image"]))
        cause = f"no two of {images} make a stereo pair" if images else "the bags hold no images"
        raise InputError(f"{inputs[0]}: {cause}")
    if len(robots) > MOST_MEMBERS:
        raise InputError(f"{inputs[0]}: holds {len(robots)} robots, and the limit is {MOST_MEMBERS}")
    for robot in robots:
        robot.pairs.sort(key=partial(_rank, shelf))
    faults += [f"{bag.path}: is left out, since no robot's cameras go with it" for bag in _unclaimed(bags, robots)]
    tracks = [path for path in beside if path.suffix.lower() == ".pos"]
    members = {robot.name: draft_member(robot, robots, shelf, tracks) for robot in robots}
    _align_clocks(robots, members)
    cad = [path for path in beside if path.suffix.lower() in (".urdf", ".xacro")]
    return Draft(members, bags, faults + shelf.faults, cad)


def _rank(shelf: Shelf, pair: Pair) -> tuple[bool, ...]:
    """Prefer a calibrated pair, that looks ahead, with the least work left to do."""
    left = pair.left
    is_chained, has_info = (left.topic, pair.right.topic) in shelf.topics, left.lens is not None
    is_ahead = not re.search("rear|back|haz", left.topic)
    return tuple(not merit for merit in (is_chained, has_info, is_ahead, is_rectified_name(left.topic)))


def _unclaimed(bags: Sequence[BagFile], robots: Sequence[Robot]) -> list[BagFile]:
    return [bag for bag in bags if bag.counts and not any(bag in robot.files for robot in robots)]


def _align_clocks(robots: Sequence[Robot], members: dict[str, Entry]) -> None:
    """Robots in one bag were recorded by one clock, so where their stamps share no instant, their clocks differ."""
    starts = {}
    for robot in (robot for robot in robots if robot.files == robots[0].files):
        topic = robot.pairs[0].left.topic + "/compressed" * robot.pairs[0].left.is_compressed
        if message := first_message(robot.files, topic):
            starts[robot.name] = stamp_of(message)
    recorded = robots[0].files[0].start, max(file.end for file in robots[0].files)
    inside = {
        name: start for name, start in starts.items() if start - recorded[0] > -CLOCKS_APART and start < recorded[1]
    }
    for name in starts.keys() - inside.keys() if inside else ():
        doubt = "its stamps lie outside the bag's time, so its start is moved to the others'; make this exact"
        members[name].put("clock_offset", round(median(inside.values()) - starts[name], 3), doubt)


def _lines(entry: Entry, folder: Path) -> Iterator[str]:
    keys = sorted(
        entry.values | entry.notes,
        key=lambda key: (KEY_ORDER.index(key.partition(".")[0]), "imu" in key or "wheels" in key),
    )
    opened = set()
    for key in keys:
        section, _, name = key.rpartition(".")
        if key not in entry.values:
            yield _comment(entry.notes[key], 4)
            continue
        if section and section not in opened:
            opened.add(section)
            yield f"    {section}:"
        note = _comment(entry.notes[key], 2) if key in entry.notes else ""
        yield f"{' ' * (6 if section else 4)}{name}: {_scalar(entry.values[key], folder)}".rstrip() + note


def _scalar(value: Any, folder: Path) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_scalar(each, folder) for each in value)}]"
    if isinstance(value, Path):
        value = os.path.relpath(value.resolve(), folder.resolve())
    if value is None or (isinstance(value, str) and PLAIN.fullmatch(value)):
        return value or ""
    return _printable(json.dumps(value, ensure_ascii=False))


def _comment(text: str, indent: int = 0) -> str:
    return f"{' ' * indent}# {_printable(text)}"


def _printable(text: str) -> str:
    """Keep a line break in a topic's or file's name from ending its line."""
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
