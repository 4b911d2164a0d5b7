"""Feeds a recording to ORB-SLAM3. It runs in that library's own Python, on the folder that orbslam3.py fills."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from pyorbslam3 import Sensor, Slam


def track(folder: Path, vocabulary: Path) -> None:
    """Frames come no faster than they were recorded, so that the mapping thread keeps up."""
    with np.load(folder / "input.npz") as given:
        stamps, pairs, imu = given["stamps"], given["pairs"], given["imu"]
    slam = Slam(vocabulary, folder / "settings.yaml", Sensor.IMU_STEREO if len(imu) else Sensor.STEREO)
    images = [[cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in pair] for pair in pairs]
    batches = np.split(imu, np.searchsorted(imu[:, 0], stamps + 1e-6))
    began = time.process_time()
    for stamp, gap, pair, batch in zip(stamps, np.diff(stamps, append=stamps[-1]), images, batches, strict=False):
        due = time.monotonic() + gap
        slam.track_stereo(*pair, stamp, batch if len(imu) else None)
        time.sleep(max(due - time.monotonic(), 0))
    slam.shutdown()
    (folder / "milliseconds").write_text(str(1000 * (time.process_time() - began) / len(stamps)))
    slam.save_trajectory_tum(str(folder / "camera.tum"))


if __name__ == "__main__":
    track(*map(Path, sys.argv[1:]))
