"""A result folder, in which earlier results give way only to finished ones."""

import json
import os
import signal
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import writing
from markerless_slam.core.records import Run
from markerless_slam.team.journal import FILE_NAME, read_journal, remove_journal

REPORT, SUMMARY = "report.html", "summary.json"
TEAM_FILES = REPORT, SUMMARY, "sightings.csv", "graph.g2o", "map.ply", "elevation.tif"
TRACK_FILES = "online.tum", "final.tum", "odometry.tum"
UNFINISHED = "unfinished-run"  # no robot's name has a hyphen


def remove_results(folder: Path) -> None:
    """Delete an earlier run's files, and no others, lest they pass for part of the next run."""
    _remove([*_results(folder), *_journals(folder)], folder)


def journal_folder(folder: Path) -> Path:
    """Return where a replay's journals should grow: in `folder`, or beside its results until new ones replace them."""
    return folder / UNFINISHED if _results(folder) or _journals(folder) else folder


@contextmanager
def staged(folder: Path, runs: Collection[Run], journals: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder. If the block ends well, its files take the place of the results in `folder`.

    The journals there stay, unless those in `journals` replace them. While they stay, and hold one of `runs`,
    so do the files that were made with them and are not written again.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with writing(folder), tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as name:
        yield (stage := Path(name))
        moves = {path: folder / path.relative_to(stage) for path in sorted(stage.rglob("*")) if path.is_file()}
        stale = [path for path in _results(folder) if path not in moves.values()]
        if journals and journals != folder:
            moves |= {path: folder / path.relative_to(journals) for path in sorted(journals.glob(f"*/{FILE_NAME}*"))}
            stale += _journals(folder)
        elif stale and any(_holds(journal, runs) for journal in _journals(folder)):
            stale = []
        # All that needs room on the disk comes before the first earlier file goes.
        for source, target in moves.items():
            with source.open("rb+") as file:
                os.fsync(file.fileno())
            target.parent.mkdir(exist_ok=True)
        with _uninterrupted():
            _remove(stale, folder, {target.parent for target in moves.values()})
            for source, target in moves.items():
                source.replace(target)
            if journals and journals != folder:
                for emptied in *journals.iterdir(), journals:
                    with suppress(OSError):
                        emptied.rmdir()


def _journals(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"*/{FILE_NAME}"))


def _results(folder: Path) -> list[Path]:
    """A track counts as ours if a journal lies beside it, or the summary names its robot."""
    robots = {journal.parent.name for journal in _journals(folder)}
    with suppress(OSError, ValueError, KeyError, TypeError):
        robots.update(json.loads((folder / SUMMARY).read_bytes())["robots"])
    tracks = [path for name in TRACK_FILES for path in folder.glob(f"*/{name}") if path.parent.name in robots]
    return [*tracks, *(folder / name for name in TEAM_FILES if (folder / name).is_file())]


def _holds(journal: Path, runs: Collection[Run]) -> bool:
    with suppress(InputError):
        return any(record.run in runs for record in read_journal(journal)[1])
    return False


def _remove(paths: list[Path], folder: Path, kept: Collection[Path] = ()) -> None:
    """Robots' folders that this empties go too, but for those `kept`."""
    for path in paths:
        if path.name == FILE_NAME:
            remove_journal(path)
        else:
            path.unlink(missing_ok=True)
    for parent in {path.parent for path in paths} - {folder, *kept}:
        with suppress(OSError):
            parent.rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and termination until the block has ended. Only the main thread is ever interrupted."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in numbers
        if signal.getsignal(number) is not None  # a handler from outside Python could not be put back
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in caught[:1]:
            signal.raise_signal(pending)
