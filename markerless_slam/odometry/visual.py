"""Stereo visual odometry from frame to frame, on corners that Lucas-Kanade follows."""

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import Rig, fit_motion, flatten_light, follow, match_stereo, search_disparities

TRACKS = 250
REFILL_BELOW = 190
LEAST_INLIERS = 15


class VisualOdometry:
    def __init__(self) -> None:
        self._previous: tuple[Rig, Array] | None = None
        self._tracks: Array = np.zeros((0, 3))

    def track(self, frame: StereoFrame, expected: Pose3) -> UncertainPose | None:
        """Return the left camera's motion since the last frame; `expected` only says where to look."""
        rig = Rig(frame.camera, frame.baseline)
        left, right = flatten_light(frame.left_grey), flatten_light(frame.right_grey)
        motion, tracks = None, np.zeros((0, 3))
        if self._previous is not None and self._previous[1].shape == left.shape:
            previous_rig, previous_left = self._previous
            moved = transform(expected.inverse(), previous_rig.points(self._tracks))
            moved[:, 2] = np.maximum(moved[:, 2], 0.1)
            guesses = rig.observe(moved)
            pixels, followed = follow(previous_left, left, self._tracks[:, :2], guesses[:, :2], levels=3)
            seen, matched = match_stereo(left, right, pixels[followed], guesses[followed, 2])
            if fit := fit_motion(previous_rig, self._tracks[followed][matched], rig, seen[matched], LEAST_INLIERS):
                motion, tracks = fit[0], seen[matched][fit[1]]
        self._previous, self._tracks = (rig, left), _refilled(tracks, left, right)
        return motion


def _refilled(tracks: Array, left: Array, right: Array) -> Array:
    if len(tracks) >= REFILL_BELOW:
        return tracks
    spacing = round(0.6 * np.sqrt(left.size / TRACKS))
    free = np.full(left.shape, 255, np.uint8)
    for u, v in tracks[:, :2].astype(int).tolist():
        cv2.circle(free, (u, v), spacing, 0, -1)
    corners = cv2.goodFeaturesToTrack(left, TRACKS - len(tracks), 0.02, spacing, mask=free, blockSize=5)
    if corners is None:
        return tracks
    pixels = corners.reshape(-1, 2).astype(float)
    fresh, matched = match_stereo(left, right, pixels, search_disparities(left, right, pixels))
    return np.vstack([tracks, fresh[matched]])
