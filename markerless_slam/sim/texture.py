"""Procedural surface grain, stored with its mipmaps."""

import math

import cv2
import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array

SIZE_BITS = 12
SIZE = 1 << SIZE_BITS
LEVELS = 10
_OFFSETS = tuple(sum((SIZE >> finer) ** 2 for finer in range(level)) for level in range(LEVELS))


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


@njit(inline="always")
def _bilinear(texture: Array, u: float, v: float, level: int) -> float:
    bits = SIZE_BITS - level
    wrap = (1 << bits) - 1
    u, v = u / (1 << level) - 0.5, v / (1 << level) - 0.5
    column, row = math.floor(u), math.floor(v)
    du, dv = u - column, v - row
    upper, lower = _OFFSETS[level] + ((row & wrap) << bits), _OFFSETS[level] + (((row + 1) & wrap) << bits)
    left, right = column & wrap, (column + 1) & wrap
    above = texture[upper + left] * (1 - du) + texture[upper + right] * du
    below = texture[lower + left] * (1 - du) + texture[lower + right] * du
    return above + (below - above) * dv


@njit(inline="always")
def sample(texture: Array, u: float, v: float, detail: float) -> float:
    """Return the grain, about -1 to 1, at texel (u, v) for a pixel 2**detail texels wide."""
    detail = min(max(detail, 0.0), LEVELS - 1.001)
    level = int(detail)
    value = _bilinear(texture, u, v, level)
    if detail > level:
        value += (_bilinear(texture, u, v, level + 1) - value) * (detail - level)
    return value / 128 - 1
