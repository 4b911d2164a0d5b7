"""Stereo visual odometry: corners are followed through a window of keyframes, which is adjusted at every frame.

What a corner says stays provisional in the filter while it is followed, and is settled, once, when it ends.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import Array, UncertainPose, isotropic, length, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import Rig, consensus_pose
from markerless_slam.odometry.adjustment import Adjustment
from markerless_slam.odometry.corners import Corners
from markerless_slam.odometry.filter import VIEWS, LocalFilter

LEAST_INLIERS, ENOUGH_SURVIVORS = 15, 0.3
KEYFRAMES = VIEWS - 2  # the other two views are the last frame and the new one
KEYFRAME_SECONDS, KEYFRAME_PARALLAX, KEYFRAME_SURVIVORS = 0.5, 0.08, 0.7
# Real errors persist from view to view, where residuals do not show them.
LEAST_PIXEL_SIGMA, START_PIXEL_SIGMA = 0.2, 0.4
OUTLIER_SIGMAS = 2.0
BRIDGED_SECONDS = 1.0
FARTHEST_BASELINES = 2000.0
GATE = 60.0
# Other sensors that have agreed with vision for a while may overrule it, briefly.
PROVEN_SECONDS, PATIENCE_SECONDS = 3.0, 0.6

Consensus = tuple[Pose3, Array]  # the camera's motion, and the corners that agree on it
IsMoving = Callable[[Array], Array]


class VisualOdometry:
    """`is_moving` tells, of points in the local frame, which may lie on a teammate."""

    def __init__(self, state: LocalFilter, corners: Corners, is_moving: IsMoving) -> None:
        self._filter, self._corners, self._is_moving = state, corners, is_moving
        self._observations = np.zeros((0, VIEWS, 3))
        self._points = np.zeros((0, 3))  # in the last view
        self._keyframes, self._last = deque[int](), 0
        self._rig: Rig | None = None
        self._sigma = START_PIXEL_SIGMA
        self._keyframe_stamp = self._last_stamp = -np.inf
        self._agreed_since = self._agreed_until = -np.inf
        self._twist = np.zeros(6)

    def may_recover(self, stamp: float) -> bool:
        """Tell whether the view went blank just now, so that the corners may still bridge the gap."""
        return self._last_stamp < stamp < self._last_stamp + BRIDGED_SECONDS

    def track(self, frame: StereoFrame, by_imu: bool, keyframe_wanted: bool) -> bool:
        """Correct the filter by a frame, and tell whether that could be done."""
        self._filter.point_camera(frame.body_T_camera)
        self._corners.show(frame)
        rig = Rig(frame.camera, frame.baseline)
        found = self._locate(frame.stamp, rig, by_imu) if rig == self._rig and len(self._points) else None
        if found is None:
            self._restart(frame.stamp, rig)
            return False
        motion, pixels, inliers = found
        self._corners.accept(inliers)
        view = next(free for free in range(VIEWS) if free != self._last and free not in self._keyframes)
        self._observations[:, view] = np.nan
        self._observations[inliers, view, :2] = pixels[inliers]
        start = self._filter.view(self._last) * motion
        is_keyframe = keyframe_wanted or self._needs_keyframe(frame.stamp, start, inliers)
        if is_keyframe:
            self._observations[:, view, 2] = self._corners.disparities(_observed(rig, motion, self._points)[:, 2])

        self._filter.adjust(view, start, partial(self._measure, slice(None)))
        sound = self._review(view)
        before, self._last = self._last, view
        self._twist, self._last_stamp = Pose3.Logmap(motion) / (frame.stamp - self._last_stamp), frame.stamp
        self._corners.accept(inliers & sound)
        self._observations[~sound, view] = np.nan
        if is_keyframe:
            self._end_corners(inliers & sound, sound)
            self._add_keyframe(frame.stamp, self._corners.offer(beside_own=True))
        if before not in self._keyframes:
            self._observations[:, before] = np.nan
        return True

    def _locate(self, stamp: float, rig: Rig, by_imu: bool) -> tuple[Pose3, Array, Array] | None:
        """Return the camera's motion since the last view, the corners' pixels, and which of them stand still."""
        expected = self._filter.camera_since(self._last)
        steady = Pose3.Expmap(self._twist * (stamp - self._last_stamp))
        pixels, best = self._search(rig, [expected.pose, steady, None] if by_imu else [steady, expected.pose, None])
        if best is None:
            return None
        if not _is_plausible(best[0], expected, self._points):
            # What fills the view may itself be moving; then the rest of the corners agree with the other sensors.
            rest = self._consensus(rig, pixels, np.isfinite(pixels[:, 0]) & ~best[1])
            if rest and _is_plausible(rest[0], expected, self._points):
                best = rest
            elif self._agreed_since + PROVEN_SECONDS < stamp < self._agreed_until + PATIENCE_SECONDS:
                return None
            else:
                self._filter.loosen()
                self._agreed_since = stamp
        if stamp > self._agreed_until + BRIDGED_SECONDS:  # anything may have happened in the dark
            self._agreed_since = stamp
        self._agreed_until = stamp
        return best[0], pixels, best[1]

    def _search(self, rig: Rig, guesses: list[Pose3 | None]) -> tuple[Array, Consensus | None]:
        """Follow the corners from one guess of the motion after another, until enough agree. None asks the images."""
        counts: list[int] = []
        enough = ENOUGH_SURVIVORS * np.isfinite(self._observations[:, self._last, 0]).sum()
        for guess in guesses:
            pixels, agreed = self._follow(rig, guess)
            counts.append(agreed[1].sum() if agreed else 0)
            if counts[-1] >= enough:
                return pixels, agreed
        return self._follow(rig, guesses[np.argmax(counts)]) if any(counts) else (pixels, None)

    def _follow(self, rig: Rig, guess: Pose3 | None) -> tuple[Array, Consensus | None]:
        before, ahead = (_observed(rig, motion, self._points) for motion in (Pose3(), guess or Pose3()))
        shift = self._corners.overall_shift() if guess is None else 0.0
        pixels = self._corners.follow(ahead[:, :2] + shift, np.clip(ahead[:, 2] / before[:, 2], 0.5, 2.0))
        return pixels, self._consensus(rig, pixels, np.isfinite(pixels[:, 0]))

    def _consensus(self, rig: Rig, pixels: Array, among: Array) -> Consensus | None:
        if (agreed := consensus_pose(rig.camera, self._points[among], pixels[among], LEAST_INLIERS)) is None:
            return None
        inliers = among.copy()
        inliers[among] = agreed[1]
        return agreed[0].inverse(), inliers

    def _needs_keyframe(self, stamp: float, camera: Pose3, inliers: Array) -> bool:
        keyframe = self._keyframes[-1]
        parallax = length(self._filter.view(keyframe).between(camera)) / np.median(self._points[inliers, 2])
        is_due = stamp >= self._keyframe_stamp + KEYFRAME_SECONDS or parallax > KEYFRAME_PARALLAX
        return bool(is_due or inliers.mean() < KEYFRAME_SURVIVORS)

    def _adjusted(self, rows: Array | slice, views: list[Pose3]) -> Adjustment:
        assert self._rig is not None
        return Adjustment.of(self._rig, views, self._observations[rows], self._sigma)

    def _measure(self, rows: Array | slice, views: list[Pose3]) -> tuple[Array, Array]:
        return self._adjusted(rows, views).whitened()

    def _review(self, view: int) -> Array:
        """Place the corners and learn their noise, now that the views are adjusted; return which of them fit."""
        assert self._rig is not None
        fit = self._adjusted(slice(None), [self._filter.view(each) for each in range(VIEWS)])
        points = fit.points @ self._filter.view(view).inverse().matrix()[:3].T
        self._points = points / np.maximum(fit.points[:, 3:], 1 / (FARTHEST_BASELINES * self._rig.baseline))
        variances = fit.squares / np.maximum(fit.freedom, 1)
        sound = variances < (OUTLIER_SIGMAS * self._sigma) ** 2
        if (tested := sound & (fit.freedom > 0)).any():
            freedom = fit.freedom[tested]
            measured = np.sqrt(np.median(variances[tested] / (1 - 2 / (9 * freedom)) ** 3))  # the median of chi-square
            self._sigma = max(0.7 * self._sigma + 0.3 * measured, LEAST_PIXEL_SIGMA)
        return sound

    def _end_corners(self, followed: Array, sound: Array) -> None:
        """Settle those that are lost, or whose first keyframe leaves the window."""
        if len(self._keyframes) == KEYFRAMES:
            followed = followed & np.isnan(self._observations[:, self._keyframes.popleft(), 0])
        if (ended := sound & ~followed).any():
            self._filter.settle(partial(self._measure, ended))
        self._keep(followed & ~self._is_moving(transform(self._filter.view(self._last), self._points)))

    def _keep(self, rows: Array) -> None:
        self._corners.keep(rows)
        self._observations, self._points = self._observations[rows], self._points[rows]

    def _add_keyframe(self, stamp: float, offered: Array) -> None:
        assert self._rig is not None
        points = self._rig.points(offered)
        still = ~self._is_moving(transform(self._filter.view(self._last), points))
        offered = offered[still]
        self._corners.add(offered[:, :2])
        observations = np.full((len(offered), VIEWS, 3), np.nan)
        observations[:, self._last] = offered
        self._observations = np.concatenate([self._observations, observations])
        self._points = np.concatenate([self._points, points[still]])
        self._keyframes.append(self._last)
        self._keyframe_stamp = stamp

    def _restart(self, stamp: float, rig: Rig) -> None:
        """Begin again from this frame. If it is blank, the old corners may yet be found in a later one."""
        offered = self._corners.offer(beside_own=False)
        if len(offered) < 2 * LEAST_INLIERS and len(self._points) > len(offered) and rig == self._rig:
            return
        if len(self._points):
            self._filter.settle(partial(self._measure, self._review(self._last)))
        self._keep(np.zeros(len(self._points), bool))
        self._keyframes.clear()
        self._rig, self._last_stamp = rig, stamp
        self._filter.remember_view(self._last)
        self._add_keyframe(stamp, offered)


def _observed(rig: Rig, motion: Pose3, points: Array) -> Array:
    moved = transform(motion.inverse(), points)
    moved[:, 2] = np.maximum(moved[:, 2], 0.1 * rig.baseline)
    return rig.observe(moved)


def _is_plausible(motion: Pose3, expected: UncertainPose, points: Array) -> bool:
    # A consensus is good to about a pixel.
    rough = isotropic(0.002, 0.002 * float(np.median(points[:, 2])))
    return expected.widened(rough).mahalanobis_squared(motion) < GATE
