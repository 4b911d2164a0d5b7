"""From one box to a pose that explains the image, or to nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.markerless.correspondences import Guess, PoseNetwork
from markerless_slam.markerless.crop import overlap, visible_box
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Alignment, Refiner
from markerless_slam.markerless.symmetry import turns

WELL_FRAMED = 0.7
MOST_LOOKS = 3
# A rough support this high is not bettered by another look, and one this low is not worth polishing.
CONVINCING, HOPELESS = 1.0, 0.15
MOST_DOUBT, LEAST_OVERLAP = 0.11, 0.35
RIVAL_SHARE, RIVAL_MARGIN = 0.75, 0.15
DBG = []


@dataclass(frozen=True)
class Fit:
    """`score` runs from 0 to 1. `rivals` are poses that explain the image about as well."""

    camera_T_target: UncertainPose
    score: float
    rivals: tuple[UncertainPose, ...] = ()

    @property
    def hypotheses(self) -> tuple[UncertainPose, ...]:
        return self.camera_T_target, *self.rivals


class Fitter:
    def __init__(self, model: Model) -> None:
        self._shape, self._network, self._refiner = model.shape, PoseNetwork(model), Refiner(model.shape)
        self._turns = turns(model.shape, model.card.symmetry)[1:]

    def fit(self, eyes: Sequence[Eye], box: Array) -> Fit | None:
        if not (found := self._searched(eyes[0], box)):
            return None
        guess, rough = max(found, key=lambda each: each[1].support)
        if rough.support < HOPELESS:
            return None
        starts = [(guess.camera_T_target, rough), *(_turned(guess.camera_T_target, rough, turn) for turn in self._turns)]
        polished = filter(None, (self._refiner.polish(eyes, *start) for start in starts))
        if not (ranked := sorted(polished, key=lambda each: -each.support)):
            return None
        best, *others = ranked
        from markerless_slam.markerless import refinement
        DBG.append((guess, rough, best, others, list(refinement.DBG), len(found)))
        if best.support < 0.0:
            return None
        rivals = [each for each in others if each.support > RIVAL_SHARE * best.support - RIVAL_MARGIN]
        return Fit(best.camera_T_target, best.support, tuple(each.camera_T_target for each in rivals))

    def _searched(self, eye: Eye, box: Array) -> list[tuple[Guess, Alignment]]:
        """Let the network look until a guess leads to a convincing pose. Each pose frames the next look."""
        found: list[tuple[Guess, Alignment]] = []
        for look in range(MOST_LOOKS):
            if min(box[2:] - box[:2]) < 3 or (guess := self._network.estimate(eye, box)) is None:
                break
            looked_at, box = box, visible_box(self._shape, eye.camera, guess.camera_T_target.pose)
            if look == 0 and overlap(looked_at, box) < WELL_FRAMED:
                continue
            if guess.doubt > MOST_DOUBT or guess.overlap < LEAST_OVERLAP:
                break
            for start in guess.starts:
                if rough := self._refiner.search(eye, guess.camera_T_target, start):
                    found.append((guess, rough))
                    if rough.support > CONVINCING:
                        return found
            if not found or (best := max((each for _, each in found), key=lambda each: each.support)).support < 0.5 * HOPELESS:
                break
            box = visible_box(self._shape, eye.camera, best.camera_T_target.pose)
        return found


def _turned(guess: UncertainPose, rough: Alignment, turn: Pose3) -> tuple[UncertainPose, Alignment]:
    pose = rough.camera_T_target.between_frames(Pose3(), turn)
    return guess.between_frames(Pose3(), turn), replace(rough, camera_T_target=pose)
