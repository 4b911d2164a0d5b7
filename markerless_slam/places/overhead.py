"""Features of the ground as it would look from above.

A rover sees the ground at a grazing angle, so a step aside distorts it past recognition, and the strongest features of
its images are rocks' shadows, which move. From above and at a fixed scale, the ground's own marks keep their shape.
"""

import cv2
import numpy as np
from msgspec import Struct
from scipy.fft import dctn

from markerless_slam.core.geometry import Array
from markerless_slam.core.stereo import Rig, match_stereo, search_disparities
from markerless_slam.places.vocabulary import CODE_BYTES

CELLS_PER_BASELINE, REACH_CELLS = 16, 400
MOST_STRETCH = 3.0  # the cells that one image row may span
PLANE_PIXELS, LEAST_ON_PLANE = 0.7, 25
MOST_MARKS = 400
MARK_SIGMA, SURROUND_SIGMA, HEADING_SIGMA = 2.0, 8.0, 7.0  # cells
PATCH_SAMPLES, PATCH_STEP = 16, 2.5

_ACROSS, _DOWN = (np.indices((PATCH_SAMPLES,) * 2)[::-1] - (PATCH_SAMPLES - 1) / 2).astype(np.float32)
_WINDOW = np.exp(-(_ACROSS**2 + _DOWN**2) / (2 * (0.35 * PATCH_SAMPLES) ** 2))
# The lowest frequencies, but for the three that the mark's polarity and heading fix.
_FREQUENCIES = np.argsort(np.hypot(*np.indices(_WINDOW.shape)).ravel(), kind="stable")[3 : 3 + 8 * CODE_BYTES]


class Marks(Struct, frozen=True, array_like=True):
    """The strongest marks come first."""

    observations: Array
    descriptors: Array


def ground_marks(rig: Rig, left: Array, right: Array) -> Marks | None:
    """Take images that have been through `flatten_light`. Without a plane below the camera there are no marks."""
    if (plane := _fit_plane(rig, left, right)) is None:
        return None
    pixel_from_cell = _homography(rig, plane)
    cells, descriptors = marks_in(left, pixel_from_cell)
    if len(cells) == 0:
        return None
    pixels = cv2.perspectiveTransform(cells[None], pixel_from_cell)[0]
    expected = pixels @ plane[:2] + plane[2]
    observations, matched = match_stereo(left, right, pixels, expected)
    # What stands on the ground looks different from each side.
    kept = np.flatnonzero(matched & (np.abs(observations[:, 2] - expected) < 2 * PLANE_PIXELS))[:MOST_MARKS]
    return Marks(observations[kept].astype(np.float32), descriptors[kept]) if len(kept) else None


def marks_in(image: Array, pixel_from_cell: Array) -> tuple[Array, Array]:
    """Return the cells and descriptors of the marks on a plane, strongest first."""
    view, seen = _view_from_above(image, pixel_from_cell)
    cells = _detect(view, seen)
    return cells, _describe(view, cells) if len(cells) else np.zeros((0, CODE_BYTES), np.uint8)


def _describe(view: Array, cells: Array) -> Array:
    """Return the signs of each patch's lowest frequencies, which are nearly independent and which no gain flips."""
    broad, (x, y) = cv2.GaussianBlur(view, (0, 0), HEADING_SIGMA), np.rint(cells).astype(int).T
    heading = np.arctan2(*(slope[y, x] for slope in np.gradient(broad)))[:, None, None]
    cos, sin = PATCH_STEP * np.cos(heading), PATCH_STEP * np.sin(heading)
    columns, rows = cells[:, :1, None] + cos * _ACROSS - sin * _DOWN, cells[:, 1:, None] + sin * _ACROSS + cos * _DOWN
    maps = (each.reshape(len(cells), -1).astype(np.float32) for each in (columns, rows))
    patches = cv2.remap(view, next(maps), next(maps), cv2.INTER_LINEAR).reshape(-1, *_WINDOW.shape)
    spectra = dctn(patches * _WINDOW, axes=(1, 2)).reshape(len(cells), -1)
    return np.packbits(spectra[:, _FREQUENCIES] > 0, axis=1)


def _fit_plane(rig: Rig, left: Array, right: Array) -> Array | None:
    """Return (a, b, c) of the disparity a u + b v + c that most of the lower image has, if that is a floor's."""
    camera = rig.camera
    grid = np.meshgrid(np.linspace(0.1, 0.95, 12) * camera.width, np.linspace(0.5, 0.95, 8) * camera.height)
    pixels = np.stack(grid, -1).reshape(-1, 2)
    observations, matched = match_stereo(left, right, pixels, search_disparities(left, right, pixels))
    if matched.sum() < LEAST_ON_PLANE:
        return None
    terms, disparities = np.column_stack([pixels[matched], np.ones(matched.sum())]), observations[matched, 2]
    triples = np.random.default_rng(0).integers(len(terms), size=(64, 3))
    planes = (np.linalg.pinv(terms[triples]) @ disparities[triples, None])[..., 0]
    plane = planes[(np.abs(planes @ terms.T - disparities) < PLANE_PIXELS).sum(1).argmax()]
    for _ in range(2):
        if (on_plane := np.abs(terms @ plane - disparities) < PLANE_PIXELS).sum() < LEAST_ON_PLANE:
            return None
        plane = np.linalg.lstsq(terms[on_plane], disparities[on_plane], rcond=None)[0]
    down = camera.matrix.T @ plane
    return plane if down[1] > 0.3 * np.linalg.norm(down) else None


def _homography(rig: Rig, plane: Array) -> Array:
    """Return the map from cells to pixels. The camera stands over the middle of the bottom row, and faces the top."""
    down = rig.camera.matrix.T @ plane / (rig.camera.fx * rig.baseline)
    foot, cell = down / (down @ down), rig.baseline / CELLS_PER_BASELINE
    back = np.cross(down, [1.0, 0.0, 0.0])
    across = np.cross(back, down)
    across, back = (cell * axis / np.linalg.norm(axis) for axis in (across, back))
    return rig.camera.matrix @ np.column_stack([across, back, foot - REACH_CELLS * (across / 2 + back)])


def _view_from_above(image: Array, pixel_from_cell: Array) -> tuple[Array, Array]:
    """Return the ground's contrast, which is 0 where it is not seen well, and where it is."""

    def warped(source: Array) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(source, pixel_from_cell, (REACH_CELLS, REACH_CELLS), flags=flags)

    def around(layer: Array) -> Array:
        return cv2.GaussianBlur(layer * seen, (0, 0), SURROUND_SIGMA)

    ticks = np.arange(REACH_CELLS, dtype=np.float32)
    height, depth = (x * ticks + y * ticks[:, None] + one for x, y, one in pixel_from_cell[1:].astype(np.float32))
    is_sharp = MOST_STRETCH * (pixel_from_cell[1, 1] * depth - pixel_from_cell[2, 1] * height) > depth**2
    seen = (warped(np.full_like(image, 255)) == 255) & (depth > 0) & is_sharp
    share = around(np.ones_like(depth)) + 1e-6
    view = np.log(warped(cv2.GaussianBlur(image, (0, 0), 0.8)) + np.float32(16))
    view = cv2.GaussianBlur((view - around(view) / share) * seen, (0, 0), 1.0)
    # Saturating keeps a rock or a shadow's edge from drowning the marks beside it.
    return np.tanh(view / np.sqrt(around(view**2) / share + 1e-4) / 1.5) * seen, seen


def _detect(view: Array, seen: Array) -> Array:
    """Return the centres of light and dark blobs, strongest first."""
    response = np.abs(cv2.Laplacian(cv2.GaussianBlur(view, (0, 0), MARK_SIGMA), cv2.CV_32F))
    inner = cv2.erode(seen.astype(np.uint8), np.ones((15, 15), np.uint8), borderValue=(0,))
    y, x = np.nonzero((response == cv2.dilate(response, np.ones((7, 7), np.uint8))) & (inner > 0) & (response > 0))
    strongest = np.argsort(-response[y, x], kind="stable")[: MOST_MARKS * 3 // 2]
    y, x = y[strongest], x[strongest]
    before, after = (
        np.array([response[y, x - 1], response[y - 1, x]]),
        np.array([response[y, x + 1], response[y + 1, x]]),
    )
    return (np.array([x, y]) + (after - before) / (2 * (2 * response[y, x] - before - after) + 1e-9)).T.copy()
