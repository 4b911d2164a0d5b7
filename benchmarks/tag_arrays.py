"""Tags in simulation: how true their ranges are, and how well a walk measures an array."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import look_at
from markerless_slam.core.geometry import Array, angle, from_xyz_rpy, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.model import Model
from markerless_slam.preparation.tag_survey import survey_tags
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.scenario import Scenario
from markerless_slam.sim.world import World
from markerless_slam.tags.detector import TagDetector
from markerless_slam.tags.pattern import refined_corners
from markerless_slam.tags.tags import fit_array

SEEDS = 101, 102, 103
VIEWS = 24
WALK_STEPS, WALK_METRES, BASELINE = 72, 1.8, 0.2


class _Photographer:
    def __init__(self, seed: int) -> None:
        self.world = World(Scenario.load("demo"), seed)
        self._scene, self._imager = self.world.scene(0), Imager(np.random.default_rng(seed))

    def image(self, world_T_camera: Pose3) -> Array:
        radiance = self._scene.render(self.world.nominal_camera, world_T_camera)[0]
        return self._imager.develop(radiance, metered_gain(radiance))[..., 1].copy()


def _around(world_T_body: Pose3, metres: float, bearing: float, height: float, aim: float) -> Pose3:
    place = np.array([metres * np.cos(bearing), metres * np.sin(bearing), height])
    return look_at(world_T_body.transformFrom(place), world_T_body.transformFrom(np.array([0, 0, aim])))


def tag_ranges(_: Path) -> None:
    detector, errors, seconds = TagDetector(), {"outline": [], "pattern": []}, []
    for seed in SEEDS:
        photographer, rng = _Photographer(seed), np.random.default_rng(seed)
        world, mounts = photographer.world, photographer.world.team.types["lander"].tags
        for _view in range(VIEWS):
            camera = _around(world.world_T_lander, rng.uniform(2.5, 7.5), rng.uniform(0, 2 * np.pi), 1.0, 1.0)
            grey = photographer.image(camera)
            for tag in (tag for tag in detector.detect(grey) if tag.tag_id < len(mounts)):
                mount, began = mounts[tag.tag_id], time.process_time()
                corners = {"outline": tag.corners - 0.5, "pattern": refined_corners(grey, tag.corners - 0.5, 8, 10)}
                seconds.append(time.process_time() - began)
                true = length(camera.between(world.world_T_lander) * mount.body_T_tag)
                alone = type(mount)(mount.size, (0, 0, 0), (0, 0, 0))
                for method, pixels in corners.items():
                    if fit := fit_array(world.nominal_camera, [(alone, pixels)]):
                        errors[method].append(100 * (length(fit[0].pose) / true - 1))
    for method, found in errors.items():
        print(f"corners by {method}: {len(found)} ranges, {np.mean(found):+.2f}% long, sigma {np.std(found):.2f}%")
    print(f"the pattern's fit takes {1000 * np.median(seconds):.1f} ms a tag")


def _walk(photographer: _Photographer, world_T_body: Pose3) -> Iterator[StereoFrame]:
    for step in range(WALK_STEPS):
        left = _around(world_T_body, WALK_METRES, 2 * np.pi * step / WALK_STEPS, 1.1, 0.5)
        images = [photographer.image(pose) for pose in (left, left * from_xyz_rpy((BASELINE, 0, 0)))]
        yield StereoFrame(
            step / 5, photographer.world.nominal_camera, BASELINE, Pose3(), *(each.copy for each in images)
        )


def tag_survey(_: Path) -> None:
    for seed in SEEDS[:2]:
        photographer = _Photographer(seed)
        world = photographer.world
        frames = list(_walk(photographer, world.rovers["scout"].drive.world_T_body(0)))
        ids, mounts = list(world.team.members["scout"].tag_ids), world.team.types["rover"].tags
        for name, anchor in ("first tag", mounts[0].body_T_tag), ("model", Estimator(Model.load("rover"))):
            found = survey_tags(frames, TagDetector(), ids, anchor).mounts.values()
            misses = [true.body_T_tag.between(each.body_T_tag) for true, each in zip(mounts, found, strict=True)]
            size = max(abs(each.size - true.size) for true, each in zip(mounts, found, strict=True))
            print(
                f"seed {seed}, from the {name}: at worst {1000 * max(map(length, misses)):.1f} mm, "
                f"{np.degrees(max(map(angle, misses))):.2f} degrees, and {1000 * size:.1f} mm in size",
                flush=True,
            )
