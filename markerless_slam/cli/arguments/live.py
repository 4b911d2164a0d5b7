"""Commands for a robot in the field."""

from pathlib import Path

from markerless_slam.cli.arguments.common import SAVED_MAP, WITHOUT, Commands, command, writing_command

KINDS = "step", "sighting", "place", "submap", "loop", "verdict", "blind", "veto", "sequel", "void"


def declare(commands: Commands) -> None:
    add = writing_command(commands, "run", "start one robot's ROS nodes; on Ctrl-C, write its results")
    add("robot", metavar="ROBOT", help="its name in the team file")
    add("--team", type=Path, required=True, metavar="FILE")
    add("--without", **WITHOUT)
    add("--map", **SAVED_MAP)

    text = "print what a journal holds: how many records of each kind, or the records"
    add = command(commands, "inspect", text)
    add("input", type=Path, metavar="INPUT", help="a journal, or a result folder")
    add("--robot", metavar="NAME", help="only this robot's records")
    add("--kind", nargs="+", choices=KINDS, metavar="KIND", help=f"list the records of any of {', '.join(KINDS)}")
    add("--all", action="store_true", help="list every record")
