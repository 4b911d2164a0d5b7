"""ROS 1 bags, and rosbag2 folders or files."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.team_file import Team, Topics
from markerless_slam.recordings.recording import Recording, Truth
from markerless_slam.recordings.sensors import SensorDecoder, topic_roles


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or path.suffix in (".bag", ".db3", ".mcap")


def read_bags(paths: Sequence[Path], team: Team, truth: Truth) -> Recording:
    """A robot of the team that has no images in any of the bags sits the replay out."""
    counts = {}
    for path in paths:
        with _opened(path) as bag:
            counts[path] = {topic: info.msgcount for topic, info in bag.topics.items()}
    streams, frames, wanted = {}, 0, []
    for robot in team.robots:
        roles = topic_roles(team, robot)
        lefts = [topic for topic, role in roles.items() if role == "left_image"]
        wanted.append(lefts[0])
        if total := max(sum(counts[path].get(topic, 0) for path in paths) for topic in lefts):
            own = [path for path in paths if counts[path].keys() & (roles.keys() - {"/tf", "/tf_static"})]
            _require_named_topics(team, robot, {path: counts[path] for path in own})
            streams[robot] = partial(_measurements, own, team, robot)
            frames += total
    if not streams:
        raise InputError(f"{', '.join(map(str, paths))}: no images on {' or '.join(wanted)}")

    def messages(_: str, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        return (entry[1:] for path in paths if counts[path].keys() & topics for entry in read_messages(path, {*topics}))

    return Recording(team, dict(streams), frames, truth, messages=messages)


def _require_named_topics(team: Team, robot: str, counts: dict[Path, dict[str, int]]) -> None:
    """IMU and wheels are optional, but one whose topic the team file changes is meant to be there."""
    for topic, role in topic_roles(team, robot).items():
        named = role in ("imu", "wheels") and getattr(team.members[robot].topics, role) != getattr(Topics(), role)
        if named and not any(held.get(topic) for held in counts.values()):
            bags = ", ".join(map(str, counts))
            raise InputError(f"{bags}: no messages on {topic}, which the team file names as {robot}'s {role}")


def _measurements(paths: list[Path], team: Team, robot: str) -> Iterator[Measurement]:
    names = ", ".join(map(str, paths))
    decoder, has_frames = SensorDecoder(team, robot, f"{names}: "), False
    streams = [read_messages(path, set(topic_roles(team, robot))) for path in paths]
    for _, topic, message in heapq.merge(*streams, key=lambda entry: entry[0]):
        for measurement in decoder.add(topic, message):
            has_frames |= isinstance(measurement, StereoFrame)
            yield measurement
    if not has_frames:
        raise InputError(f"{names}: {decoder.lacking()}")


def read_messages(path: Path, topics: set[str]) -> Iterator[tuple[int, str, Any]]:
    with _opened(path) as bag:
        for connection, arrival, data in bag.messages([each for each in bag.connections if each.topic in topics]):
            yield arrival, connection.topic, bag.deserialize(data, connection.msgtype)


@contextmanager
def _opened(path: Path) -> Iterator[AnyReader]:
    # Each container, and the library behind it, has exceptions of its own.
    with reading(path, Exception), AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
        yield bag
