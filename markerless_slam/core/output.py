"""The folder that a command writes to."""

import time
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
