"""Sub-pixel refinement: move the CAD model until its edges lie on the image's, and say how well they do.

Besides the pose, a seventh unknown swells the outline. Meshes are a little fat or thin and bright things bloom, and
either would otherwise pass for a change of range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.mesh import Mesh
from markerless_slam.markerless.crop import area, bounding_box, clipped
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.matching import (
    REACH,
    UNSEEN,
    information_of,
    odds_at,
    pull_of_odds,
    pull_of_pixels,
    shift_odds,
)
from markerless_slam.markerless.patches import SIDE, Drawing, Patches
from markerless_slam.markerless.regions import colour_log_odds

# The model's size in pixels at each level, or less if the image has no more.
COARSE, FINE = 44, 125
# What the border leaves of a robot has few edges and little depth, so it needs more pixels to fix the pose.
MOSTLY_IN_VIEW, FINE_WHEN_CUT = 0.7, 200
LENS_BLUR = 0.6
COARSE_SIGMAS, FINE_SIGMAS = (2.0, 2.0, 1.4, 1.0, 0.7, 0.7), (1.4, 1.0, 0.7, 0.7)
MOST_STEPS = 8
COARSE_SETTLED, FINE_SETTLED = 1.0, 0.25  # in pixels
LEAST_PATCHES = 8
SWELL_SIGMA = 0.008  # in radii of the model
LINEAR_PIXELS = 0.7  # how far an edge may be from its drawing for the gradients to hold
OVERSHOOT = 1.4  # the free tones take up part of any misfit, which would shorten every step
# The error that all patches share: in an image that the model matches crisply, and in one that it hardly does.
CRISP_PIXELS, VAGUE_PIXELS = 0.0156, 1.2
SCATTER_INFLATION = 2.2
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


@dataclass(frozen=True)
class Alignment:
    """`support` is the mean, over patches, of the log odds that they lie where the pose puts them, and not nearby.

    `extent` is how many patches the model's edges fill.
    """

    camera_T_target: UncertainPose
    swell: float
    support: float
    extent: float


@dataclass(frozen=True)
class _Match:
    """`overlap` is how many patches share a pixel."""

    image: Array
    patches: Patches
    odds: Array
    overlap: float


class Refiner:
    def __init__(self, shape: Mesh) -> None:
        self._shape, self._drawing = shape, Drawing(shape)

    def search(self, eye: Eye, guess: UncertainPose, start: Pose3) -> Alignment | None:
        """Bring a start that is off by up to a fifth of the model's size to within about a fiftieth."""
        return self._align(
            [eye], guess, Alignment(UncertainPose(start, guess.covariance), 0.0, 0.0, 0.0), is_fine=False
        )

    def polish(self, eyes: Sequence[Eye], guess: UncertainPose, found: Alignment) -> Alignment | None:
        """Go on from what `search` made of the guess."""
        return self._align(eyes, guess, found, is_fine=True)

    def _align(self, eyes: Sequence[Eye], guess: UncertainPose, found: Alignment, is_fine: bool) -> Alignment | None:
        for _ in range(MOST_STEPS):
            pose = found.camera_T_target.pose
            if (match := self._match(eyes[0], pose, is_fine)) is None:
                return None
            start, (found, moved) = found, _step([match], guess, found, is_fine)
            if moved < (FINE_SETTLED if is_fine else COARSE_SETTLED):
                break
        others = [other for eye in eyes[1:] if (other := self._match(eye, eye.eye_T_first * pose, is_fine))]
        return _step([match, *others], guess, start, is_fine)[0] if match and others else found

    def _match(self, eye: Eye, pose: Pose3, is_fine: bool) -> _Match | None:
        whole = bounding_box(self._shape, eye.camera, pose)
        box = clipped(whole, eye.camera)
        if (box[2:] - box[:2]).min() < 3:
            return None
        size = float(np.sqrt(np.square(box[2:] - box[:2]).mean()))
        fine = FINE if area(box) > MOSTLY_IN_VIEW * area(whole) else FINE_WHEN_CUT
        shrink = size / (fine if is_fine else COARSE)
        # Pixels should be averaged in linear light, but only the last halving shifts an edge by much.
        small = eye.shrunk(shrink / (2.0 if is_fine else 1.4))
        scale = small.camera.fx / eye.camera.fx
        factor = max(round(shrink * scale), 1)
        part = small.averaged(scale * box + factor * (REACH + SIDE - 2) * np.array([-1, -1, 1, 1]), factor, _LINEAR)
        scale /= factor
        stride, samples = int(np.clip(size * scale / 12, 2, SIDE)), 3 if is_fine and size * scale < 70 else 2
        patches = self._drawing.patches(part.camera, pose, samples, LENS_BLUR * np.sqrt(scale), stride, REACH)
        if len(patches.corners) < LEAST_PATCHES:
            return None
        image = np.ascontiguousarray(np.atleast_3d(part.image).transpose(2, 0, 1))
        colours = colour_log_odds(image, patches.coverage)
        odds = shift_odds(image, colours, patches.coverage, patches.corners, patches.patterns, patches.counts)
        return _Match(image, patches, odds, (SIDE / stride) ** 2)


def _step(matches: list[_Match], guess: UncertainPose, start: Alignment, is_fine: bool) -> tuple[Alignment, float]:
    """Return the best that these drawings allow, and how many pixels the model moved."""
    motions = np.concatenate([match.patches.motions for match in matches])
    odds = np.concatenate([match.odds for match in matches])
    pose, prior = start.camera_T_target.pose, np.diag([0.0] * 6 + [SWELL_SIGMA**-2])
    prior[:6, :6] = np.linalg.inv(guess.covariance)
    back, change = np.append(Pose3.Logmap(pose.between(guess.pose)), 0.0), np.append(np.zeros(6), start.swell)
    rows = motions.reshape(-1, 7)
    for sigma in (*FINE_SIGMAS, None) if is_fine else COARSE_SIGMAS:
        shifts = (rows @ change).reshape(-1, 2)
        pulls, stiffnesses = pull_of_odds(odds, shifts, sigma) if sigma else _with_pixels(matches, odds, shifts)
        information = information_of(motions, stiffnesses)
        last = np.linalg.solve(information + prior, rows.T @ pulls.ravel() + prior @ (back - change))
        change += last
    support = float(np.log(odds_at(odds, (rows @ change).reshape(-1, 2))).mean())
    moved = float(np.sqrt(2 * np.square(rows[:, :6] @ change[:6]).mean()))

    # The scatter of the patches' own pulls says how far their sum can be trusted.
    spread = np.linalg.inv(information + prior)
    left_over = np.einsum("nxp,nx->np", motions, pulls - np.einsum("nxy,ny->nx", stiffnesses, motions @ last))
    scatter = matches[0].overlap * len(matches) * (spread @ left_over.T @ left_over @ spread)
    # Some errors are common to all patches, so their number is no help.
    pixels = CRISP_PIXELS + VAGUE_PIXELS * np.clip(1 - support, 0, 1) ** 2
    common = np.linalg.inv(information / np.einsum("nxx->", stiffnesses) / pixels**2 + prior)
    found = UncertainPose(pose * Pose3.Expmap(change[:6]), (SCATTER_INFLATION * scatter + common)[:6, :6])
    return Alignment(found, change[6], support, len(matches[0].odds) / matches[0].overlap), moved


def _with_pixels(matches: list[_Match], odds: Array, shifts: Array) -> tuple[Array, Array]:
    """Return pulls and stiffnesses at `shifts`: of the odds, and of the pixels where the drawing is close to them."""
    terms = [pull_of_pixels(m.image, m.patches.corners, m.patches.patterns, m.patches.counts) for m in matches]
    pulls, stiffnesses = (np.concatenate(column) for column in zip(*terms, strict=True))
    pulls = OVERSHOOT * pulls - np.einsum("nxy,ny->nx", stiffnesses, shifts)
    is_seen = 1 - UNSEEN / odds[:, REACH - 1 : REACH + 2, REACH - 1 : REACH + 2].mean((1, 2))
    weights = is_seen / (1 + np.square(np.square(shifts).sum(1) / LINEAR_PIXELS**2))
    rough_pulls, rough_stiffnesses = pull_of_odds(odds, shifts, FINE_SIGMAS[-1])
    return rough_pulls + weights[:, None] * pulls, rough_stiffnesses + weights[:, None, None] * stiffnesses
