"""Pictures to put behind renders, and to cut occluders from."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.images import read_image

PIXELS = 400
MOST_PHOTOS, PAINTINGS = 1000, 150
PHOTO_SHARE = 0.85


class Backdrops:
    def __init__(self, rng: np.random.Generator, photos: Sequence[Path] = ()) -> None:
        self._rng = rng
        self._photos = [_shrunk(photos[index]) for index in rng.permutation(len(photos))[:MOST_PHOTOS]]
        self._paintings = [_painting(rng) for _ in range(PAINTINGS)]

    def pick(self, width: int, height: int) -> Array:
        """Return a random part of a random picture, at a random angle."""
        rng = self._rng
        pictures = self._photos if self._photos and rng.random() < PHOTO_SHARE else self._paintings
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
