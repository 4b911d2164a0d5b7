"""The poses of one model in one frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, length
from markerless_slam.markerless.correspondences import Guess, PoseNetwork
from markerless_slam.markerless.crop import bounding_box, clipped, overlap
from markerless_slam.markerless.detector import Detector, Window, pyramid
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Refiner
from markerless_slam.markerless.symmetry import turns

SAME_BOX, WELL_FRAMED = 0.5, 0.8


@dataclass(frozen=True)
class Fit:
    """`score` runs from 0 to 1. `rivals` are poses that explain the image about as well."""

    camera_T_target: UncertainPose
    score: float
    rivals: tuple[UncertainPose, ...] = ()

    @property
    def hypotheses(self) -> tuple[UncertainPose, ...]:
        return self.camera_T_target, *self.rivals


class Estimator:
    def __init__(self, model: Model) -> None:
        self.shape, self._detector = model.shape, Detector(model)
        self._pose_network, self._refiner = PoseNetwork(model), Refiner(model.shape)
        self._turns = turns(model.shape, model.card.symmetry)

    def find(self, eyes: Sequence[Eye], windows: Iterable[Window] | None = None) -> list[Fit]:
        """Return the poses that explain the images, the best first.

        Robots are looked for in the first eye: within `windows`, or else all over it.
        """
        fits: list[Fit] = []
        for box in self._detector.detect(eyes[0], pyramid(eyes[0].camera) if windows is None else windows):
            if any(overlap(box, self._box(eyes[0], fit.camera_T_target.pose)) > SAME_BOX for fit in fits):
                continue
            if (guess := self.guess(eyes[0], box)) and (fit := self._verified(eyes, guess)):
                fits.append(fit)
        distinct: list[Fit] = []
        for fit in sorted(fits, key=lambda fit: -fit.score):
            gaps = (length(fit.camera_T_target.pose.between(other.camera_T_target.pose)) for other in distinct)
            if all(gap > self.shape.radius for gap in gaps):
                distinct.append(fit)
        return distinct

    def guess(self, eye: Eye, box: Array) -> Guess | None:
        first = self._pose_network.estimate(eye, box)
        if first is None or overlap(box, box := self._box(eye, first.camera_T_target.pose)) > WELL_FRAMED:
            return first
        return self._pose_network.estimate(eye, box) if min(box[2:] - box[:2]) > 2 else None

    def _verified(self, eyes: Sequence[Eye], guess: Guess) -> Fit | None:
        rough = self._refiner.search(eyes[0], guess.camera_T_target)
        fine = rough and self._refiner.polish(eyes, guess.camera_T_target, rough)
        return Fit(fine.camera_T_target, fine.support) if fine and fine.support > 0.1 else None

    def _box(self, eye: Eye, pose: Pose3) -> Array:
        return clipped(bounding_box(self.shape, eye.camera, pose), eye.camera)
