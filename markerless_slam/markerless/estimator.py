"""The poses of one model in one frame."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, length
from markerless_slam.markerless.correspondences import Guess, PoseNetwork
from markerless_slam.markerless.crop import area, bounding_box, clipped, overlap
from markerless_slam.markerless.detector import Detector, Window, pyramid
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Eye, Fit, Refiner
from markerless_slam.markerless.symmetry import turns

SAME_BOX, WELL_FRAMED = 0.5, 0.85


class Estimator:
    def __init__(self, model: Model) -> None:
        self.shape, self._detector = model.shape, Detector(model)
        self._pose_network, self._refiner = PoseNetwork(model), Refiner(model.shape)
        self._turns = turns(model.shape, model.card.symmetry)

    def find(self, eyes: Sequence[Eye], windows: Iterable[Window] | None = None) -> list[Fit]:
        """Return the poses that explain the images, the best supported first.

        Robots are looked for in the first eye: within `windows`, or else all over it.
        """
        image, camera = eyes[0].image, eyes[0].camera
        fits: list[Fit] = []
        for box in self._detector.detect(image, camera, pyramid(camera) if windows is None else windows):
            if any(overlap(box, self._box(eyes[0], fit.camera_T_target.pose)) > SAME_BOX for fit in fits):
                continue
            if (guess := self.guess(eyes[0], box)) and (fit := self._verified(eyes, guess)):
                fits.append(fit)
        distinct: list[Fit] = []
        for fit in sorted(fits, key=lambda fit: -fit.support):
            gaps = (length(fit.camera_T_target.pose.between(other.camera_T_target.pose)) for other in distinct)
            if all(gap > self.shape.radius for gap in gaps):
                distinct.append(fit)
        return distinct

    def guess(self, eye: Eye, box: Array) -> Guess | None:
        first = self._pose_network.estimate(eye.image, eye.camera, box)
        if first is None or overlap(box, box := self._box(eye, first.camera_T_target.pose)) > WELL_FRAMED:
            return first
        return self._pose_network.estimate(eye.image, eye.camera, box) if min(box[2:] - box[:2]) > 2 else None

    def _verified(self, eyes: Sequence[Eye], guess: Guess) -> Fit | None:
        pose = self._refiner.search(eyes[0], guess.camera_T_target)
        return pose and self._refiner.polish(eyes, guess.camera_T_target, pose)

    def _box(self, eye: Eye, pose: Pose3) -> Array:
        return clipped(bounding_box(self.shape, eye.camera, pose), eye.camera)
