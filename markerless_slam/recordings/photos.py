"""Photos with their cameras, for `detect`: a BOP scene, a folder or one file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from markerless_slam.core.camera import Camera, Rectifier
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array
from markerless_slam.core.yaml_file import read_yaml
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.images import checked_size, list_images, read_image


@dataclass(frozen=True)
class Photo:
    """`size` is the width and height that the calibration is for, if it says."""

    path: Path
    scene_id: int
    image_id: int
    matrix: Array
    distortion: Array
    size: tuple[int, int] | None = None
    is_fisheye: bool = False

    def load(self) -> tuple[Array, Camera]:
        image = read_image(self.path)
        with reading(self.path):
            width, height = self.size or (image.shape[1], image.shape[0])
            camera = Camera.from_matrix(width, height, self.matrix)
            checked_size(image, camera)
        if self.distortion.any() or self.is_fisheye:
            image = Rectifier(self.matrix, self.distortion, np.eye(3), camera, self.is_fisheye)(image)
        return image, camera


def list_photos(path: Path, camera_file: Path | None) -> list[Photo]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    scene_cameras = path / "scene_camera.json"
    folder = next((path / name for name in ("rgb", "gray") if (path / name).is_dir()), path)
    files = [path] if path.is_file() else list_images(folder)
    numbered = len({int(file.stem) for file in files if file.stem.isdecimal()}) == len(files)
    ids = [int(file.stem) if numbered else index for index, file in enumerate(files)]
    scene_id = int(name) if (name := path.resolve().name).isdecimal() else 0
    if camera_file:
        calibration = _read_camera(camera_file)
        return [Photo(file, scene_id, image_id, *calibration) for file, image_id in zip(files, ids, strict=True)]
    if not scene_cameras.exists():
        raise InputError(
            f"{path}: has no scene_camera.json, so a pose needs the camera's calibration; give it with --camera"
        )
    with reading(scene_cameras):
        cameras = json.loads(scene_cameras.read_bytes())
        matrices = [np.array(cameras[str(image_id)]["cam_K"], float).reshape(3, 3) for image_id in ids]
    return [
        Photo(file, scene_id, number, matrix, np.zeros(5))
        for file, number, matrix in zip(files, ids, matrices, strict=True)
    ]


def _read_camera(path: Path) -> tuple[Array, Array, tuple[int, int], bool]:
    """Read BOP's camera.json, or the first camera of a calibration file."""
    content = read_yaml(path, dict[str, Any])
    with reading(path):
        if path.suffix.lower() == ".json" or "fx" in content:
            fx, fy, cx, cy = (float(content[name]) for name in ("fx", "fy", "cx", "cy"))
            size = int(content["width"]), int(content["height"])
            return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.zeros(5), size, False
        if not (lenses := read_calibration([path]).lenses):
            raise ValueError("describes no camera")
        camera = lenses[0].camera
        return camera.matrix, lenses[0].coefficients, (camera.width, camera.height), lenses[0].is_fisheye
