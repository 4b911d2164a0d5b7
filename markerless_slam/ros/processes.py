"""The processes that make up one robot. `ros2 launch` imports this in a Python that may have none of our libraries."""

import json
import os
import sys
import threading
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from markerless_slam.core.shelves import shelves

OPTIONAL_STAGES = ("markerless", "tags", "places", "submaps")
BASE = "base"
NICENESS = 10
VENV = "markerless_slam_venv"  # as scripts/install.sh names it
PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


def node_names(without: Collection[str] = (), one_process: bool = False) -> list[str]:
    """Return a name for each process; one that holds several nodes has theirs, between commas."""
    names = [name for name in ("odometry", *OPTIONAL_STAGES, "graph") if name not in without]
    return [",".join(names)] if one_process else names


def ros_arguments(namespace: str, parameters: Mapping[str, object], more: Sequence[str] = ()) -> list[str]:
    arguments = ["--ros-args", "-r", f"__ns:=/{namespace}", *more]
    for name, value in parameters.items():  # ROS reads a value as YAML, so text is quoted
        plain = str(value.resolve()) if isinstance(value, Path) else value
        arguments += "-p", f"{name}:={json.dumps(plain, ensure_ascii=False)}"
    return arguments


def give_way(names: Collection[str]) -> None:
    """Lower the priority of this thread, and of those it starts, if it serves only optional stages."""
    if set(names) <= set(OPTIONAL_STAGES):
        thread = os.PRIO_PROCESS, threading.get_native_id()
        os.setpriority(*thread, max(os.getpriority(*thread), NICENESS))


def hide_from_other_computers() -> None:
    """Before rclpy starts. Static peers would be greeted whatever the range."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.pop("ROS_STATIC_PEERS", None)


def use_dds_profile(for_radio: bool) -> None:
    """Before rclpy starts: have Fast DDS use our profile, unless the user has one."""
    # On Humble, the profile's own transport would undo ROS_LOCALHOST_ONLY.
    if any(map(os.environ.get, PROFILE_VARIABLES)) or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return
    is_third = os.environ.get("ROS_DISTRO", "") >= "kilted"  # Fast DDS 3 renames the variable, and an element
    radio = "fastdds3_radio.xml" if is_third else "fastdds_radio.xml"
    if profile := shared_file("config", radio if for_radio else "fastdds.xml"):
        os.environ[PROFILE_VARIABLES[is_third]] = str(profile)


def shared_file(*parts: str) -> Path | None:
    return next((path for shelf in shelves() if (path := shelf.joinpath(*parts)).is_file()), None)


def find_python() -> str:
    """Return the Python that has our libraries; ros2 itself runs on the system's."""
    if given := os.environ.get("MARKERLESS_SLAM_PYTHON"):
        return given
    homes = [folder / VENV for folder in Path(__file__).absolute().parents]
    homes += [Path(active)] if (active := os.environ.get("VIRTUAL_ENV")) else []
    return next((str(python) for home in homes if (python := home / "bin" / "python").exists()), sys.executable)


def exec_node() -> None:
    """For `ros2 run`, whose script colcon ties to the system's Python."""
    python = find_python()
    os.execv(python, [python, "-m", "markerless_slam.cli.node", *sys.argv[1:]])
