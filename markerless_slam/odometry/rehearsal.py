"""A few made-up frames, so that Numba compiles before a robot's first real one."""

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import BODY_R_OPTICAL, GRAVITY, UP
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.odometry import Odometry

WIDTH, HEIGHT, DISPARITY, FRAMES, SHIFT = 320, 240, 12, 12, 4


def rehearse() -> None:
    """Slide a stereo pair along a speckled wall."""
    speckles = np.random.default_rng(0).integers(0, 256, (HEIGHT // 4, WIDTH // 2), np.uint8)
    wall = cv2.resize(speckles, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    odometry, camera = Odometry(ImuNoise()), Camera.centred(WIDTH, HEIGHT, 300.0)
    for index in range(FRAMES):
        left, right = (wall[:, start : start + WIDTH].copy for start in (SHIFT * index, SHIFT * index + DISPARITY))
        odometry.add_imu(Imu(0.1 * index, np.zeros(3), GRAVITY * UP, Pose3()))
        odometry.track(StereoFrame(0.1 * index, camera, 0.2, Pose3(BODY_R_OPTICAL, np.zeros(3)), left, right))
