"""Finds and opens bag files, and turns their bytes into messages."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from markerless_slam.core.errors import InputError, reading
from markerless_slam.recordings.images import natural_order
from markerless_slam.recordings.storage.base import MOST_RECORD_BYTES, BagFile
from markerless_slam.recordings.storage.mcap_file import McapFile
from markerless_slam.recordings.storage.ros1 import Ros1File
from markerless_slam.recordings.storage.sqlite import SqliteFile

KINDS: dict[str, type[BagFile]] = {"bag": Ros1File, "db3": SqliteFile, "mcap": McapFile}
# `rosbag record` renames its .active file when it ends, and `rosbag reindex` leaves the old file as .orig.bag.
BAG_NAME = re.compile(r"(?P<stem>[^.].*?)(?<!\.orig)\.(?P<kind>bag|db3|mcap)(\.active|(?P<packed>\.zstd))?", re.I)
DEEPEST_FOLDER = 3


def files_under(path: Path, depth: int = DEEPEST_FOLDER) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif depth >= 0 and os.access(path, os.R_OK | os.X_OK):  # a drive's lost+found is not ours to read
        for child in sorted(path.iterdir(), key=natural_order):
            yield from () if child.name.startswith(".") else files_under(child, depth - 1)


def find_bags(path: Path) -> list[Path]:
    """rosbag2 unpacks a .zstd file beside itself to play it, and may die while packing one."""
    found = [file for file in files_under(path) if BAG_NAME.fullmatch(file.name)]
    return [file for file in found if not (file.suffix == ".zstd" and file.with_suffix("") in found)]


def open_bags(paths: Iterable[Path]) -> tuple[list[BagFile], list[str]]:
    """Return the files in the order of their times, and what is missing or unreadable. One good file will do."""
    files, faults = [], []
    for path in {path.resolve(): path for path in paths}.values():
        try:
            files.append(_open(path))
        except InputError as error:
            if isinstance(error.__cause__, OSError):
                raise
            faults.append(str(error))
    if not files:
        raise InputError(faults[0])
    faults = [f"{fault}, so it is left out" for fault in faults]
    for folder in dict.fromkeys(file.path.parent for file in files):
        faults += _missing_files(folder / "metadata.yaml")
    return sorted(files, key=lambda file: file.start), faults


def messages_on(files: Sequence[BagFile], topic: str) -> Generator[Any, None, None]:
    """Yield a topic's messages from one file after the other."""
    for file in files:
        if not file.counts[topic]:
            continue
        store, kind, unreadable = message_types(file.is_ros1), file.types[topic], 0
        if kind not in store.types:
            raise InputError(f"{file.path}: {topic} carries {kind}, which is no standard ROS message")
        deserialize = store.deserialize_ros1 if file.is_ros1 else store.deserialize_cdr
        for data in file.read(topic):
            try:
                # rosbag2 may pack each message. One that is not packed begins with CDR's zero.
                is_packed = not file.is_ros1 and data.startswith(zstandard.FRAME_HEADER)
                message = deserialize(_unpacked(data) if is_packed else data, kind)
            except (SerdeError, zstandard.ZstdError, ValueError, IndexError, AssertionError):
                unreadable += 1
            else:
                yield message
        loss = f"{file.path}: {unreadable} of the {file.counts[topic]} messages on {topic} are unreadable"
        file.losses += [loss] if unreadable and loss not in file.losses else []


def _open(path: Path) -> BagFile:
    name: Any = BAG_NAME.fullmatch(path.name)
    with reading(path, Exception):  # each container's library has exceptions of its own
        if not path.stat().st_size:
            raise ValueError("is empty")
        if not name["packed"]:
            return KINDS[name["kind"].lower()](path, path)
        handle, scratch = tempfile.mkstemp(prefix="markerless-slam-")
        cut = suppress(zstandard.ZstdError)  # what was unpacked until then says that it is cut short
        try:
            with open(handle, "wb") as unpacked, zstandard.open(path, "rb") as packed, cut:
                shutil.copyfileobj(packed, unpacked)
            file = KINDS[name["kind"].lower()](path, Path(scratch))
        except BaseException:
            os.unlink(scratch)
            raise
        weakref.finalize(file, os.unlink, scratch)
        return file


def _unpacked(data: bytes) -> bytes:
    if zstandard.frame_content_size(data) > MOST_RECORD_BYTES:
        raise ValueError("the message is too large")
    return zstandard.decompress(data, MOST_RECORD_BYTES)


def _missing_files(metadata: Path) -> list[str]:
    """The files say all else that metadata.yaml does, and it is absent or stale after a power loss."""
    try:
        names = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        listed = [metadata.parent / Path(name).name for name in names]
    except (OSError, yaml.YAMLError, KeyError, TypeError, RecursionError):
        return []
    missing = [path for path in listed if not (path.exists() or path.with_suffix("").is_file())]
    return [f"{path}: is listed in metadata.yaml, but is not there" for path in missing]


@cache
def message_types(is_ros1: bool) -> Typestore:
    """The messages that we read have not changed between distributions."""
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    if (name := "tf2_msgs/msg/TFMessage") not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store
