"""The paper's Fig. 6: a parked rover watches another drive about, and places it with and without its tags."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from common import ROOT
from gtsam import Pose3
from matplotlib.figure import Figure

from markerless_slam.core.camera import Camera, to_grey
from markerless_slam.core.geometry import Array, angle, length
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.overlay import outlined
from markerless_slam.markerless.crop import bounding_box
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.scenario import RoverPlan, Scenario, Waypoint
from markerless_slam.sim.world import World
from markerless_slam.tags.detector import TagDetector
from markerless_slam.tags.tags import fit_array

SEEDS = 101, 102, 103
VIEWS_PER_SEED = 24
BAND_EDGES = 1.5, 3, 6, 12, 24
PARKED_X, PARKED_Y = -12.0, 10.0
EXAMPLES, OVERLAY_PIXELS = 6, 160
PICTURE = ROOT / "docs" / "sighting.jpg"
STYLES = {"markerless": {"color": "#0072b2", "marker": "o"}, "tags": {"color": "#d55e00", "marker": "x"}}


@dataclass(frozen=True)
class Look:
    """`errors` has, for each method that gave a pose, metres and radians; the latter are NaN for a position alone."""

    metres: float
    errors: dict[str, tuple[float, float]]
    overlay: Array | None


def _scenario() -> Scenario:
    """The target zigzags away and back, so that it shows every side at every distance."""
    away = np.geomspace(0.7 * BAND_EDGES[0], 1.1 * BAND_EDGES[-1], 8)
    places = np.array([*away[::-1], *away]) * np.exp(0.3j * (-1) ** np.arange(2 * len(away))) + 0.5
    route = [Waypoint(PARKED_X + place.real, PARKED_Y + place.imag) for place in places]
    parked = [Waypoint(PARKED_X, PARKED_Y, wait=3600, watch="target"), Waypoint(PARKED_X + 5, PARKED_Y)]
    return Scenario(180, {"observer": RoverPlan(parked), "target": RoverPlan(route)}, 1280, 960, speed=1.0)


def _looks(seed: int, estimator: Estimator) -> Iterator[Look]:
    world, rng, detector = World(_scenario(), seed), np.random.default_rng(seed), TagDetector()
    observer, target, camera = world.rovers["observer"], world.rovers["target"], world.nominal_camera
    mounts = dict(zip(world.team.members["target"].tag_ids, world.team.types["rover"].tags, strict=True))
    apart, imager = np.linalg.norm(target.drive.positions - observer.drive.positions, axis=1), Imager(rng)
    for nearest, farthest in pairwise(np.geomspace(BAND_EDGES[0], BAND_EDGES[-1], VIEWS_PER_SEED + 1)):
        index = rng.choice(np.flatnonzero((nearest <= apart) & (apart < farthest)))
        world_T_camera = world.world_T_camera("observer", "left", index)
        radiance = world.scene(index).render(observer.camera, world_T_camera)[0]
        image = imager.develop(radiance, metered_gain(radiance))
        truth, errors, overlay = world_T_camera.between(target.drive.world_T_body(index)), {}, None
        if fits := estimator.find([Eye(image, camera)]):
            errors["markerless"] = _errors(truth, pose := fits[0].camera_T_target.pose, not fits[0].rivals)
            overlay = _close_up(image, camera, estimator.shape, pose)
        tags = [(mounts[tag_id], corners) for tag_id, corners in detector.corners(to_grey(image)) if tag_id in mounts]
        if tags and (fit := fit_array(camera, tags)):
            errors["tags"] = _errors(truth, fit[0].pose, fit[1])
        yield Look(apart[index], errors, overlay)


def _errors(truth: Pose3, pose: Pose3, is_oriented: bool) -> tuple[float, float]:
    return length(truth.between(pose)), angle(truth.between(pose)) if is_oriented else np.nan


def _close_up(image: Array, camera: Camera, shape: Mesh, pose: Pose3) -> Array:
    box = bounding_box(shape, camera, pose)
    size = min(int(1.4 * max(box[2:] - box[:2])), camera.height)
    left, top = np.clip((box[:2] + box[2:] - size) / 2, 0, (camera.width - size, camera.height - size)).astype(int)
    part, window = image[top : top + size, left : left + size], camera.window(left, top, size, size)
    return outlined(
        cv2.resize(part, (OVERLAY_PIXELS,) * 2, interpolation=cv2.INTER_AREA),
        window.scaled(OVERLAY_PIXELS / size),
        [(shape, pose)],
    )


def _rows(looks: list[Look], method: str) -> Array:
    """Return the true distance and the two errors of each pose by this method."""
    return np.reshape([(look.metres, *look.errors[method]) for look in looks if method in look.errors], (-1, 3))


def _draw(looks: list[Look]) -> None:
    figure = Figure((9, 4.8), layout="constrained")
    above, below = figure.subfigures(2, height_ratios=(2, 1.1))
    titles = "translation error, m", "rotation error, rad"
    for column, (axes, title) in enumerate(zip(above.subplots(1, 2), titles, strict=True), 1):
        for method, style in STYLES.items():
            rows = _rows(looks, method)
            axes.scatter(rows[:, 0], rows[:, column], 14, label=method, **style)
        axes.set(xscale="log", yscale="log", xlabel="true distance, m (simulated)", ylabel=title)
        axes.set_xticks(BAND_EDGES, map(str, BAND_EDGES))
        axes.set_xticks([], minor=True)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    found = sorted((look for look in looks if look.overlay is not None), key=lambda look: look.metres)
    for axes, index in zip(
        below.subplots(1, EXAMPLES), np.linspace(0, len(found) - 1, EXAMPLES, dtype=int), strict=True
    ):
        axes.imshow(found[index].overlay[..., ::-1])
        axes.set_title(f"{found[index].metres:.1f} m", size=10)
        axes.set_axis_off()
    figure.savefig(PICTURE, dpi=110, pil_kwargs={"quality": 85, "subsampling": 0})


def fig6(_: Path) -> None:
    estimator = Estimator(Model.load("rover"))
    looks = [look for seed in SEEDS for look in _looks(seed, estimator)]
    for nearest, farthest in pairwise(BAND_EDGES):
        band = [look for look in looks if nearest <= look.metres < farthest]
        for method in STYLES:
            rows = _rows(band, method)
            said = f"simulated, {nearest} to {farthest} m, {method}: {len(rows)} of {len(band)} views"
            if len(rows):
                said += f", off by {np.median(rows[:, 1]):.4f} m (median) and {rows[:, 1].max():.3f} m at worst"
            if len(turns := rows[np.isfinite(rows[:, 2]), 2]):
                said += f"; {len(turns)} with a rotation, off by {np.median(turns):.4f} rad"
            print(said)
    print(*(f"{method} reach {_rows(looks, method)[:, 0].max():.1f} m" for method in STYLES), sep="; ")
    _draw(looks)
