"""Commands for a robot in the field."""

import argparse
import math
from pathlib import Path

from markerless_slam.cli.arguments.common import SAVED_MAP, WITHOUT, Commands, at_least, command, writing_command

KINDS = "step", "sighting", "place", "submap", "loop", "verdict", "blind", "veto", "sequel", "join", "void"


VIEW = {"nargs": "?", "const": "window", "metavar": "FILE.rrd"}
VIEW["help"] = "show the map in Rerun as it grows, or record it to a file (needs the extra `view`)"


def _assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.partition(":=")
    if not (name and sign):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME:=VALUE")
    return name, value


def declare(commands: Commands) -> None:
    add = writing_command(commands, "run", "start one robot's ROS nodes; on Ctrl-C, write its results")
    add("robot", metavar="ROBOT", help="its name in the team file")
    add("--team", type=Path, required=True, metavar="FILE")
    add("--without", **WITHOUT)
    add("--map", **SAVED_MAP)
    add("--view", **VIEW)
    add("--base", action="store_true", help="be a base station, under a name that is no member's: only listen and show")
    add("--one-process", action="store_true", help="run all nodes in one process, which takes less memory")
    add("--local-only", action="store_true", help="hide all nodes but graph from other computers (Jazzy and later)")
    add("--use-sim-time", action="store_true", help="take the time from /clock")
    repeated = {"type": _assignment, "action": "append", "default": []}
    add("--set", **repeated, metavar="NAME:=VALUE", help="a parameter of docs/ros.md; may be repeated")
    add("--remap", **repeated, metavar="FROM:=TO", help="a topic to remap; may be repeated")
    add("--params", type=Path, metavar="FILE", help="a file of ROS parameters")

    add = command(commands, "play", "play a team's bags to its running nodes, on one /clock")
    add("bags", nargs="+", type=Path, metavar="BAG")
    add("--team", type=Path, required=True, metavar="FILE")
    add("--rate", type=at_least(float, 0.01), default=1.0, metavar="R", help="the speed of playback (default: 1)")

    text = "print what a journal or the running team holds: how many records of each kind, or the records"
    add = command(commands, "inspect", text)
    add("input", nargs="?", type=Path, metavar="INPUT", help="a journal, or a result folder")
    add("--team", type=Path, metavar="FILE", help="in place of INPUT: list this team's records as they come")
    add("--duration", type=at_least(float, 0), default=math.inf, metavar="S", help="of listening (default: to Ctrl-C)")
    add("--robot", metavar="NAME", help="only this robot's records")
    add("--kind", nargs="+", choices=KINDS, metavar="KIND", help=f"list the records of any of {', '.join(KINDS)}")
    add("--all", action="store_true", help="list every record")
