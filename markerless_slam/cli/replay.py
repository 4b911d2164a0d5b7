import hashlib
import logging
from argparse import Namespace
from collections import deque
from collections.abc import Collection
from contextlib import ExitStack, closing
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.output import choose_output, writing
from markerless_slam.core.progress import progress
from markerless_slam.core.records import Run
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Recording
from markerless_slam.recordings.truth import with_truth
from markerless_slam.results.files import UNFINISHED, journal_folder, remove_results
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.memory import Memory
from markerless_slam.robot.replay import Robot, merged, replay
from markerless_slam.robot.units import front_units
from markerless_slam.robot.viewer import Viewer
from markerless_slam.team.journal import FILE_NAME, Journal, find_journals
from markerless_slam.team.saved_map import SavedMap

LEAD_IN = 200  # readings of IMU and wheels before the first frame


def run(arguments: Namespace) -> None:
    recording = open_recording(arguments.inputs, arguments.team)
    saved = SavedMap.load(arguments.map, arguments.out) if arguments.map else None
    folder = choose_output(arguments.out, "replay", arguments.force)
    if arguments.map and arguments.map.resolve().is_relative_to((folder / UNFINISHED).resolve()):
        raise InputError(f"{folder}: holds the map, which is never written over; choose another output folder")
    if arguments.compare and "markerless" in arguments.without:
        raise InputError("--compare needs the markerless stage, which --without leaves out")
    recording = with_truth(recording, arguments.team.parent if arguments.team else arguments.inputs[0])
    title = f"Replay of {', '.join(path.resolve().name for path in arguments.inputs)}"
    if arguments.view and Path(arguments.view).resolve().parent == folder.resolve():
        folder.mkdir(parents=True, exist_ok=True)
    viewer = Viewer(arguments.view) if arguments.view else None
    start, duration, without = arguments.start, arguments.duration, arguments.without
    print(
        replay_and_publish(folder, title, recording, arguments.compare, without, start, duration, saved, viewer=viewer)
    )


def replay_and_publish(
    folder: Path,
    title: str,
    recording: Recording,
    compare: bool,
    without: Collection[str] = (),
    start: float = 0.0,
    duration: float = inf,
    saved: SavedMap | None = None,
    *,
    viewer: Viewer | None = None,
) -> str:
    """Return the text for the terminal."""
    journals, part, memory = journal_folder(folder), (start, duration, saved), Memory() if compare else None
    try:
        outcome, costs = replay_into(journals, recording, without, *part, viewer=viewer, memory=memory)
        baseline = replay_into(None, recording, [*without, "markerless"], *part, memory=memory)[0] if compare else None
        return publish(
            folder, title, outcome, recording.truth, baseline, costs, warnings=recording.warnings, journals=journals
        )
    except KeyboardInterrupt:
        if find_journals(journals):
            logging.getLogger(__name__).warning("the journals so far are in %s, which solve opens", journals)
        raise


def replay_into(
    folder: Path | None,
    recording: Recording,
    without: Collection[str],
    start: float = 0.0,
    duration: float = inf,
    saved: SavedMap | None = None,
    *,
    viewer: Viewer | None = None,
    memory: Memory | None = None,
) -> tuple[Outcome, dict[str, Any]]:
    """Return the outcome, and what it cost in time and traffic. The journals go into `folder`, if one is given."""
    team, measurements = (
        recording.team,
        merged({name: read() for name, read in recording.streams.items()}, start, duration),
    )
    # A fault in the models, or in the input up to its first frame, shows before anything is written.
    units = {name: front_units(team, name, without, memory) for name in recording.streams}
    lead_in: deque[tuple[str, Measurement]] = deque(maxlen=LEAD_IN)
    for entry in measurements:
        lead_in.append(entry)
        if isinstance(first := entry[1], StereoFrame):
            break
    else:
        raise InputError(f"--start {start:g}: the recording has no frames from then on")
    settings = codec.encode((team, first.stamp, first.left.tobytes(), recording.frames, sorted(without), duration))
    run_id = hashlib.blake2b(settings + (codec.encode(saved.sequel) if saved else b""), digest_size=6).hexdigest()

    with ExitStack() as stack:
        if folder:
            stack.enter_context(writing(folder))
            remove_results(folder)
        robots = {}
        for name in recording.streams:
            journal = stack.enter_context(closing(Journal(folder and folder / name / FILE_NAME, team)))
            back_end = BackEnd(team, Run(name, run_id), journal, saved)
            robots[name] = stack.enter_context(closing(Robot(units[name], back_end)))
            for record in saved.places if saved else ():
                robots[name].handle(record)
        shown = next(iter(robots.values())).back_end

        def on_frame() -> None:
            bar.update()
            if viewer:
                viewer.show(shown)

        label = f"replaying without {','.join(without)}" if without else "replaying"
        total = recording.frames if start == 0 and duration == inf else None
        with progress(total=total, desc=label, unit="frame") as bar:
            replay(robots, chain(lead_in, measurements), on_frame)
        costs = {
            "seconds_per_stage": {name: robot.seconds for name, robot in robots.items()},
            "bytes_sent": {name: robot.bytes_sent for name, robot in robots.items()},
        }
        outcome = Outcome.of_robots([robot.back_end for robot in robots.values()])
        if viewer:
            viewer.show(shown, is_last=True)
        return outcome, costs
