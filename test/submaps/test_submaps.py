import numpy as np
from gtsam import Pose3
from helpers import close
from msgspec.structs import replace

from markerless_slam.core import codec
from markerless_slam.core.camera import look_at
from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UP, UncertainPose, from_xyz_rpy, isotropic, transform
from markerless_slam.core.messages import Blob, Overlap
from markerless_slam.core.records import Run, Submap
from markerless_slam.submaps.depth import stereo_points
from markerless_slam.submaps.matching import match, register
from markerless_slam.submaps.submaps import MOST_AWAITED, Submaps

OWN_T_OTHER = from_xyz_rpy((2.0, 1.0, 0.1), (0.05, -0.03, 3.0))
PREDICTED = UncertainPose(OWN_T_OTHER * from_xyz_rpy((0.5, -0.4, 0.2), (0, 0, 0.06)), isotropic(0.04, 0.4))


def ground(rocks_seed, own_T_cloud, rocks=60):
    """Sample a field of rocks afresh, as a second robot would."""
    centres = np.random.default_rng(rocks_seed).uniform(-4, 4, (rocks, 2))
    rng = np.random.default_rng([rocks_seed, round(own_T_cloud.x())])
    xy = rng.uniform(-4, 4, (25_000, 2))
    z = 0.15 * np.exp(-np.square(xy[:, None] - centres).sum(2) / 0.03).sum(1) + rng.normal(0, 0.005, len(xy))
    return Cloud(np.column_stack([xy, z]), np.zeros((len(xy), 3), np.uint8), 0.05, UP).moved(own_T_cloud.inverse())


def test_rocks_seen_from_the_opposite_side_fix_the_pose():
    found = match(ground(0, Pose3()), ground(0, OWN_T_OTHER), PREDICTED)
    assert close(found.pose, OWN_T_OTHER, 0.02, 0.005)
    assert found.mahalanobis_squared(OWN_T_OTHER) < 17


def test_neither_flat_sand_nor_other_rocks_confirm_a_prediction():
    assert match(ground(0, Pose3(), rocks=0), ground(0, OWN_T_OTHER, rocks=0), PREDICTED) is None
    assert all(match(ground(0, Pose3()), ground(seed, OWN_T_OTHER), PREDICTED) is None for seed in range(1, 6))


def test_the_covariance_is_wide_along_whatever_the_ground_leaves_free():
    def sigmas(height):
        rng = np.random.default_rng(0)
        clouds = [
            np.column_stack([xy, height(*xy.T) + rng.normal(0, 0.01, 4000)]) for xy in rng.uniform(-2, 2, (2, 4000, 2))
        ]
        return np.sqrt(np.diag(register(*clouds, 0.05).covariance))[3:]

    flat, ridges = sigmas(lambda x, y: 0 * x), sigmas(lambda x, y: 0.1 * np.sin(6 * x))
    bumps = sigmas(lambda x, y: 0.1 * np.sin(6 * x) * np.sin(5 * y))
    assert min(flat[0], flat[1], ridges[1]) > 0.1
    assert max(flat[2], ridges[0], *bumps) < 0.04


def test_overlaps_wait_for_their_clouds_but_only_the_newest():
    stage, own, other = Submaps(), Blob(codec.encode(ground(0, Pose3()))), Blob(codec.encode(ground(0, OWN_T_OTHER)))

    def consider(stamp, cloud):
        submaps = Submap(stamp, own.digest, np.zeros(3), 4.0), Submap(0.0, cloud, np.zeros(3), 4.0)
        stage.consider(Overlap(submaps[0], Run("porter", "test"), submaps[1], PREDICTED))

    consider(1.0, other.digest)
    for _ in range(MOST_AWAITED - 1):
        consider(2.0, b"never comes")
    consider(3.0, other.digest)
    assert stage.close_loops(own) == []
    assert [loop.stamp for loop in stage.close_loops(other)] == [3.0]


def test_stereo_points_lie_on_the_rendered_ground(world, photograph):
    camera = look_at(np.array([12.0, 12, 1.1]), np.array([16.0, 12, 0]))
    points, _, _ = stereo_points(photograph(camera))
    u, v = np.rint(world.nominal_camera.project(points)).astype(int).T
    true_depth = world.scene(0).rasterise(world.nominal_camera, camera).depth[v, u]
    assert len(points) > 20_000
    assert np.percentile(np.abs(points[:, 2] / true_depth - 1), 95) < 0.03
    assert transform(camera, points)[:, 2].min() > -1.0


def test_a_malformed_cloud_closes_no_loop_and_raises_nothing(caplog):
    sound = ground(0, Pose3())
    strayed = sound.points.copy()
    strayed[0] = 4000, 4000, 0
    changes = [
        {"points": sound.points[:, :2].copy()},
        {"points": sound.points[:0], "colours": sound.colours[:0]},
        {"points": sound.points[:1], "colours": sound.colours[:1]},
        {"points": sound.points * 1e30},
        {"points": strayed},
        {"colours": sound.colours[1:]},
        {"spacing": 0.0},
        {"spacing": float("nan")},
        {"up": np.zeros(3)},
    ]
    own = Blob(codec.encode(sound))
    for other in Blob(b"noise"), *(Blob(codec.encode(replace(sound, **change))) for change in changes):
        stage, (ours, theirs) = Submaps(), (Submap(0.0, each.digest, np.zeros(3), 5.0) for each in (own, other))
        stage.consider(Overlap(ours, Run("porter", "test"), theirs, UncertainPose(Pose3(), np.eye(6) / 100)))
        assert stage.close_loops(own) + stage.close_loops(other) == []
    assert "dropping a cloud" in caplog.text
