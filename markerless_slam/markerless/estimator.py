"""The poses of one model in one image."""

from markerless_slam.core.camera import Camera, to_colour, to_grey
from markerless_slam.core.geometry import Array, length
from markerless_slam.markerless.correspondences import PoseNetwork
from markerless_slam.markerless.crop import area, bounding_box, clipped
from markerless_slam.markerless.detector import Detector, is_usable
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Fit, Refiner

LEAST_AGREEMENT = 0.7
LEAST_SUPPORT = 0.75
LEAST_IN_VIEW = 0.6


class Estimator:
    def __init__(self, model: Model) -> None:
        self._shape, self._detector = model.shape, Detector(model)
        self._pose_network, self._refiner = PoseNetwork(model), Refiner(model.shape)

    def find(self, image: Array, camera: Camera) -> list[Fit]:
        """Return the poses that explain a rectified grey or BGR image, the best supported first."""
        image, grey = to_colour(image), to_grey(image)
        boxes = [box for box in self._detector.sweep(image) if is_usable(box, camera)]
        fits = [fit for box in boxes if (fit := self._fit(image, grey, camera, box))]
        distinct: list[Fit] = []
        for fit in sorted(fits, key=lambda fit: -fit.support):
            gaps = (length(fit.camera_T_target.pose.between(other.camera_T_target.pose)) for other in distinct)
            if all(gap > self._shape.radius for gap in gaps):
                distinct.append(fit)
        return distinct

    def _fit(self, image: Array, grey: Array, camera: Camera, box: Array) -> Fit | None:
        if (first := self._pose_network.estimate(image, camera, box)) is None:
            return None
        # The pose frames the robot better than the detector did.
        second = self._pose_network.estimate(image, camera, bounding_box(self._shape, camera, first.camera_T_target))
        if second is None or second.agreement < LEAST_AGREEMENT:
            return None
        box = bounding_box(self._shape, camera, second.camera_T_target)
        if area(clipped(box, camera)) < LEAST_IN_VIEW * area(box):
            return None
        # Refinement can settle on the wrong edges, and then the other start may not.
        fits = (self._refiner.refine(grey, camera, guess.camera_T_target) for guess in (second, first))
        return next((fit for fit in fits if fit and fit.support >= LEAST_SUPPORT), None)
