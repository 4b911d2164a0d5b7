"""What sightings by tag and by shape have in common."""

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, point_jacobian
from markerless_slam.core.geometry import Array, UncertainPose, isotropic, transform
from markerless_slam.core.measurements import StereoFrame

TAG, MARKERLESS = "tag", "markerless"
LOOSE_TAG = "loose-tag"  # stands where a member's sighting has its type
# The camera's pointing is known to 0.1 degrees on its body, as on a good pan-tilt unit. Steps follow the camera, so the
# lasting part of that error cancels in the observer's own sightings, and the play of its head remains.
MOUNT_SIGMA, PLAY_SIGMA = 0.00175, 0.0005
# Errors of focal length and of the target's size both stretch the range.
SCALE_SIGMA = 0.0015
WORKSHOP_RADIANS, WORKSHOP_METRES = 0.001, 0.002


class Pace:
    """Lets a stage work on a frame only every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, -np.inf

    def is_due(self, stamp: float) -> bool:
        due = stamp - self._last > 0.95 * self._seconds
        if due:
            self._last = stamp
        return due


def pixel_jacobian(camera: Camera, camera_T_target: Pose3, points: Array) -> Array:
    """Return the derivative (N, 2, 6) of the pixels of the target's `points` by its pose."""
    return camera.projection_jacobian(transform(camera_T_target, points)) @ point_jacobian(camera_T_target, points)


def in_body(frame: StereoFrame, camera_T_target: UncertainPose, oriented: bool = True) -> UncertainPose:
    """Return body_T_target, with the errors of calibration that no image can show. Unless `oriented`, unturned."""
    pose = camera_T_target.pose
    stretch = np.concatenate([np.zeros(3), SCALE_SIGMA * pose.rotation().unrotate(pose.translation())])
    widened = camera_T_target.widened(np.outer(stretch, stretch) + isotropic(WORKSHOP_RADIANS, WORKSHOP_METRES))
    seen = UncertainPose(frame.body_T_camera, isotropic(PLAY_SIGMA, 0.0)) * widened
    return seen if oriented else seen.between_frames(Pose3(), Pose3(seen.pose.rotation().inverse(), np.zeros(3)))
