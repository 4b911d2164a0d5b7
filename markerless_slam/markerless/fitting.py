"""From one box to a pose that explains the image, or to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gtsam import Pose3
from scipy.special import expit

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.markerless.correspondences import Guess, PoseNetwork
from markerless_slam.markerless.crop import area, bounding_box, clipped, overlap, visible_box
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Alignment, Refiner
from markerless_slam.markerless.symmetry import turns

WELL_FRAMED = 0.7
MOST_LOOKS, MOST_POLISHED = 3, 3
# A rough support this high is not bettered by another look, and one this low is not worth going on from.
CONVINCING, HOPELESS = 0.9, 0.15
MOST_DOUBT, LEAST_OVERLAP = 0.09, 0.45
BORDER_DOUBT = 0.6  # a pose can put beyond the border whatever the image would contradict
# A turned pose is ruled out only if its support falls short of this share of the best, by this margin.
RIVAL_SHARE, RIVAL_MARGIN = 0.75, 0.15


@dataclass(frozen=True)
class Fit:
    """`score` runs from 0.5 to 1. `rivals` are poses that explain the image about as well."""

    camera_T_target: UncertainPose
    score: float
    rivals: tuple[UncertainPose, ...] = ()

    @property
    def hypotheses(self) -> tuple[UncertainPose, ...]:
        return self.camera_T_target, *self.rivals


@dataclass(frozen=True)
class _Trial:
    guess: Guess
    rough: Alignment


class Fitter:
    def __init__(self, model: Model) -> None:
        self._shape, self._network, self._refiner = model.shape, PoseNetwork(model), Refiner(model.shape)
        self._turns = turns(model.shape, model.card.symmetry)[1:]
        self._covariance_scale = model.card.covariance_scale

    def fit(self, eyes: Sequence[Eye], box: Array) -> Fit | None:
        polished = []
        for trial in self._trials(eyes[0], box)[:MOST_POLISHED]:
            if fine := self._refiner.polish(eyes, trial.guess.camera_T_target, trial.rough):
                polished.append((trial, fine))
        if not polished:
            return None
        trial, fine = max(polished, key=lambda each: each[1].support + 0.3 * each[0].rough.support)
        whole = bounding_box(self._shape, eyes[0].camera, fine.camera_T_target.pose)
        beyond_border = 1 - area(clipped(whole, eyes[0].camera)) / area(whole)
        if (evidence := _evidence(trial, fine) - BORDER_DOUBT * beyond_border) < 0:
            return None
        turned = (self._refiner.polish(eyes, *_turned(trial.guess, fine, turn)) for turn in self._turns)
        best, *others = sorted([fine, *filter(None, turned)], key=lambda each: -each.support)
        rivals = (each for each in others if each.support > RIVAL_SHARE * best.support - RIVAL_MARGIN)
        return Fit(self._calibrated(best), float(expit(evidence)), tuple(map(self._calibrated, rivals)))

    def _calibrated(self, found: Alignment) -> UncertainPose:
        return UncertainPose(found.camera_T_target.pose, self._covariance_scale * found.camera_T_target.covariance)

    def _trials(self, eye: Eye, box: Array) -> list[_Trial]:
        """Return roughly aligned guesses, the best first. Until one convinces, the best so far frames another look."""
        trials: list[_Trial] = []
        for look in range(MOST_LOOKS):
            if min(box[2:] - box[:2]) < 3 or (guess := self._network.estimate(eye, box, MOST_DOUBT)) is None:
                break
            looked_at, box = box, visible_box(self._shape, eye.camera, guess.camera_T_target.pose)
            if look == 0 and overlap(looked_at, box) < WELL_FRAMED:
                continue
            for start in guess.starts if guess.overlap >= LEAST_OVERLAP else ():
                rough = self._refiner.search(eye, guess.camera_T_target, start)
                if rough and rough.support > CONVINCING:
                    return [_Trial(guess, rough)]
                trials += [_Trial(guess, rough)] if rough and rough.support >= HOPELESS else []
            if not trials:
                break
            trials.sort(key=lambda trial: -trial.rough.support)
            box = visible_box(self._shape, eye.camera, trials[0].rough.camera_T_target.pose)
        return trials


def _evidence(trial: _Trial, fine: Alignment) -> float:
    """Return a number above 0 if the pose explains the image.

    The image's edges and the network vouch for it together. Few patches find some support by chance anywhere.
    """
    of_network = 3 * (trial.guess.overlap - 0.8) - 15 * trial.guess.doubt
    return trial.rough.support + fine.support - 8 / fine.extent**0.5 + of_network + 0.8


def _turned(guess: Guess, found: Alignment, turn: Pose3) -> tuple[UncertainPose, Alignment]:
    guessed, aligned = (each.camera_T_target.between_frames(Pose3(), turn) for each in (guess, found))
    return guessed, replace(found, camera_T_target=aligned)
