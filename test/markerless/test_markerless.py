from dataclasses import replace

import numpy as np
import pytest
from gtsam import Pose3
from helpers import close, real_data, view_of

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.markerless.crop import area, shared_area, visible_box
from markerless_slam.markerless.detector import is_usable
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye, stereo_eyes
from markerless_slam.markerless.markerless import Markerless
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.sweep import Sweep, rough_depths
from markerless_slam.markerless.tracking import Tracker
from markerless_slam.recordings.images import list_images, read_image

LARGE = Camera.centred(1280, 960, 1000.0)


def body_of(world, name):
    return world.world_T_lander if name == "lander" else world.rovers[name].drive.world_T_body(0)


@pytest.mark.parametrize(
    ("name", "metres", "grey", "tolerance"),
    [
        ("lander", 12.0, False, 0.005),
        ("lander", 3.0, False, 0.005),  # cut by the border
        ("scout", 1.0, False, 0.015),
        ("porter", 5.0, False, 0.01),  # with an arm that its CAD lacks
        ("porter", 5.0, True, 0.01),
        ("scout", 22.0, False, 0.04),  # 25 pixels long
    ],
)
def test_the_shipped_models_place_their_robot_from_most_sides(world, photograph, name, metres, grey, tolerance):
    body, found = body_of(world, name), 0
    estimator = Estimator(Model.load("lander" if name == "lander" else "rover"))
    for bearing in np.arange(8) * np.pi / 4:
        frame = photograph(camera := view_of(body, metres, bearing))
        fits = estimator.find([Eye(frame.left_grey if grey else frame.left, frame.camera)])
        truth = camera.between(body)
        found += any(close(fit.camera_T_target.pose, truth, tolerance * metres, 5 * tolerance) for fit in fits)
    assert found >= 6


@pytest.fixture(scope="module")
def gathering(world, photograph):
    """Return a large frame that shows both rovers and the lander, and its camera's pose."""
    camera = look_at(np.array([17.0, 6.0, 2.0]), np.array([2.0, 0.5, 0.5]))
    return photograph(camera, camera=LARGE), camera


def test_one_frame_gives_several_robots_and_types(world, gathering):
    frame, camera = gathering
    stage = Markerless({name: Model.load(name) for name in ("rover", "lander")})
    sightings = [stage.observe(replace(frame, stamp=stamp)) for stamp in (0.0, 0.2)][1]
    assert sorted(sighting.type for sighting in sightings) == ["lander", "rover", "rover"]
    for name in "lander", "scout", "porter":
        truth = camera.between(body_of(world, name))
        (seen,) = (each.body_T_target for each in sightings if close(each.body_T_target.pose, truth, 0.15, 0.03))
        assert seen.mahalanobis_squared(truth) < 22  # 99.9% of chi-squared


@pytest.mark.parametrize("is_expected", [False, True])
def test_a_robot_that_appears_is_found_within_a_second_and_at_once_where_expected(world, gathering, is_expected):
    (frame, camera), tracker = gathering, Tracker(Estimator(Model.load("rover")))
    assert tracker.track(0.0, [Eye(np.zeros_like(frame.left), LARGE)], camera) == []
    roughly = [body_of(world, name) * from_xyz_rpy((0.5, 0.5, 0), (0, 0, 2)) for name in world.rovers] * is_expected
    counts = [len(tracker.track(step / 20, [Eye(frame.left, LARGE)], camera, roughly)) for step in range(1, 21)]
    assert counts == sorted(counts)
    assert counts[-1] == 2
    assert (counts[0] == 2) == is_expected


@pytest.mark.parametrize("shift", [0, -150])  # the camera's tilt moves the horizon
def test_the_sweep_skips_near_ground_and_sky_but_no_row_of_a_far_robot(world, gathering, shift):
    (frame, camera), shape = gathering, Model.load("rover").shape
    eyes = [
        replace(eye, image=eye.image[np.clip(np.arange(LARGE.height) - shift, 0, LARGE.height - 1)])
        for eye in stereo_eyes(frame)
    ]
    windows = Sweep(0.95).windows(0.0, LARGE, rough_depths(*eyes), seconds=1.0)
    full_size = [window.box for window in windows if window.shrink == 1]
    _, lowest_top, _, lowest_bottom = np.max(full_size, 0)
    assert 0 < lowest_top < lowest_bottom < 2 / 3 * LARGE.height + shift
    far = max((camera.between(body_of(world, name)) for name in world.rovers), key=Pose3.z)
    box = visible_box(shape, LARGE, far) + np.array([0, shift, 0, shift])
    assert max(shared_area(box, each) for each in full_size) == pytest.approx(area(box))


def test_a_static_robot_is_found_though_it_is_not_where_it_is_expected(world, gathering):
    (frame, camera), tracker = gathering, Tracker(Estimator(Model.load("lander")), static_count=1)
    behind = [camera * from_xyz_rpy((0, 0, -10))]
    assert tracker.track(0.0, [Eye(np.zeros_like(frame.left), LARGE)], camera, behind) == []
    assert [len(tracker.track(stamp, [Eye(frame.left, LARGE)], camera, behind)) for stamp in (2.0, 4.0)][-1] == 1


def test_an_expectation_alone_gives_no_sighting(photograph):
    camera = look_at(np.array([15.0, 0, 1.2]), np.array([20.0, 0, 0]))
    stage = Markerless({"rover": Model.load("rover")})
    stage.move(0.0, camera, np.zeros(6))
    stage.expect([("rover", from_xyz_rpy((20, 0, 0)))])
    assert [stage.observe(photograph(camera, stamp)) for stamp in (0.0, 0.2, 0.4)] == [[], [], []]


def test_a_pose_counts_only_when_a_second_look_agrees(world, photograph):
    stage = Markerless({"lander": Model.load("lander")})
    near, opposite = view_of(world.world_T_lander, 10, 3.5), view_of(world.world_T_lander, 10, 5.5)
    looks = [stage.observe(photograph(camera, stamp)) for stamp, camera in enumerate([near, opposite, opposite])]
    assert [len(sightings) for sightings in looks] == [0, 0, 1]


@pytest.mark.parametrize(
    ("box", "usable"),
    [
        ((100, 100, 180, 160), True),
        ((0, 100, 80, 160), True),
        ((0, 0, 500, 479.5), True),
        ((0, 0, 80, 60), False),
        ((560, 420, 639.5, 479.5), False),
        ((100, 100, 120, 200), False),
        ((100, 100, 300, 140), False),
    ],
)
def test_the_papers_filters(box, usable):
    assert is_usable(np.array(box, float), Camera.centred(640, 480, 500)) == usable


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (33, 17)])
def test_a_tiny_image_holds_no_robot(size):
    image = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    assert Tracker(Estimator(Model.load("rover"))).track(0.0, [Eye(image, Camera.centred(*size, 50.0))], Pose3()) == []


@pytest.mark.parametrize("name", ["rover", "lander"])
def test_real_photos_without_the_robot_give_no_pose(name):
    estimator = Estimator(Model.load(name))
    for path in list_images(real_data("backgrounds"), "**/*")[::5]:
        image = read_image(path)
        assert estimator.find([Eye(image, Camera.centred(*image.shape[1::-1], 400.0))]) == [], path.name


def test_a_chance_likeness_in_the_corner_of_a_real_photo_is_no_rover():
    height, width = (image := read_image(real_data("kitti_raw") / "image_1" / "000185.jpg")).shape[:2]
    assert Estimator(Model.load("rover")).find([Eye(image, Camera.centred(width, height, 0.8 * width))]) == []
