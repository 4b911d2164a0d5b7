"""A EuRoC folder (mav0): two raw cameras, an IMU and perhaps the truth. The body is the IMU."""

import heapq
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, Rectifier
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array, from_matrix, length
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.images import read_sized
from markerless_slam.recordings.recording import Recording, Truth, read_rows, read_table


def read_yaml_mapping(path: Path) -> Any:
    """Read YAML that may begin with OpenCV's `%YAML:1.0`, which is no valid directive."""
    with reading(path, yaml.YAMLError):
        content = yaml.safe_load(path.read_text("utf-8-sig").replace("%YAML:1.0", "#"))
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no calibration")
    return content


class _Lens:
    def __init__(self, folder: Path) -> None:
        sensor = read_yaml_mapping(folder / "sensor.yaml")
        with reading(folder / "sensor.yaml"):
            if sensor["distortion_model"] not in ("radial-tangential", "radtan"):
                raise ValueError(f"the distortion model {sensor['distortion_model']} is not supported")
            self.body_T_lens = from_matrix(np.array(sensor["T_BS"]["data"], float).reshape(4, 4))
            (width, height), (fx, fy, cx, cy) = map(int, sensor["resolution"]), map(float, sensor["intrinsics"])
            self.camera = Camera.from_matrix(width, height, np.array([[fx, 0, cx], [0, fy, cy]]))
            self.distortion = np.array(sensor["distortion_coefficients"], float).reshape(4)
        with reading(folder / "data.csv"):
            self.images = {int(row[0]): folder / "data" / row[1] for row in read_rows(folder / "data.csv", ",")}

    def load(self, rectify: Rectifier, nanoseconds: int) -> Array:
        return rectify(read_sized(self.images[nanoseconds], self.camera))


def read_truth(path: Path) -> Trajectory:
    return Trajectory(read_table(path, 8, ",")[:, [0, 1, 2, 3, 5, 6, 7, 4]] / (1e9, *[1] * 7))


def read_euroc(folder: Path, robot: str) -> Recording:
    left, right = _Lens(folder / "cam0"), _Lens(folder / "cam1")
    if not (instants := sorted(left.images.keys() & right.images.keys())):
        raise InputError(f"{folder}: cam0 and cam1 have no stamp in common")
    right_T_left, size = right.body_T_lens.between(left.body_T_lens), (left.camera.width, left.camera.height)
    if right_T_left.x() >= 0:
        raise InputError(f"{folder}: by their sensor.yaml, cam1 is not to the right of cam0")
    lenses = left.camera.matrix, left.distortion, right.camera.matrix, right.distortion
    turn, shift = right_T_left.rotation().matrix(), right_T_left.translation()[:, None]
    left_turn, right_turn, projection, *_ = cv2.stereoRectify(*lenses, size, turn, shift, alpha=0)
    camera = Camera.from_matrix(*size, projection)
    rectify_left = Rectifier(left.camera.matrix, left.distortion, left_turn, camera)
    rectify_right = Rectifier(right.camera.matrix, right.distortion, right_turn, camera)
    body_T_camera = left.body_T_lens * Pose3(Rot3(left_turn.T), np.zeros(3))
    readings = read_table(folder / "imu0" / "data.csv", 7, ",") if (folder / "imu0").exists() else np.zeros((0, 7))

    def frames() -> Iterator[Measurement]:
        for instant in instants:
            loaders = partial(left.load, rectify_left, instant), partial(right.load, rectify_right, instant)
            yield StereoFrame(instant / 1e9, camera, length(right_T_left), body_T_camera, *loaders)

    def measurements() -> Iterator[Measurement]:
        imu = (Imu(float(row[0]) / 1e9, row[1:4], row[4:], Pose3()) for row in readings)
        return iter(heapq.merge(imu, frames(), key=lambda measurement: measurement.stamp))

    truth = {}
    if (path := folder / "state_groundtruth_estimate0" / "data.csv").exists():
        truth[robot] = read_truth(path)
    return Recording(Team.of_robots([robot]), {robot: measurements}, len(instants), Truth(truth))
