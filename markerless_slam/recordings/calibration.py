"""Calibration files: Kalibr, ROS, camodocal, VINS, EuRoC, KITTI, and a URDF's fixed joints."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import reading
from markerless_slam.core.geometry import Array, from_matrix
from markerless_slam.core.team_file import Link
from markerless_slam.core.yaml_file import convert, read_yaml
from markerless_slam.recordings.lenses import Lens, checked_rotation
from markerless_slam.recordings.recording import read_rows, to_numbers

SUFFIXES = ".yaml", ".yml", ".txt", ".urdf"


@dataclass
class Rig:
    """What some files say of one robot's sensors. Cameras are in the order in which they were read."""

    lenses: list[Lens] = field(default_factory=list)
    poses: list[Pose3] = field(default_factory=list)  # of the cameras, in a common frame
    projections: list[Array] = field(default_factory=list)  # KITTI's, which come without an image size
    common_T_imu: Pose3 | None = None
    imu_lead: float = 0.0  # seconds by which the IMU's stamps are ahead of the cameras'
    describes_imu: bool = False
    imu_topic: str | None = None
    links: list[Link] = field(default_factory=list)

    @property
    def right_T_left(self) -> Pose3 | None:
        return _rounded(self.poses[1].between(self.poses[0])) if len(self.poses) > 1 else None

    @property
    def imu_T_left(self) -> Pose3 | None:
        return _rounded(self.common_T_imu.between(self.poses[0])) if self.poses and self.common_T_imu else None

    def choose(self, topics: Sequence[str]) -> None:
        """Keep the cameras of these topics, if the files name them, or else the first two."""
        named = [lens.topic for lens in self.lenses]
        order = [named.index(topic) for topic in topics] if set(topics) <= set(named) else [0, 1]
        self.lenses = [self.lenses[index] for index in order if index < len(self.lenses)]
        self.poses = [self.poses[index] for index in order if index < len(self.poses)]

    def sized_lenses(self, width: int, height: int) -> list[Lens]:
        unknown = np.zeros(0), np.zeros(9), np.zeros(9)
        return self.lenses or [Lens.of_ros((width, height), "", *unknown, matrix) for matrix in self.projections]


def read_calibration(paths: Sequence[Path]) -> Rig:
    rig = Rig()
    for path in paths:
        with reading(path, AttributeError, ElementTree.ParseError):
            if path.suffix.lower() == ".urdf":
                rig.links += _fixed_joints(path)
            elif path.suffix.lower() == ".txt":
                rig.projections = _kitti_projections(path)
            else:
                _add_yaml(rig, path, read_yaml(path, dict[str, Any]))
    return rig


def _add_yaml(rig: Rig, path: Path, content: dict[str, Any]) -> None:
    if "cam0" in content:
        _add_camchain(rig, content)
    elif "camera_matrix" in content:
        rig.lenses.append(_ros_lens(content))
    elif "cam0_calib" in content:
        _add_vins(rig, path, content)
    elif "model_type" in content:
        rig.lenses.append(_camodocal_lens(content))
    elif "intrinsics" in content:  # EuRoC's sensor.yaml
        rig.lenses.append(_kalibr_lens(content, "distortion_coefficients"))
        rig.poses.append(_pose(content["T_BS"]))
        rig.common_T_imu = rig.common_T_imu or Pose3()
    elif "gyroscope_noise_density" in (imu := content.get("imu0", content)):
        rig.describes_imu, rig.imu_topic = True, imu.get("rostopic")
        rig.imu_lead -= _seconds(imu.get("time_offset", 0))
        if "T_BS" in imu:
            rig.common_T_imu = _pose(imu["T_BS"])
    else:
        raise ValueError("is no calibration of Kalibr, ROS, camodocal, VINS or EuRoC")


def _add_camchain(rig: Rig, content: dict[str, Any]) -> None:
    while (camera := content.get(f"cam{len(rig.lenses)}")) is not None:
        if "T_cn_cnm1" in camera and rig.poses:
            rig.poses.append(rig.poses[-1] * _pose(camera["T_cn_cnm1"]).inverse())
        elif "T_cam_imu" in camera or "T_imu_cam" in camera:  # the second is OpenVINS's
            rig.poses.append(
                _pose(camera["T_cam_imu"]).inverse() if "T_cam_imu" in camera else _pose(camera["T_imu_cam"])
            )
            rig.common_T_imu = Pose3()
        elif rig.poses:
            raise ValueError(f"cam{len(rig.lenses)} has neither T_cn_cnm1 nor T_cam_imu")
        else:
            rig.poses.append(Pose3())
        rig.lenses.append(_kalibr_lens(camera, "distortion_coeffs"))
    rig.imu_lead += _seconds(content["cam0"].get("timeshift_cam_imu", 0))


def _add_vins(rig: Rig, path: Path, content: dict[str, Any]) -> None:
    """VINS-Fusion's configuration is where a pair of camodocal files has its geometry."""
    for index in 0, 1:
        with reading(file := path.parent / content[f"cam{index}_calib"]):
            lens = _camodocal_lens(read_yaml(file, dict[str, Any]))
        rig.lenses.append(replace(lens, topic=content.get(f"image{index}_topic")))
        rig.poses.append(_pose(content[f"body_T_cam{index}"]))
    rig.common_T_imu = Pose3() if content.get("imu", 1) else None
    rig.imu_lead += _seconds(content.get("td", 0))


def _kalibr_lens(camera: dict[str, Any], coefficients: str) -> Lens:
    if (model := str(camera.get("camera_model") or "pinhole").lower()) != "pinhole":
        raise ValueError(f"the camera model {model} is not supported; calibrate as pinhole-equi or pinhole-radtan")
    model = str(camera["distortion_model"] or "empty").lower()
    distortion = _numbers(camera, coefficients, *((0, 4) if model == "none" else (4, 5, 8)))
    pinhole = _camera(_numbers(camera, "resolution", 2), _numbers(camera, "intrinsics", 4))
    return Lens(pinhole, distortion, model, topic=camera.get("rostopic"))


def _ros_lens(content: dict[str, Any]) -> Lens:
    content = {"rectification_matrix": [0] * 9, "projection_matrix": [0] * 12} | content
    return Lens.of_ros(
        (int(content["image_width"]), int(content["image_height"])),
        content.get("distortion_model", "plumb_bob"),
        _numbers(content, "distortion_coefficients", 0, 4, 5, 8, 12, 14),
        _numbers(content, "camera_matrix", 9),
        _numbers(content, "rectification_matrix", 9),
        _numbers(content, "projection_matrix", 12),
    )


def _camodocal_lens(content: dict[str, Any]) -> Lens:
    values = content["projection_parameters"] | content.get("distortion_parameters", {})
    models = {
        "PINHOLE": ("plumb_bob", "fx fy cx cy", "k1 k2 p1 p2"),
        "PINHOLE_FULL": ("rational_polynomial", "fx fy cx cy", "k1 k2 p1 p2 k3 k4 k5 k6"),
        "KANNALA_BRANDT": ("equidistant", "mu mv u0 v0", "k2 k3 k4 k5"),
    }
    if (kind := str(content["model_type"]).upper()) not in models:
        raise ValueError(f"the model_type {kind} is none of {', '.join(models)}")
    model, *groups = models[kind]
    intrinsics, distortion = (np.array([values[key] for key in keys.split()], float) for keys in groups)
    return Lens(_camera((content["image_width"], content["image_height"]), intrinsics), distortion, model)


def _kitti_projections(path: Path) -> list[Array]:
    """Read the grey pair from the odometry set's calib.txt, or the raw set's calib_cam_to_cam.txt."""
    entries = {row[0].rstrip(":"): row[1:] for row in read_rows(path)}
    rows = [entries[key] for key in (("P_rect_00", "P_rect_01") if "P_rect_00" in entries else ("P0", "P1"))]
    if any(len(row) > 12 for row in rows):
        raise ValueError("a projection has more than 12 numbers")
    return list(to_numbers(path, rows, 12))


def _fixed_joints(path: Path) -> list[Link]:
    links = []
    for joint in ElementTree.parse(path).findall("joint[@type='fixed']"):
        ends = {end: each.attrib["link"] for end in ("parent", "child") for each in joint.findall(end)}
        origin = {key: text.split() for each in joint.findall("origin") for key, text in each.items()}
        links.append(convert(ends | {key: [*map(float, words)] for key, words in origin.items()}, Link))
    return links


def _camera(size: Sequence[float] | Array, intrinsics: Array) -> Camera:
    fx, fy, cx, cy = intrinsics
    return Camera.from_matrix(int(size[0]), int(size[1]), np.array([[fx, 0, cx], [0, fy, cy]]))


def _numbers(content: dict[str, Any], key: str, *lengths: int) -> Array:
    value = content[key]
    numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
    if len(numbers) not in lengths or not np.isfinite(numbers).all():
        raise ValueError(f"{key} must be {' or '.join(map(str, lengths))} finite numbers, and has {len(numbers)}")
    return numbers


def _pose(value: Any) -> Pose3:
    matrix = _numbers({"a transform": value}, "a transform", 12, 16).reshape(-1, 4)
    checked_rotation(matrix[:3, :3])
    return from_matrix(matrix)


def _rounded(pose: Pose3) -> Pose3:
    """Odometry magnifies the last digits, and one rig should give one track whichever format describes it."""
    return from_matrix(np.round(pose.matrix(), 9) + 0.0)


def _seconds(value: Any) -> float:
    return float(_numbers({"a time offset": value}, "a time offset", 1)[0])
