"""Odometry's accuracy and cost, beside ORB-SLAM3's."""

import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import orbslam3
from common import DATA, aligned_rmse, cpu_timed, in_process, present, timed

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.geometry import length
from markerless_slam.core.measurements import Imu, Wheels
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.images import read_image
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import read_tum
from markerless_slam.sim.scenario import Scenario
from markerless_slam.sim.world import World

OTHER_STAGES = "markerless", "tags", "places", "submaps"
HAS_IMU = {"kitti_raw": False, "euroc_mh01": True}
UNTUNED_SEEDS = 101, 102, 103
TRAVERSE = """
seconds: 270
speed: 0.8
rovers:
  scout:
    route: [{x: -28, y: -28}, {x: 26, y: -26}, {x: 28, y: 26, wait: 4}, {x: -8, y: 28}, {x: -6, y: -10},
            {x: -28, y: -8}, {x: -26, y: 28}]
"""


def _ours(data: Path, out: Path) -> tuple[float, Trajectory]:
    """A replay of two frames stands for start-up. Only the left images' decoding is taken off."""
    words = "replay", data, "--without", ",".join(OTHER_STAGES), "--out", out / data.name, "--force"
    start_up, whole = cpu_timed(*words, "--duration", 0.11), cpu_timed(*words)
    pairs, began = orbslam3.images_of(data), time.process_time()
    for left, _ in pairs:
        read_image(left)
    milliseconds = 1000 * (whole - start_up - (time.process_time() - began)) / (len(pairs) - 3)
    return milliseconds, read_tum(out / data.name / "robot/final.tum")


def odometry(out: Path, runs: int = 3) -> None:
    folders, vocabulary = [DATA / name for name in filter(present, HAS_IMU)], out / "words.txt"
    if not (has_peer := orbslam3.PYTHON.exists()):
        print(f"ORB-SLAM3: skipped, as there is no {orbslam3.PYTHON}; see docs/benchmarks.md")
    elif folders:
        orbslam3.write_vocabulary(vocabulary, (left for data in folders for left, _ in orbslam3.images_of(data)[::2]))
    for data in folders:
        systems = {"markerless_slam": partial(_ours, data, out)}
        if has_peer:
            systems["ORB-SLAM3"] = partial(orbslam3.run, data, vocabulary, out, inertial=False)
        if has_peer and HAS_IMU[data.name]:
            systems["ORB-SLAM3 with IMU"] = partial(orbslam3.run, data, vocabulary, out, inertial=True)
        truth, figures = open_recording([data], None).truth.tracks["robot"], defaultdict(list)
        in_process("replay", data, "--duration", 1, "--out", out / "warm-up")  # or compiling would pass for start-up
        for label in [*systems] * runs:  # in turns, as the machine's load varies
            milliseconds, track = systems[label]()
            figures[label].append((milliseconds, aligned_rmse(track.positions, truth.positions_at(track.stamps))))
        for label, rows in figures.items():
            print("{}, {}: {:.1f} ms of CPU a frame, ATE {:.4f} m".format(data.name, label, *np.median(rows, 0)))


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
        world = World(Scenario.load(str(out / "traverse.yaml")), seed)
        focal_error = abs(world.rovers["scout"].camera.fx / world.nominal_camera.fx - 1)
        line = "simulated, seed {}, drift over 200 m: {:.3%}; vision alone {:.3%}; the focal length is off by {:.3%}"
        print(line.format(seed, *figures[-1], focal_error), flush=True)
    print("mean: {:.3%}; vision alone {:.3%}".format(*np.mean(figures, 0)))
