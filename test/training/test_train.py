import shutil
import signal
import subprocess
import time
from itertools import islice

import numpy as np
import trimesh
from helpers import COMMAND, ROOT, command

from markerless_slam.markerless.model import POSE_NETWORK, Model
from markerless_slam.markerless.network import Network
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.training import samples
from markerless_slam.training.scenes import SceneMaker


def test_a_mesh_in_millimetres_becomes_a_model_folder(tmp_path):
    trimesh.creation.box((600, 400, 300)).export(tmp_path / "crate.stl")
    assert "600 m long" in command("train", tmp_path / "crate.stl", "--out", tmp_path / "model", status=2).stderr
    command("train", tmp_path / "crate.stl", "--units", "mm", "--minutes", 0.1, "--out", tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert np.allclose(model.shape.size, (0.6, 0.4, 0.3))
    assert len(model.card.accuracy) == 3
    assert Network(model.folder / POSE_NETWORK)(np.zeros((128, 128, 3), np.uint8))[0].shape == (32, 32, 5)


def test_an_interrupted_training_leaves_the_model_that_it_was_to_replace(tmp_path):
    folder = shutil.copytree(ROOT / "models" / "lander", tmp_path / "model")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with subprocess.Popen([*COMMAND, "train", "rover", "--minutes", "1", "--out", folder, "--force"]) as training:
        while training.poll() is None and not any(folder.glob("*/samples.jpg")):
            time.sleep(0.1)
        training.send_signal(signal.SIGINT)
    assert training.returncode == 130
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_each_label_is_one_rigid_view_of_the_model():
    maker = SceneMaker(Cad(BUILT_IN / "rover.urdf"), np.random.default_rng(0))
    for _, label in islice(samples.pose_samples(maker), 8):
        rows, columns = np.nonzero(label[..., 3])
        points = maker.shape.bounds[0] + label[rows, columns, :3] / 255 * maker.shape.size
        pixels, lifted = np.column_stack([columns, rows]).astype(float), np.column_stack([points, np.ones(len(points))])
        # The direct linear transform fits any pinhole camera.
        u, v = ((pixels - pixels.mean(0)) / 50).T
        system = np.block([[lifted, 0 * lifted, -u[:, None] * lifted], [0 * lifted, lifted, -v[:, None] * lifted]])
        projected = lifted @ np.linalg.svd(system, full_matrices=False)[2][-1].reshape(3, 4).T
        assert 50 * np.abs(projected[:, :2] / projected[:, 2:] - np.column_stack([u, v])).mean() < 0.3
