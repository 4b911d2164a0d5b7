"""Corners with known noise, in place of those in images: a fast way to try odometry on many seeds."""

from collections.abc import Callable, Iterator

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import UP, Array, transform
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.stereo import Rig
from markerless_slam.sim import driving

CORNERS = 100
PIXEL_SIGMA = 0.3
LOST_SHARE, WILD_SHARE = 0.05, 0.02
NEAREST, FARTHEST = 1.5, 20.0


class SyntheticCorners:
    """Stands in for `odometry.corners.Corners`. `world_T_camera` returns None while the lenses are covered."""

    def __init__(self, world_T_camera: Callable[[StereoFrame], Pose3 | None], rng: np.random.Generator) -> None:
        self._world_T_camera, self._rng = world_T_camera, rng
        self._points: Array = np.zeros((0, 3))
        self._offered: dict[float, Array] = {}

    def show(self, frame: StereoFrame) -> None:
        self._rig, self._pose = Rig(frame.camera, frame.baseline), self._world_T_camera(frame)

    def follow(self, guesses: Array, zooms: Array) -> Array:
        pixels, chance = self._observe(self._points)[:, :2], self._rng.random(len(self._points))
        pixels[chance < WILD_SHARE] += self._rng.normal(0, 10, 2)
        pixels[chance > 1 - LOST_SHARE] = np.nan
        return pixels

    def overall_shift(self) -> Array:
        return np.zeros(2)

    def accept(self, inliers: Array) -> None:
        self._points[~inliers] = np.nan

    def disparities(self, guesses: Array) -> Array:
        return self._observe(self._points)[:, 2]

    def keep(self, rows: Array) -> None:
        self._points = self._points[rows]

    def offer(self, beside_own: bool) -> Array:
        count, camera = CORNERS - beside_own * len(self._points), self._rig.camera
        rays = camera.rays(self._rng.random((count, 2)) * (camera.width, camera.height))
        depths = NEAREST * (FARTHEST / NEAREST) ** self._rng.random((count, 1))
        seen = self._observe(points := transform(self._pose or Pose3(), rays * depths))
        self._offered = dict(zip(seen[:, 0].tolist(), points, strict=True))
        return seen[np.isfinite(seen[:, 0])]

    def add(self, pixels: Array) -> None:
        self._points = np.vstack([self._points, *(self._offered[column] for column in pixels[:, 0].tolist())])

    def _observe(self, points: Array) -> Array:
        if self._pose is None:
            return np.full(points.shape, np.nan)
        seen, camera = self._rig.observe(transform(self._pose.inverse(), points)), self._rig.camera
        inside = ((seen > 0) & (seen < (camera.width, camera.height, camera.width / 5))).all(1)
        return np.where(inside[:, None], seen + self._rng.normal(0, PIXEL_SIGMA, seen.shape), np.nan)


def blank_frames_and_readings(
    drive: driving.Drive, indices: range, body_T_camera: Callable[[int], Pose3], body_T_imu: Pose3,
    rng: np.random.Generator,
) -> Iterator[Measurement]:  # fmt: skip
    """Yield a drive's IMU and wheel readings, with a frame that has no images at each of `indices`."""
    rates, forces = driving.imu_readings(drive, body_T_imu.translation(), rng)
    speeds, turns = driving.wheel_readings(drive, rng)
    into_imu, camera = body_T_imu.rotation().unrotate, Camera.centred(640, 480, 500)
    for index in range(indices[0], indices[-1] + 1):
        stamp = index / driving.RATE
        yield Imu(stamp, into_imu(rates[index]), into_imu(forces[index]), body_T_imu)
        if index % 10 == 0:
            yield Wheels(stamp, turns[index] * UP, np.array([speeds[index], 0, 0]))
        if index in indices:
            yield StereoFrame(stamp, camera, 0.2, body_T_camera(index), lambda: np.zeros(0), lambda: np.zeros(0))
