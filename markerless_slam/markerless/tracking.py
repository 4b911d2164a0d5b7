"""One type of robot from frame to frame: small windows where one is expected, and a sweep spread over time."""

from collections.abc import Sequence

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array
from markerless_slam.markerless.crop import area, visible_box
from markerless_slam.markerless.detector import Window
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.fitting import Fit
from markerless_slam.markerless.sweep import Sweep

SWEEP_SECONDS = 0.9
SETTLED_SWEEP_SECONDS = 4.0  # only in case the graph is wrong
MEMORY_SECONDS = 1.5
SMALLEST_EXPECTED_PIXELS = 10


class Tracker:
    """Poses are kept in any frame that stands still, such as odometry's.

    If no robot of the type ever moves, `static_count` is how many there are.
    """

    def __init__(self, estimator: Estimator, static_count: int | None = None) -> None:
        self._estimator, self._static_count = estimator, static_count
        self._seen: list[tuple[float, Pose3]] = []
        self._sweep, self._stamp = Sweep(float(np.median(estimator.shape.size))), -np.inf

    def track(
        self,
        stamp: float,
        eyes: Sequence[Eye],
        still_T_camera: Pose3,
        expected: Sequence[Pose3] = (),
        depths: Array | None = None,
    ) -> list[Fit]:
        """With the `rough_depths` of the eyes, the sweep is shorter."""
        camera, last_stamp, self._stamp = eyes[0].camera, self._stamp, stamp
        self._seen = [(then, pose) for then, pose in self._seen if abs(stamp - then) <= MEMORY_SECONDS]
        known = [pose for _, pose in self._seen]
        followed = [pose for then, pose in self._seen if then == last_stamp]
        likely = known + [pose for pose in expected if not self._estimator.is_among(pose, known)]

        def boxes(poses: Sequence[Pose3]) -> list[Array]:
            shape, relative = self._estimator.shape, map(still_T_camera.between, poses)
            ahead = (visible_box(shape, camera, pose) for pose in relative if pose.transformFrom(shape.centre)[2] > 0)
            return [box for box in ahead if area(box) > SMALLEST_EXPECTED_PIXELS**2]

        seconds = SETTLED_SWEEP_SECONDS if len(expected) == self._static_count else SWEEP_SECONDS
        fits = self._estimator.look(eyes, boxes(followed), self._sweep.windows(stamp, camera, depths, seconds))
        found = [still_T_camera * fit.camera_T_target.pose for fit in fits]
        missing = boxes([pose for pose in likely if not self._estimator.is_among(pose, found)])
        fits = self._estimator.look(eyes, [], [Window.around(box, camera) for box in missing], fits)
        found = [still_T_camera * fit.camera_T_target.pose for fit in fits]
        missed = [(then, pose) for then, pose in self._seen if not self._estimator.is_among(pose, found)]
        self._seen = [(stamp, pose) for pose in found] + missed
        return fits
