"""How well patches match an image (channels, rows, columns) in linear light, and which way they should move."""

import numpy as np
from numba import njit
from scipy.ndimage import map_coordinates

from markerless_slam.core.geometry import Array
from markerless_slam.markerless.patches import RIMMED, SIDE

REACH = 4
SHIFTS = 2 * REACH + 1
_ROW = 16  # at least SIDE + 2 * REACH, and a whole number of vector registers
# Neighbouring pixels err together, so a patch is worth about this many, and about five in the search.
INDEPENDENT_PIXELS = 8.0
COLOUR_WEIGHT = 0.12
# The chance that an edge is hidden, or that the image has no contrast there.
UNSEEN = 0.3
NOISE = 0.008  # times the square root of the brightness: one grey level


@njit(cache=True, nogil=True, fastmath=True)
def shift_odds(image: Array, colours: Array, coverage: Array, corners: Array, patterns: Array, counts: Array) -> Array:
    """Return, for each patch and each shift (down, right) within REACH, its likelihood over that of the mean shift.

    The patterns should explain the image, and the `coverage` should lie where `colours` are the model's.
    """
    odds, span = np.empty((len(corners), SHIFTS, SHIFTS), np.float32), SHIFTS * _ROW
    area = np.zeros((SIDE + 2 * REACH + 1) * _ROW, np.float32)
    sums, explained, varied = np.empty(span, np.float32), np.empty(span, np.float32), np.empty(span, np.float32)
    flat = np.full((RIMMED, RIMMED), 1 / SIDE, np.float32)
    for patch in range(len(corners)):
        top, left = corners[patch, 0] - REACH, corners[patch, 1] - REACH
        explained[:], varied[:], floor = 0, 0, 0.0
        for channel in image:
            middle = channel[top + REACH + SIDE // 2, left + REACH + SIDE // 2]
            floor += SIDE**2 * NOISE**2 * (middle + 0.01)
            for y in range(SIDE + 2 * REACH):
                for x in range(SIDE + 2 * REACH):
                    area[y * _ROW + x] = channel[top + y, left + x] - middle
            for pattern in range(counts[patch]):
                _correlate(area, patterns[patch, pattern], sums)
                for shift in range(span):
                    explained[shift] += sums[shift] * sums[shift]
            _correlate(area, flat, sums)
            for shift in range(span):
                varied[shift] -= sums[shift] * sums[shift]
            area *= area
            _correlate(area, flat, sums)
            for shift in range(span):
                varied[shift] += SIDE * sums[shift]
        outline = coverage[top + REACH - 1 : top + REACH + SIDE + 1, left + REACH - 1 : left + REACH + SIDE + 1]
        for y in range(SIDE + 2 * REACH):
            for x in range(SIDE + 2 * REACH):
                area[y * _ROW + x] = colours[top + y, left + x]
        _correlate(area, outline - outline[1:-1, 1:-1].mean(), sums)
        for y in range(SHIFTS):
            for x in range(SHIFTS):
                left_over = max(1 - explained[y * _ROW + x] / (varied[y * _ROW + x] + floor), 0.01)
                colour_odds = np.exp(np.float32(COLOUR_WEIGHT * sums[y * _ROW + x]))
                odds[patch, y, x] = colour_odds / (left_over**2 * np.sqrt(left_over))
        odds[patch] = UNSEEN + (1 - UNSEEN) / odds[patch].mean() * odds[patch]
    return odds


@njit(cache=True, nogil=True, fastmath=True)
def information_of(motions: Array, stiffnesses: Array) -> Array:
    """Return the sum over patches of motionᵀ stiffness motion."""
    total = np.zeros((motions.shape[2], motions.shape[2]))
    for patch in range(len(motions)):
        for row in range(len(total)):
            x = stiffnesses[patch, 0, 0] * motions[patch, 0, row] + stiffnesses[patch, 0, 1] * motions[patch, 1, row]
            y = stiffnesses[patch, 1, 0] * motions[patch, 0, row] + stiffnesses[patch, 1, 1] * motions[patch, 1, row]
            for column in range(len(total)):
                total[row, column] += x * motions[patch, 0, column] + y * motions[patch, 1, column]
    return total


def odds_at(odds: Array, shifts: Array) -> Array:
    """Return each patch's odds at its shift (right, down)."""
    where = [np.arange(len(odds)), shifts[:, 1] + REACH, shifts[:, 0] + REACH]
    return map_coordinates(odds, where, order=1, cval=UNSEEN)


@njit(inline="always")
def _correlate(area: Array, pattern: Array, sums: Array) -> None:
    sums[:] = 0
    for y in range(SIDE):
        for x in range(SIDE):
            weight, shifted = pattern[y + 1, x + 1], area[y * _ROW + x :]
            for shift in range(SHIFTS * _ROW):
                sums[shift] += weight * shifted[shift]


@njit(cache=True, nogil=True, fastmath=True)
def pull_of_odds(odds: Array, shifts: Array, sigma: float) -> tuple[Array, Array]:
    """Return the gradient (N, 2) of each patch's log odds, smoothed over `sigma`, at its shift (right, down).

    Also return a positive definite stand-in (N, 2, 2) for the negative Hessian.
    """
    pulls, stiffnesses = np.empty((len(odds), 2)), np.empty((len(odds), 2, 2))
    across = np.empty(SHIFTS)
    for patch in range(len(odds)):
        for column in range(SHIFTS):
            across[column] = np.exp(-(((column - REACH - shifts[patch, 0]) / sigma) ** 2) / 2)
        total, gx, gy, xx, xy, yy = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0  # beyond REACH the odds are even
        for row in range(SHIFTS):
            y = (row - REACH - shifts[patch, 1]) / sigma
            down = np.exp(-y * y / 2) / (2 * np.pi * sigma**2)
            for column in range(SHIFTS):
                x, weight = (column - REACH - shifts[patch, 0]) / sigma, down * across[column]
                weight *= odds[patch, row, column] - 1
                total, gx, gy = total + weight, gx + weight * x, gy + weight * y
                xx, xy, yy = xx + weight * (1 - x * x), xy - weight * x * y, yy + weight * (1 - y * y)
        gx, gy = gx / total, gy / total
        xx, xy, yy = xx / total + gx * gx, xy / total + gx * gy, yy / total + gy * gy
        lift = 0.1 + max(np.hypot((xx - yy) / 2, xy) - (xx + yy) / 2, 0.0)
        pulls[patch, 0], pulls[patch, 1] = gx / sigma, gy / sigma
        stiffnesses[patch, 0, 0], stiffnesses[patch, 1, 1] = (xx + lift) / sigma**2, (yy + lift) / sigma**2
        stiffnesses[patch, 0, 1] = stiffnesses[patch, 1, 0] = xy / sigma**2
    return pulls, stiffnesses


@njit(cache=True, nogil=True, fastmath=True)
def pull_of_pixels(image: Array, corners: Array, patterns: Array, counts: Array) -> tuple[Array, Array]:
    """Return each patch's Gauss-Newton gradient and Hessian for a shift of less than a pixel, its tones being free."""
    pulls, stiffnesses = np.empty((len(corners), 2)), np.empty((len(corners), 2, 2))
    drawn, columns = np.empty((RIMMED, RIMMED), np.float32), np.empty((3, SIDE, SIDE), np.float32)
    moments = np.empty((3, 3))
    for patch in range(len(corners)):
        top, left, floor = corners[patch, 0], corners[patch, 1], 0.0
        own, moments[:] = patterns[patch, : counts[patch]], 0
        for channel in image:
            columns[2], drawn[:] = channel[top : top + SIDE, left : left + SIDE], 0
            floor += SIDE**2 * NOISE**2 * (columns[2].mean() + 0.01)
            _take_out(columns[2], own, drawn)
            for y in range(SIDE):
                for x in range(SIDE):
                    columns[0, y, x] = (drawn[y + 1, x] - drawn[y + 1, x + 2]) / 2
                    columns[1, y, x] = (drawn[y, x + 1] - drawn[y + 2, x + 1]) / 2
            _take_out(columns[0], own, drawn)
            _take_out(columns[1], own, drawn)
            for first in range(3):
                for second in range(first + 1):
                    for y in range(SIDE):
                        for x in range(SIDE):
                            moments[first, second] += columns[first, y, x] * columns[second, y, x]
        # No edge is surer than a tenth of a pixel, however clean the image.
        weight = INDEPENDENT_PIXELS / (moments[2, 2] + floor + 0.3**2 * (moments[0, 0] + moments[1, 1]))
        pulls[patch, 0], pulls[patch, 1] = weight * moments[2, 0], weight * moments[2, 1]
        stiffnesses[patch, 0, 0], stiffnesses[patch, 1, 1] = weight * moments[0, 0], weight * moments[1, 1]
        stiffnesses[patch, 0, 1] = stiffnesses[patch, 1, 0] = weight * moments[1, 0]
    return pulls, stiffnesses


@njit(cache=True, nogil=True, fastmath=True)
def _take_out(values: Array, patterns: Array, taken: Array) -> None:
    """Remove from `values` its mean and what the patterns explain; add the latter, with its rim, to `taken`."""
    values -= values.mean()
    for pattern in patterns:
        along = np.float32(0)
        for y in range(SIDE):
            for x in range(SIDE):
                along += pattern[y + 1, x + 1] * values[y, x]
        for y in range(SIDE):
            for x in range(SIDE):
                values[y, x] -= along * pattern[y + 1, x + 1]
        for y in range(RIMMED):
            for x in range(RIMMED):
                taken[y, x] += along * pattern[y, x]
