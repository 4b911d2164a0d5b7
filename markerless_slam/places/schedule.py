"""When a frame is worth describing."""

import math

from gtsam import Pose3

from markerless_slam.core.geometry import angle, length, transform
from markerless_slam.places.features import Features

KEYFRAME_BASELINES, KEYFRAME_RADIANS = 5.0, 0.5
LEAST_OVERLAP = 0.6  # of the last keyframe's features that are still in view
SEARCH_INTERVAL, EAGER_SECONDS, LONGEST_INTERVAL = 0.35, 3.0, 10.0
LOOPS_TO_SETTLE = 3  # so that the graph can check one against the others


class Schedule:
    """Keyframes follow the camera's motion. A robot that starts or regains vision also searches, by the clock."""

    def __init__(self) -> None:
        self.search_began = math.inf
        self._keyframe: tuple[Pose3, Features] | None = None
        self._tried, self._blank, self._sees, self._loops = -math.inf, False, False, 0

    def advance(self, stamp: float, sees: bool) -> None:
        is_first = self.search_began == math.inf  # odometry needs two frames to see
        if is_first or (sees and not self._sees):
            self.search_began, self._loops = stamp, 0
        self._sees = sees or is_first

    def wants_keyframe(self, stamp: float, odom_T_camera: Pose3) -> bool:
        if self._blank and stamp < self._tried + SEARCH_INTERVAL:
            return False
        if self._keyframe is None:
            return True
        motion, rig = self._keyframe[0].between(odom_T_camera), self._keyframe[1].rig
        if length(motion) >= KEYFRAME_BASELINES * rig.baseline or angle(motion) >= KEYFRAME_RADIANS:
            return True
        seen = rig.observe(transform(motion.inverse(), rig.points(self._keyframe[1].observations)))
        in_view = ((seen > 0) & (seen < (rig.camera.width, rig.camera.height, math.inf))).all(1)
        return bool(in_view.sum() < LEAST_OVERLAP * len(in_view))

    def wants_search(self, stamp: float) -> bool:
        """After the first seconds, each wait is as long as all since then."""
        interval = min(max(self._tried - self.search_began - EAGER_SECONDS, SEARCH_INTERVAL), LONGEST_INTERVAL)
        return self._loops < LOOPS_TO_SETTLE and stamp >= self._tried + interval

    def tried(self, stamp: float, blank: bool) -> None:
        self._tried, self._blank = stamp, blank

    def made_keyframe(self, odom_T_camera: Pose3, features: Features) -> None:
        self._keyframe = odom_T_camera, features

    def closed_loop(self, stamp: float) -> None:
        self._loops += stamp >= self.search_began
