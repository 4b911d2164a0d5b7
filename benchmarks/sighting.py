"""The figures of markerless sighting."""

import csv
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from common import DATA, ROOT, present, timed
from gtsam import Pose3
from scipy.spatial.distance import pdist

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import angle, from_matrix, from_xyz_rpy, length, transform
from markerless_slam.markerless.correspondences import PoseNetwork
from markerless_slam.markerless.crop import visible_box
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import CARD, Model
from markerless_slam.markerless.sweep import rough_depths
from markerless_slam.markerless.tracking import Tracker
from markerless_slam.recordings.bop import read_annotations
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.scenario import RoverPlan, Scenario, Waypoint
from markerless_slam.sim.world import World
from markerless_slam.training.evaluation import CAMERA, View, measure, render_views
from markerless_slam.training.scenes import SceneMaker

UNTUNED_SEED = 2000
LARGE = Camera.centred(1280, 960, 1000.0)
VIEWS = 80
TRAINED = ROOT / "out" / "bench"  # kept, since training takes hours
JACKAL = "robots/jackal/jackal_description/urdf/jackal.urdf"
PHOTO_FOLDERS = "backgrounds", "lmo/test", "apriltag", "kitti_raw", "euroc_mh01", "euroc_v101_sparse"


def _maker(cad: Path) -> SceneMaker:
    photos = list_images(DATA / "backgrounds", "**/*") if present("backgrounds") else []
    return SceneMaker(Cad(cad), np.random.default_rng(UNTUNED_SEED), photos)


def _report(label: str, model: Model, views: Iterable[View], nearest: float, farthest: float) -> None:
    print(f"simulated {label}:", measure(model, views, VIEWS, nearest, farthest), flush=True)


def accuracy(_: Path) -> None:
    for name, closest in ("rover", 1), ("lander", 2):
        model, maker = Model.load(name), _maker(BUILT_IN / f"{name}.urdf")
        for band in (closest, 4), (2, 7), (7, 12), (12, 17):
            _report(f"{name} on terrain", model, render_views(maker, *band, LARGE), *band)
        _report(f"{name} among distractors", model, render_views(maker, 2, 17, LARGE, on_terrain=False), 2, 17)
    estimator, maker = Estimator(Model.load("rover")), _maker(BUILT_IN / "rover.urdf")
    for metres in 35, 45, 55:
        found = 0
        for view in islice(render_views(maker, metres, metres, LARGE), VIEWS // 2):
            truth, fits = view.camera_T_target, estimator.find([view.eye])
            found += any(length(truth.between(fit.camera_T_target.pose)) < 0.03 * length(truth) for fit in fits)
        print(f"simulated rover at {metres} m: within 3% of its range in {found} of {VIEWS // 2} views", flush=True)


def regressor(_: Path) -> None:
    """Compare the two first guesses, on true boxes and before any refinement."""
    for name in "rover", "lander":
        model, errors = Model.load(name), []
        network, radius = PoseNetwork(model), model.shape.radius
        for view in islice(render_views(_maker(BUILT_IN / f"{name}.urdf"), 3 * radius, 12 * radius), VIEWS):
            truth = view.camera_T_target
            if guess := network.estimate(view.eye, visible_box(model.shape, CAMERA, truth)):
                errors.append([(length(truth.between(pose)), angle(truth.between(pose))) for pose in guess.starts])
        for label, (metres, radians) in zip(("weighted PnP", "regressor"), np.median(errors, 0), strict=True):
            print(f"simulated {name}, {label}: median errors {metres:.3f} m, {radians:.3f} rad")


def rates(_: Path) -> None:
    estimator, seconds = Estimator(Model.load("rover")), []
    for view in islice(render_views(_maker(BUILT_IN / "rover.urdf"), 2, 17), VIEWS + 1):
        began = time.perf_counter()
        estimator.find([view.eye])
        seconds.append(time.perf_counter() - began)
    print(f"640x480 from cold: {1 / np.mean(seconds[1:]):.1f} Hz")

    frames = _parade(rate := 28)
    for label, eyes_used in ("one eye", 1), ("both eyes", 2):
        tracker, seconds, counts = Tracker(estimator), [], []
        for index, (eyes, world_T_camera) in enumerate(frames):
            fresh = [Eye(eye.image, eye.camera, eye.eye_T_first) for eye in eyes[:eyes_used]]
            began = time.perf_counter()
            depths = rough_depths(*fresh) if eyes_used == 2 else None
            counts.append(len(tracker.track(index / rate, fresh, world_T_camera, depths=depths)))
            seconds.append(time.perf_counter() - began)
        delay = next((index / rate for index, count in enumerate(counts[rate:]) if count == 3), np.inf)
        print(
            f"1280x960, {label}: {1 / np.mean(seconds[1:rate]):.1f} Hz, with both rovers found in"
            f" {counts[1:rate].count(2)} of {rate - 1} frames; a third found after {delay:.2f} s"
        )


def _parade(rate: int) -> list[tuple[list[Eye], Pose3]]:
    """Return two seconds of stereo frames of rovers that drive past at 6 and 12 m. Halfway, one appears at 20 m."""
    starts = {"near": (10, -1.5), "middle": (16, 1.5), "far": (24, 7)}
    plans = {name: RoverPlan([Waypoint(x, y), Waypoint(x + 2, y + 5)]) for name, (x, y) in starts.items()}
    world, imager = World(Scenario(60, plans), UNTUNED_SEED), Imager(np.random.default_rng(0))
    near, middle = (world.rovers[name].drive.positions for name in ("near", "middle"))
    per_frame, far, frames = (len(near) - 1) / 60 / rate, world.rovers.pop("far"), []
    for frame in range(2 * rate):
        if frame == rate:
            world.rovers["far"] = far
        scene = world.scene(round((rate + frame) * per_frame))
        world_T_camera = look_at(np.array([4 + 0.5 * frame / rate, 0, near[0, 2] + 1.2]), middle[0])
        eyes = []
        for eye_T_first in Pose3(), from_xyz_rpy((-0.2, 0, 0)):
            radiance = scene.render(LARGE, world_T_camera * eye_T_first.inverse())[0]
            eyes.append(Eye(imager.develop(radiance, metered_gain(radiance)), LARGE, eye_T_first))
        frames.append((eyes, world_T_camera))
    return frames


def false_poses(_: Path) -> None:
    """None of these photos shows a shipped model's robot, and neither model learnt from any."""
    folders = [DATA / name for name in filter(present, PHOTO_FOLDERS)]
    paths = [path for folder in folders for path in list_images(folder, "**/*")]
    for name in ("rover", "lander") if paths else ():
        estimator, poses = Estimator(Model.load(name)), []
        for path in paths:
            height, width = (image := read_image(path)).shape[:2]
            poses += [path.name for _ in estimator.find([Eye(image, Camera.centred(width, height, 0.8 * width))])]
        print(f"{name}: {len(poses)} false poses in {len(paths)} real photos", *poses, flush=True)


def _trained(cad: Path, minutes: int, *options: object) -> Model:
    if not (TRAINED / cad.stem / CARD).exists():
        timed("train", cad, "--minutes", minutes, "--out", TRAINED / cad.stem, *options)
    card = (model := Model.load(TRAINED / cad.stem)).card
    print(f"{card.name} learnt for {card.minutes} minutes, from {card.detector_samples} + {card.pose_samples} samples")
    return model


def linemod(out: Path) -> None:
    """Every second view, from the first, served to tune the refinement, so the others are counted apart."""
    scene = DATA / "lmo/test/000002"
    for name in ("obj_000005", "obj_000008") if present("lmo") and present("backgrounds") else ():
        model = _trained(DATA / f"lmo/models/{name}.ply", 60, "--units", "mm", "--backgrounds", DATA / "backgrounds")
        seconds = timed("detect", scene, "--model", model.folder, "--out", out / name)
        poses: dict[int, list[Pose3]] = {}
        for row in csv.DictReader((out / name / "poses.csv").read_text().splitlines()):
            rotation, millimetres = (np.array(row[key].split(), float) for key in "Rt")
            pose = from_matrix(np.column_stack([rotation.reshape(3, 3), millimetres / 1000]))
            poses.setdefault(int(row["im_id"]), []).append(pose)
        points, diameter = model.shape.triangles[:, 0], pdist(model.shape.hull).max()
        right, false = [], 0
        for truth in read_annotations(scene, name):
            true_points, found = transform(truth.camera_T_object, points), poses.get(truth.photo.image_id, [])
            errors = [np.linalg.norm(transform(pose, points) - true_points, axis=1).mean() / diameter for pose in found]
            false += sum(error > 0.5 for error in errors)
            right += [bool(errors) and errors[0] < 0.1] * (truth.visible >= 0.7)
        print(
            f"ADD within 0.1 diameter: {sum(right)} of {len(right)}; untuned {sum(right[1::2])} of {len(right[1::2])}"
        )
        print(f"{false} poses more than half a diameter off; detect took {seconds:.1f} s", flush=True)


def jackal(_: Path) -> None:
    if present(JACKAL):
        model, maker = _trained(DATA / JACKAL, 30), _maker(DATA / JACKAL)
        for band in (2, 6), (6, 10):
            _report("jackal on terrain", model, render_views(maker, *band, LARGE), *band)
