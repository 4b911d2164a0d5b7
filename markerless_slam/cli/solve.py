from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.core.progress import progress
from markerless_slam.core.records import Step
from markerless_slam.graph.offline import solve, with_verdicts
from markerless_slam.recordings.mrclam import read_mrclam
from markerless_slam.recordings.pose_graphs import read_g2o, read_robot_graphs
from markerless_slam.recordings.recording import RecordSet
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.team.journal import FILE_NAME, find_journals, read_journals

UPDATES_OF_A_GRAPH = 12


def run(arguments: Namespace) -> None:
    folder, given = choose_output(arguments.out, "solve", arguments.force), _read(arguments.input, arguments.without)
    if not any(isinstance(record.fact, Step) for record in given.records):
        raise InputError(f"{arguments.input}: holds no track")
    folder.mkdir(parents=True, exist_ok=True)
    records, judged, steps_per_update = given.records, given.judged, 1
    if given.vertex_id:  # a finished graph, whose stamps are no times
        records, judged = with_verdicts(given.team, records), True
        steps_per_update = 1 + sum(isinstance(record.fact, Step) for record in records) // UPDATES_OF_A_GRAPH
    feed = progress(records, desc="solving", unit="record")
    outcome = Outcome.of_graph(*solve(given.team, feed, judged, steps_per_update))
    print(
        publish(
            folder, f"Solution of {arguments.input.resolve().name}", outcome, given.truth, vertex_id=given.vertex_id
        )
    )


def _read(path: Path, without: Collection[str]) -> RecordSet:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if any(path.glob("Robot*_Odometry.dat")):
        return read_mrclam(path, landmarks="landmarks" not in without)
    if without:
        raise InputError(f"{path}: --without is only for a MRCLAM folder")
    if not path.is_dir():
        return (
            RecordSet(*read_journals([path]), judged=True) if path.suffix == Path(FILE_NAME).suffix else read_g2o(path)
        )
    if journals := find_journals(path):
        return RecordSet(*read_journals(journals), judged=True)
    if graphs := sorted(path.glob("*/measurements.csv")):
        return read_robot_graphs(graphs)
    raise InputError(f"{path}: holds no journals, per-robot graphs or MRCLAM files")
