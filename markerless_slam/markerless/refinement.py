"""Sub-pixel refinement: draw the CAD model in the tones that the image shows, and move it until the two agree.

Faces of one paint that point one way form a facet. Each facet, and the background, gets a tone that may vary slowly
across the image, so neither the light nor the true paints need be known; only the edges between facets carry the pose.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, UncertainPose, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster
from markerless_slam.core.sightings import pixel_jacobian
from markerless_slam.markerless.crop import bounding_box, shrunk

# The model's size in pixels at each level, and the steps taken there.
LEVELS = ((60, 8), (130, 4))
FACETS = 20
LENS_BLUR = 0.6
# The pixels along an edge err together, so however many there are, they are worth about this many.
INDEPENDENT_PIXELS = 40
# The tones take up part of any misfit, which shortens every step.
OVERSHOOT = 1.5
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


@dataclass(frozen=True)
class Fit:
    """`support` is the correlation of the drawn edges with the image's."""

    camera_T_target: UncertainPose
    support: float


class Refiner:
    def __init__(self, shape: Mesh) -> None:
        self._shape = shape
        traits = np.column_stack([np.round(shape.normals[:, 0] * 1.3), np.round(np.sqrt(shape.colours) * 5)])
        self._facet_of_face = np.unique(traits, axis=0, return_inverse=True)[1].ravel()

    def refine(self, grey: Array, camera: Camera, pose: Pose3) -> Fit | None:
        fit, last_factor = None, 0
        for pixels, steps in LEVELS:
            box = bounding_box(self._shape, camera, pose)
            size = float((box[2:] - box[:2]).max())
            if not 8 < size < 3 * max(grey.shape):
                return None
            factor = math.ceil(size / pixels - 0.3) or 1
            if factor == last_factor:
                continue
            margin = 0.06 * size + 4 * factor
            image, window = shrunk(grey, camera, box + margin * np.array([-1, -1, 1, 1]), factor, _LINEAR)
            if min(image.shape) < 8:
                return None
            for _ in range(steps):
                if (stepped := self._step(image, window, pose, LENS_BLUR / math.sqrt(factor))) is None:
                    return None
                fit, moved = stepped
                pose = fit.camera_T_target.pose
                if moved < 0.03:
                    break
            last_factor = factor
        return fit

    def _step(self, image: Array, camera: Camera, pose: Pose3, blur: float) -> tuple[Fit, float] | None:
        """Take one Gauss-Newton step; also return how many pixels it moved the model."""
        samples = 4 if image.size < 90**2 else 3
        raster = Raster(camera.scaled(samples)).draw(self._shape, pose)
        coverage, depth = _cover(raster.face, raster.depth, self._facet_of_face, samples, FACETS)
        if coverage[..., 0].mean() > 0.97:
            return None
        coverage = cv2.GaussianBlur(coverage, (3, 3), blur)
        depth = cv2.erode(depth, np.ones((3, 3), np.uint8))  # an edge belongs to the nearer surface
        near = depth < 1e30
        tones = _tones(image, coverage, near)
        drawn = np.maximum(np.einsum("hwk,hwk->hw", coverage, tones), 1e-4)

        # Only the coverage moves with the pose. Square roots even out the noise of light and dark pixels.
        gradient = np.stack([np.einsum("hwk,hwk->hw", _derivative(coverage, axis), tones) for axis in (0, 1)], -1)
        gradient /= 2 * np.sqrt(drawn)[..., None]
        seen = np.sqrt(image)
        strength = np.hypot(gradient[..., 0], gradient[..., 1])
        edges = near & (strength > 0.05 * strength.max())
        if edges.sum() < 20:
            return None
        rows, columns = np.nonzero(edges)
        points = transform(pose.inverse(), camera.rays(np.column_stack([columns, rows])) * depth[edges][:, None])
        motion = pixel_jacobian(camera, pose, points)
        jacobian = -np.einsum("nx,nxp->np", gradient[edges], motion)
        residuals = (seen - np.sqrt(drawn))[edges]

        # A strong edge a little out of place gives a large residual too, which is no reason to distrust it.
        spread = 1.5 * np.median(np.abs(residuals)) + 1e-3
        variances = spread**2 + (0.1 * strength[edges]) ** 2
        weights = 1 / variances / (1 + residuals**2 / (4 * variances))
        information = (jacobian.T * weights) @ jacobian
        covariance = np.linalg.inv(information + np.diag([10.0] * 3 + [1 / self._shape.radius**2] * 3))
        change = OVERSHOOT * covariance @ (jacobian.T * weights) @ residuals

        observed = np.stack([_derivative(seen, axis) for axis in (0, 1)], -1)[edges]
        support = float(
            (observed * gradient[edges]).sum() / (np.linalg.norm(observed) * np.linalg.norm(gradient[edges]) + 1e-9)
        )
        moved = float(np.sqrt(np.square(motion @ change).sum(1).mean()))
        return Fit(
            UncertainPose(pose * Pose3.Expmap(change), len(residuals) / INDEPENDENT_PIXELS * covariance), support
        ), moved


def _derivative(image: Array, axis: int) -> Array:
    return cv2.Sobel(image, -1, 1 - axis, axis, ksize=1, scale=0.5)


def _tones(image: Array, coverage: Array, near: Array) -> Array:
    """Return each facet's tone at each pixel: one least-squares value, then what its purest pixels nearby add."""
    basis, values = coverage[near], image[near]
    ridge = 0.05 * np.eye(FACETS)
    overall = np.linalg.solve(basis.T @ basis + ridge, basis.T @ values + ridge.diagonal() * values.mean()).astype(
        np.float32
    )
    overall = np.maximum(overall, 0)
    purity = np.square(np.square(coverage))
    excess, weight = (_pooled(layers) for layers in (purity * (image - coverage @ overall)[..., None], purity))
    return cv2.resize(overall + excess / (weight + 0.05), image.shape[::-1])


def _pooled(layers: Array) -> Array:
    return cv2.pyrDown(cv2.pyrDown(layers))


@njit(cache=True, nogil=True)
def _cover(faces: Array, depths: Array, facet_of_face: Array, samples: int, facets: int) -> tuple[Array, Array]:
    """Return the share of each pixel that the background (0) and each facet cover, and its least depth.

    The facets that cover least share the last layer.
    """
    areas = np.zeros(facet_of_face.max() + 1, np.int64)
    for row in range(faces.shape[0]):
        for column in range(faces.shape[1]):
            if depths[row, column] < np.inf:
                areas[facet_of_face[faces[row, column]]] += 1
    layer_of = np.minimum(np.argsort(np.argsort(-areas)) + 1, facets - 1)
    height, width = faces.shape[0] // samples, faces.shape[1] // samples
    coverage, nearest = np.zeros((height, width, facets), np.float32), np.full((height, width), np.inf, np.float32)
    for row in range(faces.shape[0]):
        for column in range(faces.shape[1]):
            y, x, depth = row // samples, column // samples, depths[row, column]
            coverage[y, x, layer_of[facet_of_face[faces[row, column]]] if depth < np.inf else 0] += 1 / samples**2
            nearest[y, x] = min(nearest[y, x], depth)
    return coverage, nearest
