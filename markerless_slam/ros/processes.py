"""The processes that make up one robot, for the launch file and for `run`. Importing this needs no ROS."""

import json
import sys
from collections.abc import Collection
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team
from markerless_slam.robot.units import INPUTS, load_models


def check_robot(team: Team, robot: str, team_file: Path) -> None:
    if robot not in team.robots:
        raise InputError(f"{team_file}: {robot!r} is none of its mobile members ({', '.join(team.robots)})")


def node_commands(robot: str, team_file: Path, out: Path, without: Collection[str] = ()) -> dict[str, list[str]]:
    """Return each node's command line, once it is clear that the nodes can start."""
    team = Team.load(team_file)
    check_robot(team, robot, team_file)
    load_models(team, robot)
    # ROS reads a parameter's value as YAML, so paths are quoted.
    settings = {"team": team_file.resolve(), "out": out.resolve()}
    arguments = [
        word
        for name, path in settings.items()
        for word in ("-p", f"{name}:={json.dumps(str(path), ensure_ascii=False)}")
    ]
    start = [sys.executable, "-m", "markerless_slam.cli.node"]
    return {
        name: [*start, name, "--ros-args", "-r", f"__ns:=/{robot}", *arguments]
        for name in INPUTS
        if name not in without
    }
