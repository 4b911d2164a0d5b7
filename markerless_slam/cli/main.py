"""The entry point. A command's module is imported only to run it, so that --help is quick."""

import argparse
import importlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from markerless_slam import __version__
from markerless_slam.cli.arguments import live, missions, models, preparation
from markerless_slam.core.errors import InputError

EXTRAS = {"demo": "sim", "simulate": "sim", "train": "train"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="markerless-slam", description="Multi-robot SLAM in which robots find each other by their shape."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in preparation, missions, models, live:
        group.declare(commands)
    return parser


def guarded(work: Callable[[], int | None]) -> int:
    """Return the exit status of `work`, with what users can put right said in one line."""
    # The matrices are small, so more BLAS threads only spin. This must come before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A small file can unpack to gigabytes. OpenCV reads its limit when it is imported.
    os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(8192 * 8192))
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
            module = importlib.import_module(f"markerless_slam.cli.{arguments.command.replace('-', '_')}")
        except ModuleNotFoundError as error:
            extra = EXTRAS.get(arguments.command)
            remedy = (
                f"pip install 'markerless_slam[{extra}]'" if extra else "source ROS 2, or reinstall markerless_slam"
            )
            raise InputError(f"{arguments.command} needs the module {error.name}: {remedy}") from error
        return module.run(arguments)  # type: ignore[no-any-return]

    return guarded(work)
