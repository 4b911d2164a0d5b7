"""The paper's Table II: what each style of scene teaches, at an equal budget."""

from itertools import islice
from pathlib import Path

import numpy as np
from sighting import TRAINED, UNTUNED_SEED

from markerless_slam.markerless.model import CARD, Model
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.training.batches import Sources
from markerless_slam.training.evaluation import measure, render_views
from markerless_slam.training.scenes import TERRAIN_SHARE, SceneMaker
from markerless_slam.training.train import Trainer

TERRAIN_SHARES = {"distractors": 0.0, "terrain": 1.0, "combined": TERRAIN_SHARE}
SAMPLES = {"detector": 4_800, "pose": 7_200}
VIEWS = 50
NEAREST, FARTHEST = 3, 12  # in radii of the model


def trained(name: str, training_set: str) -> Model:
    folder = TRAINED / f"{name}-{training_set}"
    if not (folder / CARD).exists():
        folder.mkdir(parents=True, exist_ok=True)
        sources = Sources(Cad(BUILT_IN / f"{name}.urdf"), terrain_share=TERRAIN_SHARES[training_set])
        trainer = Trainer(sources, folder, start=None)
        for network, samples in SAMPLES.items():
            # A CPU's batches on any device, so that the budget also means the same number of steps and of renders.
            trainer.teach(network, lambda lesson, samples=samples: lesson.samples / samples, batches_for="cpu")
        trainer.export()
        trainer.checkpoint.remove()
    return Model.load(folder)


def table2(_: Path) -> None:
    for name in "lander", "rover":
        models = {training_set: trained(name, training_set) for training_set in TERRAIN_SHARES}
        maker = SceneMaker(Cad(BUILT_IN / f"{name}.urdf"), np.random.default_rng(UNTUNED_SEED))
        band = NEAREST * maker.shape.radius, FARTHEST * maker.shape.radius
        for test_set in "distractors", "terrain":
            views = list(islice(render_views(maker, *band, on_terrain=test_set == "terrain"), VIEWS))
            for training_set, model in models.items():
                counts = f"{model.card.detector_samples} + {model.card.pose_samples} samples"
                found = measure(model, views, VIEWS, *band)
                print(f"simulated {name}, tested on {test_set}, after {counts} of {training_set}:", found, flush=True)
