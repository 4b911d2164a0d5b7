"""Robots that look the same after a turn about the vertical."""

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster

ORDERS = (8, 6, 5, 4, 3, 2)
LEAST_LIKENESS = 0.8


def pivot(shape: Mesh) -> Array:
    """Return the point at half height on the only vertical axis that the shape could be symmetric about."""
    (x, y), _ = cv2.minEnclosingCircle((1000 * shape.hull[:, :2]).astype(np.float32))
    return np.array([x / 1000, y / 1000, shape.centre[2]])


def turns(shape: Mesh, order: int) -> list[Pose3]:
    """Return the motions, the identity first, that a symmetry of this order cannot tell apart."""
    centre, rotations = pivot(shape), (Rot3.Yaw(2 * np.pi * step / order) for step in range(order))
    return [Pose3(rotation, centre - rotation.rotate(centre)) for rotation in rotations]


def symmetry_order(shape: Mesh) -> int:
    """Return from how many sides the shape looks nearly the same."""
    likenesses = {order: likeness(shape, turns(shape, order)[1]) for order in ORDERS}
    passing = [order for order in ORDERS if likenesses[order] >= LEAST_LIKENESS]
    # The turn that is hardest to see must be among the order's, or it would go untried and pass for a sure pose.
    hardest = max(passing, key=likenesses.__getitem__, default=1)
    return max((order for order in passing if order % hardest == 0), default=1)


def likeness(shape: Mesh, motion: Pose3) -> float:
    """Return the share of the shape's pixels that keep their depth and paint under `motion`, over views all round."""
    camera, same, covered = Camera.centred(64, 64, 180.0), 0, 0
    for index in range(12):
        direction = Rot3.Ypr(0.2 + index * np.pi / 6, -0.1 - 0.5 * (index % 2), 0).rotate(np.array([1.0, 0, 0]))
        camera_T_shape = look_at(shape.centre + 6 * shape.radius * direction, shape.centre).inverse()
        before, after = (Raster(camera).draw(shape, pose) for pose in (camera_T_shape, camera_T_shape * motion))
        both = before.mask & after.mask
        paint_change = np.abs(np.sqrt(shape.colours[before.face[both]]) - np.sqrt(shape.colours[after.face[both]]))
        is_as_deep = np.abs(before.depth[both] - after.depth[both]) < 0.08 * shape.radius
        same += int((is_as_deep & (paint_change.max(1) < 0.2)).sum())
        covered += int((before.mask | after.mask).sum())
    return same / max(covered, 1)
