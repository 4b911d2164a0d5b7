"""Sub-pixel refinement: move the CAD model until its edges lie on the image's, and say how well they do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.mesh import Mesh
from markerless_slam.markerless.crop import bounding_box, clipped, shrunk
from markerless_slam.markerless.matching import REACH, UNSEEN, pull_of_odds, pull_of_pixels, shift_odds
from markerless_slam.markerless.patches import SIDE, Drawing, Patches

# The model's size in pixels at each level, or less if the image has no more.
COARSE, FINE = 56, 130
LENS_BLUR = 0.6
SEARCH_SIGMAS = (2.0, 2.0, 1.4, 1.0, 0.7, 0.7)
MOST_STEPS = 3
SETTLED_PIXELS = 0.3
LEAST_PATCHES = 8
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


@dataclass(frozen=True)
class Eye:
    """A rectified grey or BGR image. Poses are in the frame of the first eye."""

    image: Array
    camera: Camera
    eye_T_first: Pose3 = field(default_factory=Pose3)


@dataclass(frozen=True)
class Fit:
    """`support` is the mean, over patches, of the log odds that they lie where the pose puts them, and not nearby.

    `extent` is how many patches the model's edges fill. `rivals` are poses that explain the image about as well.
    """

    camera_T_target: UncertainPose
    support: float
    extent: float
    rivals: tuple[UncertainPose, ...] = ()

    @property
    def hypotheses(self) -> tuple[UncertainPose, ...]:
        return self.camera_T_target, *self.rivals


@dataclass(frozen=True)
class _Match:
    """`overlap` is how many patches share a pixel, and `factor` how many of the camera's pixels a side make one."""

    image: Array
    patches: Patches
    odds: Array
    overlap: float
    factor: int


class Refiner:
    def __init__(self, shape: Mesh) -> None:
        self._shape, self._drawing = shape, Drawing(shape)

    def search(self, eye: Eye, guess: UncertainPose) -> Pose3 | None:
        """Bring a pose that is off by up to a tenth of the model's size to within about a pixel."""
        pose, prior = guess.pose, np.linalg.inv(guess.covariance)
        for _ in range(MOST_STEPS):
            if (match := self._match(eye, pose, COARSE, samples=2)) is None:
                return None
            motions, change, back = match.patches.motions, np.zeros(6), Pose3.Logmap(pose.between(guess.pose))
            for sigma in SEARCH_SIGMAS:
                pulls, information = _on_pose(motions, *pull_of_odds(match.odds, motions @ change, sigma))
                change += np.linalg.solve(information + prior, pulls.sum(0) + prior @ (back - change))
            pose = pose * Pose3.Expmap(change)
            if _pixels_moved(motions, change) < 1.0:
                break
        return pose

    def polish(self, eyes: Sequence[Eye], guess: UncertainPose, pose: Pose3) -> Fit | None:
        """Go on from `pose`, which `search` made of the guess."""
        fit = None
        for _ in range(MOST_STEPS):
            matches = [self._match(eye, eye.eye_T_first * pose, FINE, samples=3) for eye in eyes]
            if matches[0] is None:
                return None
            fit, moved = self._step([match for match in matches if match], guess, pose)
            pose = fit.camera_T_target.pose
            if moved < SETTLED_PIXELS:
                break
        return fit

    def _step(self, matches: list[_Match], guess: UncertainPose, pose: Pose3) -> tuple[Fit, float]:
        """Take one Gauss-Newton step; also return how many pixels it moved the model."""
        motions = np.concatenate([match.patches.motions for match in matches])
        odds = np.concatenate([match.odds for match in matches])
        terms = [pull_of_pixels(m.image, m.patches.corners, m.patches.patterns, m.patches.counts) for m in matches]
        pulls, stiffnesses = (np.concatenate(column) for column in zip(*terms, strict=True))
        is_seen = 1 - UNSEEN / odds[:, REACH - 1 : REACH + 2, REACH - 1 : REACH + 2].mean((1, 2))
        pulls, stiffnesses = is_seen[:, None] * pulls, is_seen[:, None, None] * stiffnesses
        on_pose, information = _on_pose(motions, pulls, stiffnesses)
        prior = np.linalg.inv(guess.covariance)
        spread = np.linalg.inv(information + prior)
        change = spread @ (on_pose.sum(0) + prior @ Pose3.Logmap(pose.between(guess.pose)))

        # The scatter of the patches' own pulls says how far their sum can be trusted.
        left_over = np.einsum("nxp,nx->np", motions, pulls - np.einsum("nxy,ny->nx", stiffnesses, motions @ change))
        covariance = matches[0].overlap * len(matches) * (spread @ left_over.T @ left_over @ spread + 0.05 * spread)
        support = min(float(np.log(match.odds[:, REACH, REACH]).mean()) for match in matches)
        extent = len(matches[0].odds) / matches[0].overlap
        fit = Fit(UncertainPose(pose * Pose3.Expmap(change), covariance), support, extent)
        return fit, _pixels_moved(motions, change)

    def _match(self, eye: Eye, pose: Pose3, pixels: int, samples: int) -> _Match | None:
        box = clipped(bounding_box(self._shape, eye.camera, pose), eye.camera)
        if (box[2:] - box[:2]).min() < 3:
            return None
        size = float(np.sqrt(np.square(box[2:] - box[:2]).mean()))
        factor = max(round(size / pixels), 1)
        margins = factor * (REACH + SIDE - 2) * np.array([-1, -1, 1, 1])
        image, window = shrunk(eye.image, eye.camera, box + margins, factor, _LINEAR)
        stride = int(np.clip(size / factor / 14, 2, SIDE))
        patches = self._drawing.patches(window, pose, samples, LENS_BLUR / np.sqrt(factor), stride, REACH)
        if len(patches.corners) < LEAST_PATCHES:
            return None
        image = np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1))
        odds = shift_odds(image, patches.corners, patches.patterns, patches.counts)
        return _Match(image, patches, odds, (SIDE / stride) ** 2, factor)


def _on_pose(motions: Array, pulls: Array, stiffnesses: Array) -> tuple[Array, Array]:
    """Return each patch's pull (N, 6) on the pose, and the information of all."""
    return np.einsum("nxp,nx->np", motions, pulls), motions.reshape(-1, 6).T @ (stiffnesses @ motions).reshape(-1, 6)


def _pixels_moved(motions: Array, change: Array) -> float:
    return float(np.sqrt(np.square(motions @ change).sum(1).mean()))
