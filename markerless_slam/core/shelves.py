"""Where our models and configuration lie. This needs none of our libraries, so `ros2 launch` can import it."""

import os
import site
import sys
from pathlib import Path


def shelves() -> list[Path]:
    """Return the folders to look in, the best first: the checkout, colcon's workspaces and pip's installations."""
    workspaces = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    prefixes = [*workspaces, sys.prefix, site.getuserbase()]
    return [Path(__file__).resolve().parents[2], *(Path(prefix, "share", "markerless_slam") for prefix in prefixes)]
