"""The UTIAS MRCLAM data sets: wheel odometry, and range and bearing to barcodes on robots and landmarks."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UNKNOWN_SIGMA, UP, Array, UncertainPose, from_xyz_rpy, is_knot, to_row
from markerless_slam.core.records import AnyFact, Record, Run, Sighting, Step
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.recording import RecordSet, Truth, read_table

FRAME_SECONDS = 0.1
PLANAR_SIGMA = 0.005
# Per root second of driving, and per root metre or radian.
DRIFT_METRES, DRIFT_RADIANS = (0.002, 0.04), (0.004, 0.06)
BEARING_SIGMA, RANGE_SIGMA, RANGE_SHARE = 0.02, 0.05, 0.04


def read_mrclam(folder: Path, landmarks: bool = True, identities: bool = True) -> RecordSet:
    """Without `identities`, a sighting of a robot says only that it shows one."""
    return _read(folder, landmarks, identities)[0]


def true_targets(folder: Path, landmarks: bool = True) -> dict[tuple[Run, int], str]:
    """For scoring: whose barcode was read, for each sighting that has no target when identities are erased."""
    return _read(folder, landmarks, identities=False)[1]


def _read(folder: Path, landmarks: bool, identities: bool) -> tuple[RecordSet, dict[tuple[Run, int], str]]:
    numbers = [n for n in range(1, 100) if (folder / f"Robot{n}_Odometry.dat").exists()]
    if not numbers:
        raise InputError(f"{folder}: holds no Robot1_Odometry.dat")
    subjects = read_table(folder / "Barcodes.dat", 2).astype(int).tolist()
    names = {code: f"robot{number}" if number in numbers else f"landmark {number}" for number, code in subjects}
    records, truth, erased = [], {}, {}
    for number in numbers:
        run, steps = (
            Run(f"robot{number}", "mrclam"),
            list(_steps(read_table(folder / f"Robot{number}_Odometry.dat", 3))),
        )
        seen = read_table(folder / f"Robot{number}_Measurement.dat", 4, may_be_empty=True)
        others = {
            code: name for code, name in names.items() if name != run.robot and (landmarks or name.startswith("robot"))
        }
        sightings = _sightings(seen, others, np.array([step.stamp for step in steps]), identities)
        facts: list[tuple[AnyFact, str]] = [*((step, "") for step in steps), *sightings]
        for index, (fact, name) in enumerate(sorted(facts, key=lambda each: each[0].stamp)):
            records.append(Record(run, index, fact))
            if isinstance(fact, Sighting) and fact.target is None:
                erased[run, index] = name
        if (path := folder / f"Robot{number}_Groundtruth.dat").exists():
            stamps, x, y, heading = read_table(path, 4).T
            zero = np.zeros_like(x)
            rows = stamps, x, y, zero, zero, zero, np.sin(heading / 2), np.cos(heading / 2)
            truth[run.robot] = Trajectory(np.column_stack(rows))
    team = Team.of_robots([f"robot{number}" for number in numbers])
    records.sort(key=lambda record: record.fact.stamp)
    return RecordSet(team, records, judged=False, truth=Truth(truth)), erased


def _steps(odometry: Array) -> Iterator[Step]:
    times, speeds, turn_rates = odometry[np.argsort(odometry[:, 0], kind="stable")].T
    stamps = np.arange(times[0], times[-1] + 1e-6, FRAME_SECONDS)
    # Each command holds until the next.
    totals = (np.concatenate([[0], np.cumsum(rates[:-1] * np.diff(times))]) for rates in (speeds, turn_rates))
    distances, turns = (np.diff(np.interp(stamps, times, total)) for total in totals)
    start, still = float(stamps[0]), UncertainPose(Pose3(), np.zeros((6, 6)))
    motion = still
    path: list[list[float]] = []
    yield Step(start, start, still, UP, PLANAR_SIGMA, np.zeros((0, 8), np.float32))
    for stamp, distance, turn in zip(stamps[1:].tolist(), distances, turns, strict=True):
        along = DRIFT_METRES[0] ** 2 * FRAME_SECONDS + DRIFT_METRES[1] ** 2 * abs(distance)
        yaw = DRIFT_RADIANS[0] ** 2 * FRAME_SECONDS + DRIFT_RADIANS[1] ** 2 * (abs(turn) + abs(distance))
        flat = PLANAR_SIGMA**2 * FRAME_SECONDS
        moved = Pose3.Expmap(np.array([0, 0, turn, distance, 0, 0]))
        motion *= UncertainPose(moved, np.diag([flat, flat, yaw, along, along / 4, flat]))
        if is_knot(motion.pose, stamp - start) or stamp == stamps[-1]:
            yield Step(stamp, start, motion, UP, PLANAR_SIGMA, np.array(path, np.float32).reshape(-1, 8))
            start, motion, path = stamp, still, []
        else:
            path.append([stamp - start, *to_row(motion.pose)])


def _sightings(rows: Array, names: dict[int, str], knots: Array, identities: bool) -> Iterator[tuple[Sighting, str]]:
    """Keep a target's first reading in each step: the rest share its error."""
    taken = set()
    first_frames: dict[int, float] = {}
    for stamp, code, distance, bearing in rows.tolist():
        is_erased = not identities and names.get(code, "").startswith("robot")
        step = int(np.searchsorted(knots, stamp))
        if is_erased:
            # With no name to tell robots apart, take all that the step's first frame with any shows.
            key = step, stamp if stamp - first_frames.setdefault(step, stamp) < 0.02 else None, bearing
        else:
            key = step, code, None
        if (
            code in names
            and distance > 0
            and key[1] is not None
            and key not in taken
            and knots[0] <= stamp <= knots[-1]
        ):
            taken.add(key)
            sigmas = (
                [UNKNOWN_SIGMA] * 3 + [RANGE_SIGMA + RANGE_SHARE * distance] + [0.01 + BEARING_SIGMA * distance] * 2
            )
            point = distance * math.cos(bearing), distance * math.sin(bearing), 0.0
            seen = UncertainPose(from_xyz_rpy(point, (0, 0, bearing)), np.diag(np.square(sigmas)))
            unturned = seen.between_frames(Pose3(), from_xyz_rpy((0, 0, 0), (0, 0, -bearing)))
            name = names[int(code)]
            kind, target = ("robot", None) if is_erased else ("barcode", name)
            yield Sighting(stamp, "tag", kind, target, unturned, oriented=False), name
