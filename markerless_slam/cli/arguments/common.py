"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from markerless_slam.ros.processes import OPTIONAL_STAGES

Commands = Any  # argparse does not make this type public


def at_least(kind: type, least: float) -> Callable[[str], float]:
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


def command(commands: Commands, name: str, text: str) -> Callable[..., argparse.Action]:
    """Return the function that adds an argument to a new command."""
    return commands.add_parser(name, help=text, description=text).add_argument  # type: ignore[no-any-return]


def writing_command(commands: Commands, name: str, text: str) -> Callable[..., argparse.Action]:
    add = command(commands, name, text)
    add("--out", type=Path, metavar="DIR", help=f"a new or empty folder (default: out/{name}-DATE-TIME)")
    add("--force", action="store_true", help="write over earlier results in DIR")
    return add


SEED = {"type": at_least(int, 0), "default": 0, "metavar": "N", "help": "picks terrain, sun and noise (default: 0)"}
WITHOUT = {"type": _stages, "action": "extend", "default": [], "metavar": "STAGES"}
WITHOUT["help"] = f"leave out any of {','.join(OPTIONAL_STAGES)}"
SAVED_MAP = {"type": Path, "metavar": "DIR", "help": "start in the map of an earlier run, given its --out folder"}
