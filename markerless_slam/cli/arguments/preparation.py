"""Commands that come before a run."""

from pathlib import Path

from markerless_slam.cli.arguments.common import Commands, at_least, command, writing_command

TEAM = {"type": Path, "metavar": "FILE", "help": "the team file (default: team.yaml in the first input)"}
DURATION = {"type": at_least(float, 1), "default": 120.0, "metavar": "S"}
DURATION["help"] = "look at this many seconds of each robot (default: 120)"


def declare(commands: Commands) -> None:
    add = writing_command(commands, "init", "draft a team file from bags")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, calibration files, or folders that hold them")
    add("--duration", **DURATION)

    add = command(commands, "check", "say why a set-up will not work")
    add("inputs", type=Path, nargs="*", metavar="INPUT", help="recordings, as for replay (default: the live topics)")
    add("--team", **TEAM)
    add("--robot", metavar="NAME", help="check this robot alone")
    add("--duration", **DURATION)

    add = command(commands, "measure-tags", "measure a tag array from a recording of a walk round its robot")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="the recording, as for replay")
    add("--team", **TEAM)
    add("--robot", metavar="NAME", help="the member whose cameras made the walk, if the recording has several")
    add("--ids", type=at_least(int, 0), nargs="+", required=True, metavar="ID", help="the tags on the robot")
    add("--size", type=at_least(float, 0.001), metavar="M", help="the side of their black squares (default: measured)")
    add("--model", metavar="NAME_OR_DIR", help="take the body's frame from this model of the robot")
    names = ("X", "Y", "Z", "ROLL", "PITCH", "YAW")
    add(
        "--first-tag",
        type=at_least(float, -1e6),
        nargs=6,
        metavar=names,
        help="or from this pose of the first id in that frame",
    )
