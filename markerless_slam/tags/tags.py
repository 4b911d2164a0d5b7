"""One pose for each member, from all of its AprilTags that a frame shows."""

from collections import Counter, defaultdict

import cv2
import numpy as np
import pupil_apriltags
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import UNKNOWN_SIGMA, Array, UncertainPose, angle, isotropic, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import TAG, Pace, in_body, pixel_jacobian
from markerless_slam.core.team_file import TagMount, Team

LOOK_SECONDS = 0.2
CORNER_SIGMA = 0.3
WORST_CORNER_ERROR = 2.0
# A second pose that explains the corners this nearly as well, in chi-square, cannot be ruled out.
AMBIGUOUS = 12.0
WORST_RADIANS = 0.35
# In the detector's order: anticlockwise from the lower left of an upright tag.
CORNERS = np.array([[-0.5, -0.5, 0.0], [0.5, -0.5, 0.0], [0.5, 0.5, 0.0], [-0.5, 0.5, 0.0]])


class TagDetector(pupil_apriltags.Detector):
    def __del__(self) -> None:
        """The base class frees the family before the detector that still reads it, which can crash."""
        if self.tag_detector_ptr is not None:
            self.libc.apriltag_detector_destroy(self.tag_detector_ptr)
            self.libc.tag36h11_destroy(self.tag_families["tag36h11"])

    def corners(self, grey: Array) -> list[tuple[int, Array]]:
        """Return each tag's id and corners. AprilTag puts pixel centres at halves, and we at whole numbers."""
        return [(tag.tag_id, tag.corners - 0.5) for tag in self.detect(grey)]


class Tags:
    def __init__(self, team: Team, robot: str) -> None:
        self._team, self._pace = team, Pace(LOOK_SECONDS)
        self._mounts = {
            tag_id: (name, mount)
            for name, member in team.members.items()
            if name != robot
            for tag_id, mount in zip(member.tag_ids, team.type_of(name).tags, strict=False)
        }
        self._detector = TagDetector(quad_decimate=1.0)

    def observe(self, frame: StereoFrame) -> list[Sighting]:
        if not self._mounts or not self._pace.is_due(frame.stamp):
            return []
        found = self._detector.corners(frame.left_grey)
        times_seen = Counter(tag_id for tag_id, _ in found)
        arrays: dict[str, list[tuple[TagMount, Array]]] = defaultdict(list)
        for tag_id, pixels in found:
            if tag_id in self._mounts and times_seen[tag_id] == 1:
                name, mount = self._mounts[tag_id]
                arrays[name].append((mount, pixels))
        sightings = []
        for name, tags in arrays.items():
            if fit := fit_array(frame.camera, tags):
                seen, oriented = in_body(frame, *fit), fit[1]
                sightings.append(Sighting(frame.stamp, TAG, self._team.members[name].type, name, seen, oriented))
        return sightings


def fit_array(camera: Camera, tags: list[tuple[TagMount, Array]]) -> tuple[UncertainPose, bool] | None:
    """Return camera_T_body, and whether its rotation is known. Where flat tags allow two poses, it spans both."""
    points = np.vstack([transform(mount.body_T_tag, mount.size * CORNERS) for mount, _ in tags])
    pixels = np.vstack([corners for _, corners in tags])
    mount, corners = max(tags, key=lambda tag: cv2.contourArea(tag[1].astype(np.float32)))
    # OpenCV wants a square's corners clockwise from the upper left.
    square, clockwise = mount.size * CORNERS[::-1], np.ascontiguousarray(corners[::-1])
    _, turns, shifts, _ = cv2.solvePnPGeneric(square, clockwise, camera.matrix, None, flags=cv2.SOLVEPNP_IPPE_SQUARE)
    starts = [Pose3(Rot3.Expmap(turn.ravel()), shift.ravel()) for turn, shift in zip(turns, shifts, strict=True)]
    fits = [_refined(camera, start * mount.body_T_tag.inverse(), points, pixels) for start in starts]
    fits = sorted((fit for fit in fits if np.isfinite(fit[0])), key=lambda fit: fit[0])
    if not fits or fits[0][0] > len(points) * WORST_CORNER_ERROR**2:
        return None
    (error, best), (other_error, other) = fits[0], fits[-1]
    variance = max(CORNER_SIGMA**2, error / (2 * len(points) - 6))
    jacobian = pixel_jacobian(camera, best, points).reshape(-1, 6)
    covariance = variance * np.linalg.inv(jacobian.T @ jacobian + 1e-6 * np.eye(6))
    flip = best.between(other) if other_error - error < AMBIGUOUS * variance else Pose3()
    if max(angle(flip), np.sqrt(np.trace(covariance[:3, :3]))) < WORST_RADIANS:
        return UncertainPose(best, covariance + np.outer(Pose3.Logmap(flip), Pose3.Logmap(flip))), True
    # The tags' own position is still known; the body's lies a lever away, in a direction that is not.
    lever = float(np.linalg.norm(points.mean(0)))
    position = isotropic(UNKNOWN_SIGMA, 0.3 * lever * max(angle(flip), WORST_RADIANS))
    position[3:, 3:] += covariance[3:, 3:] + np.outer(flip.translation(), flip.translation()) / 4
    return UncertainPose(best * Pose3(Rot3(), flip.translation() / 2), position), False


def _refined(camera: Camera, start: Pose3, points: Array, pixels: Array) -> tuple[float, Pose3]:
    initial = np.array([Rot3.Logmap(start.rotation()), start.translation()])[..., None]
    turn, shift = cv2.solvePnPRefineLM(points, pixels, camera.matrix, np.zeros(4), initial[0], initial[1])
    pose = Pose3(Rot3.Expmap(turn.ravel()), shift.ravel())
    return float(np.square(camera.project(transform(pose, points)) - pixels).sum()), pose
