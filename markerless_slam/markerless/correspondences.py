"""A first pose, by PnP on the network's dense 2D-3D correspondences."""

from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.markerless.crop import CROP_PIXELS, crop, view_of
from markerless_slam.markerless.model import POSE_NETWORK, Model
from markerless_slam.markerless.network import Network

LEAST_CELLS = 30
INLIER_PIXELS = 5.0
SUREST_SHARE = 0.8


@dataclass(frozen=True)
class Guess:
    """`agreement` is the share of the correspondences that support the pose."""

    camera_T_target: Pose3
    agreement: float


class PoseNetwork:
    def __init__(self, model: Model) -> None:
        self._network, self._shape = Network(model.folder / POSE_NETWORK), model.shape

    def estimate(self, image: Array, camera: Camera, box: Array) -> Guess | None:
        view = view_of(box, camera)
        (cells,) = self._network(crop(image, camera, view))
        rows, columns = np.nonzero(cells[..., 3] > 0.5)
        if len(rows) < LEAST_CELLS:
            return None
        surest = np.argsort(cells[rows, columns, 4], kind="stable")[: round(SUREST_SHARE * len(rows))]
        pixels = (np.column_stack([columns, rows])[surest] + 0.5) * (CROP_PIXELS / len(cells)) - 0.5
        points = self._shape.bounds[0] + cells[rows[surest], columns[surest], :3] * self._shape.size
        found, turn, shift, inliers = cv2.solvePnPRansac(
            points, pixels, view.camera.matrix, None, reprojectionError=INLIER_PIXELS, flags=cv2.SOLVEPNP_EPNP
        )
        if not found or len(inliers) < LEAST_CELLS / 2:
            return None
        chosen = inliers.ravel().astype(int)
        turn, shift = cv2.solvePnPRefineLM(points[chosen], pixels[chosen], view.camera.matrix, np.zeros(4), turn, shift)
        view_T_target = Pose3(Rot3.Expmap(turn.ravel()), shift.ravel())
        if not view_T_target.transformFrom(self._shape.centre)[2] > self._shape.radius / 2:
            return None
        return Guess(view.real_T_view * view_T_target, len(inliers) / len(points))
