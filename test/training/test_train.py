import json
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from itertools import islice, repeat

import cv2
import msgspec
import numpy as np
import pytest
import torch
import trimesh
from helpers import COMMAND, ROOT, close, command

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import transform
from markerless_slam.core.raster import Raster
from markerless_slam.markerless.model import DETECTOR, POSE_NETWORK, Model, RangeBand
from markerless_slam.markerless.network import Network
from markerless_slam.markerless.pnp import Correspondences
from markerless_slam.markerless.regression import decode_pose
from markerless_slam.recordings.bop import read_annotations
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.training import augmentation, imported, samples
from markerless_slam.training.batches import Sources
from markerless_slam.training.checkpoint import Checkpoint
from markerless_slam.training.detector import Detector
from markerless_slam.training.evaluation import calibrated, measure, render_views, verdict
from markerless_slam.training.exchange import take_weights
from markerless_slam.training.fit import Lesson, fit
from markerless_slam.training.pose_network import PoseNetwork
from markerless_slam.training.scenes import SceneMaker


@pytest.fixture(scope="module")
def maker():
    return SceneMaker(Cad(BUILT_IN / "rover.urdf"), np.random.default_rng(0))


def test_a_mesh_in_millimetres_with_y_up_becomes_a_model_folder(tmp_path):
    trimesh.creation.box((600, 300, 400)).export(crate := tmp_path / "crate.stl")
    refusal = command("train", crate, "--out", tmp_path / "model", status=2).stderr
    assert "600 m long" in refusal
    assert "0.6 m with --units mm" in refusal
    frame = "--up", "y", "--body", 0, 0, -0.15, 0, 0, 90
    said = command("train", crate, "--units", "mm", *frame, "--minutes", 0.1, "--out", tmp_path / "model").stdout
    model = Model.load(tmp_path / "model")
    assert np.allclose(model.shape.bounds, [(-0.2, -0.3, 0), (0.2, 0.3, 0.3)], atol=1e-6)
    assert (len(model.card.accuracy), model.card.symmetry) == (3, 2)
    assert "Not fit to use" in said
    assert {path.suffix for path in model.folder.iterdir()} == {".json", ".npz", ".onnx", ".jpg"}


def test_an_interrupted_training_leaves_the_old_model_and_then_resumes(tmp_path):
    folder = shutil.copytree(ROOT / "models" / "lander", tmp_path / "model")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    words = "train", "rover", "--start", "rover", "--out", folder
    with subprocess.Popen([*COMMAND, *words, "--minutes", "10", "--force"]) as training:
        while training.poll() is None and not (preview := folder / "unfinished" / "samples.jpg").exists():
            time.sleep(0.1)
        checkpoint = preview.with_name("checkpoint.safetensors")
        while training.poll() is None and checkpoint.stat().st_mtime < preview.stat().st_mtime:
            time.sleep(0.1)
        training.send_signal(signal.SIGINT)
    assert training.returncode == 130
    assert {path: path.read_bytes() for path in before} == before
    kept = checkpoint.read_bytes()
    for other, cause in (("lander", "--force"), "another shape"), (("rover", "--start", "lander"), "this --start"):
        refusal = command("train", *other, "--out", folder, status=2).stderr
        assert cause in refusal
        assert "delete this folder" in refusal
    assert checkpoint.read_bytes() == kept
    (notes := preview.with_name("notes.txt")).write_text("mine")
    assert "resuming" in command("train", "rover", "--out", folder, "--minutes", 0.1).stdout
    assert list(notes.parent.iterdir()) == [notes]
    card = Model.load(folder).card
    assert (card.name, card.started_from) == ("rover", "rover")
    assert card.detector_samples > card.pose_samples
    assert card.accuracy[0].detection_rate > 0.5  # which only the checkpoint's weights can give


def test_a_budget_of_samples_ends_a_lesson_whose_renderers_hold_a_fresh_urdf():
    class Sizes(torch.utils.data.IterableDataset):
        cad = Cad(BUILT_IN / "rover.urdf")

        def __iter__(self):
            return repeat([np.tile(self.cad.rigid.size, (4, 1)).astype(np.float32)])

    network, lesson = torch.nn.Linear(3, 1), Lesson()
    network.loss = lambda sizes: (network(sizes) - 9).square().mean()
    losses = list(fit(network, Sizes(), lesson, lambda lesson: lesson.samples / 200))
    assert (len(losses), lesson.samples, lesson.done) == (50, 200, 1.0)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("rendered", [samples.rendered_tiles, samples.rendered_crops])
def test_samples_keep_to_one_style_of_scene_if_asked(maker, rendered):
    for share in 0, 1:
        assert {each.shot.clearness is None for each in islice(rendered(maker, share), 12)} == {bool(share)}


def test_a_checkpoint_serves_only_the_options_that_made_it(tmp_path):
    sources, start = Sources(Cad(BUILT_IN / "rover.urdf"), [tmp_path / "a.jpg"]), Model.load("rover")
    Checkpoint(tmp_path, sources, None).save(torch.nn.Linear(1, 1), {})
    assert Checkpoint(tmp_path, replace(sources, backgrounds=[tmp_path / "moved" / "a.jpg"]), None).exists()
    with pytest.raises(InputError, match="other --backgrounds"):
        Checkpoint(tmp_path, replace(sources, backgrounds=[]), None).exists()
    with pytest.raises(InputError, match="this --start"):
        Checkpoint(tmp_path, sources, start).exists()
    Checkpoint(tmp_path, sources, start).save(network := torch.nn.Linear(1, 1), {})
    (resumed := Checkpoint(tmp_path, sources, None)).load(network)
    resumed.save(network, {})
    assert Checkpoint(tmp_path, sources, start).exists()


def test_a_mesh_far_from_its_origin_stands_on_the_ground_and_draws_a_warning(tmp_path):
    trimesh.creation.box((0.6, 0.4, 0.3)).apply_translation((30, -20, 5)).export(crate := tmp_path / "crate.stl")
    maker = SceneMaker(Cad(crate), np.random.default_rng(0))
    for _ in range(10):
        centre = maker.setting(terrain_share=1).world_T_target.transformFrom(maker.shape.centre)
        assert centre[2] - maker._terrain.height(centre[:2]) == pytest.approx(0.15, abs=0.04)
    # The missing folder only saves the time of training.
    said = command("train", crate, "--backgrounds", tmp_path / "none", status=2).stderr
    assert "--body 30.000 -20.000 5.000 0 0 0" in said


def test_weights_come_back_from_a_model_folder_whole():
    model, image = Model.load("rover"), np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    for network, name in (Detector(False), DETECTOR), (PoseNetwork(model.shape, 1, False), POSE_NETWORK):
        take_weights(network, model.folder / name)
        for ours, shipped in zip(
            network.eval()(torch.tensor(image[None])), Network(model.folder / name)(image), strict=True
        ):
            assert np.moveaxis(ours[0].detach().numpy(), 0, -1) == pytest.approx(shipped, rel=1e-3, abs=1e-3)
    with pytest.raises(InputError, match=r"detector\.onnx: training cannot start"):
        take_weights(Detector(False), ROOT / "test" / "stored" / "model-1" / DETECTOR)


def test_each_label_is_one_rigid_view_of_the_model(maker):
    for crop in islice((crop for crop in samples.rendered_crops(maker) if crop.camera_T_target is not None), 8):
        rows, columns = np.nonzero(crop.label[..., 3])
        points = maker.shape.bounds[0] + crop.label[rows, columns, :3] / 255 * maker.shape.size
        pixels, lifted = np.column_stack([columns, rows]).astype(float), np.column_stack([points, np.ones(len(points))])
        # The direct linear transform fits any pinhole camera.
        u, v = ((pixels - pixels.mean(0)) / 50).T
        system = np.block([[lifted, 0 * lifted, -u[:, None] * lifted], [0 * lifted, lifted, -v[:, None] * lifted]])
        projected = lifted @ np.linalg.svd(system, full_matrices=False)[2][-1].reshape(3, 4).T
        assert 50 * np.abs(projected[:, :2] / projected[:, 2:] - np.column_stack([u, v])).mean() < 0.3


def test_augmented_cells_and_the_regressors_label_tell_of_one_pose(maker):
    shape = maker.shape
    crops = (crop for crop in samples.rendered_crops(maker) if crop.camera_T_target is not None)
    for crop in islice(crops, 12):
        _, label, numbers = augmentation.augment_crop(crop, maker.backdrops, maker.rng, shape.centre, shape.radius)
        rows, columns = np.nonzero(label[..., 3])
        points = shape.bounds[0] + label[rows, columns, :3] / 255 * shape.size
        # The zoom is not part of the label, so try a range of them.
        cameras = [Camera.centred(128, 128, crop.camera.fx * zoom) for zoom in np.geomspace(0.75, 1.3, 12)]
        seen = [
            each.project(transform(decode_pose(numbers, each, shape.centre, shape.radius), points)) for each in cameras
        ]
        assert min(np.abs(pixels - 4 * np.column_stack([columns, rows]) - 1.5).mean() for pixels in seen) < 1.5


@pytest.fixture
def bop_scene(tmp_path):
    """Write a BOP scene of one picture, which is the rover's silhouette, and return the rover and that picture."""
    cad, camera = Cad(BUILT_IN / "rover.urdf"), Camera.centred(640, 480, 600.0)
    pose = look_at(np.array([3.0, 2.0, 1.5]), np.array([0.5, -0.5, 0.3])).inverse()
    (scene := tmp_path / "train_pbr" / "000000" / "rgb").mkdir(parents=True)
    cv2.imwrite(str(scene / "000003.png"), 255 * Raster(camera).draw(cad.rigid, pose).mask.view(np.uint8))
    entry = {"cam_R_m2c": pose.rotation().matrix().ravel().tolist(), "cam_t_m2c": (1000 * pose.translation()).tolist()}
    scene.with_name("scene_gt.json").write_text(json.dumps({"3": [entry | {"obj_id": 1}]}))
    scene.with_name("scene_camera.json").write_text(json.dumps({"3": {"cam_K": camera.matrix.ravel().tolist()}}))
    return cad, scene / "000003.png"


@pytest.mark.parametrize("white", [np.uint8(255), np.uint8(1), np.uint16(1), np.uint8([0, 0, 255]), np.uint8([1] * 4)])
def test_any_kind_of_mask_says_what_is_hidden_and_a_black_one_is_refused(tmp_path, bop_scene, white, monkeypatch):
    (cad, picture), rng = bop_scene, np.random.default_rng(0)
    mask = cv2.imread(str(picture), cv2.IMREAD_GRAYSCALE) > 0
    mask[:, : int(np.quantile(np.nonzero(mask)[1], 0.3))] = False
    (path := picture.parents[1] / "mask_visib" / "000003_000000.png").parent.mkdir()
    cv2.imwrite(str(path), mask[..., None] * white)
    renders = read_annotations(tmp_path, "rover")
    states = next(imported.crops(cad, renders, rng)).label[..., 3]
    assert (states[states > 0] == samples.SEEN).mean() == pytest.approx(0.7, abs=0.05)
    cv2.imwrite(str(path), mask[..., None] * white * False)
    monkeypatch.setattr(imported, "MOST_MISSES", 20)
    with pytest.raises(InputError, match="000000: the masks in mask_visib show rover"):
        imported.check(cad, renders)


def test_renders_in_bops_format_become_samples(tmp_path, bop_scene):
    cad, renders, rng = bop_scene[0], read_annotations(tmp_path, "rover"), np.random.default_rng(0)
    crop = next(imported.crops(cad, renders, rng))
    assert ((crop.shot.image[..., 0] > 127) == (crop.label[..., 3] == samples.SEEN)).mean() > 0.98
    rows, columns = np.nonzero(crop.label[..., 3])
    points = cad.rigid.bounds[0] + crop.label[rows, columns, :3] / 255 * cad.rigid.size
    pairs = Correspondences(crop.camera, np.column_stack([columns, rows]).astype(float), points, np.ones(len(rows)))
    assert close(pairs.direct(), crop.camera_T_target, 0.01, 0.01)
    for tile in islice((tile for tile in imported.tiles(cad, renders, rng) if tile.is_whole), 5):
        left, top, width, height = cv2.boundingRect((tile.shot.image[..., 0] > 10).view(np.uint8))
        assert tile.boxes[0] + 0.5 == pytest.approx([left, top, left + width, top + height], abs=3)
    with pytest.raises(InputError, match=r"holds the objects \[1\]"):
        read_annotations(tmp_path, "obj_000002")


def test_calibration_mends_a_covariance_that_is_far_too_narrow(maker):
    rover, views = Model.load("rover"), list(islice(render_views(maker, 3, 8), 60))
    narrow = replace(rover, card=msgspec.structs.replace(rover.card, covariance_scale=0.02))
    assert measure(narrow, views[45:], 15, 3, 8).within_95_percent_ellipsoid < 0.3
    assert calibrated(narrow, views, 10) == narrow
    mended = calibrated(narrow, views, 45)
    assert measure(mended, views[45:], 15, 3, 8).within_95_percent_ellipsoid > 0.7
    assert 0.25 < mended.card.covariance_scale < 2


@pytest.mark.parametrize(
    ("rates", "views", "false_poses", "words"),
    [
        ((0.9, 0.9, 0.9), 50, 0, "Fit to use out to 8 m"),
        ((0.9, 0.5, 0.9), 50, 0, "Fit to use out to 2 m"),
        ((0.5, 0.9, 0.9), 50, 0, "Not fit to use: it finds the robot in 50%"),
        ((0.9, 0.9, 0.9), 50, 2, "Not fit to use: it gave 6 wrong poses"),
        ((1.0, 1.0, 1.0), 5, 0, "Unproven"),
    ],
)
def test_the_verdict(rates, views, false_poses, words):
    bands = [
        RangeBand(2**i, 2 * 2**i, views, rate, 0.01, 0.01, false_poses=false_poses) for i, rate in enumerate(rates)
    ]
    assert verdict(bands).startswith(words)
