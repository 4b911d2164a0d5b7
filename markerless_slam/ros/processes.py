"""The processes that make up one robot. `ros2 launch` imports this in a Python that may have none of our libraries."""

import json
from collections.abc import Collection
from pathlib import Path

OPTIONAL_STAGES = ("markerless", "tags", "places", "submaps")


def node_commands(
    python: str, robot: str, team_file: Path, out: Path, without: Collection[str] = (), saved_map: Path | None = None
) -> dict[str, list[str]]:
    arguments = ["--ros-args", "-r", f"__ns:=/{robot}"]
    for name, path in ("team", team_file), ("out", out), ("map", saved_map):
        if path:  # ROS reads a parameter's value as YAML, so paths are quoted
            arguments += "-p", f"{name}:={json.dumps(str(path.resolve()), ensure_ascii=False)}"
    names = (name for name in ("odometry", *OPTIONAL_STAGES, "graph") if name not in without)
    return {name: [python, "-m", "markerless_slam.cli.node", name, *arguments] for name in names}
