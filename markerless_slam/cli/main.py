"""The arguments of every command. A command's module is imported only to run it, so that --help is quick."""

import argparse
import importlib
import logging
import math
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from markerless_slam import __version__
from markerless_slam.core.errors import InputError
from markerless_slam.ros.processes import OPTIONAL_STAGES

AXES = "x", "y", "z", "minus-x", "minus-y", "minus-z"
KINDS = "step", "sighting", "place", "submap", "loop", "verdict", "blind", "veto", "sequel", "void"
EXTRAS = {"demo": "sim", "simulate": "sim", "train": "train"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _at_least(kind: type, least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {least}, and finite")
        return value

    return number


def _stages(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if unknown := set(names) - set(OPTIONAL_STAGES):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is none of {', '.join(OPTIONAL_STAGES)}")
    return names


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="markerless-slam", description="Multi-robot SLAM in which robots find each other by their shape."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> Callable[..., argparse.Action]:
        add = commands.add_parser(name, help=text, description=text).add_argument
        add("--out", type=Path, metavar="DIR", help=f"a new or empty folder (default: out/{name}-DATE-TIME)")
        add("--force", action="store_true", help="write over earlier results in DIR")
        return add

    seed = {
        "type": _at_least(int, 0),
        "default": 0,
        "metavar": "N",
        "help": "picks terrain, sun and noise (default: 0)",
    }
    without = {"type": _stages, "action": "extend", "default": [], "metavar": "STAGES"}
    without["help"] = f"leave out any of {','.join(OPTIONAL_STAGES)}"

    saved_map = {"type": Path, "metavar": "DIR", "help": "start in the map of an earlier run, given its --out folder"}

    add = command("demo", "simulate a short mission, and replay it with and without markerless sightings")
    add("--seed", **seed)

    add = command("simulate", "render a mission to bags, a team file and the truth")
    add("scenario", metavar="SCENARIO", help="demo, etna1, etna2 or a YAML file")
    add("--seed", **seed)

    add = command("replay", "run the whole system on recordings")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="bags, EuRoC or KITTI folders, or a folder from simulate")
    add("--team", type=Path, metavar="FILE", help="the team file (default: team.yaml in the first input)")
    add("--without", **without)
    add("--map", **saved_map)
    add("--start", type=_at_least(float, 0), default=0.0, metavar="S", help="skip this many seconds")
    add("--duration", type=_at_least(float, 0), default=math.inf, metavar="S", help="stop after this many seconds")

    add = command("solve", "run the team back end alone")
    add(
        "input",
        type=Path,
        metavar="INPUT",
        help="a g2o file, a journal, or a folder: per-robot graphs, MRCLAM or journals",
    )

    add = command("train", "make a model folder from a CAD file")
    add("cad", metavar="CAD", help="a URDF, xacro or mesh file, or the built-in rover or lander")
    add("--minutes", type=_at_least(float, 0.1), default=60.0, metavar="N", help="time to take (default: 60)")
    add("--start", metavar="MODEL", help="a model to go on from, in place of ImageNet's weights")
    add("--units", choices=("m", "cm", "mm", "in"), default="m", help="of the CAD file (default: m)")
    add("--backgrounds", type=Path, metavar="DIR", help="photos to put behind some renders")
    add("--renders", type=Path, metavar="DIR", help="more pictures to learn from, in BOP's format, as from BlenderProc")
    add("--up", choices=AXES, default="z", help="the CAD file's axis that points up (default: z)")
    add(
        "--body",
        type=_at_least(float, -1e6),
        nargs=6,
        default=[0.0] * 6,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="the body frame in the upright CAD file's, in metres and degrees (default: the same)",
    )
    add("--leave-out", nargs="+", default=[], metavar="LINK", help="URDF links that not every robot of the type has")

    add = command("detect", "find a model's pose in photos")
    add("images", type=Path, metavar="IMAGES", help="a BOP scene, a folder of photos or one photo")
    add("--model", required=True, metavar="NAME_OR_DIR", help="rover, lander or a folder from train")
    add("--camera", type=Path, metavar="FILE", help="a ROS camera YAML or BOP's camera.json")

    add = command("run", "start one robot's ROS nodes; on Ctrl-C, write its results")
    add("robot", metavar="ROBOT", help="its name in the team file")
    add("--team", type=Path, required=True, metavar="FILE")
    add("--without", **without)
    add("--map", **saved_map)

    text = "print what a journal holds: how many records of each kind, or the records"
    add = commands.add_parser("inspect", help=text, description=text).add_argument
    add("input", type=Path, metavar="INPUT", help="a journal, or a result folder")
    add("--robot", metavar="NAME", help="only this robot's records")
    add("--kind", nargs="+", choices=KINDS, metavar="KIND", help=f"list the records of any of {', '.join(KINDS)}")
    add("--all", action="store_true", help="list every record")
    return parser


def guarded(work: Callable[[], int | None]) -> int:
    """Return the exit status of `work`, with what users can put right said in one line."""
    # The matrices are small, so more BLAS threads only spin. This must come before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="markerless-slam: %(message)s")
    try:
        return work() or 0
    except (InputError, OSError) as error:
        print("markerless-slam:", " ".join(str(error).split()), file=sys.stderr)
        return 2
    except (KeyboardInterrupt, SystemError) as error:
        # Numba wraps an interrupt that comes while it hands back an array.
        if not _is_interrupt(error):
            raise
        print("markerless-slam: interrupted", file=sys.stderr)
        return 130


def _is_interrupt(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__context__))


def main(argv: Sequence[str] | None = None) -> int:
    def work() -> int | None:
        arguments = _parser().parse_args(argv)
        for number in (signal.SIGINT, signal.SIGTERM):  # a shell starts background jobs with SIGINT ignored
            signal.signal(number, signal.default_int_handler)
        try:
            module = importlib.import_module(f"markerless_slam.cli.{arguments.command}")
        except ModuleNotFoundError as error:
            extra = EXTRAS.get(arguments.command)
            remedy = (
                f"pip install 'markerless_slam[{extra}]'" if extra else "source ROS 2, or reinstall markerless_slam"
            )
            raise InputError(f"{arguments.command} needs the module {error.name}: {remedy}") from error
        return module.run(arguments)  # type: ignore[no-any-return]

    return guarded(work)
