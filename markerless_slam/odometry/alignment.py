"""Finds small patches again in another image, to a fraction of a pixel, under any affine warp, gain and offset."""

import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array
from markerless_slam.odometry.small import invert

RADIUS = 6
RIM = RADIUS + 1  # a rim of one pixel gives the gradients
SIDE = 2 * RADIUS + 1
PIXELS = SIDE * SIDE
# Holds a patch near its expected shape where its texture does not fix one. Patches have unit variance.
STIFFNESS = 20.0
ITERATIONS, SETTLED_PIXELS, FARTHEST_PIXELS = 10, 0.03, 4.0


def cut_patches(image: Array, pixels: Array) -> tuple[Array, Array]:
    """Return the patches round whole `pixels`, and the warps (N, 2, 3) from their centred coordinates to the image."""
    columns, rows = pixels.astype(int).T - RIM
    warps = np.concatenate([np.broadcast_to(np.eye(2), (len(pixels), 2, 2)), pixels[..., None]], 2)
    return np.lib.stride_tricks.sliding_window_view(image, (2 * RIM + 1,) * 2)[rows, columns], warps


# Its helpers are inlined: compiled apart, they would round in one way when fresh and in another from the cache.
@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")
def align(patches: Array, image: Array, starts: Array) -> tuple[Array, Array]:
    """Return each patch's warp and its correlation there, which is 0 if it was not found. A start may be NaN."""
    warps, scores = starts.copy(), np.zeros(len(starts))
    basis, sample = np.empty((7, PIXELS), np.float32), np.empty(PIXELS, np.float32)
    step, strain, inverse = np.empty(6), np.empty(6), np.empty((6, 6))
    for index in range(len(starts)):
        warp = warps[index]
        if np.isnan(warp[0, 2] + warp[1, 2]):
            continue
        _prepare(patches[index], basis, inverse)
        strain[:] = 0.0
        for _ in range(ITERATIONS):
            if not _sample(image, warp, sample):
                break
            score = _dot(sample, basis[6]) / PIXELS
            step[:] = 0.0
            for row in range(6):
                pull = _dot(sample, basis[row]) / max(score, 0.5) + (row >= 2) * STIFFNESS * strain[row]
                for column in range(6):
                    step[column] -= inverse[row, column] * pull
            strain += step
            for axis in range(2):
                along, down = warp[axis, 0], warp[axis, 1]
                warp[axis, 0] += along * step[2] + down * step[4]
                warp[axis, 1] += along * step[3] + down * step[5]
                warp[axis, 2] += along * step[0] + down * step[1]
            if max(abs(strain[0]), abs(strain[1])) > FARTHEST_PIXELS:
                break
            if max(abs(step[0]), abs(step[1])) < SETTLED_PIXELS:
                scores[index] = score
                break
    return warps, scores


@njit(inline="always")
def _prepare(patch: Array, basis: Array, inverse: Array) -> None:
    """Fill in the patch's derivatives by the warp, then the patch itself, and the inverse of their normal matrix."""
    for y in range(SIDE):
        for x in range(SIDE):
            at = y * SIDE + x
            along = (np.float32(patch[y + 1, x + 2]) - np.float32(patch[y + 1, x])) / 2
            down = (np.float32(patch[y + 2, x + 1]) - np.float32(patch[y, x + 1])) / 2
            basis[0, at], basis[2, at], basis[3, at] = along, along * (x - RADIUS), along * (y - RADIUS)
            basis[1, at], basis[4, at], basis[5, at] = down, down * (x - RADIUS), down * (y - RADIUS)
            basis[6, at] = patch[y + 1, x + 1]
    scale = np.float32(_standardise(basis[6]))
    for row in range(6):  # what gain and offset can explain says nothing of the warp
        mean, gain = _mean(basis[row]), np.float32(_dot(basis[row], basis[6]) / PIXELS)
        for at in range(PIXELS):
            basis[row, at] = (basis[row, at] - mean - gain * basis[6, at]) * scale
        for column in range(row + 1):
            inverse[row, column] = inverse[column, row] = _dot(basis[row], basis[column])
        inverse[row, row] += STIFFNESS if row >= 2 else 1e-3
    invert(inverse)


@njit(inline="always")
def _sample(image: Array, warp: Array, sample: Array) -> bool:
    for axis in range(2):
        reach = RADIUS * (abs(warp[axis, 0]) + abs(warp[axis, 1]))
        if not reach <= warp[axis, 2] < image.shape[1 - axis] - 1.001 - reach:
            return False
    for y in range(SIDE):
        u = warp[0, 2] + warp[0, 1] * (y - RADIUS) - warp[0, 0] * RADIUS
        v = warp[1, 2] + warp[1, 1] * (y - RADIUS) - warp[1, 0] * RADIUS
        for x in range(SIDE):
            column, row = np.uint32(u), np.uint32(v)
            right, low = u - column, v - row
            upper = image[row, column] * (1 - right) + image[row, column + np.uint32(1)] * right
            row += np.uint32(1)
            lower = image[row, column] * (1 - right) + image[row, column + np.uint32(1)] * right
            sample[y * SIDE + x] = upper + (lower - upper) * low
            u, v = u + warp[0, 0], v + warp[1, 0]
    _standardise(sample)
    return True


@njit(inline="always")
def _standardise(values: Array) -> float:
    mean = _mean(values)
    for at in range(PIXELS):
        values[at] -= mean
    scale = np.float32(1 / np.sqrt(_dot(values, values) / PIXELS + 1e-3))
    for at in range(PIXELS):
        values[at] *= scale
    return float(scale)


@njit(inline="always")
def _dot(first: Array, second: Array) -> float:
    total = np.float32(0)
    for at in range(PIXELS):
        total += first[at] * second[at]
    return float(total)


@njit(inline="always")
def _mean(values: Array) -> np.float32:
    total = np.float32(0)
    for at in range(PIXELS):
        total += values[at]
    return total / np.float32(PIXELS)
