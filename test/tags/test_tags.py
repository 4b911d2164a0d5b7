import ctypes

import cv2
import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, real_data
from pupil_apriltags.bindings import _image_u8_get_array, _ImageU8

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import from_xyz_rpy, transform
from markerless_slam.core.team_file import TAG_FAMILIES, TagMount
from markerless_slam.recordings.images import read_image
from markerless_slam.tags.regions import likely_parts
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


def test_a_rovers_tags_read_to_about_five_metres(world, photograph):
    def is_read(rover, metres, bearing):
        position = metres * np.cos(bearing), metres * np.sin(bearing), 1.0
        view = view_of(world.rovers[rover].drive.world_T_body(0), position)
        frame = photograph(view, camera=SHARP.window(540, 380, 200, 200))
        return rover in [sighting.target for sighting in Tags(world.team, "lander").observe(frame)]

    def share_read(metres):
        return np.mean([is_read(rover, metres, turn * np.pi / 6) for rover in world.rovers for turn in range(12)])

    assert share_read(4.5) >= 0.5
    assert share_read(9.0) == 0


@pytest.mark.parametrize(("metres", "is_oriented"), [(1.0, True), (5.0, False)])
def test_a_far_tag_gives_a_position_and_never_a_flipped_pose(metres, is_oriented):
    rng, mount = np.random.default_rng(0), TagMount(0.09, (0.3, 0, 0.8), (np.pi / 2, 0, np.pi / 2))
    camera_T_tag = from_xyz_rpy((0.1, 0, metres), (np.pi, 0.5, 0))
    truth = camera_T_tag * mount.body_T_tag.inverse()
    for _ in range(100):
        pixels = SHARP.project(transform(camera_T_tag, mount.size * CORNERS)) + rng.normal(0, 0.3, (4, 2))
        fit, oriented = fit_array(SHARP, [(mount, pixels)])
        assert oriented == is_oriented
        assert fit.mahalanobis_squared(truth if oriented else Pose3(fit.pose.rotation(), truth.translation())) < 25


def test_corners_lie_where_the_rendered_tags_project(world, photograph):
    frame = photograph(camera := view_of(world.world_T_lander, (3.3, 3.0, 1.0)))
    misses = []
    for tag_id, corners in TagDetector().corners(frame.left_grey):
        if tag_id < 8:
            mount = world.team.types["lander"].tags[tag_id]
            camera_T_tag = camera.between(world.world_T_lander) * mount.body_T_tag
            misses += list(corners - frame.camera.project(transform(camera_T_tag, mount.size * CORNERS)))
    assert len(misses) >= 12
    assert np.abs(np.mean(misses, 0)).max() < 0.25


def test_white_that_spreads_into_black_does_not_shrink_a_tag():
    cells = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11), 5, 8 * 23)
    sharp = np.pad(cells, (107, 109), constant_values=255) / 255
    light = cv2.GaussianBlur(cv2.resize(sharp, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
    for gamma in 1.0, 2.2:
        ((_, corners),) = TagDetector().corners((255 * (0.03 + 0.8 * light) ** (1 / gamma)).astype(np.uint8))
        assert np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1) == pytest.approx(23, abs=0.06)


@pytest.mark.parametrize("contrast", [1.0, 0.1])
def test_searching_only_the_likely_parts_loses_no_tag(photograph, contrast):
    ground = photograph(look_at(np.array([15.0, 0, 1.2]), np.array([17.0, 0, 0]))).left_grey
    detector, rng, read = TagDetector(), np.random.default_rng(0), 0
    codes, size = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11), 4 * np.array([160, 120])
    for tag_id in range(100):
        tag = np.pad(cv2.aruco.generateImageMarker(codes, tag_id, 64), 8, constant_values=255)
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 4 * np.exp(rng.uniform(np.log(12), np.log(50))))
        corners = (CORNERS[:, :2] + rng.uniform(-0.15, 0.15, (4, 2))) @ turn[:, :2].T + size / 2
        warp = cv2.getPerspectiveTransform((80 * CORNERS[:, :2] + 39.5).astype("f4"), corners.astype("f4"))
        large = cv2.resize(ground[200:320, 200:360], size)
        cv2.warpPerspective(tag, warp, size, large, borderMode=cv2.BORDER_TRANSPARENT)
        image = (100 + contrast * 0.6 * cv2.resize(large, size // 4, interpolation=cv2.INTER_AREA)).astype(np.uint8)
        in_whole = {each.tag_id for each in detector.detect(image)}
        assert in_whole <= {found for found, _ in detector.corners(image)}
        read += len(in_whole)
    assert 50 < read < 100  # so the smallest were at the limit
    assert sum(ground[part].size for part in likely_parts(ground, False, 1 / 8)) < ground.size / 3


def test_real_photos_give_the_published_corners():
    photos = sorted(real_data("apriltag").glob("*.jpg"))
    assert photos
    for photo in photos:
        found = TagDetector().corners(read_image(photo, 0))
        lines = photo.with_suffix(".txt").read_text().translate(str.maketrans("(),", "   ")).splitlines()
        expected = np.array([line.split()[1:] for line in lines], float).reshape(-1, 4, 2) - 0.5
        misses = [min(np.abs(corners - published).max() for _, corners in found) for published in expected]
        assert np.median(misses) < 1.0


@pytest.mark.parametrize("family", TAG_FAMILIES)
def test_each_family_is_read_up_to_its_last_id(family):
    detector, last = TagDetector(family), TAG_FAMILIES[family] - 1
    codes = detector.tag_families[family]
    assert codes.contents.ncodes == last + 1
    if dictionary := getattr(cv2.aruco, f"DICT_APRILTAG_{family.removeprefix('tag')}", None):
        cells = cv2.aruco.generateImageMarker(
            cv2.aruco.getPredefinedDictionary(dictionary), last, codes.contents.width_at_border
        )
    else:
        detector.libc.apriltag_to_image.restype = ctypes.POINTER(_ImageU8)
        cells = _image_u8_get_array(drawn := detector.libc.apriltag_to_image(codes, last))[:, : drawn.contents.width]
    image = np.pad(np.kron(cells, np.ones((8, 8), np.uint8)), 40, constant_values=255)
    ((found, corners),) = detector.corners(image)
    assert found == last
    assert np.ptp(corners[:, 0]) == pytest.approx(8 * codes.contents.width_at_border, abs=0.5)
