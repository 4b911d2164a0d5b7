import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, real_data

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import from_xyz_rpy, transform
from markerless_slam.core.team_file import TagMount
from markerless_slam.recordings.images import read_image
from markerless_slam.tags.tags import CORNERS, TagDetector, Tags, fit_array

SHARP = Camera.centred(1280, 960, 1000.0)


def view_of(world_T_body, position):
    return look_at(world_T_body.transformFrom(np.array(position)), world_T_body.transformFrom(np.array([0, 0, 1.0])))


def test_tags_on_two_sides_of_the_lander_give_one_pose(world, photograph):
    camera = view_of(world.world_T_lander, (3.3, 3.0, 1.0))
    (sighting,) = (each for each in Tags(world.team, "scout").observe(photograph(camera)) if each.target == "lander")
    truth = camera.between(world.world_T_lander)
    assert close(sighting.body_T_target.pose, truth, 0.03, 0.015)
    assert sighting.body_T_target.mahalanobis_squared(truth) < 22


@pytest.mark.parametrize(("metres", "is_read"), [(4.5, True), (8.0, False)])
def test_a_rovers_tags_read_to_about_five_metres(world, photograph, metres, is_read):
    camera = view_of(world.rovers["porter"].drive.world_T_body(0), (metres, 0.5, 1.0))
    sightings = Tags(world.team, "scout").observe(photograph(camera, camera=SHARP))
    assert ("porter" in [sighting.target for sighting in sightings]) == is_read


def test_a_small_tags_covariance_covers_its_flip():
    rng, mount = np.random.default_rng(0), TagMount(0.09, (0, 0, 0), (0, 0, 0))
    truth, flips = from_xyz_rpy((0.1, 0, 5), (np.pi, 0.5, 0)), 0
    for _ in range(100):
        pixels = SHARP.project(transform(truth, mount.size * CORNERS)) + rng.normal(0, 0.3, (4, 2))
        fit = fit_array(SHARP, [(mount, pixels)])
        flips += np.linalg.norm(Pose3.Logmap(fit.pose.between(truth))[:3]) > 0.6
        assert fit.mahalanobis_squared(truth) < 40
    assert flips > 5


def test_real_photos_give_the_published_corners():
    photos = sorted(real_data("apriltag").glob("*.jpg"))
    assert photos
    for photo in photos:
        found = TagDetector(quad_decimate=1.0).corners(read_image(photo, 0))
        lines = photo.with_suffix(".txt").read_text().translate(str.maketrans("(),", "   ")).splitlines()
        expected = np.array([line.split()[1:] for line in lines], float).reshape(-1, 4, 2) - 0.5
        misses = [min(np.abs(corners - published).max() for _, corners in found) for published in expected]
        assert np.median(misses) < 0.3
