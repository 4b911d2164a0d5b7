"""The model, drawn at a pose and cut into small patches along its edges.

Within a patch, the image should be some linear mix of the drawn traits: outline, paint and the way a face points.
So neither the light, the true paints nor the background need be known, and only the edges carry the pose.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster
from markerless_slam.core.sightings import pixel_jacobian

SIDE = 6
RIMMED = SIDE + 2  # a rim of one pixel gives the derivatives
TRAITS = 7
MOST_PATTERNS = 4
# Sums of squares over a patch. An outline through its middle varies by about 9, and has a gradient energy of 2.
LEAST_VARIATION, LEAST_ENERGY = 0.08, 0.25


@dataclass(frozen=True)
class Patches:
    """`corners` (N, 2) are the row and column at which each begins.

    The first `counts` of its `patterns` (N, MOST_PATTERNS, RIMMED, RIMMED) are orthonormal within the rim, and have
    no mean. `motions` (N, 2, 7) is the derivative of where its edges lie, by the pose and by a swelling of the
    outline in radii. `coverage` is the share of each pixel of the image that the model covers.
    """

    corners: Array
    patterns: Array
    counts: Array
    motions: Array
    coverage: Array


class Drawing:
    def __init__(self, shape: Mesh) -> None:
        self._shape = shape
        normals = shape.normals[:, 0]
        self._offsets = np.einsum("nx,nx->n", normals, shape.triangles[:, 0])
        self._traits = np.column_stack([np.ones(len(normals)), np.sqrt(shape.colours), 0.6 * normals]).astype("f4")

    def patches(self, camera: Camera, pose: Pose3, samples: int, blur: float, stride: int, margin: int) -> Patches:
        """Draw with `samples` a side per pixel. Patches lie `stride` apart, and `margin` from the image's border."""
        raster = Raster(camera.scaled(samples), stagger=samples).draw(self._shape, pose)
        traits = self._traits.copy()
        # CAD faces are often wound the wrong way.
        traits[self._shape.normals[:, 0] @ pose.inverse().translation() < self._offsets, 4:] *= -1
        drawn, depth = _average(raster.face, raster.depth, traits, samples)
        depth = cv2.erode(depth, np.ones((3, 3), np.uint8))  # an edge belongs to the nearer surface
        drawn = cv2.GaussianBlur(drawn, (3, 3), blur)
        corners, patterns, counts, edges = _cut(drawn, depth, stride, margin)
        points = transform(pose.inverse(), camera.rays(edges[:, :2]) * edges[:, 2:3])
        swelling = edges[:, 3:] * camera.fx * self._shape.radius / edges[:, 2:3]
        motions = np.dstack([pixel_jacobian(camera, pose, points), swelling])
        return Patches(corners, patterns, counts, motions, drawn[..., 0].copy())


@njit(cache=True, nogil=True, fastmath=True)
def _average(faces: Array, depths: Array, traits: Array, samples: int) -> tuple[Array, Array]:
    """Return each pixel's mean traits and least depth."""
    height, width = faces.shape[0] // samples, faces.shape[1] // samples
    drawn, nearest = np.zeros((height, width, TRAITS), np.float32), np.full((height, width), 1e9, np.float32)
    share = np.float32(1 / samples**2)
    for row in range(height * samples):
        y = row // samples
        for x in range(width):
            for column in range(x * samples, (x + 1) * samples):
                if depths[row, column] < 1e9:
                    nearest[y, x] = min(nearest[y, x], depths[row, column])
                    for trait in range(TRAITS):
                        drawn[y, x, trait] += share * traits[faces[row, column], trait]
    return drawn, nearest


@njit(cache=True, nogil=True, fastmath=True)
def _cut(drawn: Array, depth: Array, stride: int, margin: int) -> tuple[Array, Array, Array, Array]:
    """Return corners, patterns and their counts, and the edges: column, row, depth and outward direction."""
    height, width = depth.shape
    most = (height // stride + 1) * (width // stride + 1)
    corners, counts, edges = np.zeros((most, 2), np.int64), np.zeros(most, np.int64), np.zeros((most, 5))
    patterns, found = np.zeros((most, MOST_PATTERNS, RIMMED * RIMMED), np.float32), 0
    traits, inner = np.empty((TRAITS, RIMMED * RIMMED), np.float32), np.zeros((RIMMED, RIMMED), np.float32)
    inner[1:-1, 1:-1] = 1
    for top in range(margin, height - margin - SIDE + 1, stride):
        for left in range(margin, width - margin - SIDE + 1, stride):
            total = sum_x = sum_y = sum_nearness = out_x = out_y = outline = 0.0
            for y in range(top, top + SIDE):
                for x in range(left, left + SIDE):
                    if depth[y, x] < 1e9:
                        energy = 0.0
                        for trait in range(TRAITS):
                            energy += (drawn[y, x + 1, trait] - drawn[y, x - 1, trait]) ** 2 / 4
                            energy += (drawn[y + 1, x, trait] - drawn[y - 1, x, trait]) ** 2 / 4
                        total, sum_x, sum_y = total + energy, sum_x + energy * x, sum_y + energy * y
                        sum_nearness += energy / depth[y, x]
                        dx, dy = drawn[y, x - 1, 0] - drawn[y, x + 1, 0], drawn[y - 1, x, 0] - drawn[y + 1, x, 0]
                        out_x, out_y, outline = out_x + dx, out_y + dy, outline + np.sqrt(dx * dx + dy * dy)
            if total < LEAST_ENERGY:
                continue
            for y in range(RIMMED):
                for x in range(RIMMED):
                    for trait in range(TRAITS):
                        traits[trait, y * RIMMED + x] = drawn[top - 1 + y, left - 1 + x, trait]
            counts[found] = _orthonormalise(traits, inner.ravel(), patterns[found])
            corners[found, 0], corners[found, 1] = top, left
            edges[found, 0], edges[found, 1], edges[found, 2] = sum_x / total, sum_y / total, total / sum_nearness
            edges[found, 3], edges[found, 4] = out_x / (outline + 1), out_y / (outline + 1)
            found += counts[found] > 0
    return (
        corners[:found],
        patterns[:found].reshape(found, MOST_PATTERNS, RIMMED, RIMMED),
        counts[:found],
        edges[:found],
    )


@njit(cache=True, nogil=True, fastmath=True)
def _orthonormalise(traits: Array, inner: Array, patterns: Array) -> int:
    """Fill `patterns` by Gram-Schmidt, the most varied trait first, and return how many there are."""
    unit = np.full(len(inner), 1 / SIDE, np.float32)  # the mean goes first
    for count in range(MOST_PATTERNS):
        best, most = 0, np.float32(0)
        for trait in range(TRAITS):
            along = variation = np.float32(0)
            for pixel in range(len(inner)):
                along += inner[pixel] * unit[pixel] * traits[trait, pixel]
            for pixel in range(len(inner)):
                traits[trait, pixel] -= along * unit[pixel]
                variation += inner[pixel] * traits[trait, pixel] * traits[trait, pixel]
            if variation > most:
                best, most = trait, variation
        if most < LEAST_VARIATION:
            return count
        for pixel in range(len(inner)):
            unit[pixel] = patterns[count, pixel] = traits[best, pixel] / np.sqrt(most)
    return MOST_PATTERNS
