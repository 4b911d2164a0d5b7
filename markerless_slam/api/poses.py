"""The markerless estimator on single images."""

from collections.abc import Iterable
from pathlib import Path

from markerless_slam.api.rig import StereoRig, own_copy
from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, from_xyz_rpy
from markerless_slam.core.overlay import outlined
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.fitting import Fit
from markerless_slam.markerless.model import Model


class PoseEstimator:
    """Finds one type of robot. `model` is the name of a shipped model, or a folder from `train`."""

    def __init__(self, model: str | Path) -> None:
        self._estimator = Estimator(Model.load(model))

    def find(self, image: Array, camera: Camera) -> list[Fit]:
        """Return a fit for each robot in an undistorted grey or BGR image, the best first."""
        return self._estimator.find([Eye(own_copy(image, camera), camera)])

    def find_in_pair(self, left: Array, right: Array, rig: StereoRig) -> list[Fit]:
        """As `find`, with poses that explain both images. They are in the left camera's frame."""
        camera, right_T_left = rig.camera, from_xyz_rpy((-rig.baseline, 0, 0))
        eyes = [Eye(own_copy(left, camera), camera), Eye(own_copy(right, camera), camera, right_T_left)]
        return self._estimator.find(eyes)

    def draw(self, image: Array, camera: Camera, fits: Iterable[Fit]) -> Array:
        """Return a BGR copy of the image, with the model's outline at each fit."""
        bodies = [(self._estimator.shape, fit.camera_T_target.pose) for fit in fits]
        return outlined(own_copy(image, camera), camera, bodies)
