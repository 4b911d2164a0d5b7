"""Visual odometry on rendered images, and its parts."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from gtsam import Pose3, Rot3
from helpers import close, random_pose

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import from_xyz_rpy, transform
from markerless_slam.core.stereo import Rig, search_disparities
from markerless_slam.core.team_file import ImuNoise
from markerless_slam.odometry.adjustment import Adjustment
from markerless_slam.odometry.alignment import align, cut_patches
from markerless_slam.odometry.belief import Belief
from markerless_slam.odometry.odometry import Odometry

FIRST = look_at(np.array([10.0, 10, 1.2]), np.array([14.0, 11, 0]))
STRIDE = from_xyz_rpy((0.02, -0.03, 0.1), (0.005, 0.02, 0))


def with_images(frame, change):
    left, right = change(frame.left_grey), change(frame.right_grey)
    return replace(frame, load_left=lambda: left, load_right=lambda: right)


def last_pose(frames, odom_T_teammates=lambda first: []):
    odometry = Odometry(ImuNoise())
    origin = Odometry(ImuNoise()).track(frames[0])[-1].odom_T_body.pose
    odometry.expect(odom_T_teammates(origin))
    poses = [odometry.track(frame)[-1] for frame in frames]
    return origin.between(poses[-1].odom_T_body.pose), ["vision" in pose.sensors for pose in poses[1:]]


@pytest.fixture(scope="module")
def walk(photograph):
    poses = [Pose3.Expmap(index * Pose3.Logmap(STRIDE)) for index in range(9)]
    frames = [photograph(FIRST * pose, 0.2 * index) for index, pose in enumerate(poses)]
    return [with_images(frame, lambda image: image) for frame in frames], poses[-1]


def exposure_jumps(index, image):
    return cv2.convertScaleAbs(image, alpha=(1, 0.3, 1.6)[index % 3])


def glare(index, image):
    rows, columns = np.mgrid[:480, :640]
    return cv2.add(
        image, (500 * np.exp(-((np.hypot(rows - 200, columns - 60 * index) / 150) ** 2))).clip(0, 255).astype("u1")
    )


def own_shadow(index, image):
    """Its edges are the sharpest in the image, and never move."""
    shade = np.full(image.shape, 255, np.uint8)
    shade[300:, 200:440] = np.kron(np.random.default_rng(0).choice([90, 255], (9, 12)), np.ones((20, 20)))
    return cv2.multiply(image, shade, scale=1 / 255)


@pytest.mark.parametrize("spoil", [lambda index, image: image, exposure_jumps, glare, own_shadow])
def test_vision_measures_a_walk_in_any_light(walk, spoil):
    frames = [with_images(frame, lambda image, at=at: spoil(at, image)) for at, frame in enumerate(walk[0])]
    pose, seen = last_pose(frames)
    assert all(seen)
    assert close(pose, walk[1], 0.004, 0.001)


def test_vision_admits_blank_frames_and_bridges_them_and_dropped_ones(walk):
    frames = [with_images(frame, np.zeros_like) if at in (3, 4) else frame for at, frame in enumerate(walk[0])]
    pose, seen = last_pose(frames[:6] + frames[8:])
    assert seen == [True, True, False, False, True, True]
    assert close(pose, walk[1], 0.004, 0.001)


def test_vision_follows_a_sudden_turn_without_an_imu(walk, photograph):
    turn = from_xyz_rpy((0, 0, 0), (0, 0.3, 0))
    pose, seen = last_pose([walk[0][0], photograph(FIRST * turn, 0.1)])
    assert all(seen)
    assert close(pose, turn, 0.004, 0.001)


def test_corners_on_a_teammate_are_ignored(world, photograph):
    """A teammate fills much of the view and creeps forward, too slowly for a consensus to tell."""
    ground = world.rovers["scout"].drive.world_T_body(0)
    eye = look_at(ground.transformFrom(np.array([0.1, 1.3, 0.9])), ground.transformFrom(np.array([0, 0, 0.3])))
    still = with_images(photograph(eye), lambda image: image)
    scene, frames = world.scene(0), []
    masks = [scene.rasterise(still.camera, eye * from_xyz_rpy((side, 0, 0))).owner == 1 for side in (0, 0.2)]
    for index in range(8):
        left, right = (
            np.where(np.roll(mask, index // 2, 1), np.roll(image, index // 2, 1), image)
            for mask, image in zip(masks, (still.left_grey, still.right_grey), strict=True)
        )
        frames.append(replace(still, stamp=0.2 * index, load_left=lambda i=left: i, load_right=lambda i=right: i))
    fooled = last_pose(frames)[0]
    warned = last_pose(frames, lambda odom_T_eye: [odom_T_eye * eye.between(ground)])[0]
    assert close(warned, Pose3(), 1e-4, 1e-4)
    assert not close(fooled, Pose3(), 2e-4, 1e-3)


def texture(rng, shape):
    return cv2.normalize(cv2.GaussianBlur(rng.random(shape), (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX).astype("u1")


@pytest.mark.parametrize("seed", range(5))
def test_patches_are_found_under_a_warp_and_a_gain_and_not_in_another_image(seed):
    rng = np.random.default_rng(seed)
    image, warp = texture(rng, (200, 200)), np.eye(2, 3) + rng.normal(0, (0.05, 0.05, 2), (2, 3))
    pixels = rng.integers(60, 140, (50, 2)).astype(float)
    patches, starts = cut_patches(image, pixels)
    true = pixels @ warp[:, :2].T + warp[:, 2]
    starts[:, :, 2] = true + rng.uniform(-1, 1, true.shape)
    warped = cv2.convertScaleAbs(cv2.warpAffine(image, warp, (200, 200), flags=cv2.INTER_CUBIC), alpha=0.6, beta=30)
    found, scores = align(patches, warped, starts)
    assert scores.min() > 0.95
    assert np.linalg.norm(found[:, :, 2] - true, axis=1).mean() < 0.06
    assert np.mean(align(patches, texture(rng, (200, 200)), starts)[1] > 0.75) < 0.15


def test_disparities_are_found_and_a_repeating_pattern_gives_none():
    rng = np.random.default_rng(0)
    left, pixels = texture(rng, (100, 400)), rng.uniform((100, 10), (390, 90), (40, 2))
    for disparity in 0, 7, 80:
        assert (search_disparities(left, np.roll(left, -disparity, 1) // 2, pixels) == disparity).all()
    fence = np.tile(left[:, :20], 20)
    assert np.isnan(search_disparities(fence, fence, pixels)).all()
    assert np.isnan(search_disparities(left, left, np.array([[2.0, 50], [398, 50], [200, 98]]))).all()


@pytest.mark.parametrize("seed", range(5))
def test_one_step_of_the_adjustment_nearly_undoes_a_small_error_of_the_views(seed):
    rng, rig = np.random.default_rng(seed), Rig(Camera.centred(640, 480, 500), 0.2)
    first = random_pose(rng)
    views, points = (
        [first * random_pose(rng, 0.05, 0.2) for _ in range(4)],
        rng.uniform((-3, -2, 3), (3, 2, 20), (60, 3)),
    )
    observations = np.stack([rig.observe(transform(view.between(first), points)) for view in views], 1)
    observations[::2, 1], observations[:, 3, 2] = np.nan, np.nan
    errors = np.vstack([np.zeros(6), rng.normal(0, 1e-3, (3, 6))])
    wrong = [
        Pose3(Rot3.Expmap(off[:3]) * view.rotation(), view.translation() + off[3:])
        for view, off in zip(views, errors, strict=True)
    ]
    jacobian, residuals = Adjustment.of(rig, wrong, observations, 0.3).whitened()
    assert np.abs(np.linalg.lstsq(jacobian[:, 6:], residuals, rcond=None)[0] + errors[1:].ravel()).max() < 3e-5


def test_corners_seen_in_one_view_alone_say_nothing():
    rng, rig = np.random.default_rng(0), Rig(Camera.centred(640, 480, 500), 0.2)
    for count in range(40):
        observations = np.full((count, 2, 3), np.nan)
        observations[:, 0] = rng.uniform(1, (640, 480, 100), (count, 3))
        jacobian, residuals = Adjustment.of(rig, [random_pose(rng), Pose3()], observations, 0.2).whitened()
        assert jacobian.shape == (0, 12)
        assert not Belief(np.ones(12)).revise(jacobian, residuals).any()


def test_a_belief_counts_each_measurement_once_however_often_it_was_revised():
    rng = np.random.default_rng(0)
    belief, estimate = Belief(np.ones(4)), np.zeros(4)
    (early, late, final, dropped), values = rng.normal(size=(4, 3, 4)), rng.normal(size=(4, 3))
    estimate += belief.revise(np.vstack([early, dropped]), np.concatenate(values[[0, 3]]))
    estimate += belief.fuse(final, values[2] - final @ estimate)
    belief.settle(early, values[0] - early @ estimate)
    for _ in range(3):
        estimate += belief.revise(late, values[1] - late @ estimate)
    stacked = np.vstack([np.eye(4), early, late, final])
    assert np.allclose(estimate, np.linalg.lstsq(stacked, np.concatenate([np.zeros(4), *values[:3]]), rcond=None)[0])
    assert np.allclose(belief.covariance, np.linalg.inv(stacked.T @ stacked))
