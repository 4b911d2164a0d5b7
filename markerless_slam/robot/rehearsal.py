"""A few made-up frames for a spare unit, so that Numba compiles before a robot's first real one."""

from collections.abc import Iterator

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, look_at, to_colour
from markerless_slam.core.geometry import BODY_R_OPTICAL, GRAVITY, UP, Array, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.raster import Raster
from markerless_slam.core.records import Place, Record, Run
from markerless_slam.core.team_file import Team
from markerless_slam.robot.units import front_unit, load_models

CAMERA, BASELINE = Camera.centred(320, 240, 300.0), 0.2
DISPARITY, SHIFT, FRAMES = 12, 4, 12
BODY_T_CAMERA = Pose3(BODY_R_OPTICAL, np.zeros(3))


def rehearse(name: str, team: Team, robot: str) -> None:
    unit, run = front_unit(name, team, robot), Run(robot, "rehearsal")
    if name == "markerless":
        for index, model in enumerate(load_models(team, robot).values()):
            unit.handle(_portrait(float(index), model.shape))
        return
    for frame in _along_a_wall():
        # Far apart, so that each frame is a keyframe.
        pose = UncertainPose(from_xyz_rpy((20 * frame.stamp, 0, 0)), isotropic(0.01, 0.01))
        unit.handle(Imu(frame.stamp, np.zeros(3), GRAVITY * UP, Pose3()))
        unit.handle(LocalPose(frame.stamp, pose, np.zeros(6), 0.0, pose, 0.0, pose.pose, ("vision",)))
        for result in unit.handle(frame):
            if isinstance(result, Place):
                unit.handle(Record(run, 0, result))


def _wall() -> Array:
    speckles = np.random.default_rng(0).integers(0, 256, (CAMERA.height // 4, CAMERA.width // 2), np.uint8)
    return cv2.resize(speckles, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)


def _along_a_wall() -> Iterator[StereoFrame]:
    wall = _wall()
    for index in range(FRAMES):
        starts = SHIFT * index, SHIFT * index + DISPARITY
        left, right = (wall[:, start : start + CAMERA.width].copy for start in starts)
        yield StereoFrame(0.1 * index, CAMERA, BASELINE, BODY_T_CAMERA, left, right)


def _portrait(stamp: float, shape: Mesh) -> StereoFrame:
    shape_T_left = look_at(shape.centre + shape.radius * np.array([3.0, 2.0, 1.0]), shape.centre)
    light = shape.normals[:, 0] @ np.array([0.5, 0.2, 0.8])
    shades = 255 * (shape.colours * (0.3 + 0.7 * np.abs(light[:, None]))).clip(0, 1) ** (1 / 2.2)

    def picture(shape_T_camera: Pose3) -> Array:
        drawn = Raster(CAMERA).draw(shape, shape_T_camera.inverse())
        image = to_colour(_wall()[:, : CAMERA.width] // 8 + 80)
        image[drawn.mask] = shades[drawn.face[drawn.mask]]
        return image

    left, right = picture(shape_T_left), picture(shape_T_left * from_xyz_rpy((BASELINE, 0, 0)))
    return StereoFrame(stamp, CAMERA, BASELINE, BODY_T_CAMERA, left.copy, right.copy)
