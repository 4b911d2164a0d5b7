"""Where a command's output goes: its folder, the cache and the terminal."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from markerless_slam.core.errors import InputError


def choose_output(given: Path | None, command: str, force: bool = False) -> Path:
    """Return a folder that holds no earlier results, unless `force` allows them. It is not yet created."""
    folder = given or Path("out", f"{command}-{time.strftime('%Y%m%d-%H%M%S')}")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, not a folder")
    if folder.exists() and any(folder.iterdir()) and not force:
        raise InputError(f"{folder}: is not empty; choose another --out, or add --force to write over it")
    return folder


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "markerless_slam"


def printable(line: str) -> str:
    """A name from a bag or a teammate must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in line)


@contextmanager
def writing(folder: Path | str) -> Iterator[None]:
    """Blame the folder for a full or failing disk, whose errors name no file."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise InputError(f"{folder}: cannot be written: {getattr(error, 'strerror', None) or error}") from error
