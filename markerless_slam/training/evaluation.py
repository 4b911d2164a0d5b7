"""A model's accuracy by range, with its own detections, on renders that it was not trained on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import msgspec
import numpy as np
from gtsam import Pose3, Rot3
from scipy.stats import chi2

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, angle, length
from markerless_slam.core.progress import progress
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.fitting import Fit
from markerless_slam.markerless.model import Card, Model, RangeBand
from markerless_slam.training.samples import visible_share
from markerless_slam.training.scenes import SceneMaker

SEED = 1000
CAMERA = Camera.centred(640, 480, 500.0)
BAND_EDGES = (3.0, 6.0, 12.0, 24.0)  # in radii of the model
LEAST_VISIBLE = 0.8
FLIP_RADIANS = 0.5
METHOD = (
    "Simulated: 640x480 renders on terrain with a focal length of 500 pixels, the model at least 80% visible. "
    "A detection is a pose within one radius of the truth; the errors are means over the detections."
)
# Fewer poses than this say little about their 95th percentile, and a scale beyond these is a model that does not work.
LEAST_POSES, LEAST_SCALE, MOST_SCALE = 40, 0.25, 25.0
ELLIPSOID = chi2.ppf(0.95, 6)
FIT_RATE, FIT_WRONG_SHARE, FIT_VIEWS = 0.8, 0.02, 20


@dataclass(frozen=True)
class View:
    eye: Eye
    camera_T_target: Pose3


def render_views(
    maker: SceneMaker, nearest: float, farthest: float, camera: Camera = CAMERA, on_terrain: bool = True
) -> Iterator[View]:
    while True:
        setting = maker.setting(terrain_share=on_terrain)
        aimed = maker.viewpoint(setting, maker.rng.uniform(nearest, farthest))
        world_T_camera = aimed * Pose3(Rot3.Expmap(maker.rng.uniform(-1, 1, 3) * (0.15, 0.3, 0)), np.zeros(3))
        shot, raster = maker.photograph(setting, camera, world_T_camera)
        camera_T_target = world_T_camera.between(setting.world_T_target)
        if visible_share(maker.shape, raster, camera_T_target) >= LEAST_VISIBLE:
            yield View(Eye(shot.over(maker.backdrops), camera), camera_T_target)


def _detections(model: Model, views: Iterable[View], count: int, label: str) -> tuple[list[tuple[Fit, Pose3]], int]:
    """Return each detection with its truth, and the number of false poses."""
    estimator, false_poses = Estimator(model), 0
    found: list[tuple[Fit, Pose3]] = []
    for view in progress(islice(views, count), total=count, desc=label, unit="view"):
        fits, truth = estimator.find([view.eye]), view.camera_T_target
        near = [fit for fit in fits if length(truth.between(fit.camera_T_target.pose)) < model.shape.radius][:1]
        found += [(fit, truth) for fit in near]
        false_poses += len(fits) - len(near)
    return found, false_poses


def _surprise(fit: Fit, truth: Pose3) -> float:
    return min(each.mahalanobis_squared(truth) for each in fit.hypotheses)


def measure(model: Model, views: Iterable[View], count: int, nearest: float, farthest: float) -> RangeBand:
    found, false_poses = _detections(model, views, count, f"measuring from {nearest:.3g} m")
    turns = [angle(truth.between(fit.camera_T_target.pose)) for fit, truth in found if not fit.rivals]
    return RangeBand(
        round(float(nearest), 2),
        round(float(farthest), 2),
        count,
        round(len(found) / count, 3),
        _mean([length(truth.between(fit.camera_T_target.pose)) for fit, truth in found]),
        _mean(turns),
        _mean([_surprise(*each) < ELLIPSOID for each in found]),
        round((len(found) - len(turns)) / count, 3),
        sum(turn > FLIP_RADIANS for turn in turns),
        false_poses,
    )


def calibrated(model: Model, views: Iterable[View], count: int) -> Model:
    """Scale the covariance so that its ellipsoid holds 95% of the errors. How far edges err together goes by shape."""
    found = _detections(model, views, count, "calibrating")[0] if count >= LEAST_POSES else []
    # No covariance describes a flip; the verdict counts those.
    kept = [(fit, truth) for fit, truth in found if fit.rivals or not _is_flipped(fit, truth)]
    if len(kept) < LEAST_POSES:
        return model
    scale = model.card.covariance_scale * np.quantile([_surprise(*each) for each in kept], 0.95) / ELLIPSOID
    scale = round(float(np.clip(scale, LEAST_SCALE, MOST_SCALE)), 2)
    return replace(model, card=msgspec.structs.replace(model.card, covariance_scale=scale))


def _is_flipped(fit: Fit, truth: Pose3) -> bool:
    return angle(truth.between(fit.camera_T_target.pose)) > FLIP_RADIANS


def evaluate(model: Model, maker: SceneMaker, views_per_band: int) -> Card:
    """Return the model's card, calibrated on some views and then measured on others."""
    limits = list(pairwise(model.shape.radius * np.array(BAND_EDGES)))
    views = (view for band in limits for view in islice(render_views(maker, *band), views_per_band))
    model = calibrated(model, views, len(limits) * views_per_band)
    bands = tuple(measure(model, render_views(maker, *band), views_per_band, *band) for band in limits)
    return msgspec.structs.replace(model.card, verdict=verdict(bands), accuracy_method=METHOD, accuracy=bands)


def verdict(bands: Sequence[RangeBand]) -> str:
    wrong = sum((band.flips or 0) + (band.false_poses or 0) for band in bands)
    views = sum(band.views for band in bands)
    reach = next((band.nearest_m for band in bands if band.detection_rate < FIT_RATE), bands[-1].farthest_m)
    if reach == bands[0].nearest_m:
        return f"Not fit to use: it finds the robot in {bands[0].detection_rate:.0%} of close views. Train for longer."
    if wrong > FIT_WRONG_SHARE * views:
        return f"Not fit to use: it gave {wrong} wrong poses in {views} views. Train for longer."
    if bands[0].views < FIT_VIEWS:
        return f"Unproven: {views} views are too few to judge by. Train for longer."
    alike = " It looks alike from several sides, so many sightings give a position only."
    is_alike = sum(band.position_only_rate or 0 for band in bands) > 0.2 * len(bands)
    return f"Fit to use out to {reach:.3g} m at this focal length, and farther with a longer one.{alike * is_alike}"


def _mean(values: Sequence[float] | Array) -> float | None:
    return round(float(np.mean(values)), 4) if len(values) else None
