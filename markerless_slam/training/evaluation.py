"""A model's accuracy by range, with its own detections, on renders that it was not trained on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, angle, length
from markerless_slam.core.progress import progress
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.model import Model, RangeBand
from markerless_slam.sim.cad import Cad
from markerless_slam.training.samples import visible_share
from markerless_slam.training.scenes import SceneMaker

SEED = 1000
CAMERA = Camera.centred(640, 480, 500.0)
BAND_EDGES = (3.0, 6.0, 12.0, 24.0)  # in radii of the model
LEAST_VISIBLE = 0.8
METHOD = (
    "Simulated: 640x480 renders on terrain with a focal length of 500 pixels, the model at least 80% visible. "
    "A detection is a pose within one radius of the truth; the errors are medians over the detections."
)


@dataclass(frozen=True)
class View:
    image: Array
    camera_T_target: Pose3


def render_views(maker: SceneMaker, nearest: float, farthest: float) -> Iterator[View]:
    while True:
        setting = maker.setting(terrain_share=1.0)
        aimed = maker.viewpoint(setting, maker.rng.uniform(nearest, farthest))
        world_T_camera = aimed * Pose3(Rot3.Expmap(maker.rng.uniform(-1, 1, 3) * (0.15, 0.3, 0)), np.zeros(3))
        image, raster = maker.photograph(setting, CAMERA, world_T_camera)
        camera_T_target = world_T_camera.between(setting.world_T_target)
        if visible_share(maker, raster, camera_T_target) >= LEAST_VISIBLE:
            yield View(image, camera_T_target)


def evaluate(model: Model, cad: Cad, views_per_band: int) -> tuple[RangeBand, ...]:
    maker, estimator, radius = SceneMaker(cad, np.random.default_rng(SEED)), Estimator(model), model.shape.radius
    bands = []
    for nearest, farthest in pairwise(radius * np.array(BAND_EDGES)):
        errors = []
        views = islice(render_views(maker, nearest, farthest), views_per_band)
        for view in progress(views, total=views_per_band, desc=f"measuring from {nearest:.1f} m", unit="view"):
            misses = (
                view.camera_T_target.between(fit.camera_T_target.pose) for fit in estimator.find(view.image, CAMERA)
            )
            errors += [(length(miss), angle(miss)) for miss in misses if length(miss) < radius][:1]
        medians = np.median(errors, 0).round(4).tolist() if errors else (None, None)
        limits = round(float(nearest), 2), round(float(farthest), 2)
        bands.append(RangeBand(*limits, views_per_band, len(errors) / views_per_band, *medians))
    return tuple(bands)
