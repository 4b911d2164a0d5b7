"""Whether the two images are where their calibration puts them."""

import cv2
import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import flatten_light, follow
from markerless_slam.preparation.problem import Problem

LEAST_MATCHES = 30
WORST_ROW_PIXELS = 1.0  # odometry drops a match that is off by 1.5


class StereoCheck:
    def __init__(self, robot: str, left_topic: str, right_topic: str) -> None:
        self._robot, self._topics = robot, (left_topic, right_topic)
        self._shifts = [np.zeros((0, 2))]
        self._features = cv2.ORB.create(1000)

    def look(self, frame: StereoFrame) -> None:
        self._shifts.append(self._match(flatten_light(frame.left_grey), flatten_light(frame.right_grey)))

    def problems(self) -> list[Problem]:
        across, down = np.vstack(self._shifts).T
        left, right = self._topics
        if len(across) < LEAST_MATCHES:
            return [Problem(self._robot, f"{left} and {right} show next to nothing in common")]
        if np.mean(across < -1) > max(0.25, 2 * np.mean(across > 1)):
            swap = {"topics.left_image": right, "topics.right_image": left}
            return [Problem(self._robot, "the cameras are swapped: things lie further right in the right image", swap)]
        if (miss := np.median(np.abs(down))) > WORST_ROW_PIXELS:
            text = (
                f"the rectification is bad: matching points lie {miss:.1f} px apart in height. The calibration is "
                "stale or another rig's, left and right are swapped, or `calibration.rectified` is wrong"
            )
            return [Problem(self._robot, text)]
        if np.percentile(np.abs(across), 95) < 0.1:
            return [Problem(self._robot, f"{left} and {right} show the very same view")]
        return []

    def _match(self, left: Array, right: Array) -> Array:
        """Return how far each point lies to the left and higher in the right image, with no trust in its rows."""
        (ours, first), (theirs, second) = (self._features.detectAndCompute(image, None) for image in (left, right))
        if min(len(ours), len(theirs)) < 2:
            return np.zeros((0, 2))
        candidates = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first, second, 2)
        clear = [best for best, runner_up in candidates if best.distance < 0.7 * runner_up.distance]
        pixels = np.array([ours[match.queryIdx].pt for match in clear]).reshape(-1, 2)
        guesses = np.array([theirs[match.trainIdx].pt for match in clear]).reshape(-1, 2)
        found, holds = follow(left, right, pixels, guesses, levels=0)
        return (pixels - found)[holds]
