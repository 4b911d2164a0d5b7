"""Commands that make or score a mission."""

import math
from pathlib import Path

from markerless_slam.cli.arguments.common import SAVED_MAP, SEED, WITHOUT, Commands, at_least, writing_command
from markerless_slam.cli.arguments.live import VIEW


def declare(commands: Commands) -> None:
    add = writing_command(
        commands, "demo", "simulate a short mission, and replay it with and without markerless sightings"
    )
    add("--seed", **SEED)

    add = writing_command(commands, "simulate", "render a mission to bags, a team file and the truth")
    add("scenario", metavar="SCENARIO", help="demo, etna1, etna2 or a YAML file")
    add("--seed", **SEED)

    add = writing_command(commands, "replay", "run the whole system on recordings")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, EuRoC or KITTI folders, or a folder from simulate")
    add("--team", type=Path, metavar="FILE", help="the team file (default: team.yaml in the first input)")
    add("--without", **WITHOUT)
    add("--compare", action="store_true", help="also replay without markerless sightings, and report both")
    add("--map", **SAVED_MAP)
    add("--view", **VIEW)
    add("--start", type=at_least(float, 0), default=0.0, metavar="S", help="skip this many seconds")
    add("--duration", type=at_least(float, 0), default=math.inf, metavar="S", help="stop after this many seconds")

    add = writing_command(commands, "solve", "run the team back end alone")
    add(
        "input",
        type=Path,
        metavar="INPUT",
        help="a g2o file, a journal, or a folder: per-robot graphs, MRCLAM or journals",
    )
    add(
        "--without",
        choices=["landmarks"],
        action="append",
        default=[],
        help="MRCLAM only: use the robots' sightings of each other alone",
    )
