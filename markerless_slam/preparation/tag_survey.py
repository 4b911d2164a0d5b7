"""A tag array's geometry, from a stereo camera that goes round its robot while that stands still."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gtsam
import numpy as np
from gtsam import Pose3, symbol
from gtsam.noiseModel import Diagonal, Isotropic, Robust, mEstimator

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array, angle, from_xyz_rpy, length, transform
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import LocalPose
from markerless_slam.core.sightings import pixel_jacobian
from markerless_slam.core.team_file import ImuNoise, TagMount
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import stereo_eyes
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.robot.units import OdometryUnit
from markerless_slam.tags.detector import TagDetector
from markerless_slam.tags.stereo import StereoTag, measure_tags
from markerless_slam.tags.tags import CORNER_SIGMA, CORNERS, WORST_CORNER_ERROR, fit_array

VIEW_METRES, VIEW_RADIANS = 0.1, 0.1  # a view counts once the camera has moved so far
LEAST_VIEWS = 3
SHAPE_EVERY = 5  # views
MOST_COMPARED = 100  # poses, each with all others
STEP_SIGMAS = np.repeat([0.001, 0.002], 3)


@dataclass(frozen=True)
class Survey:
    """`pixels` is the median distance of a corner from where the mounts put it."""

    mounts: dict[int, TagMount]
    views: dict[int, int]
    pixels: float


@dataclass(frozen=True)
class _View:
    odom_T_camera: Pose3
    camera: Camera
    baseline: float
    tags: dict[int, StereoTag]
    camera_T_shape: list[Pose3]


def survey_tags(
    measurements: Iterable[Measurement],
    detector: TagDetector,
    ids: list[int],
    anchor: Estimator | Pose3,
    size: float | None = None,
) -> Survey:
    """The body's frame is that of the robot's model, or is given by the first tag's pose in it."""
    views = _walk(measurements, detector, ids, anchor if isinstance(anchor, Estimator) else None)
    counts = {tag_id: sum(bool(view.tags[tag_id].size) for view in views if tag_id in view.tags) for tag_id in ids}
    if scarce := [str(tag_id) for tag_id in ids if counts[tag_id] < LEAST_VIEWS]:
        raise InputError(
            f"both cameras must see tag {', '.join(scarce)} from nearby, from {LEAST_VIEWS} places or more"
        )
    values, pixels = _adjust(views, ids, size)
    if pixels > WORST_CORNER_ERROR / 2:
        raise InputError(f"the tags' corners miss by {pixels:.1f} px; the robot must stand still, and `check` pass")
    poses = {tag_id: values.atPose3(symbol("t", tag_id)) for tag_id in ids}
    odom_T_body = poses[ids[0]] * anchor.inverse() if isinstance(anchor, Pose3) else _place_shape(views, values)
    mounts = {}
    for tag_id, odom_T_tag in poses.items():
        pose, metres = odom_T_body.between(odom_T_tag), values.atVector(symbol("s", tag_id))[0]
        numbers: Any = (np.round([pose.translation(), pose.rotation().rpy()], 4) + 0.0).tolist()
        mounts[tag_id] = TagMount(round(float(metres), 4), *map(tuple, numbers))
    return Survey(mounts, counts, pixels)


def _walk(
    measurements: Iterable[Measurement], detector: TagDetector, ids: Collection[int], estimator: Estimator | None
) -> list[_View]:
    odometry, views = OdometryUnit(Odometry(ImuNoise()), mobile_types=()), list[_View]()
    for frame in measurements:
        for pose in odometry.handle(frame):
            if not (isinstance(frame, StereoFrame) and isinstance(pose, LocalPose)):
                continue
            odom_T_camera = pose.odom_T_body.pose * frame.body_T_camera
            moved = views[-1].odom_T_camera.between(odom_T_camera) if views else None
            if moved is None or length(moved) > VIEW_METRES or angle(moved) > VIEW_RADIANS:
                tags = {tag_id: tag for tag_id, tag in measure_tags(detector, frame).items() if tag_id in ids}
                fits = estimator.find(stereo_eyes(frame)) if estimator and len(views) % SHAPE_EVERY == 0 else []
                shapes = [fit.camera_T_target.pose for fit in fits if not fit.rivals]
                views.append(_View(odom_T_camera, frame.camera, frame.baseline, tags, shapes))
    return views


def _adjust(views: list[_View], ids: list[int], size: float | None) -> tuple[gtsam.Values, float]:
    """Fit cameras, tags and sizes to all corners. Odometry ties together tags that no view shows at once."""
    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    graph.addPriorPose3(symbol("c", 0), views[0].odom_T_camera, Isotropic.Sigma(6, 1e-4))
    noise = Robust.Create(mEstimator.Huber.Create(3.0), Isotropic.Sigma(8, CORNER_SIGMA))
    corners = []
    for index, view in enumerate(views):
        values.insert(symbol("c", index), view.odom_T_camera)
        if index:
            step = views[index - 1].odom_T_camera.between(view.odom_T_camera)
            keys = symbol("c", index - 1), symbol("c", index)
            graph.add(gtsam.BetweenFactorPose3(*keys, step, Diagonal.Sigmas(STEP_SIGMAS)))
        for tag_id, tag in view.tags.items():
            for pixels, shift in (tag.left, 0.0), (tag.right, view.baseline):
                if pixels is not None:
                    error = partial(_corner_error, view.camera, from_xyz_rpy((-shift, 0, 0)), pixels)
                    own = [symbol("c", index), symbol("t", tag_id), symbol("s", tag_id)]
                    corners.append(gtsam.CustomFactor(noise, own, error))
                    graph.add(corners[-1])
    for tag_id, (metres, pose) in _first_guesses(views, size).items():
        values.insert(symbol("t", tag_id), pose)
        values.insert(symbol("s", tag_id), np.array([metres]))
        graph.addPriorVector(symbol("s", tag_id), np.array([metres]), Isotropic.Sigma(1, 1e-6 if size else metres))
    values = gtsam.LevenbergMarquardtOptimizer(graph, values).optimize()
    misses = np.array([factor.unwhitenedError(values) for factor in corners]).reshape(-1, 2)
    return values, float(np.median(np.linalg.norm(misses, axis=1)))


def _first_guesses(views: list[_View], size: float | None) -> dict[int, tuple[float, Pose3]]:
    seen = defaultdict(list)
    for view in views:
        for tag_id, tag in view.tags.items():
            if tag.size and (fit := fit_array(view.camera, [(TagMount(tag.size, (0, 0, 0), (0, 0, 0)), tag.left)])):
                seen[tag_id].append((tag.size, view.odom_T_camera * fit[0].pose))
    return {
        tag_id: (size or float(np.median([each for each, _ in found])), _most_central([pose for _, pose in found]))
        for tag_id, found in seen.items()
    }


def _corner_error(
    camera: Camera, eye_T_camera: Pose3, pixels: Array, factor: Any, values: gtsam.Values, jacobians: Any
) -> Array:
    camera_key, tag_key, size_key = factor.keys()
    camera_T_tag, points = (
        values.atPose3(camera_key).between(values.atPose3(tag_key)),
        values.atVector(size_key) * CORNERS,
    )
    eye_T_tag = eye_T_camera * camera_T_tag
    if jacobians is not None:
        by_tag = pixel_jacobian(camera, eye_T_tag, points)
        jacobians[0] = -by_tag.reshape(8, 6) @ camera_T_tag.inverse().AdjointMap()
        jacobians[1] = by_tag.reshape(8, 6)
        jacobians[2] = (by_tag[..., 3:] @ CORNERS[..., None]).reshape(8, 1)
    return (camera.project(transform(eye_T_tag, points)) - pixels).ravel()


def _place_shape(views: list[_View], values: gtsam.Values) -> Pose3:
    poses = [values.atPose3(symbol("c", i)) * pose for i, view in enumerate(views) for pose in view.camera_T_shape]
    if len(poses) < LEAST_VIEWS:
        raise InputError("the model was found in too few views; keep the whole robot in sight, or give --first-tag")
    centre = _most_central(poses)
    return centre * Pose3.Expmap(np.median([Pose3.Logmap(centre.between(pose)) for pose in poses], 0))


def _most_central(poses: list[Pose3]) -> Pose3:
    """A few may be flipped, or of another robot."""
    sample = poses[:: len(poses) // MOST_COMPARED + 1]
    return min(sample, key=lambda pose: sum(np.linalg.norm(Pose3.Logmap(pose.between(other))) for other in sample))
