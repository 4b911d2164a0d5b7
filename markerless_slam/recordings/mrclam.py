"""The UTIAS MRCLAM data sets: speed commands, and range and bearing to barcodes on robots and landmarks."""

import re
from pathlib import Path
from statistics import mode

import numpy as np

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array
from markerless_slam.core.records import Record, Run, Sighting, Step
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.planar.calibration import calibrate
from markerless_slam.recordings.planar.facts import on_floor, sightings_of, steps_of
from markerless_slam.recordings.planar.log import Log
from markerless_slam.recordings.recording import RecordSet, Truth, read_table

ROBOT_SUBJECTS = range(1, 6)  # in every set, whether or not their files are there
SHORTEST_LOG, LONGEST_SILENCE = 1.0, 600.0  # seconds


def read_mrclam(folder: Path, landmarks: bool = True, identities: bool = True) -> RecordSet:
    """Without `identities`, a sighting of a robot says only that it shows one, and the calibration leaves it out."""
    logs = read_logs(folder, landmarks, identities)[0]
    records = []
    for robot, calibration in calibrate(logs).items():
        facts: list[Step | Sighting] = [*steps_of(logs[robot], calibration), *sightings_of(logs[robot], calibration)]
        records += [Record(_run(robot), sequence, facts[index]) for sequence, index in enumerate(_order(logs[robot]))]
    records.sort(key=lambda record: record.fact.stamp)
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
    logs, shown = {}, {}
    for own in sorted(members):
        wanted = members - {own} if identities else set(robots)
        wanted |= set(subjects.values()) - set(robots) if landmarks else set()
        rows = _in_order(folder / f"Robot{own}_Measurement.dat", 4, may_be_empty=True)
        rows = rows[np.isin(rows[:, 1], [code for code in subjects if subjects[code] in wanted]) & (rows[:, 2] > 0)]
        names = [robots.get(subjects[code], f"landmark {subjects[code]}") for code in rows[:, 1]]
        told = [name if identities or name not in robots.values() else None for name in names]
        commands = _read_commands(folder / f"Robot{own}_Odometry.dat")
        logs[robots[own]], shown[robots[own]] = Log(commands, rows[:, [0, 2, 3]], told, list(robots.values())), names
    return logs, shown


def _run(robot: str) -> Run:
    return Run(robot, "mrclam")


def _order(log: Log) -> Array:
    """Return the indices that put the log's steps, followed by its sightings, in order of time."""
    return np.argsort(np.concatenate([log.knots, log.stamps]), kind="stable")


def _read_barcodes(path: Path) -> dict[float, int]:
    subjects: dict[float, int] = {}
    for subject, code in read_table(path, 2).tolist():
        if subjects.setdefault(code, int(subject)) != subject:
            raise InputError(f"{path}: subjects {subjects[code]} and {subject:g} both have the barcode {code:g}")
    return subjects


def _read_commands(path: Path) -> Array:
    commands = _in_order(path, 3)
    if np.ptp(commands[:, 0]) < SHORTEST_LOG:
        raise InputError(f"{path}: covers less than {SHORTEST_LOG:g} s")
    if (silences := np.diff(commands[:, 0])).max() > LONGEST_SILENCE:
        raise InputError(f"{path}: has no row for {silences.max():.0f} s after {commands[silences.argmax(), 0]:.3f}")
    return commands


def _in_order(path: Path, columns: int, may_be_empty: bool = False) -> Array:
    rows = read_table(path, columns, may_be_empty=may_be_empty)
    return rows[np.argsort(rows[:, 0], kind="stable")]
