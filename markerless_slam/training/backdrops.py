"""Pictures to put behind renders, and to cut occluders from."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.images import read_image

PIXELS = 400
MOST_PHOTOS, PAINTINGS, BOARDS = 1000, 150, 40
PHOTO_SHARE, BOARD_SHARE = 0.85, 0.2


class Backdrops:
    def __init__(self, rng: np.random.Generator, photos: Sequence[Path] = ()) -> None:
        self._rng = rng
        self._photos = [_shrunk(photos[index]) for index in rng.permutation(len(photos))[:MOST_PHOTOS]]
        self._paintings = [_painting(rng) for _ in range(PAINTINGS)]
        pictures = self._photos or self._paintings
        self._boards = [_with_markers(pictures[index], rng) for index in rng.integers(len(pictures), size=BOARDS)]

    def pick(self, width: int, height: int) -> Array:
        """Return a random part of a random picture, at a random angle."""
        rng = self._rng
        pictures = self._photos if self._photos and rng.random() < PHOTO_SHARE else self._paintings
        if rng.random() < BOARD_SHARE:
            pictures = self._boards
        picture = pictures[rng.integers(len(pictures))]
        centre = rng.uniform(0.2, 0.8, 2) * picture.shape[1::-1]
        zoom = max(max(width, height) / min(picture.shape[:2]) * rng.uniform(1, 3), 0.6)
        warp = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(-180, 180) * (rng.random() < 0.5), zoom)
        warp[:, 2] += np.array([width, height]) / 2 - centre
        return cv2.warpAffine(picture, warp, (width, height), borderMode=cv2.BORDER_REFLECT)


def _shrunk(path: Path) -> Array:
    photo = read_image(path, cv2.IMREAD_COLOR)
    scale = min(PIXELS / max(photo.shape[:2]), 1.0)
    return cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _painting(rng: np.random.Generator) -> Array:
    """Return overlapping shapes of all sizes, which have the edge statistics of photos."""
    palette = rng.uniform(0, 255, (12, 1)) + rng.normal(0, rng.uniform(5, 60), (12, 3))
    image = np.full((PIXELS, PIXELS, 3), np.clip(palette[0], 0, 255), np.uint8)
    for size in np.sort(np.minimum(6 * (1 + rng.pareto(0.9, rng.integers(20, 400))), 250))[::-1]:
        colour = np.clip(palette[rng.integers(12)] * rng.uniform(0.6, 1.3), 0, 255).tolist()
        box = rng.uniform(0, PIXELS, 2).tolist(), (size, size * rng.uniform(0.15, 1) ** 2 + 1), rng.uniform(0, 180)
        if rng.random() < 0.4:
            cv2.ellipse(image, box, colour, -1, cv2.LINE_AA)
        else:
            corners = cv2.boxPoints(box) + rng.normal(0, 0.05 * size, (4, 2))
            cv2.fillPoly(image, [corners.astype(np.int32)], colour, cv2.LINE_AA)
    shading = sum(
        cv2.resize(rng.normal(0, rng.uniform(0, 0.2), (cells, cells)), (PIXELS, PIXELS), interpolation=cv2.INTER_CUBIC)
        for cells in (4, 20, 130)
    )
    return np.clip(image * np.exp(shading)[..., None], 0, 255).astype(np.uint8)


def _with_markers(picture: Array, rng: np.random.Generator) -> Array:
    """Return the picture with rows of printed markers across it, whose contrast is far above that of most photos."""
    cells, rows = int(rng.integers(6, 10)), int(rng.integers(5, 14))
    marks = rng.random((rows, rows, cells - 4, cells - 4)) < rng.uniform(0.2, 0.6)
    marks = np.pad(np.pad(marks, [(0, 0)] * 2 + [(1, 1)] * 2), [(0, 0)] * 2 + [(1, 1)] * 2, constant_values=True)
    marks[rng.random((rows, rows)) < rng.uniform(0, 0.4)] = True
    ink, paper = (np.clip(rng.uniform(*span) + rng.normal(0, 6, 3), 0, 255) for span in ((5, 50), (130, 250)))
    sheet: Array = np.where(np.block([list(row) for row in marks])[..., None], paper, ink).astype(np.uint8)
    sheet = cv2.resize(sheet, (PIXELS, PIXELS), interpolation=cv2.INTER_AREA)
    height, width = picture.shape[:2]
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    laid = (square - 0.5 + rng.normal(0, 0.08, (4, 2))) * (1.2, rng.uniform(0.5, 1.2)) + 0.5
    warp = cv2.getPerspectiveTransform(square * PIXELS, (laid * (width, height)).astype(np.float32))
    return cv2.warpPerspective(sheet, warp, (width, height), picture.copy(), borderMode=cv2.BORDER_TRANSPARENT)
