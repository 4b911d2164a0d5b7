"""Boxes from the YOLO detector, and the paper's filters on them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.markerless.crop import area, clipped, overlap, shared_area
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import DETECTOR, Model
from markerless_slam.markerless.network import Network

STRIDES = 8, 16
LEAST_SCORE, SURE = 0.04, 0.7  # real photos score far below renders, and the pose network sorts out the rest
LEAST_SHARE = 0.15  # of the best score
SAME_ROBOT = 0.4  # an overlap of boxes
MOST_BOXES = 8
# The network knows boxes of up to about 190 pixels, and finds larger ones in smaller copies of the image.
PYRAMID_STEP, SMALLEST_LEVEL, EASIEST_BOX = 2.5, 60, 64
TILE_OVERLAP = 64  # a robot that no tile holds whole is large enough for the next level
ASPECT_LIMIT = 3.0
BORDER_PIXELS = 2


@dataclass(frozen=True)
class Window:
    """A part of the image (left, top, right, bottom), to be looked at `shrink` times smaller."""

    box: Array
    shrink: float

    @classmethod
    def around(cls, box: Array, camera: Camera) -> "Window":
        """Leave room for a robot that has moved by its own size."""
        size = max((box[2:] - box[:2]).max(), EASIEST_BOX)
        return cls(clipped(box + size * np.array([-1, -1, 1, 1]), camera) + 0.5, size / EASIEST_BOX)


def pyramid(camera: Camera, tile_pixels: int) -> list[Window]:
    """Return windows that between them show a robot of any size and place, none wider or taller than `tile_pixels`."""
    windows, shrink = [], 1.0
    while shrink == 1.0 or min(camera.width, camera.height) / shrink >= SMALLEST_LEVEL:
        columns, rows = (_spans(size, shrink, tile_pixels) for size in (camera.width, camera.height))
        windows += [Window(np.array([x[0], y[0], x[1], y[1]]), shrink) for y in rows for x in columns]
        shrink *= PYRAMID_STEP
    return windows


def strips(camera: Camera, strip_pixels: int) -> list[Window]:
    """Return the same in windows of the image's whole height."""
    tiles = (tile for tile in pyramid(camera, strip_pixels) if tile.box[1] == 0)
    return [Window(np.array([*tile.box[:3], camera.height]), tile.shrink) for tile in tiles]


def _spans(size: int, shrink: float, tile_pixels: int) -> list[tuple[float, float]]:
    count = max(math.ceil((size / shrink - TILE_OVERLAP) / (tile_pixels - TILE_OVERLAP)), 1)
    step = (size - shrink * TILE_OVERLAP) / count
    return [(index * step, size - (count - 1 - index) * step) for index in range(count)]


class Detector:
    def __init__(self, model: Model) -> None:
        self._network, size = Network(model.folder / DETECTOR), model.shape.size
        self._aspect_limit = max(ASPECT_LIMIT, 1.5 * size.max() / max(size.min(), 1e-6))

    def choose(self, found: Iterable[Array], camera: Camera, taken: Sequence[Array] = ()) -> list[Array]:
        """Return the boxes worth trying, the surest first, of all that `look` found; `taken` hold known robots."""
        rows, chosen = np.vstack([np.zeros((0, 5)), *found]), list(taken)
        sized = np.hstack([rows[:, 1:3], rows[:, 3:] - rows[:, 1:3]])
        least = LEAST_SHARE * rows[:, 0].max(initial=0)
        for index in cv2.dnn.NMSBoxes(sized.tolist(), rows[:, 0].tolist(), least, SAME_ROBOT):
            score, box = rows[index, 0], rows[index, 1:]
            # A weak box that lies mostly on another, or the other on it, shows that robot again.
            is_part = any(shared_area(box, other) > 0.5 * min(area(box), area(other)) for other in chosen)
            is_new = all(overlap(box, other) < SAME_ROBOT for other in taken) and (score > SURE or not is_part)
            if is_new and is_usable(box, camera, self._aspect_limit):
                chosen.append(box)
        return chosen[len(taken) :][:MOST_BOXES]

    def look(self, eye: Eye, window: Window) -> Array:
        """Return rows of a score and a box: left, top, right, bottom."""
        small = eye.shrunk(window.shrink * 1.2)
        step = eye.camera.fx / small.camera.fx
        left, top, right, bottom = np.round(window.box / step).astype(int)
        part, scale = small.image[top:bottom, left:right], window.shrink / step
        if min(part.shape[:2]) < STRIDES[0] * scale:
            return np.zeros((0, 5))
        part = cv2.resize(part, None, fx=1 / scale, fy=1 / scale)
        below, beside = (-size % STRIDES[-1] for size in part.shape[:2])
        maps, found = self._network(cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_CONSTANT)), []
        for stride, cells in zip(STRIDES, maps, strict=True):
            rows, columns = np.nonzero(cells[..., 0] > LEAST_SCORE)
            anchors, chosen = (np.column_stack([columns, rows]) + 0.5) * stride, cells[rows, columns]
            boxes = np.hstack([anchors - chosen[:, 1:3], anchors + chosen[:, 3:]]) * scale
            found.append(np.column_stack([chosen[:, 0], step * (boxes + np.array([left, top, left, top])) - 0.5]))
        return np.vstack(found)


def is_usable(box: Array, camera: Camera, aspect_limit: float = ASPECT_LIMIT) -> bool:
    """A box far from square, or a small one at two borders, holds too little of the robot."""
    width, height = box[2:] - box[:2]
    borders = (np.concatenate([box[:2], (camera.width - 1, camera.height - 1) - box[2:]]) < BORDER_PIXELS).sum()
    is_cornered = borders > 1 and area(box) < 0.1 * camera.width * camera.height
    return bool(not is_cornered and width > 0 and 1 / aspect_limit <= height / width <= aspect_limit)
