"""A tag's corners, from a fit of its whole pattern to the image.

A lens blurs light, and the camera's response then bends it, so white spreads into black. An outline alone therefore
makes the square a few tenths of a pixel too small, and the tag too far. The inner edges, which face both ways, tell
that spread from the size.
"""

import cv2
import numpy as np
from scipy.special import ndtr

from markerless_slam.core.geometry import Array

SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
MOST_PIXELS = 700
STEPS = 3
FIRST_BLUR, BLURS = 0.7, (0.3, 4.0)  # pixels
WORST_MOVE = 1.0  # pixels


def refined_corners(grey: Array, corners: Array, inner: int, outer: int) -> Array:
    """The corners span `inner` cells of the tag's `outer`. They come back as they are where the fit fails."""
    cells_H_image = cv2.getPerspectiveTransform(corners.astype("f4"), (inner * SQUARE).astype("f4"))
    white = _read_cells(grey, np.linalg.inv(cells_H_image), outer)
    pixels = _pixels_within(grey, cells_H_image, outer / 2 - 0.5)
    if len(pixels) < inner**2:
        return corners
    seen, blur = grey[pixels[:, 1], pixels[:, 0]].astype(float), FIRST_BLUR
    sides = np.linalg.norm(corners - np.roll(corners, -1, 0), axis=1)
    # Cells to a pixel, across the edges of either direction.
    pitch = inner * (sides[[1, 0]] + sides[[3, 2]]) / 2 / cv2.contourArea(corners.astype("f4"))
    for _ in range(STEPS):
        x, y = _mapped(cells_H_image, pixels).T
        (across, by_x, wider_x), (down, by_y, wider_y) = (
            _shares(*each, outer) for each in zip((x, y), blur * pitch, strict=True)
        )
        rows, columns = down @ white, across @ white.T
        light = (rows * across).sum(1)
        # The response, and light that falls off across the tag.
        terms = np.column_stack([light, light**2, light**3, np.ones_like(x), light * x, light * y])
        response = _least_squares(terms, seen)
        slope = response[0] + 2 * response[1] * light + 3 * response[2] * light**2
        gx, gy = slope * (rows * by_x).sum(1), slope * (columns * by_y).sum(1)
        by_blur, outward = slope * ((rows * wider_x).sum(1) + (columns * wider_y).sum(1)), gx * x + gy * y
        moves = [gx * x, gx * y, gx, gy * x, gy * y, gy, -outward * x, -outward * y]
        step = _least_squares(np.column_stack([*moves, by_blur, terms]), seen)
        cells_H_image = (np.eye(3) + np.append(step[:8], 0).reshape(3, 3)) @ cells_H_image
        blur = float(np.clip(blur * np.exp(np.clip(step[8], -0.4, 0.4)), *BLURS))
    fitted = _mapped(np.linalg.pinv(cells_H_image), inner * SQUARE)
    return fitted if np.abs(fitted - corners).max() < WORST_MOVE else corners


def _least_squares(terms: Array, values: Array) -> Array:
    return np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(terms.shape[1]), terms.T @ values)


def _mapped(homography: Array, points: Array) -> Array:
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def _read_cells(grey: Array, image_H_cells: Array, outer: int) -> Array:
    first = (1 - outer) / 2
    to_cells = image_H_cells @ np.array([[1, 0, first], [0, 1, first], [0, 0, 1]])
    cells = cv2.warpPerspective(grey, to_cells, (outer, outer), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.threshold(cells, 0, 1, cv2.THRESH_OTSU)[1].astype(float)


def _pixels_within(grey: Array, cells_H_image: Array, reach: float) -> Array:
    outline = _mapped(np.linalg.inv(cells_H_image), 2 * reach * SQUARE)
    low, high = np.clip([outline.min(0), outline.max(0) + 1], 0, grey.shape[::-1]).astype(int)
    count = int(np.prod(high - low))
    # A large tag is sampled by the golden ratio, so that no edge falls between the samples all along.
    picks = (
        np.arange(count) if count <= MOST_PIXELS else (np.arange(MOST_PIXELS) * 0.6180339887 % 1 * count).astype(int)
    )
    pixels = np.column_stack(np.divmod(picks, max(high[0] - low[0], 1))[::-1]) + low
    return pixels[np.abs(_mapped(cells_H_image, pixels)).max(1) < reach] if count else pixels


def _shares(places: Array, sigma: float, outer: int) -> tuple[Array, Array, Array]:
    """Return each cell's share of the blurred light at each place, and its derivatives by place and log sigma."""
    edges = (places[:, None] - (np.arange(1, outer) - outer / 2)) / sigma
    density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    # The outermost cells go on for ever.
    beyond = (ndtr(edges), 1), (density / sigma, 0), (-edges * density, 0)
    share, by_place, by_sigma = (-np.diff(each, prepend=first, append=0) for each, first in beyond)
    return share, by_place, by_sigma
