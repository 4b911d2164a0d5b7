"""Pose graphs as records: g2o files, or a measurements.csv for each robot. A knot's stamp is its vertex id."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import UP, Array, UncertainPose, from_row, from_xyz_rpy, isotropic
from markerless_slam.core.records import AnyFact, Loop, Record, Run, Step
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.recording import RecordSet, read_rows, to_numbers

# g2o puts translation first, GTSAM rotation.
G2O_ORDER = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])
PLANAR_AXES = np.ix_([3, 4, 2], [3, 4, 2])
PLANAR_SIGMA = 0.01
CSV_COLUMNS = "robot_src", "pose_src", "robot_dst", "pose_dst", "tx", "ty", "tz", "qx", "qy", "qz", "qw", "kappa", "tau"

Vertex = tuple[str, float]
Edge = tuple[Vertex, Vertex, UncertainPose]


def read_g2o(path: Path) -> RecordSet:
    rows, edges = [row for row in read_rows(path) if row[0].startswith("EDGE")], []
    if not rows:
        raise InputError(f"{path}: holds no edges, so is neither a g2o file nor a journal")
    for kind, *fields in rows:
        if kind not in ("EDGE_SE3:QUAT", "EDGE_SE2"):
            raise InputError(f"{path}: {kind} is not supported, only EDGE_SE3:QUAT and EDGE_SE2")
        values = to_numbers(path, [fields], 11 if kind == "EDGE_SE2" else 30)[0, 2:].tolist()
        with reading(f"{path}: edge {fields[0]} {fields[1]}"):
            first, second = map(_vertex, fields[:2])
            if kind == "EDGE_SE2":
                pose, covariance = (
                    from_xyz_rpy((*values[:2], 0), (0, 0, values[2])),
                    isotropic(PLANAR_SIGMA, PLANAR_SIGMA),
                )
                covariance[PLANAR_AXES] = _covariance(values[3:], 3)
            else:
                pose, covariance = from_row(values[:7]), _covariance(values[7:], 6)[G2O_ORDER]
        if first != second:
            edges.append((first, second, UncertainPose(pose, covariance)))
    return _as_records(edges)


def _vertex(word: str) -> Vertex:
    """A GTSAM symbol's letter names a robot."""
    letter, index = divmod(int(word), 2**56)
    if not (index < 2**53 and 0 <= letter < 256):
        raise ValueError("a vertex id must lie between 0 and 2^53, or be a GTSAM symbol")
    return f"robot{(letter - ord('a')) % 256}" if letter else "robot", float(index)


def _vertex_id(run: Run, stamp: float) -> int:
    number = run.robot.removeprefix("robot")
    return int(stamp) + ((int(number) + ord("a")) % 256 << 56 if number else 0)


def read_robot_graphs(files: list[Path]) -> RecordSet:
    """Vertex ids are GTSAM symbols: the letter a for robot 0, and the pose's number."""
    edges: dict[tuple[float, ...], Edge] = {}
    for path in files:
        with reading(path, csv.Error):
            table = _read_measurements(path)
            # An edge between two robots stands in the files of both.
            for row in map(tuple, table.tolist()):
                first, second = ((f"robot{robot:.0f}", pose) for robot, pose in (row[0:2], row[2:4]))
                edges[row[:11]] = (
                    first,
                    second,
                    UncertainPose(from_row(row[4:11]), isotropic((2 * row[11]) ** -0.5, row[12] ** -0.5)),
                )
    return _as_records(list(edges.values()))


def _read_measurements(path: Path) -> Array:
    """Return CSV_COLUMNS, with kappa and tau times the weight, if the file gives one."""
    header, *rows = [row for row in csv.reader(path.read_text("utf-8-sig").splitlines()) if any(row)] or [[]]
    header = [name.strip().lower() for name in header]
    if lacking := [name for name in CSV_COLUMNS if name not in header]:
        raise ValueError(f"its first line, split at commas, names no column {lacking[0]}")
    columns = [header.index(name) for name in (*CSV_COLUMNS, "weight") if name in header]
    table = to_numbers(path, [[row[at] for at in columns if at < len(row)] for row in rows], len(columns))
    table, weights = table[:, : len(CSV_COLUMNS)], table[:, len(CSV_COLUMNS) :].prod(1, keepdims=True)
    if (table[:, -2:] <= 0).any() or (weights < 0).any():
        raise ValueError("kappa and tau must be positive, and a weight must not be negative")
    table[:, -2:] *= weights
    return table[weights[:, 0] > 0]


def _covariance(upper_information: list[float], size: int) -> Array:
    information = np.zeros((size, size))
    information[np.triu_indices(size)] = upper_information
    values, vectors = np.linalg.eigh(information, UPLO="U")
    if values[-1] <= 0:
        raise ValueError("its information matrix has no positive direction")
    # Some published matrices are indefinite. They then say next to nothing in those directions.
    return (vectors / np.maximum(values, 1e-7 * values[-1])) @ vectors.T


def _as_records(edges: list[Edge]) -> RecordSet:
    """An edge between a robot's consecutive vertices is a step; any other is a loop."""
    by_later: dict[Vertex, list[tuple[Vertex, UncertainPose]]] = defaultdict(list)
    for first, second, motion in edges:
        if first[::-1] > second[::-1]:
            first, second, motion = second, first, motion.inverse()
        by_later[second].append((first, motion))
        by_later.setdefault(first, [])

    records: list[Record] = []
    counts: dict[str, int] = defaultdict(int)
    latest: dict[str, float] = {}

    def append(robot: str, fact: AnyFact) -> None:
        records.append(Record(Run(robot, "graph"), counts[robot], fact))
        counts[robot] += 1

    for robot, stamp in sorted(by_later, key=lambda vertex: vertex[::-1]):
        arriving, no_path = by_later[robot, stamp], np.zeros((0, 8), np.float32)
        chain = next((edge for edge in arriving if edge[0] == (robot, latest.get(robot))), None)
        start, motion = (chain[0][1], chain[1]) if chain else (stamp, UncertainPose(Pose3(), np.eye(6)))
        append(robot, Step(stamp, start, motion, UP, None, no_path))
        latest[robot] = stamp
        for (other, other_stamp), motion in (edge for edge in arriving if edge is not chain):
            append(other, Loop(other_stamp, "file", Run(robot, "graph"), stamp, motion))
    return RecordSet(Team.of_robots(sorted(latest)), records, judged=False, vertex_id=_vertex_id)
