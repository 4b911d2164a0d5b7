"""A EuRoC folder (mav0): two raw cameras, an IMU and perhaps the truth. The body is the IMU."""

import heapq
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path

from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.lenses import StereoCamera
from markerless_slam.recordings.recording import Recording, Truth, read_rows, read_table, to_numbers


def _list_images(folder: Path) -> dict[int, Path]:
    with reading(folder / "data.csv"):
        return {int(row[0]): folder / "data" / row[1] for row in read_rows(folder / "data.csv", ",")}


def _read_imu(path: Path) -> list[Imu]:
    rows = read_rows(path, ",")
    table = to_numbers(path, rows, 7)
    # A float holds nanoseconds only to within hundreds.
    stamps = (int(Decimal(row[0])) / 10**9 for row in rows)
    return [Imu(stamp, row[1:4], row[4:], Pose3()) for stamp, row in zip(stamps, table, strict=True)]


def read_truth(path: Path) -> Trajectory:
    return Trajectory(read_table(path, 8, ",")[:, [0, 1, 2, 3, 5, 6, 7, 4]] / (1e9, *[1] * 7))


def read_euroc(folder: Path, robot: str) -> Recording:
    rig = read_calibration([folder / name / "sensor.yaml" for name in ("cam0", "cam1")])
    lefts, rights = _list_images(folder / "cam0"), _list_images(folder / "cam1")
    if not (instants := sorted(lefts.keys() & rights.keys())):
        raise InputError(f"{folder}: cam0 and cam1 have no stamp in common")
    with reading(f"{folder}: sensor.yaml of cam0 and cam1"):
        if rig.right_T_left is None or rig.imu_T_left is None:
            raise ValueError("each needs a T_BS")
        stereo = StereoCamera(rig.lenses[0], rig.lenses[1], rig.right_T_left)
    body_T_camera = rig.imu_T_left * stereo.lens_T_camera
    readings = _read_imu(folder / "imu0" / "data.csv") if (folder / "imu0").exists() else []

    def frames() -> Iterator[Measurement]:
        for instant in instants:
            loaders = partial(stereo.left.read, lefts[instant]), partial(stereo.right.read, rights[instant])
            yield StereoFrame(instant / 10**9, stereo.camera, stereo.baseline, body_T_camera, *loaders)

    def measurements() -> Iterator[Measurement]:
        return iter(heapq.merge(readings, frames(), key=lambda measurement: measurement.stamp))

    truth = {}
    if (path := folder / "state_groundtruth_estimate0" / "data.csv").exists():
        truth[robot] = read_truth(path)
    return Recording(Team.of_robots([robot]), {robot: measurements}, len(instants), Truth(truth))
