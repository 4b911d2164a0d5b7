"""Boxes from the YOLO detector, and the paper's filters on them."""

import cv2
import numpy as np

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.markerless.model import DETECTOR, Model
from markerless_slam.markerless.network import Network

STRIDES = 8, 16
LEAST_SCORE = 0.25
MOST_BOXES = 4
# The network knows boxes of up to about 190 pixels, and finds larger ones in smaller copies of the image.
PYRAMID_STEP, SMALLEST_LEVEL = 2.5, 60
ASPECT_LIMIT = 3.0
BORDER_PIXELS = 2


class Detector:
    def __init__(self, model: Model) -> None:
        self._network = Network(model.folder / DETECTOR)

    def sweep(self, image: Array) -> list[Array]:
        """Return boxes (left, top, right, bottom), the surest first."""
        found: list[Array] = []
        level = image
        while not found or min(level.shape[:2]) >= SMALLEST_LEVEL:
            found.append(self._detect(level, image.shape[1] / level.shape[1]))
            level = cv2.resize(level, None, fx=1 / PYRAMID_STEP, fy=1 / PYRAMID_STEP, interpolation=cv2.INTER_AREA)
        scores, boxes = np.hsplit(np.vstack(found), [1])
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        kept = cv2.dnn.NMSBoxes(sized.tolist(), scores.ravel().tolist(), LEAST_SCORE, 0.4)
        return [boxes[index] for index in kept[:MOST_BOXES]]

    def _detect(self, image: Array, scale: float) -> Array:
        below, right = (-size % STRIDES[-1] for size in image.shape[:2])
        maps = self._network(cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE))
        found = []
        for stride, cells in zip(STRIDES, maps, strict=True):
            rows, columns = np.nonzero(cells[..., 0] > LEAST_SCORE)
            anchors, chosen = (np.column_stack([columns, rows]) + 0.5) * stride, cells[rows, columns]
            boxes = np.hstack([anchors - chosen[:, 1:3], anchors + chosen[:, 3:]]) * scale - 0.5
            found.append(np.column_stack([chosen[:, 0], boxes]))
        return np.vstack(found)


def is_usable(box: Array, camera: Camera) -> bool:
    """A box far from square, or at more than one border, holds only a part of the robot."""
    width, height = box[2:] - box[:2]
    borders = (box[:2] < BORDER_PIXELS).sum() + (
        box[2:] > np.array([camera.width, camera.height]) - 1 - BORDER_PIXELS
    ).sum()
    return bool(borders <= 1 and width > 0 and 1 / ASPECT_LIMIT <= height / width <= ASPECT_LIMIT)
