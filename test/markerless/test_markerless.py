import cv2
import numpy as np
import pytest
from helpers import close, real_data

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.markerless.detector import is_usable
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.markerless import Markerless
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.refinement import Refiner
from markerless_slam.recordings.images import list_images, read_image


def view_of(world_T_body, metres, bearing):
    position = world_T_body.translation() + np.array([metres * np.cos(bearing), metres * np.sin(bearing), 1.4])
    return look_at(position, world_T_body.translation()) * from_xyz_rpy((0, 0, 0), (0, 0.2, 0))


@pytest.mark.parametrize(("name", "metres"), [("lander", 12.0), ("rover", 5.0)])
def test_the_shipped_models_place_their_robot_from_most_sides(world, photograph, name, metres):
    body = world.world_T_lander if name == "lander" else world.rovers["porter"].drive.world_T_body(0)
    estimator, found = Estimator(Model.load(name)), 0
    for bearing in np.arange(8) * np.pi / 4:
        frame = photograph(camera := view_of(body, metres, bearing))
        fits = estimator.find(frame.left, frame.camera)
        found += any(close(fit.camera_T_target.pose, camera.between(body), 0.015 * metres, 0.05) for fit in fits)
    assert found >= 6


def test_refinement_pulls_a_rough_pose_in_and_does_not_support_bare_ground(world, photograph):
    refiner, frame = Refiner(Model.load("lander").shape), photograph(camera := view_of(world.world_T_lander, 10, 3.5))
    truth = camera.between(world.world_T_lander)
    fit = refiner.refine(frame.left_grey, frame.camera, truth * from_xyz_rpy((0.1, 0.05, 0.02), (0.02, -0.02, 0.05)))
    assert close(fit.camera_T_target.pose, truth, 0.05, 0.01)
    assert fit.support > 0.8
    ground = photograph(look_at(np.array([15.0, 0, 1.2]), np.array([20.0, 0, -2])))
    assert refiner.refine(ground.left_grey, frame.camera, truth).support < 0.5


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
        ((0, 0, 80, 60), False),
        ((560, 420, 639.5, 479.5), False),
        ((100, 100, 120, 200), False),
        ((100, 100, 300, 140), False),
    ],
)
def test_the_papers_filters(box, usable):
    assert is_usable(np.array(box, float), Camera.centred(640, 480, 500)) == usable


@pytest.mark.parametrize("name", ["rover", "lander"])
def test_real_photos_without_the_robot_give_no_pose(name):
    estimator = Estimator(Model.load(name))
    for path in list_images(real_data("backgrounds"), "**/*")[::5]:
        image = read_image(path, cv2.IMREAD_COLOR)
        assert estimator.find(image, Camera.centred(*image.shape[1::-1], 400.0)) == [], path.name
