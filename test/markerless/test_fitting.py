"""The geometry after the networks."""

import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import trimesh
from gtsam import Pose3
from helpers import close, random_pose, real_data, view_of

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import UncertainPose, angle, from_xyz_rpy, isotropic, length, transform
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.mesh import Mesh
from markerless_slam.markerless.correspondences import Guess, PoseNetwork
from markerless_slam.markerless.crop import visible_box
from markerless_slam.markerless.detector import pyramid
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.fitting import Fitter
from markerless_slam.markerless.markerless import as_sighting
from markerless_slam.markerless.model import Model
from markerless_slam.markerless.pnp import Correspondences
from markerless_slam.markerless.refinement import Refiner
from markerless_slam.markerless.regression import decode_pose, encode_pose
from markerless_slam.markerless.symmetry import symmetry_order
from markerless_slam.sim import texture
from markerless_slam.sim.cad import Cad
from markerless_slam.sim.imaging import Imager
from markerless_slam.sim.renderer import Body, Light, Scene, sun_direction

CAMERA = Camera.centred(640, 480, 500.0)
NUDGE = from_xyz_rpy((0.25, 0.15, 0.05), (0.04, -0.04, 0.1))
HALF_TURN = from_xyz_rpy((0, 0, 0), (0, 0, np.pi))


def box(size, centre=(0, 0, 0), grey=0.5):
    return Mesh.flat(trimesh.creation.box(size).triangles + centre, (grey,) * 3)


def refined(shape, eyes, start):
    refiner, guess = Refiner(shape), UncertainPose(start, isotropic(0.1, 0.3))
    return refiner.polish(eyes, guess, refiner.search(eyes[0], guess, start))


def test_refinement_pulls_a_rough_pose_in_and_listens_to_both_eyes(world, photograph):
    shape, errors = Model.load("lander").shape, []
    for bearing in np.arange(8) * np.pi / 4:
        frame = photograph(camera := view_of(world.world_T_lander, 10, bearing))
        truth, left = camera.between(world.world_T_lander), Eye(frame.left, frame.camera)
        right, misplaced = (Eye(frame.right_grey, frame.camera, from_xyz_rpy((x, 0, 0))) for x in (-0.2, 0.2))
        fit = refined(shape, [left, right], truth * NUDGE)
        assert refined(shape, [left, misplaced], truth * NUDGE).support < 0.6 * fit.support
        error = truth.between(fit.camera_T_target.pose)
        errors.append((length(error), angle(error)))
    assert (np.mean(errors, 0) < (0.03, 0.006)).all()
    assert (np.max(errors, 0) < (0.08, 0.015)).all()


def test_refinement_from_one_grey_image_reaches_five_centimetres(world, photograph):
    frame = photograph(camera := view_of(world.world_T_lander, 10, 3.5))
    truth, nudge = camera.between(world.world_T_lander), from_xyz_rpy((0.1, 0.05, 0.02), (0.02, -0.02, 0.05))
    fit = refined(Model.load("lander").shape, [Eye(frame.left_grey, frame.camera)], truth * nudge)
    assert close(fit.camera_T_target.pose, truth, 0.05, 0.01)
    assert fit.support > 0.8


def test_bare_ground_supports_no_pose(photograph):
    frame = photograph(look_at(np.array([15.0, 0, 1.2]), np.array([20.0, 0, -2])))
    start = view_of(Pose3(), 10, 1.0).inverse()
    assert refined(Model.load("lander").shape, [Eye(frame.left, frame.camera)], start).support < 0.1


def fit_of_a_flipped_guess(shape, folder, monkeypatch):
    """Return the truth, and the fit of a model that is said to be symmetric and whose network guesses backwards."""
    rng, world_T_camera = np.random.default_rng(0), view_of(Pose3(), 5, 0.7)
    scene = Scene(Light(sun_direction(1.0, 0.7)), texture.gravel(rng), [Body(shape)])
    eye = Eye(Imager(rng).develop(scene.render(CAMERA, world_T_camera)[0], 0.5), CAMERA)
    truth, rover = world_T_camera.inverse(), Model.load("rover")
    guess = Guess(UncertainPose(truth * HALF_TURN, isotropic(0.1, 0.1)), None, 0.02, 0.9)
    monkeypatch.setattr(PoseNetwork, "estimate", lambda *_: guess)
    model = Model(shutil.copytree(rover.folder, folder / "m"), msgspec.structs.replace(rover.card, symmetry=2), shape)
    return truth, Fitter(model).fit([eye], visible_box(shape, CAMERA, truth))


def test_a_robot_that_looks_the_same_from_two_sides_gives_a_position_only(tmp_path, monkeypatch):
    shape = Mesh.join([box((1.0, 0.6, 0.3), (0, 0, 0.15)), box((0.4, 0.3, 0.3), (0, 0, 0.45), 0.1)])
    truth, fit = fit_of_a_flipped_guess(shape, tmp_path, monkeypatch)
    for pose in truth, truth * HALF_TURN:
        assert sum(close(each.pose, pose, 0.03, 0.03) for each in fit.hypotheses) == 1
    sighting = as_sighting(StereoFrame(0.0, CAMERA, 0.2, Pose3(), None, None), "crate", fit)
    assert not sighting.oriented
    assert sighting.body_T_target.pose.translation() == pytest.approx(truth.translation(), abs=0.03)


def test_where_the_image_tells_the_sides_apart_the_right_one_wins(tmp_path, monkeypatch):
    shape = Mesh.join([box((1.0, 0.6, 0.3), (0, 0, 0.15)), box((0.3, 0.4, 0.4), (0.3, 0, 0.5), 0.1)])
    truth, fit = fit_of_a_flipped_guess(shape, tmp_path, monkeypatch)
    assert not fit.rivals
    assert close(fit.camera_T_target.pose, truth, 0.03, 0.03)


def test_symmetry_is_found_from_shape_and_paint():
    halves = Mesh.join([box((0.5, 0.6, 0.4), (side, 0, 0), grey) for side, grey in ((-0.25, 0.05), (0.25, 0.8))])
    shapes = box((1, 0.6, 0.4), (3, 1, 0)), box((1, 1, 0.4)), halves, Model.load("rover").shape
    assert list(map(symmetry_order, shapes)) == [2, 4, 1, 1]


@pytest.mark.parametrize(("base", "exact"), [((0.7, 0.7, 0.25), 4), ((0.7, 0.6, 0.25), 2), ((0.75, 0.5, 0.2), 2)])
def test_a_near_symmetry_does_not_hide_an_exact_one(base, exact):
    drum = trimesh.creation.cylinder(0.3, 0.8, sections=40).triangles + np.array([0, 0, 0.4 + base[2] / 2])
    assert symmetry_order(Mesh.join([box(base), Mesh.flat(drum, (0.5,) * 3)])) % exact == 0


@pytest.mark.parametrize("name", ["jackal", "husky"])
def test_clearpaths_robots_are_the_same_from_front_and_back(name):
    assert symmetry_order(Cad(next(real_data(f"robots/{name}").glob("**/*.urdf"))).rigid) == 2


@pytest.mark.parametrize("seed", range(10))
def test_the_regressors_numbers_hold_a_pose_whole(seed):
    rng = np.random.default_rng(seed)
    camera, pivot = Camera.centred(128, 128, rng.uniform(80, 3000)), rng.normal(size=3)
    pose = from_xyz_rpy((0, 0, 20)) * random_pose(rng)
    assert close(decode_pose(encode_pose(pose, camera, pivot, 0.7), camera, pivot, 0.7), pose, 1e-6, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_pnp_goes_by_the_points_that_are_sure(seed):
    rng = np.random.default_rng(seed)
    truth, points = from_xyz_rpy((0, 0, 5)) * random_pose(rng, metres=0.2), rng.uniform(-0.5, 0.5, (400, 3))
    pixels, sigmas = CAMERA.project(transform(truth, points)), np.repeat([0.001, 0.2], [100, 300])
    pairs = Correspondences(CAMERA, pixels, points + sigmas[:, None] * rng.normal(size=(400, 3)), sigmas)
    assert close(pairs.weighted(truth * NUDGE)[0], truth, 0.01, 0.003)
    assert not close(replace(pairs, sigmas=np.full(400, 0.2)).weighted(truth * NUDGE)[0], truth, 0.01, 0.003)


@pytest.mark.parametrize("size", [(640, 480), (1280, 960), (1242, 375)])
def test_some_window_holds_any_robot_whole_at_a_size_that_the_detector_knows(size):
    rng, windows = np.random.default_rng(0), pyramid(Camera.centred(*size, 500), 400)
    for side in np.geomspace(25, min(size), 200):
        corner = rng.uniform(0, np.array(size) - side)
        holders = (w for w in windows if (w.box[:2] <= corner).all() and (corner + side <= w.box[2:]).all())
        assert any(20 <= side / window.shrink <= 190 for window in holders), (side, corner)
