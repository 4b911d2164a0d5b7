"""Bags against the folders that they were written from, and what reading costs."""

import functools
import itertools
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from common import DATA, ROOT, in_process, present

from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import read_tum

sys.path.append(str(ROOT / "test"))
from bag_maker import CONTAINERS, LOSSLESS, LOSSY, writing

ODOMETRY_ONLY = "--without", "markerless,tags,places,submaps"
IMAGE_FOLDERS = {"kitti_raw": ("image_0", "image_1"), "euroc_mh01": ("mav0/cam0/data", "mav0/cam1/data")}
# getrusage would give this process's peak, which a child inherits.
PEAK = (
    "import sys; from markerless_slam.cli.main import main; assert not main(sys.argv[1:]); "
    "print(int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]) / 1024)"
)

_decoded = functools.lru_cache(400)(read_image)


def _rewrite(
    name: str, folder: Path, container: str, encoding: str, laps: int = 1, lap_frames: int | None = None
) -> None:
    """KITTI gets CameraInfo; EuRoC keeps its raw images, and gets a Kalibr file. Every other lap runs backwards."""
    shutil.rmtree(folder, ignore_errors=True)
    measurements = list(open_recording([DATA / name], None).streams["robot"]())
    frames = [each for each in measurements if isinstance(each, StereoFrame)][:lap_frames]
    paths = list(zip(*(list_images(DATA / name / side) for side in IMAGE_FOLDERS[name]), strict=True))[:lap_frames]
    topics = "/rig/port/picture", "/rig/starboard/picture"
    with writing(folder / "robot", container) as bag:
        for lap in range(laps):
            for frame, pair in zip(frames, paths[:: -1 if lap % 2 else 1], strict=True):
                stamp = frame.stamp + lap * (frames[-1].stamp - frames[0].stamp + 0.1)
                for topic, path, offset in zip(topics, pair, (0, frame.baseline), strict=True):
                    bag.image(topic, stamp, _decoded(path), encoding)
                    if name == "kitti_raw":
                        bag.info(topic.replace("picture", "camera_info"), stamp, frame.camera, offset)
        for imu in (each for each in measurements if isinstance(each, Imu)):
            bag.imu("/adis/readings", imu.stamp, imu.angular_velocity, imu.acceleration)
    if name == "euroc_mh01":
        rig = read_calibration([DATA / name / "mav0" / camera / "sensor.yaml" for camera in ("cam0", "cam1")])
        chain = {
            f"cam{index}": {
                "T_cam_imu": pose.inverse().matrix().tolist(),
                "distortion_model": "radtan",
                "distortion_coeffs": lens.distortion.tolist(),
                "intrinsics": list(lens.camera.intrinsics),
                "resolution": [lens.camera.width, lens.camera.height],
                "rostopic": topic,
            }
            for index, (lens, pose, topic) in enumerate(zip(rig.lenses, rig.poses, topics, strict=True))
        }
        (folder / "camchain-imucam.yaml").write_text(yaml.safe_dump(chain))


def _forms(name: str) -> Iterator[tuple[str, str]]:
    """Each container and each encoding comes at least once. NV21 needs an even height, which KITTI lacks."""
    encodings = [each for each in (*LOSSLESS, *LOSSY) if (name, each) != ("kitti_raw", "nv21")]
    quick = itertools.cycle(each for each in CONTAINERS if each != "bag-bz2")
    return (("bag-bz2" if encoding == "jpeg" else next(quick), encoding) for encoding in encodings)


def bags(out: Path) -> None:
    for name in filter(present, IMAGE_FOLDERS):
        for stages, forms in (ODOMETRY_ONLY, _forms(name)), ((), [("mcap", "mono8")]):
            in_process("replay", DATA / name, *stages, "--out", out / "folder")
            expected = read_tum(out / "folder" / "robot" / "final.tum")
            for container, encoding in forms:
                _rewrite(name, out / "bags", container, encoding)
                in_process("init", out / "bags", "--duration", 2, "--out", out / "setup")
                in_process("replay", out / "bags", *stages, "--team", out / "setup/team.yaml", "--out", out / "bag")
                found = read_tum(next(out.glob("bag/*/final.tum")))
                worst = np.linalg.norm(found.positions - expected.positions, axis=1).max()
                verdict = "identical" if np.array_equal(found.rows, expected.rows) else f"up to {worst:.6f} m apart"
                print(f"{name}, {container}, {encoding}{'' if stages else ', all stages'}: {verdict}", flush=True)
    shutil.rmtree(out / "bags", ignore_errors=True)


def _read(folder: Path, team: Path, touch_pixels: bool) -> float:
    """A mono8 message holds its pixels as they are used, so touching them adds only the rectification."""
    began = time.process_time()
    (stream,) = open_recording([folder], team).streams.values()
    for each in stream():
        if touch_pixels and isinstance(each, StereoFrame):
            _ = each.left, each.right_grey
    return time.process_time() - began


def reading(out: Path) -> None:
    team = out / "setup" / "team.yaml"
    for name, container in itertools.product(filter(present, IMAGE_FOLDERS), ("bag", "db3", "mcap")):
        _rewrite(name, out / "bags", container, "mono8")
        in_process("init", out / "bags", "--duration", 1, "--out", team.parent)
        read, rectified = (_read(out / "bags", team, touch) for touch in (False, True))
        if container == "bag":
            words = "replay", out / "bags", "--team", team, "--out", out / "bag"
            in_process(*words, "--duration", 2)  # compiles
            whole = in_process(*words)
        shares = f"reading takes {read / whole:.1%}, and {rectified / whole:.1%} with any rectification"
        print(f"{name}, {container}: of a replay's {whole:.1f} s, {shares}", flush=True)
    for laps in (1, 10) if present("kitti_raw") else ():
        _rewrite("kitti_raw", out / "bags", "mcap", "mono8", laps, lap_frames=60)
        in_process("init", out / "bags", "--duration", 1, "--out", team.parent)
        size = sum(file.stat().st_size for file in (out / "bags").rglob("*")) / 1e6
        command = [sys.executable, "-c", PEAK, "replay", out / "bags", "--team", team, "--out", out / "bag", "--force"]
        memory = float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])
        journal = sum(file.stat().st_size for file in out.glob("bag/*/journal*")) / 1e6
        print(f"a bag of {size:.0f} MB: {memory:.0f} MiB at most, and a journal of {journal:.0f} MB", flush=True)
    shutil.rmtree(out / "bags", ignore_errors=True)
