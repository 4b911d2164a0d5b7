"""The UTIAS MRCLAM data sets: speed commands, and range and bearing to barcodes on robots and landmarks."""

import logging
import re
from pathlib import Path
from statistics import mode

import numpy as np

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array
from markerless_slam.core.records import AnyFact, Record, Run, Void
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.planar.calibration import calibrate
from markerless_slam.recordings.planar.facts import on_floor, sightings_of, steps_of
from markerless_slam.recordings.planar.log import Log
from markerless_slam.recordings.recording import RecordSet, Truth, read_rows, to_numbers

ROBOT_SUBJECTS = range(1, 6)  # in every set, whether or not their files are there
SHORTEST_LOG, LONGEST_LOG = 1.0, 6 * 3600.0  # seconds
# Beyond these, a column is in other units, or is another column.
FASTEST_SPEED, FASTEST_TURN, LONGEST_RANGE = 10.0, 2 * np.pi, 100.0


def read_mrclam(folder: Path, landmarks: bool = True, identities: bool = True) -> RecordSet:
    """Without `identities`, a sighting of a robot says only that it shows one, and the calibration leaves it out."""
    logs = read_logs(folder, landmarks, identities)[0]
    records = []
    for robot, calibration in calibrate(logs).items():
        facts: list[AnyFact] = [*steps_of(logs[robot], calibration), *sightings_of(logs[robot], calibration)]
        records += [Record(_run(robot), sequence, facts[index]) for sequence, index in enumerate(_order(logs[robot]))]
    records.sort(key=lambda record: record.fact.stamp)
    if misreads := sum(isinstance(record.fact, Void) for record in records):
        logging.getLogger(__name__).warning("%s: left out %d sightings as misread barcodes", folder, misreads)
    paths = {robot: folder / f"{robot.title()}_Groundtruth.dat" for robot in logs}
    truth = {robot: Trajectory(on_floor(*_in_order(path, 4).T)) for robot, path in paths.items() if path.exists()}
    return RecordSet(Team.of_robots(list(logs)), records, judged=False, truth=Truth(truth))


def true_targets(folder: Path, landmarks: bool = True) -> dict[tuple[Run, int], str]:
    """For scoring: whose barcode was read most, for each sighting that has no target when identities are erased."""
    logs, shown = read_logs(folder, landmarks, identities=False)
    return {
        (_run(robot), sequence): mode(shown[robot][reading] for reading in log.bursts[burst])
        for robot, log in logs.items()
        for sequence, burst in enumerate(_order(log) - len(log.knots))
        if burst >= 0 and log.targets[burst] is None
    }


def read_logs(folder: Path, landmarks: bool, identities: bool) -> tuple[dict[str, Log], dict[str, list[str]]]:
    """Return each robot's log, and whose barcode each of its readings shows."""
    matches = (re.fullmatch(r"Robot([1-9]\d*)_Odometry\.dat", path.name) for path in folder.glob("*.dat"))
    members = {int(match[1]) for match in matches if match}
    if not members:
        raise InputError(f"{folder}: holds no Robot1_Odometry.dat")
    robots = {number: f"robot{number}" for number in members.union(ROBOT_SUBJECTS)}
    subjects = _read_barcodes(folder / "Barcodes.dat")
    for absent in sorted(set(robots) - members):
        if (folder / f"Robot{absent}_Measurement.dat").exists():
            logging.getLogger(__name__).warning(
                "%s: robot %d is left out, as it has no Robot%d_Odometry.dat", folder, absent, absent
            )
    logs, shown = {}, {}
    for own in sorted(members):
        wanted = members - {own} if identities else set(robots)
        wanted |= set(subjects.values()) - set(robots) if landmarks else set()
        commands = _read_commands(folder / f"Robot{own}_Odometry.dat")
        rows = _read_readings(folder / f"Robot{own}_Measurement.dat", commands[0, 0], commands[-1, 0])
        rows = rows[np.isin(rows[:, 1], [code for code in subjects if subjects[code] in wanted]) & (rows[:, 2] > 0)]
        names = [robots.get(subjects[code], f"landmark {subjects[code]}") for code in rows[:, 1]]
        told = [name if identities or name not in robots.values() else None for name in names]
        logs[robots[own]], shown[robots[own]] = Log(commands, rows[:, [0, 2, 3]], told, list(robots.values())), names
    return logs, shown


def _run(robot: str) -> Run:
    return Run(robot, "mrclam")


def _order(log: Log) -> Array:
    """Return the indices that put the log's steps, followed by its sightings, in order of time."""
    return np.argsort(np.concatenate([log.knots, log.sighting_stamps]), kind="stable")


def _read_barcodes(path: Path) -> dict[float, int]:
    subjects: dict[float, int] = {}
    for subject, code in _read_table(path, 2).tolist():
        if subjects.setdefault(code, int(subject)) != subject:
            raise InputError(f"{path}: subjects {subjects[code]} and {subject:g} both have the barcode {code:g}")
    return subjects


def _read_commands(path: Path) -> Array:
    rows = _in_order(path, 3)
    if not SHORTEST_LOG <= np.ptp(rows[:, 0]) <= LONGEST_LOG:
        raise InputError(
            f"{path}: the times go from {rows[0, 0]:.3f} to {rows[-1, 0]:.3f}; "
            f"they must be in seconds, and span {SHORTEST_LOG:g} s to {LONGEST_LOG / 3600:g} hours"
        )
    if (rows[:, 0] % 1 == 0).all() and 2 * len(np.unique(rows[:, 0])) < len(rows):
        raise InputError(f"{path}: the times have lost their decimals")
    _require(path, rows, 1, np.abs(rows[:, 1]) <= FASTEST_SPEED, "a speed in m/s")
    _require(path, rows, 2, np.abs(rows[:, 2]) <= FASTEST_TURN, "a turn rate in rad/s")
    return rows


def _read_readings(path: Path, start: float, end: float) -> Array:
    rows = _in_order(path, 4, may_be_empty=True) if path.exists() else np.zeros((0, 4))
    _require(path, rows, 1, rows[:, 1] % 1 == 0, "a barcode")
    _require(path, rows, 2, rows[:, 2] <= LONGEST_RANGE, "a range in metres")
    _require(path, rows, 3, np.abs(rows[:, 3]) <= 2 * np.pi, "a bearing in radians")
    if not ((start <= rows[:, 0]) & (rows[:, 0] <= end)).any():
        cause = "holds no reading from the time of the odometry" if path.exists() else "no such file"
        logging.getLogger(__name__).warning("%s: %s, so this robot sees nothing", path, cause)
    return rows


def _require(path: Path, rows: Array, column: int, is_sound: Array, meaning: str) -> None:
    if not is_sound.all():
        row = rows[is_sound.argmin()]
        raise InputError(f"{path}: {row[column]:g} in column {column + 1}, at time {row[0]:.3f}, is not {meaning}")


def _in_order(path: Path, columns: int, may_be_empty: bool = False) -> Array:
    rows = _read_table(path, columns, may_be_empty)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _read_table(path: Path, columns: int, may_be_empty: bool = False) -> Array:
    """Take what spreadsheets export too: quotes, semicolons, and commas between cells or before decimals."""
    rows = read_rows(path)
    if rows and re.search('[,;"]', first := " ".join(rows[0])):
        has_decimal_commas = "." not in first and re.search(r"\d,\d", first)
        is_split_without = len(re.split(r"[ ;]+", first)) >= columns
        marks = str.maketrans(',;"', ".  " if has_decimal_commas and is_split_without else "   ")
        rows = [cells for row in rows if (cells := " ".join(row).translate(marks).split())]
    return to_numbers(path, rows, columns, may_be_empty)
