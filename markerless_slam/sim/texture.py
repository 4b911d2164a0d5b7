"""Procedural surface grain, stored with its mipmaps."""

import cv2
import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array

SIZE_BITS = 12
SIZE = 1 << SIZE_BITS
LEVELS = 10


def fractal_noise(rng: np.random.Generator, size: int, octaves: int, falloff: float = 1.0) -> Array:
    """Return noise of unit variance; each finer octave has `falloff` times the amplitude of the last."""
    noise: Array = np.zeros((size >> octaves,) * 2, np.float32)
    for octave in range(octaves):
        noise = cv2.pyrUp(noise)
        noise = noise + rng.standard_normal(noise.shape, np.float32) * falloff**octave
    return noise / noise.std()


def gravel(rng: np.random.Generator) -> Array:
    """Return ash strewn with pebbles, as a flat array of mipmap levels with a mean near 128."""
    image = np.clip(128 + 24 * fractal_noise(rng, SIZE, 7, 1.1), 0, 255).astype(np.uint8)
    count = 150_000
    centres = rng.integers(0, SIZE, (count, 2)).tolist()
    axes = np.minimum(1 + rng.pareto(2.5, (count, 1)) * rng.uniform(1, 2, (count, 2)), 9).round().astype(int).tolist()
    shades = np.clip(rng.normal(128, 65, count), 10, 255).tolist()
    for centre, axis, turn, shade in zip(centres, axes, rng.uniform(0, 180, count), shades, strict=True):
        cv2.ellipse(image, centre, axis, turn, 0, 360, shade, -1)
    levels: list[Array] = [image]
    while len(levels) < LEVELS:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.concatenate([level.ravel() for level in levels])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def sample(texture: Array, us: Array, vs: Array, details: Array) -> Array:
    """Return the grain, about -1 to 1, at texels (u, v) for pixels 2**detail texels wide. All are float32."""
    details = np.minimum(np.maximum(details, np.float32(0)), np.float32(LEVELS - 1.001))
    levels = details.astype(np.int32)
    values = _bilinear(texture, us, vs, levels)
    if details.any():
        coarser = _bilinear(texture, us, vs, levels + np.int32(1))
        values += (coarser - values) * (details - levels.astype(np.float32))
    return values / np.float32(128) - np.float32(1)


@njit(inline="always")
def _bilinear(texture: Array, us: Array, vs: Array, levels: Array) -> Array:
    """The arithmetic stands apart from the look-ups, so that it compiles to vector instructions."""
    count = len(us)
    places, shares = np.empty((4, count), np.uint32), np.empty((2, count), np.float32)
    for i in range(count):
        bits = np.int32(SIZE_BITS - levels[i])
        side = np.int32(1 << bits)
        wrap, scale = np.int32(side - 1), np.float32(side) / np.float32(SIZE)
        u, v = us[i] * scale - np.float32(0.5), vs[i] * scale - np.float32(0.5)
        column, row = np.int32(np.floor(u)), np.int32(np.floor(v))
        shares[0, i], shares[1, i] = u - np.floor(u), v - np.floor(v)
        start = np.uint32(SIZE * SIZE - side * side) // np.uint32(3) * 4
        upper, lower = start + ((row & wrap) << bits), start + (((row + 1) & wrap) << bits)
        left, right = column & wrap, (column + 1) & wrap
        places[0, i], places[1, i], places[2, i], places[3, i] = (
            upper + left,
            upper + right,
            lower + left,
            lower + right,
        )
    texels, values = np.empty((4, count), np.uint8), np.empty(count, np.float32)
    for corner in range(4):
        for i in range(count):
            texels[corner, i] = texture[places[corner, i]]
    for i in range(count):
        du, rest = shares[0, i], np.float32(1) - shares[0, i]
        above, below = texels[0, i] * rest + texels[1, i] * du, texels[2, i] * rest + texels[3, i] * du
        values[i] = above + (below - above) * shares[1, i]
    return values
