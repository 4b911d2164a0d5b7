"""Odometry's accuracy and cost, beside ORB-SLAM3's."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import DATA, cpu_timed, present, timed

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.geometry import align_points, length, transform
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Recording, read_tum

OTHER_STAGES = "markerless", "tags", "places", "submaps"
PEERS = DATA.parent / "peers"
LEFT_IMAGES = {"kitti_raw": "image_0", "euroc_mh01": "mav0/cam0/data"}
RUNS = 3
UNTUNED_SEEDS = 101, 102, 103
TRAVERSE = """
seconds: 270
speed: 0.8
rovers:
  scout:
    route: [{x: -28, y: -28}, {x: 26, y: -26}, {x: 28, y: 26, wait: 4}, {x: -8, y: 28}, {x: -6, y: -10},
            {x: -28, y: -8}, {x: -26, y: 28}]
"""


def _ate(track: Trajectory, truth: Trajectory) -> float:
    true = truth.positions_at(track.stamps)
    errors = transform(align_points(true, track.positions), track.positions) - true
    return float(np.sqrt(np.square(errors).sum(1).mean()))


def _ours(name: str, truth: Trajectory, out: Path) -> tuple[float, float]:
    """A replay of two frames stands for start-up. Only the left images' decoding is taken off."""
    words = "replay", DATA / name, "--without", ",".join(OTHER_STAGES), "--out", out / name, "--force"
    start_up, whole = cpu_timed(*words, "--duration", 0.11), cpu_timed(*words)
    paths, began = list_images(DATA / name / LEFT_IMAGES[name]), time.process_time()
    for path in paths:
        read_image(path)
    milliseconds = 1000 * (whole - start_up - (time.process_time() - began)) / (len(paths) - 3)
    return milliseconds, _ate(read_tum(out / name / "robot/final.tum"), truth)


def _peer(python: str, name: str, recording: Recording, out: Path, *options: str) -> tuple[float, float]:
    words = [python, PEERS / "orbslam3_peer.py", DATA / name, out / "words.txt", out / "peer.tum", *options]
    report = json.loads(subprocess.run(words, check=True, capture_output=True).stdout)
    frame = next(each for each in recording.streams["robot"]() if isinstance(each, StereoFrame))
    camera = read_tum(out / "peer.tum")
    body = Trajectory.of((stamp, camera.at(stamp) * frame.body_T_camera.inverse()) for stamp in camera.stamps)
    return report["cpu_ms_per_frame"], _ate(body, recording.truth.tracks["robot"])


def odometry(out: Path) -> None:
    names, python = list(filter(present, LEFT_IMAGES)), os.environ.get("ORBSLAM3_PYTHON")
    if python and names:
        folders = [DATA / name / LEFT_IMAGES[name] for name in names]
        subprocess.run([sys.executable, PEERS / "make_vocabulary.py", out / "words.txt", *folders], check=True)
    else:
        print("ORB-SLAM3: skipped, as ORBSLAM3_PYTHON names no Python that has pyorbslam3")
    for name in names:
        recording, runs = open_recording([DATA / name], None), {}
        for _ in range(RUNS):
            runs.setdefault("markerless_slam", []).append(_ours(name, recording.truth.tracks["robot"], out))
            for options in ([[], ["--inertial"]] if "euroc" in name else [[]]) if python else []:
                runs.setdefault(" ".join(["ORB-SLAM3", *options]), []).append(
                    _peer(python, name, recording, out, *options)
                )
        for label, figures in runs.items():
            print("{}, {}: {:.1f} ms of CPU a frame, ATE {:.4f} m".format(name, label, *np.median(figures, 0)))


def _drift(track: Trajectory, truth: Trajectory, metres: float) -> float:
    """Return the mean error at the end of every stretch of this length, as a share of it."""
    stamps = track.stamps
    driven = np.cumsum(np.linalg.norm(np.diff(truth.positions_at(stamps), axis=0), axis=1))
    ends = np.searchsorted(driven, driven + metres)
    pairs = [(stamps[start], stamps[end]) for start, end in enumerate(ends) if end < len(driven)]
    errors = [track.at(a).between(track.at(b)).between(truth.at(a).between(truth.at(b))) for a, b in pairs]
    return float(np.mean([length(error) for error in errors])) / metres


def drift(out: Path) -> None:
    (out / "traverse.yaml").write_text(TRAVERSE)
    figures = []
    for seed in UNTUNED_SEEDS:
        timed("simulate", out / "traverse.yaml", "--seed", seed, "--out", out / str(seed))
        whole = open_recording([out / str(seed)], None)
        read, figures = whole.streams["scout"], [*figures, []]
        for unused in (), (Imu, Wheels):
            whole.streams["scout"] = lambda read=read, unused=unused: (m for m in read() if not isinstance(m, unused))
            track = replay_into(None, whole, OTHER_STAGES)[0].tracks["scout"]["final"]
            figures[-1].append(_drift(track, whole.truth.tracks["scout"], 200))
        print(
            "simulated, seed {}, drift over 200 m: {:.3%}; vision alone {:.3%}".format(seed, *figures[-1]), flush=True
        )
    print("mean: {:.3%}; vision alone {:.3%}".format(*np.mean(figures, 0)))
