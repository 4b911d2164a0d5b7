"""A calibrated log as steps and sightings."""

from collections.abc import Iterator

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UP, Array, UncertainPose, from_xyz_rpy
from markerless_slam.core.records import Sighting, Step, Void
from markerless_slam.recordings.planar.calibration import Calibration
from markerless_slam.recordings.planar.log import Log

PLANAR_SIGMA = 0.005  # out of the floor's plane, in metres and radians
HEIGHT_SIGMA = 0.05  # of a target


def steps_of(log: Log, calibration: Calibration) -> Iterator[Step]:
    path, flat = log.corrected(calibration.errors).path, PLANAR_SIGMA**2
    first, still = float(log.knots[0]), UncertainPose(Pose3(), np.zeros((6, 6)))
    yield Step(first, first, still, UP, PLANAR_SIGMA, np.zeros((0, 8), np.float32))
    for start, end, (ahead, sideways, turn) in zip(
        log.knot_frames[:-1], log.knot_frames[1:], calibration.step_variances, strict=True
    ):
        frames = slice(start + 1, end + 1)
        moves = (path.positions[frames] - path.positions[start]) * np.exp(-1j * path.headings[start])
        turns = path.headings[frames] - path.headings[start]
        rows = on_floor(path.stamps[frames] - path.stamps[start], moves.real, moves.imag, turns)
        # The calibration's variances lie along the first knot's axes, and a pose's along the second's.
        shift = UncertainPose(from_xyz_rpy(rows[-1, 1:4]), np.diag([flat, flat, turn, ahead, sideways, flat]))
        motion = shift.between_frames(Pose3(), from_xyz_rpy((0, 0, 0), (0, 0, turns[-1])))
        yield Step(float(path.stamps[end]), float(path.stamps[start]), motion, UP, PLANAR_SIGMA, rows[:-1].astype("f4"))


def sightings_of(log: Log, calibration: Calibration) -> Iterator[Sighting | Void]:
    """Yield one for each burst, in their order."""
    corrected = log.corrected(calibration.errors)
    turns = corrected.path.at(log.sighting_stamps)[1] - corrected.path.at(log.burst_knots)[1]
    for index, (stamp, target) in enumerate(zip(log.sighting_stamps.tolist(), log.targets, strict=True)):
        if calibration.misreads[index]:
            yield Void(stamp, "a misread barcode")
            continue
        ray = corrected.rays[index] * np.exp(-1j * turns[index])
        point = corrected.points[index] - calibration.travels[index] if target else ray
        bearing, variances = float(np.angle(ray)), calibration.burst_variances[index] * abs(ray) ** 2
        covariance = np.diag([*[UNKNOWN_SIGMA**2] * 3, *variances, HEIGHT_SIGMA**2])
        along_ray = UncertainPose(from_xyz_rpy((point.real, point.imag, 0), (0, 0, bearing)), covariance)
        seen = along_ray.between_frames(Pose3(), from_xyz_rpy((0, 0, 0), (0, 0, -bearing)))
        yield Sighting(stamp, "tag", "barcode" if target else "robot", target, seen, oriented=False)


def on_floor(stamps: Array, x: Array, y: Array, headings: Array) -> Array:
    """Return rows of stamp, x, y, z, qx, qy, qz, qw."""
    zero = np.zeros_like(x)
    return np.column_stack([stamps, x, y, zero, zero, zero, np.sin(headings / 2), np.cos(headings / 2)])
