"""From a CAD file to a model folder."""

import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from markerless_slam.core.geometry import Array
from markerless_slam.markerless import model
from markerless_slam.markerless.crop import CROP_PIXELS
from markerless_slam.sim.cad import Cad
from markerless_slam.training import samples
from markerless_slam.training.batches import Batches
from markerless_slam.training.fit import fit
from markerless_slam.training.networks import Detector, PoseNetwork
from markerless_slam.training.scenes import SceneMaker

SEED = 1
DETECTOR_SHARE = 0.35


def train(cad: Cad, cad_path: Path, folder: Path, minutes: float, backgrounds: Sequence[Path] = ()) -> model.Card:
    """Write the networks, the mesh, sample pictures and a card that has no accuracy yet."""
    torch.manual_seed(SEED)
    detector, pose_network = Detector(), PoseNetwork()
    maker = SceneMaker(cad, np.random.default_rng(SEED), backgrounds)
    cad.rigid.save(folder / model.MESH)
    _save_sheet(folder / "samples.jpg", [image for image, _ in islice(samples.pose_samples(maker), 0, 96, 4)])

    seconds = 60 * minutes * DETECTOR_SHARE
    tiles = Batches(cad, backgrounds, samples.detector_samples, samples.augment_detector, SEED)
    detector_samples = fit(detector, tiles, seconds)
    _export(detector, folder / model.DETECTOR, ["stride_8", "stride_16"], any_size=True)
    crops = Batches(cad, backgrounds, samples.pose_samples, samples.augment_pose, SEED)
    pose_samples = fit(pose_network, crops, 60 * minutes - seconds)
    _export(pose_network, folder / model.POSE_NETWORK, ["correspondences"], any_size=False)

    card = model.Card(
        model.FORMAT, cad_path.stem, cad_path.name, minutes, detector_samples, pose_samples, len(backgrounds)
    )
    card.save(folder)
    return card


def _export(network: torch.nn.Module, path: Path, outputs: list[str], any_size: bool) -> None:
    example = torch.zeros(1, CROP_PIXELS, CROP_PIXELS, 3, dtype=torch.uint8)
    axes = {"image": {1: "height", 2: "width"}} if any_size else {}
    # The newer exporter writes the source files' paths into the model.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (example,),
            path,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def _save_sheet(path: Path, images: Sequence[Array], columns: int = 6) -> None:
    rows = [np.hstack(images[start : start + columns]) for start in range(0, len(images), columns)]
    cv2.imwrite(str(path), np.vstack(rows), [cv2.IMWRITE_JPEG_QUALITY, 80])
