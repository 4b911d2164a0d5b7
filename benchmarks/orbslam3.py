"""ORB-SLAM3 as a peer, with its examples' settings. It is under the GPL, so it has a Python of its own."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from common import ROOT

from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import read_tum

PYTHON = Path(os.environ.get("ORBSLAM3_PYTHON") or ROOT / ".venv/orbslam3/bin/python")
BRANCHES, LEVELS, LEAST_TO_SPLIT = 10, 6, 20  # the first two as in its own vocabulary
EXTRACTOR = {"scaleFactor": 1.2, "nLevels": 8, "iniThFAST": 20, "minThFAST": 7}
# It demands these even without a window.
VIEWER = "KeyFrameSize KeyFrameLineWidth GraphLineWidth PointSize CameraSize CameraLineWidth"
VIEWER += " ViewpointX ViewpointY ViewpointZ ViewpointF"
EUROC_IMU = {"NoiseGyro": 1.7e-4, "NoiseAcc": 2e-3, "GyroWalk": 1.9393e-5, "AccWalk": 3e-3, "Frequency": 200.0}
Settings = dict[str, object]


def images_of(data: Path) -> list[tuple[Path, Path]]:
    sides = ("mav0/cam0/data", "mav0/cam1/data") if (data / "mav0").exists() else ("image_0", "image_1")
    return list(zip(*(list_images(data / side) for side in sides), strict=True))


def write_vocabulary(path: Path, images: Iterable[Path]) -> None:
    """Its wheel has no vocabulary, so grow a DBoW2 tree from the recordings' own images."""
    found = [cv2.ORB.create(1500).detectAndCompute(read_image(image), None)[1] for image in images]
    bits, shown_in = np.unpackbits(np.vstack(found), axis=1), np.repeat(range(len(found)), [*map(len, found)])
    lines = [f"{BRANCHES} {LEVELS} 0 0"]  # a node is known by its line

    def grow(parent: int, level: int, rows: Array) -> None:
        for own in _clusters(bits, rows):
            is_word = level == LEVELS or len(own) < LEAST_TO_SPLIT
            rarity = np.log(len(found) / len(set(shown_in[own].tolist()))) if is_word else 0.0
            lines.append(" ".join(map(str, [parent, int(is_word), *np.packbits(bits[own].mean(0) > 0.5), rarity])))
            if not is_word:
                grow(len(lines) - 1, level + 1, own)

    cv2.setRNGSeed(0)
    grow(0, 1, np.arange(len(bits)))
    path.write_text("\n".join(lines))  # a last line break would be read as one more node


def _clusters(bits: Array, rows: Array) -> Iterator[Array]:
    rounds = cv2.TERM_CRITERIA_COUNT, 6, 0
    labels = cv2.kmeans(bits[rows].astype(np.float32), BRANCHES, None, rounds, 1, cv2.KMEANS_PP_CENTERS)[1].ravel()
    return (rows[labels == label] for label in np.unique(labels))


def run(data: Path, vocabulary: Path, folder: Path, inertial: bool) -> tuple[float, Trajectory]:
    """Return the milliseconds of CPU for a frame, less start-up and decoding, and the body's final track."""
    measurements = list(open_recording([data], None).streams["robot"]())
    frames = [each for each in measurements if isinstance(each, StereoFrame)]
    imu = [[m.stamp, *m.angular_velocity, *m.acceleration] for m in measurements if inertial and isinstance(m, Imu)]
    stamps, first = [frame.stamp for frame in frames], frames[0]
    np.savez(folder / "input.npz", stamps=stamps, pairs=np.array(images_of(data), str), imu=np.reshape(imu, (-1, 7)))
    camera = {"type": "PinHole", "RGB": 1, "width": first.camera.width, "height": first.camera.height}
    settings = _named("Camera", camera | {"fps": round(1 / np.median(np.diff(stamps)))})
    settings |= _named("ORBextractor", EXTRACTOR) | _named("Viewer", dict.fromkeys(VIEWER.split(), 1.0))
    settings |= _euroc_settings(data / "mav0") if (data / "mav0").exists() else _kitti_settings(first)
    (folder / "settings.yaml").write_text("%YAML:1.0\n" + "".join(_line(*each) for each in settings.items()))
    runner = Path(__file__).with_name("orbslam3_runner.py")
    subprocess.run([PYTHON, "-I", runner, folder, vocabulary], check=True, stdout=subprocess.DEVNULL)
    track, camera_T_body = read_tum(folder / "camera.tum"), first.body_T_camera.inverse()
    body = Trajectory.of((stamp, track.at(stamp) * camera_T_body) for stamp in track.stamps)
    return float((folder / "milliseconds").read_text()), body


def _kitti_settings(frame: StereoFrame) -> Settings:
    """In its older format, which takes images as rectified."""
    lens = _lens([*frame.camera.intrinsics, 0.0, 0.0, 0.0, 0.0]) | {"bf": frame.camera.fx * frame.baseline}
    return _named("Camera", lens) | {"ThDepth": 35.0, "ORBextractor.nFeatures": 2000}


def _euroc_settings(folder: Path) -> Settings:
    """It gets the raw images and rectifies them, as we do."""
    rig = read_calibration([folder / camera / "sensor.yaml" for camera in ("cam0", "cam1")])
    settings = {"File.version": "1.0", "ORBextractor.nFeatures": 1200}
    for number, lens in enumerate(rig.lenses, 1):
        settings |= _named(f"Camera{number}", _lens([*lens.camera.intrinsics, *lens.distortion.tolist()]))
    stereo = _named("Stereo", {"ThDepth": 60.0, "T_c1_c2": rig.right_T_left.inverse().matrix()})
    return settings | stereo | _named("IMU", EUROC_IMU | {"T_b_c1": rig.imu_T_left.matrix()})


def _lens(numbers: list[float]) -> Settings:
    return dict(zip(("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"), numbers, strict=True))


def _named(section: str, values: Settings) -> Settings:
    return {f"{section}.{key}": value for key, value in values.items()}


def _line(key: str, value: object) -> str:
    """OpenCV reads keys with dots, but its FileStorage refuses to write them."""
    if isinstance(value, np.ndarray):
        return f"{key}: !!opencv-matrix {{rows: 4, cols: 4, dt: f, data: {value.ravel().tolist()}}}\n"
    return f"{key}: {json.dumps(value)}\n"
