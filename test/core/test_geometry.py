import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, random_pose
from scipy.spatial.transform import Rotation

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import (
    UP,
    UncertainPose,
    align_points,
    from_row,
    from_xyz_rpy,
    levelled,
    relative_jacobian,
    to_row,
    transform,
)
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster
from markerless_slam.core.sightings import pixel_jacobian
from markerless_slam.core.stereo import Rig, fit_motion

CAMERA = Camera.centred(640, 480, 500.0)


def numerical_jacobian(function, size):
    return np.stack([(function(1e-6 * step) - function(-1e-6 * step)) / 2e-6 for step in np.eye(size)], -1)


@pytest.mark.parametrize("seed", range(3))
def test_covariance_of_a_product_and_inverse_matches_sampling(seed):
    rng = np.random.default_rng(seed)
    roots = rng.normal(0, 0.003, (2, 6, 6))
    first, second = (UncertainPose(random_pose(rng), root @ root.T) for root in roots)
    result = first * second.inverse()
    distances = []
    for _ in range(1000):
        a, b = (
            each.pose * Pose3.Expmap(root @ rng.normal(size=6))
            for each, root in zip((first, second), roots, strict=True)
        )
        distances.append(result.mahalanobis_squared(a * b.inverse()))
    assert np.mean(distances) == pytest.approx(6, rel=0.12)


@pytest.mark.parametrize("seed", range(5))
def test_jacobians_match_differences(seed):
    rng = np.random.default_rng(seed)
    a, b = random_pose(rng), random_pose(rng)

    def relative(step):
        return Pose3.Logmap(a.between(b).between((a * Pose3.Expmap(step[:6])).between(b * Pose3.Expmap(step[6:]))))

    assert relative_jacobian(a.between(b)) == pytest.approx(numerical_jacobian(relative, 12), abs=1e-5)
    pose, points = from_xyz_rpy((0.3, -0.2, 6), rng.normal(size=3)), rng.normal(size=(5, 3))
    pixels = numerical_jacobian(lambda step: CAMERA.project(transform(pose * Pose3.Expmap(step), points)), 6)
    assert pixel_jacobian(CAMERA, pose, points) == pytest.approx(pixels, abs=1e-3)


def test_rows_and_angles_follow_ros():
    pose = from_xyz_rpy((1, 2, 3), (0.1, -0.4, 2.0))
    assert to_row(pose) == pytest.approx([1, 2, 3, *Rotation.from_euler("xyz", [0.1, -0.4, 2.0]).as_quat()])
    assert close(from_row(to_row(pose)), pose, 1e-12, 1e-12)


def test_levelling_keeps_position_and_heading():
    level = levelled(from_xyz_rpy((1, 2, 3), (0.2, -0.3, 2.5)))
    assert close(level, from_xyz_rpy((1, 2, 3), (0, 0, 2.5)), 1e-9, 1e-9)
    assert levelled(from_xyz_rpy((0, 0, 0), (0, np.pi / 2, 0))).rotation().rotate(UP) == pytest.approx(UP)


@pytest.mark.parametrize("thickness", [1.0, 0.0])
def test_alignment_recovers_a_pose_even_from_flat_points(thickness):
    rng = np.random.default_rng(0)
    for _ in range(10):
        pose, points = random_pose(rng), rng.normal(size=(20, 3)) * (1, 1, thickness)
        assert close(align_points(transform(pose, points), points), pose, 1e-6, 1e-6)


def test_a_point_of_no_weight_does_not_move_the_alignment():
    rng = np.random.default_rng(0)
    pose, points = random_pose(rng), rng.normal(size=(20, 3))
    moved = transform(pose, points) + 50 * np.eye(20, 1)
    assert close(align_points(moved, points, np.arange(20.0)), pose, 1e-6, 1e-6)


def test_raster_gives_the_depth_of_a_plane_that_passes_behind_the_camera():
    floor = Mesh.flat(np.array([[[-500.0, 1, -5], [500, 1, -5], [0, 1, 5000]]]), (1, 1, 1))
    depth = Raster(CAMERA).draw(floor, Pose3()).depth
    assert depth[300:, 100] == pytest.approx(500 / (np.arange(300, 480) - 239.5), rel=1e-4)
    assert np.isinf(depth[:239]).all()


def test_stereo_motion_shrugs_off_outliers_and_knows_its_error():
    rng, rig, distances = np.random.default_rng(0), Rig(CAMERA, 0.2), []
    for _ in range(60):
        motion = random_pose(rng, 0.03, 0.1)
        points = CAMERA.rays(rng.uniform(0, 480, (150, 2))) * rng.uniform(2, 12, (150, 1))
        first, second = (
            rig.observe(p) + rng.normal(0, 0.2, (150, 3)) for p in (points, transform(motion.inverse(), points))
        )
        second[:45, :2] += rng.normal(0, 30, (45, 2))
        fit, inliers = fit_motion(rig, first, rig, second, 15)
        assert inliers[:45].sum() <= 2
        distances.append(fit.mahalanobis_squared(motion))
    assert 4 < np.mean(distances) < 9
