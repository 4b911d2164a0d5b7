"""Stereo matching, shared by the stages. An observation is a row (u, v, disparity) in the left image."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera, point_jacobian
from markerless_slam.core.geometry import Array, UncertainPose, from_opencv, transform

PATCH = 5  # pixels on each side of the centre
LEAST_CORRELATION = 0.6
LEAST_DISPARITY = 0.5
LEAST_PIXEL_SIGMA = 0.05
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.01)


@dataclass(frozen=True)
class Rig:
    camera: Camera
    baseline: float

    def points(self, observations: Array) -> Array:
        return self.camera.rays(observations[:, :2]) * (self.camera.fx * self.baseline / observations[:, 2:])

    def observe(self, points: Array) -> Array:
        return np.column_stack([self.camera.project(points), self.camera.fx * self.baseline / points[:, 2]])

    def jacobian(self, points: Array) -> Array:
        """Return the derivative (N, 3, 3) of each observation by its point."""
        disparity = np.zeros((len(points), 1, 3))
        disparity[:, 0, 2] = -self.camera.fx * self.baseline / points[:, 2] ** 2
        return np.concatenate([self.camera.projection_jacobian(points), disparity], 1)


def flatten_light(grey: Array) -> Array:
    """Divide by the local brightness, so that patches match across exposures."""
    return cv2.divide(grey, cv2.add(cv2.blur(grey, (31, 31)), 8), scale=128)  # type: ignore[call-overload]


def follow(source: Array, target: Array, pixels: Array, guesses: Array, levels: int) -> tuple[Array, Array]:
    """Return where Lucas-Kanade finds `pixels` in `target`, and which of them it did find."""
    if len(pixels) == 0:
        return np.zeros((0, 2)), np.zeros(0, bool)
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        pixels.astype(np.float32),
        guesses.astype(np.float32),
        winSize=(2 * PATCH + 3,) * 2,
        maxLevel=levels,
        criteria=_CRITERIA,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    inside = ((found >= PATCH + 1) & (found < np.array(target.shape[::-1]) - PATCH - 2)).all(1)
    return found.astype(float), (status.ravel() == 1) & inside


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def search_disparities(left: Array, right: Array, pixels: Array) -> Array:
    """Return each pixel's disparity to the nearest whole pixel, or NaN where no match stands out."""
    (height, width), side = left.shape, 2 * PATCH + 1
    disparities = np.full(len(pixels), np.nan)
    strip = np.empty(width, np.float32)
    for index in range(len(pixels)):
        u, v = round(pixels[index, 0]), round(pixels[index, 1])
        if not (PATCH + 4 <= u < width - PATCH and PATCH <= v < height - PATCH):
            continue
        patch = left[v - PATCH : v + PATCH + 1, u - PATCH : u + PATCH + 1].astype(np.float32)
        patch -= patch.mean()
        count = min(u - PATCH, width // 5) + 1
        first = u - PATCH - count + 1
        scores, sums, squares = np.zeros((3, count + side), np.float32)
        for row in range(side):
            line = right[v - PATCH + row, first:]
            for at in range(count + side - 1):
                strip[at] = line[at]
                sums[at] += strip[at]
                squares[at] += strip[at] * strip[at]
            for column in range(side):
                weight, shifted = patch[row, column], strip[column:]
                for at in range(count):
                    scores[at] += weight * shifted[at]
        energy, total, total_square = (
            (patch * patch).sum(),
            float(sums[: side - 1].sum()),
            float(squares[: side - 1].sum()),
        )
        for at in range(count):
            total, total_square = total + sums[at + side - 1], total_square + squares[at + side - 1]
            scores[at] /= np.sqrt(energy * max(total_square - total * total / side**2, 0.0) + 1.0)
            total, total_square = total - sums[at], total_square - squares[at]
        best = int(scores[:count].argmax())
        score = scores[best]
        scores[max(best - 3, 0) : best + 4] = -1
        if score > max(LEAST_CORRELATION, scores[:count].max() + 0.05):
            disparities[index] = count - 1 - best
    return disparities


def match_stereo(left: Array, right: Array, pixels: Array, disparities: Array) -> tuple[Array, Array]:
    """Refine rough `disparities`; return the observations and which of them hold."""
    guesses = pixels - np.column_stack([np.nan_to_num(disparities), np.zeros(len(pixels))])
    found, holds = follow(left, right, pixels, guesses, levels=1)
    shift = pixels - found
    holds &= (np.abs(shift[:, 1]) < 1.5) & (shift[:, 0] > LEAST_DISPARITY) & np.isfinite(disparities)
    return np.column_stack([pixels, shift[:, 0]]), holds


def semi_global(left: Array, right: Array, lowest: int, count: int, block: int, speckle: int) -> Array:
    """Return disparities, or NaN where there is none. Padding lets the matcher reach the left border."""
    count = 16 * math.ceil(count / 16)
    matcher = cv2.StereoSGBM.create(
        minDisparity=lowest,
        numDisparities=count,
        blockSize=block,
        P1=4 * block**2,
        P2=32 * block**2,
        uniquenessRatio=15,
        speckleWindowSize=speckle,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    left, right = (cv2.copyMakeBorder(image, 0, 0, count, 0, cv2.BORDER_CONSTANT) for image in (left, right))
    disparity = matcher.compute(left, right)[:, count:] / np.float32(16)
    return np.where((disparity >= lowest) & (disparity < np.arange(disparity.shape[1]) - block), disparity, np.nan)


def consensus_pose(camera: Camera, points: Array, pixels: Array, least_inliers: int) -> tuple[Pose3, Array] | None:
    """Return the camera_T_points that most of the pixels agree on, and which those are."""
    if len(points) < least_inliers:
        return None
    found, turn, shift, consensus = cv2.solvePnPRansac(
        points,
        np.ascontiguousarray(pixels),
        camera.matrix,
        None,
        iterationsCount=300,
        reprojectionError=2.0,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(consensus) < least_inliers or not np.isfinite(shift).all():
        return None
    # OpenCV ends with an algebraic fit to the consensus, which far points throw off by centimetres.
    rows = consensus.ravel().astype(int)
    turn, shift = cv2.solvePnPRefineLM(points[rows], pixels[rows], camera.matrix, np.zeros(4), turn, shift)
    return from_opencv(turn, shift), np.isin(np.arange(len(points)), rows)


def fit_motion(
    first_rig: Rig, first: Array, second_rig: Rig, second: Array, least_inliers: int
) -> tuple[UncertainPose, Array] | None:
    """Return first_T_second of the left cameras and the inliers, from matched observations with outliers."""
    points = first_rig.points(first)
    if (agreed := consensus_pose(second_rig.camera, points, second[:, :2], least_inliers)) is None:
        return None
    second_T_first, inliers = agreed
    point_by_first = np.linalg.inv(first_rig.jacobian(points))
    for _ in range(5):
        moved = transform(second_T_first, points)
        in_front = moved[:, 2] > 0.05
        moved[~in_front, 2] = 1.0
        by_point = second_rig.jacobian(moved)
        # Both views are noisy: the first one's noise reaches the residual through its point.
        by_first = by_point @ second_T_first.rotation().matrix() @ point_by_first
        whiten = np.linalg.inv(np.linalg.cholesky(np.eye(3) + by_first @ by_first.transpose(0, 2, 1)))
        residuals = (whiten @ (second - second_rig.observe(moved))[..., None])[..., 0]
        jacobian = whiten @ by_point @ point_jacobian(second_T_first, points)
        errors = np.linalg.norm(residuals, axis=1)
        sigma = max(float(np.median(errors[inliers])) / 1.54, LEAST_PIXEL_SIGMA)  # the median of chi with 3 degrees
        inliers = in_front & (errors < max(5 * sigma, 0.7))
        if inliers.sum() < least_inliers:
            return None
        weights = inliers / (1 + (errors / (2.5 * sigma)) ** 2)
        weighted = (jacobian * weights[:, None, None]).reshape(-1, 6)
        covariance = np.linalg.inv(weighted.T @ jacobian.reshape(-1, 6) + 1e-6 * np.eye(6))
        second_T_first = second_T_first * Pose3.Expmap(covariance @ weighted.T @ residuals.ravel())
    return UncertainPose(second_T_first, covariance * sigma**2 * weights[inliers].mean()).inverse(), inliers
