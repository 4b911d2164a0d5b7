"""A first pose, from the pose network's dense 2D-3D correspondences and its regressor."""

from dataclasses import dataclass

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.raster import Raster
from markerless_slam.markerless.crop import CROP_PIXELS, crop, view_of
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import POSE_NETWORK, Model
from markerless_slam.markerless.network import Network
from markerless_slam.markerless.pnp import Correspondences
from markerless_slam.markerless.regression import decode_pose
from markerless_slam.markerless.symmetry import pivot

LEAST_CELLS = 30
# The cells of a crop err together, so that all of them are worth about this many.
INDEPENDENT_CELLS = 1.5


@dataclass(frozen=True)
class Guess:
    """`doubt` is the error that the network expects of its median cell, in radii of the model.

    `overlap` compares the pose's silhouette with the network's, from 0 to 1.
    """

    camera_T_target: UncertainPose
    regressed: Pose3 | None
    doubt: float
    overlap: float

    @property
    def starts(self) -> list[Pose3]:
        """Return the poses to refine, the likelier first."""
        return [self.camera_T_target.pose, *filter(None, [self.regressed])]


class PoseNetwork:
    def __init__(self, model: Model) -> None:
        self._network, self._shape, self._pivot = Network(model.folder / POSE_NETWORK), model.shape, pivot(model.shape)

    def estimate(self, eye: Eye, box: Array, most_doubt: float = np.inf) -> Guess | None:
        view, shape = view_of(box, eye.camera), self._shape
        cells, *numbers = self._network(crop(eye, view))
        if not numbers:  # format 1 has neither the regressor nor the amodal mask
            cells = cells[..., [0, 1, 2, 3, 3, 4]]
        rows, columns = np.nonzero(cells[..., 3] > 0.5)
        if len(rows) < LEAST_CELLS or (doubt := float(np.median(cells[rows, columns, 5]))) > most_doubt:
            return None
        seen, grid = cells[rows, columns].astype(float), view.camera.scaled(len(cells) / CROP_PIXELS)
        pixels, points = np.column_stack([columns, rows]).astype(float), shape.bounds[0] + seen[:, :3] * shape.size
        pairs = Correspondences(grid, pixels, points, shape.radius * (seen[:, 5] + 0.005) / seen[:, 3])
        regressed = decode_pose(numbers[0], view.camera, self._pivot, shape.radius) if numbers else None
        solutions = [pairs.weighted(start) for start in (regressed, pairs.direct()) if start is not None]
        if not solutions:
            return None
        pose, information, _ = min(solutions, key=lambda solution: np.log1p(solution[2] / pairs.sigmas).sum())
        if not pose.transformFrom(shape.centre)[2] > shape.radius / 2:
            return None
        covariance = np.linalg.inv(INDEPENDENT_CELLS * information + 1e-3 * np.eye(6))
        drawn, silhouette = Raster(grid).draw(shape, pose).mask, cells[..., 4] > 0.5
        return Guess(
            UncertainPose(view.real_T_view * pose, covariance),
            regressed and view.real_T_view * regressed,
            doubt,
            float((drawn & silhouette).sum() / ((drawn | silhouette).sum() + 1)),
        )
