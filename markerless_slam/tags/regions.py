"""The parts of an image that may hold a tag, so that AprilTag need not fit lines round every pebble.

The image is cut into dark and light as AprilTag cuts it. A tag's border is then a blob that has about four straight
sides and is not solid. Contrast plays no part, so shade and glare cost no more tags than they cost AprilTag.
"""

import cv2
import numpy as np
from numba import njit

from markerless_slam.core.geometry import Array

CELL, LEAST_CONTRAST = 4, 5  # AprilTag's own; a part that begins on a cell is cut just as the whole image is
LEAST_SIDE, LEAST_BREADTH = 6, 4.2
# The mean gap between outline and sides may be so many pixels, and a share of the breadth, up to AprilTag's limit.
LEAST_GAP, GAP_SHARE, MOST_GAP = 0.35, 0.05, 3.0
MOST_SOLID = 0.93  # of a dark border; a light one has so few cells within it that all may be light
LEAST_MARGIN = 2 * CELL


def likely_parts(grey: Array, border_is_light: bool, margin: float) -> list[tuple[slice, slice]]:
    """Return the rows and columns of parts that do not overlap. A tag reaches `margin` sides beyond its border."""
    grey = cv2.copyMakeBorder(grey, 0, -grey.shape[0] % CELL, 0, -grey.shape[1] % CELL, cv2.BORDER_REPLICATE)
    count, blobs = cv2.connectedComponents(_cut(grey, border_is_light), connectivity=8 if border_is_light else 4)
    likely = np.zeros(np.array(grey.shape) // CELL, np.uint8)
    for left, top, right, bottom in _four_sided(blobs, count, 1.0 if border_is_light else MOST_SOLID).tolist():
        more = LEAST_MARGIN + round(margin * max(right - left, bottom - top))
        first, last = ((left - more) // CELL, (top - more) // CELL), ((right + more) // CELL, (bottom + more) // CELL)
        cv2.rectangle(likely, first, last, (1,), cv2.FILLED)
    return [
        np.s_[CELL * y : CELL * (y + rows), CELL * x : CELL * (x + columns)] for x, y, columns, rows in _boxes(likely)
    ]


def _cut(grey: Array, light: bool) -> Array:
    """Return which pixels are lighter, or else no lighter, than the middle of the 3 x 3 cells round their own."""
    darkest, lightest = _extremes(grey)
    darkest, lightest = cv2.erode(darkest, np.ones((3, 3), np.uint8)), cv2.dilate(lightest, np.ones((3, 3), np.uint8))
    middle = darkest + (lightest - darkest) // 2
    is_flat = lightest - darkest < LEAST_CONTRAST
    limits = np.maximum(middle, np.uint8(255) * is_flat) if light else (middle + 1) * ~is_flat
    limits = cv2.resize(limits, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.compare(grey, limits, cv2.CMP_GT if light else cv2.CMP_LT)


def _extremes(grey: Array) -> tuple[Array, Array]:
    cell = np.ones((CELL, CELL), np.uint8)
    darkest, lightest = (each(grey, cell, anchor=(0, 0))[::CELL, ::CELL] for each in (cv2.erode, cv2.dilate))
    return darkest, lightest


def _boxes(mask: Array) -> list[cv2.typing.Rect]:
    """Return boxes that cover the mask, joined until none overlaps another."""
    while True:
        boxes = [
            cv2.boundingRect(each) for each in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        ]
        if all(mask[y : y + rows, x : x + columns].all() for x, y, columns, rows in boxes):
            return boxes
        for box in boxes:
            cv2.rectangle(mask, box, (1,), cv2.FILLED)


def _four_sided(blobs: Array, count: int, most_solid: float) -> Array:
    """Return left, top, right and bottom of those that may be a tag's border."""
    shapes = _shapes(*_spans(blobs, count))
    solid, breadth, gap = shapes[:, 4:].T
    is_straight = gap < np.minimum(LEAST_GAP + GAP_SHARE * breadth, MOST_GAP)
    return shapes[is_straight & (solid <= most_solid) & (breadth > LEAST_BREADTH), :4].astype(int)


@njit(cache=True, nogil=True)
def _spans(blobs: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the spans, and each blob's last span and area.

    A blob has a span in each of its rows: the first and last column, the row, and its span in the row before.
    """
    height, width = blobs.shape
    spans, starts, used = np.empty((height * width, 4), np.int32), np.zeros(width + 1, np.int32), 0
    latest, areas = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    for y in range(height):
        row, runs = blobs[y], 1
        for x in range(1, width):  # without a branch, which gravel would make unpredictable
            starts[runs] = x
            runs += row[x] != row[x - 1]
        starts[runs] = width
        first_of_row = used
        for run in range(runs):
            blob = row[starts[run]]
            if blob == 0:
                continue
            if latest[blob] < first_of_row:
                spans[used, 0], spans[used, 2], spans[used, 3] = starts[run], y, latest[blob]
                latest[blob] = used
                used += 1
            spans[latest[blob], 1] = starts[run + 1] - 1
            areas[blob] += starts[run + 1] - starts[run]
    return spans[:used], latest, areas


@njit(cache=True, nogil=True)
def _shapes(spans: Array, latest: Array, areas: Array) -> Array:
    """Return a row for each blob that is large enough: its box, how solid it is, and what `_quadrangle` says."""
    shapes, found = np.empty((len(areas), 7)), 0
    x, y = np.empty(2 * len(spans)), np.empty(2 * len(spans))
    for blob in range(len(areas)):
        span, count, within = latest[blob], 0, 0
        while span >= 0 and areas[blob] >= 4 * LEAST_SIDE:
            x[count], x[count + 1] = spans[span, 0], spans[span, 1]
            y[count] = y[count + 1] = spans[span, 2]
            within += spans[span, 1] - spans[span, 0] + 1
            span = spans[span, 3]
            count += 2
        if count >= 2 * LEAST_SIDE:
            shape = shapes[found]
            shape[0], shape[1], shape[2], shape[3] = x[:count].min(), y[count - 1], x[:count].max(), y[0]
            shape[4] = areas[blob] / within
            shape[5], shape[6] = _quadrangle(x[:count], y[:count])
            found += 1
    return shapes[:found]


@njit(cache=True, nogil=True)
def _quadrangle(x: Array, y: Array) -> tuple[float, float]:
    """Return the outline's breadth beside its longest chord, and its mean distance from a quadrangle within it."""
    first = ((x - x.mean()) ** 2 + (y - y.mean()) ** 2).argmax()
    second = ((x - x[first]) ** 2 + (y - y[first]) ** 2).argmax()
    across = _beside(x, y, first, second)
    apex = np.abs(across).argmax()
    corners = [first, apex, second] if across[apex] > 0 else [second, apex, first]
    # The fourth corner is the point that lies farthest outside this triangle.
    outside = [_beside(x, y, corners[side - 1], corners[side]) for side in range(3)]
    widest = np.array([each.max() for each in outside]).argmax()
    corners.insert(widest, outside[widest].argmax())
    for corner in range(4):  # an apex may lie midway along a side that is parallel to the chord
        corners[corner] = _beside(x, y, corners[corner - 1], corners[(corner + 1) % 4]).argmax()
    beyond = np.full(len(x), -np.inf)
    for side in range(4):
        if corners[side - 1] != corners[side]:
            beyond = np.maximum(beyond, _beside(x, y, corners[side - 1], corners[side]))
    return abs(across[apex]), np.abs(beyond).mean()


@njit(cache=True, nogil=True)
def _beside(x: Array, y: Array, start: np.intp, end: np.intp) -> Array:
    """Return each point's distance, with a sign, from the line through two of them."""
    along_x, along_y = x[end] - x[start], y[end] - y[start]
    return ((x - x[start]) * along_y - (y - y[start]) * along_x) / (np.hypot(along_x, along_y) + 1e-9)
