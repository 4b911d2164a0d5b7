"""Steps and submaps from a robot's own odometry, in place of ours."""

import math
from collections import deque

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, Array, UncertainPose, angle, is_knot, isotropic, length, to_row
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.messages import GivenPose, LocalPose
from markerless_slam.core.records import Step
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.odometry.odometry import SWITCH_BASELINES

# Per root metre and per root radian. A driver's covariance is of its pose, if it gives one, and says little of a step.
DRIFT_METRES, DRIFT_RADIANS = 0.03, 0.01
TILT = 0.02
LONGEST_GAP = 1.0
KEPT_POSES, KEPT_FRAMES = 1000, 10


class GivenOdometry:
    """A frame waits until poses from before and after it have come."""

    def __init__(self) -> None:
        self._given: deque[GivenPose] = deque(maxlen=KEPT_POSES)
        self._frames: deque[StereoFrame] = deque(maxlen=KEPT_FRAMES)
        self._last: tuple[float, Pose3] | None = None
        self._knot = self._submap = (0.0, Pose3())
        self._path: list[Array] = []

    def add(self, message: GivenPose | StereoFrame) -> list[Step | LocalPose]:
        if isinstance(message, StereoFrame):
            self._frames.append(message)
        elif not self._given or message.stamp > self._given[-1].stamp:
            self._given.append(message)
        results: list[Step | LocalPose] = []
        while self._frames and self._given and self._frames[0].stamp <= self._given[-1].stamp:
            frame = self._frames.popleft()
            if (self._last is None or frame.stamp > self._last[0]) and (pose := self._at(frame.stamp)):
                results += self._advance(frame, pose)
        return results

    def finish(self) -> list[Step]:
        if self._last is None or not self._path:
            return []
        self._path.pop()
        return [self._end_step(*self._last)]

    def _at(self, stamp: float) -> Pose3 | None:
        while len(self._given) > 1 and self._given[1].stamp <= stamp:
            self._given.popleft()
        before, after = self._given[0], self._given[min(1, len(self._given) - 1)]
        if before.stamp == stamp:
            return before.odom_T_body
        if before.stamp > stamp or after.stamp - before.stamp > LONGEST_GAP:
            return None
        return Trajectory.of((each.stamp, each.odom_T_body) for each in (before, after)).at(stamp)

    def _advance(self, frame: StereoFrame, odom_T_body: Pose3) -> list[Step | LocalPose]:
        stamp, now, last = frame.stamp, (frame.stamp, odom_T_body), self._last
        self._last, steps = now, []
        if last is None:
            self._knot = self._submap = now
        motion = self._knot[1].between(odom_T_body)
        if last is None or is_knot(motion, stamp - self._knot[0]):
            steps.append(self._end_step(*now))
            if length(self._submap[1].between(odom_T_body)) > SWITCH_BASELINES * frame.baseline:
                self._submap = now
        else:
            self._path.append(np.concatenate([[stamp - self._knot[0]], to_row(motion)]))
        twist = Pose3.Logmap(last[1].between(odom_T_body)) / (stamp - last[0]) if last else np.zeros(6)
        knot_T_body, submap_T_body = (_drifted(start.between(odom_T_body)) for _, start in (self._knot, self._submap))
        uncertain = UncertainPose(odom_T_body, submap_T_body.covariance)
        # To the other stages, "vision" means that the motion was followed.
        since = self._knot[0], knot_T_body, self._submap[0], submap_T_body.pose
        return [*steps, LocalPose(stamp, uncertain, twist, *since, ("vision", "given"))]

    def _end_step(self, stamp: float, odom_T_body: Pose3) -> Step:
        (start, odom_T_knot), self._knot = self._knot, (stamp, odom_T_body)
        path, self._path = np.array(self._path, np.float32).reshape(-1, 8), []
        up = odom_T_body.rotation().unrotate(UP)
        is_planar = np.allclose(up, UP, atol=1e-6)  # it would call any slope level
        return Step(stamp, start, _drifted(odom_T_knot.between(odom_T_body)), up, None if is_planar else TILT, path)


def _drifted(motion: Pose3) -> UncertainPose:
    distance = length(motion)
    drift = isotropic(DRIFT_RADIANS * math.sqrt(angle(motion) + distance), DRIFT_METRES * math.sqrt(distance))
    return UncertainPose(motion, drift + isotropic(2e-4, 1e-3))
