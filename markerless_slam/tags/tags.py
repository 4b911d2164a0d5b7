"""One pose for each member, from all of its AprilTags that a frame shows, and one for each loose tag."""

from collections import Counter, defaultdict

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import UNKNOWN_SIGMA, Array, UncertainPose, angle, from_opencv, isotropic, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import LOOSE_TAG, TAG, Pace, in_body, pixel_jacobian
from markerless_slam.core.team_file import TagMount, Team, landmark_name
from markerless_slam.tags.detector import TagDetector

LOOK_SECONDS = 0.2
CORNER_SIGMA = 0.3
WORST_CORNER_ERROR = 2.0
# A second pose that explains the corners this nearly as well, in chi-square, cannot be ruled out.
AMBIGUOUS = 12.0
WORST_RADIANS = 0.35
# In the detector's order: anticlockwise from the lower left of an upright tag.
CORNERS = np.array([[-0.5, -0.5, 0.0], [0.5, -0.5, 0.0], [0.5, 0.5, 0.0], [-0.5, 0.5, 0.0]])


class Tags:
    def __init__(self, team: Team, robot: str) -> None:
        self._team, self._pace = team, Pace(LOOK_SECONDS)
        self._mounts = {
            tag_id: (name, mount)
            for name, member in team.members.items()
            if name != robot
            for tag_id, mount in zip(member.tag_ids, team.type_of(name).tags, strict=False)
        }
        self._loose = {
            tag_id: TagMount(tags.size, (0, 0, 0), (0, 0, 0)) for tags in team.loose_tags for tag_id in tags.ids
        }
        self._detector = TagDetector(team.tag_family)

    def observe(self, frame: StereoFrame) -> list[Sighting]:
        if not (self._mounts or self._loose) or not self._pace.is_due(frame.stamp):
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
        for tag_id, pixels in found:
            if tag_id in self._loose:
                sightings += self._sight_loose(frame, tag_id, pixels, unique=times_seen[tag_id] == 1)
        return sightings

    def _sight_loose(self, frame: StereoFrame, tag_id: int, pixels: Array, unique: bool) -> list[Sighting]:
        tags = [(self._loose[tag_id], pixels)]
        if not (poses := _possible_poses(frame.camera, tags)):
            return []
        if not unique:
            del self._loose[tag_id]  # the team needs to hear of it only once
        seen, oriented = _spanning(poses, 0.0)
        is_flip = not oriented and len(poses) == 2 and all(_turn_sigma(each) < WORST_RADIANS for each in poses)
        either = tuple(in_body(frame, each) for each in poses if is_flip)
        name = landmark_name(tag_id)
        return [Sighting(frame.stamp, TAG, LOOSE_TAG, name, in_body(frame, seen, oriented), oriented, unique, either)]


def fit_array(camera: Camera, tags: list[tuple[TagMount, Array]]) -> tuple[UncertainPose, bool] | None:
    """Return camera_T_body, and whether its rotation is known. Where flat tags allow two poses, it spans both."""
    poses = _possible_poses(camera, tags)
    lever = float(np.linalg.norm(np.mean([mount.xyz for mount, _ in tags], 0)))
    return _spanning(poses, lever) if poses else None


def _possible_poses(camera: Camera, tags: list[tuple[TagMount, Array]]) -> list[UncertainPose]:
    """Return the one or two camera_T_body that explain the corners, the better first, or none."""
    points = np.vstack([transform(mount.body_T_tag, mount.size * CORNERS) for mount, _ in tags])
    pixels = np.vstack([corners for _, corners in tags])
    mount, corners = max(tags, key=lambda tag: cv2.contourArea(tag[1].astype(np.float32)))
    # OpenCV wants a square's corners clockwise from the upper left.
    square, clockwise = mount.size * CORNERS[::-1], np.ascontiguousarray(corners[::-1])
    _, turns, shifts, _ = cv2.solvePnPGeneric(square, clockwise, camera.matrix, None, flags=cv2.SOLVEPNP_IPPE_SQUARE)
    starts = [from_opencv(turn, shift) for turn, shift in zip(turns, shifts, strict=True)]
    fits = [_refined(camera, start * mount.body_T_tag.inverse(), points, pixels) for start in starts]
    fits = sorted((fit for fit in fits if np.isfinite(fit[0])), key=lambda fit: fit[0])
    if not fits or fits[0][0] > len(points) * WORST_CORNER_ERROR**2:
        return []
    variance = max(CORNER_SIGMA**2, fits[0][0] / (2 * len(points) - 6))
    poses = [pose for error, pose in fits if error - fits[0][0] < AMBIGUOUS * variance]
    jacobians = (pixel_jacobian(camera, pose, points).reshape(-1, 6) for pose in poses)
    return [
        UncertainPose(pose, variance * np.linalg.inv(jacobian.T @ jacobian + 1e-6 * np.eye(6)))
        for pose, jacobian in zip(poses, jacobians, strict=True)
    ]


def _turn_sigma(pose: UncertainPose) -> float:
    return float(np.sqrt(np.trace(pose.covariance[:3, :3])))


def _spanning(poses: list[UncertainPose], lever: float) -> tuple[UncertainPose, bool]:
    best, covariance, flip = poses[0].pose, poses[0].covariance, poses[0].pose.between(poses[-1].pose)
    if max(angle(flip), _turn_sigma(poses[0])) < WORST_RADIANS:
        return UncertainPose(best, covariance + np.outer(Pose3.Logmap(flip), Pose3.Logmap(flip))), True
    # The tags' own position is still known; the body's lies a lever away, in a direction that is not.
    position = isotropic(UNKNOWN_SIGMA, 0.3 * lever * max(angle(flip), WORST_RADIANS))
    position[3:, 3:] += covariance[3:, 3:] + np.outer(flip.translation(), flip.translation()) / 4
    return UncertainPose(best * Pose3(Rot3(), flip.translation() / 2), position), False


def _refined(camera: Camera, start: Pose3, points: Array, pixels: Array) -> tuple[float, Pose3]:
    initial = np.array([Rot3.Logmap(start.rotation()), start.translation()])[..., None]
    turn, shift = cv2.solvePnPRefineLM(points, pixels, camera.matrix, np.zeros(4), initial[0], initial[1])
    pose = from_opencv(turn, shift)
    return float(np.square(camera.project(transform(pose, points)) - pixels).sum()), pose
