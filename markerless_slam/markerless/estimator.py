"""The poses of one model in one frame."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gtsam import Pose3

from markerless_slam.core.geometry import Array, length
from markerless_slam.markerless.crop import overlap, visible_box
from markerless_slam.markerless.detector import Detector, Window, pyramid
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.fitting import Fit, Fitter
from markerless_slam.markerless.model import Model

THREADS = 2
SAME_LOOK = 0.8  # an overlap of boxes
TILE_PIXELS = 500


class Estimator:
    """Robots are looked for in the first eye. The poses returned explain the images, and the best comes first."""

    def __init__(self, model: Model) -> None:
        self.shape, self._detector, self._fitter = model.shape, Detector(model), Fitter(model)
        self._pool = ThreadPoolExecutor(THREADS)

    def find(self, eyes: Sequence[Eye]) -> list[Fit]:
        """Search the whole image."""
        windows = pyramid(eyes[0].camera, TILE_PIXELS)
        # The small copies are quick, and what they show is fitted while the full-size image is searched.
        found = self._pool.map(partial(self._detector.look, eyes[0]), [each for each in windows if each.shrink > 1])
        boxes = self._detector.choose(found, eyes[0].camera)
        return self.look(eyes, boxes, [each for each in windows if each.shrink == 1])

    def look(
        self, eyes: Sequence[Eye], boxes: Sequence[Array], windows: Sequence[Window], known: Sequence[Fit] = ()
    ) -> list[Fit]:
        """Try `boxes`, and whatever else the detector finds in `windows`; `known` are fits from this very frame."""
        camera, fit = eyes[0].camera, partial(self._fitter.fit, eyes)
        tried, found = self._pool.map(fit, boxes), self._pool.map(partial(self._detector.look, eyes[0]), windows)
        fits = [*known, *filter(None, tried)]
        taken = [visible_box(self.shape, camera, each.camera_T_target.pose) for each in fits]
        chosen = self._detector.choose(found, camera, taken)
        new = [box for box in chosen if all(overlap(box, other) < SAME_LOOK for other in boxes)]
        return self._distinct([*fits, *filter(None, self._pool.map(fit, new))])

    def is_among(self, pose: Pose3, others: Iterable[Pose3]) -> bool:
        """Tell whether one of `others` is so near that it must be the same robot."""
        return any(length(pose.between(other)) <= self.shape.radius for other in others)

    def _distinct(self, fits: Iterable[Fit]) -> list[Fit]:
        distinct: list[Fit] = []
        for fit in sorted(fits, key=lambda fit: -fit.score):
            if not self.is_among(fit.camera_T_target.pose, (other.camera_T_target.pose for other in distinct)):
                distinct.append(fit)
        return distinct
