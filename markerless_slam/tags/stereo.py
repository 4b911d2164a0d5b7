"""Tags in both images of a frame, where their sizes need not be known."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.tags.detector import TagDetector
from markerless_slam.tags.tags import CORNERS

LEAST_SIDE, LEAST_DISPARITY = 14.0, 4.0  # pixels, for a size within a few percent


@dataclass(frozen=True)
class StereoTag:
    left: Array
    right: Array | None
    size: float | None


def measure_tags(detector: TagDetector, frame: StereoFrame) -> dict[int, StereoTag]:
    """Return the corners of each id that the left image shows once, and its size if it is near enough."""
    lefts = _unique(detector.corners(frame.left_grey))
    rights = _unique(detector.corners(frame.right_grey)) if lefts else {}
    return {
        tag_id: StereoTag(left, right := rights.get(tag_id), None if right is None else _size(frame, left, right))
        for tag_id, left in lefts.items()
    }


def _unique(found: list[tuple[int, Array]]) -> dict[int, Array]:
    counts = Counter(tag_id for tag_id, _ in found)
    return {tag_id: corners for tag_id, corners in found if counts[tag_id] == 1}


def _size(frame: StereoFrame, left: Array, right: Array) -> float | None:
    """The shape gives the depth in sizes, and the disparity gives it in metres."""
    disparity, side = np.mean(left - right, 0)[0], np.linalg.norm(left - np.roll(left, 1, 0), axis=1).max()
    if disparity < LEAST_DISPARITY or side < LEAST_SIDE:
        return None
    square, clockwise = np.ascontiguousarray(CORNERS[::-1]), np.ascontiguousarray(left[::-1])
    unit = frame.camera.matrix, np.zeros(4)
    _, turn, shift = cv2.solvePnP(square, clockwise, *unit, flags=cv2.SOLVEPNP_IPPE_SQUARE)
    depth = cv2.solvePnPRefineLM(square, clockwise, *unit, turn, shift)[1][2, 0]
    return float(frame.camera.fx * frame.baseline / disparity / depth) if depth > 0 else None
