"""A keyframe's AKAZE features with their stereo depth, and the check that two keyframes show one place."""

import cv2
import numpy as np
from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, UncertainPose, isotropic, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.sightings import MOUNT_SIGMA
from markerless_slam.core.stereo import Rig, fit_motion, flatten_light, match_stereo, search_disparities

MOST_FEATURES = 600
RATIO = 0.85
LEAST_INLIERS = 25
INFLATION = 2.5**2
# Matches on the horizon alone fix no position.
WORST_SIGMA_BASELINES = 0.5


class Features(Struct, frozen=True, array_like=True):
    """The strongest come first."""

    camera: Camera
    baseline: float
    body_T_camera: Pose3
    observations: Array
    descriptors: Array

    @classmethod
    def of(cls, frame: StereoFrame) -> "Features":
        left, right = flatten_light(frame.left_grey), flatten_light(frame.right_grey)
        akaze = cv2.AKAZE.create(cv2.AKAZE_DESCRIPTOR_MLDB_UPRIGHT, threshold=3e-4, nOctaves=3, nOctaveLayers=3)
        points, descriptors = akaze.detectAndCompute(left, None)  # type: ignore[call-overload]
        if not points:
            return cls(frame.camera, frame.baseline, frame.body_T_camera, np.zeros((0, 3)), np.zeros((0, 61), np.uint8))
        strongest = np.argsort([-point.response for point in points], kind="stable")[:MOST_FEATURES]
        pixels = np.array([points[index].pt for index in strongest])
        observations, matched = match_stereo(left, right, pixels, search_disparities(left, right, pixels))
        kept = observations[matched].astype(np.float32), descriptors[strongest][matched]
        return cls(frame.camera, frame.baseline, frame.body_T_camera, *kept)


def verify(own: Features, other: Features) -> UncertainPose | None:
    """Return the other keyframe's body in ours, if enough features agree on it."""
    if min(len(own.descriptors), len(other.descriptors)) < LEAST_INLIERS:
        return None
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(own.descriptors, other.descriptors, k=2)
    distinct = sorted(
        (best for best, second in nearest if best.distance < RATIO * second.distance), key=lambda m: -m.distance
    )
    pairs = {match.trainIdx: match.queryIdx for match in distinct}
    ours, theirs = own.observations[list(pairs.values())].astype(float), other.observations[list(pairs)].astype(float)
    fit = fit_motion(Rig(own.camera, own.baseline), ours, Rig(other.camera, other.baseline), theirs, LEAST_INLIERS)
    if fit is None or np.trace(fit[0].covariance[3:, 3:]) * INFLATION > (WORST_SIGMA_BASELINES * own.baseline) ** 2:
        return None
    floor = isotropic(MOUNT_SIGMA, 0.005 + 0.005 * length(fit[0].pose))
    between_cameras = UncertainPose(fit[0].pose, INFLATION * fit[0].covariance + floor)
    return between_cameras.between_frames(own.body_T_camera, other.body_T_camera.inverse())
