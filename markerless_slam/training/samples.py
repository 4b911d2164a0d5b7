"""Labelled pictures for the two networks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster
from markerless_slam.markerless.crop import View, area, bounding_box, clipped, crop, view_of
from markerless_slam.markerless.eye import Eye
from markerless_slam.training.scenes import TARGET, TERRAIN_SHARE, SceneMaker, Shot

TILE_PIXELS = 160
POSE_RENDER_PIXELS = 152
VIEWS_PER_SCENE = 4
LEAST_VISIBLE = 0.45
# Larger robots are found in a shrunken image, so the detector learns to pass over their parts.
SMALLEST_BOX, LARGEST_BOX = 12, 190
HIDDEN, SEEN = 128, 255


@dataclass(frozen=True)
class Tile:
    """`boxes` has one row or none. `is_whole` says that the tile's border cuts off little of the robot."""

    shot: Shot
    boxes: Array
    is_whole: bool = False


@dataclass(frozen=True)
class Crop:
    """`label` has, per pixel, the place in the model's bounding box (0 to 255 on each axis), and 0, HIDDEN or SEEN.

    `camera_T_target` is None where the crop shows something else.
    """

    shot: Shot
    label: Array
    camera: Camera
    camera_T_target: Pose3 | None


def visible_share(shape: Mesh, raster: Raster, camera_T_target: Pose3) -> float:
    unhidden = Raster(raster.camera).draw(shape, camera_T_target).mask
    return float((unhidden & (raster.owner == TARGET)).sum() / max(unhidden.sum(), 1))


def labelled_tile(shot: Shot, box: Array, camera: Camera, visible: float) -> Tile | None:
    """Return None where it is unclear whether the detector should fire."""
    size, inside = (box[2:] - box[:2]).max(), area(clipped(box, camera)) / area(box)
    if size > 1.3 * LARGEST_BOX or inside < 0.15:
        return Tile(shot, np.zeros((0, 4)))
    is_clear = SMALLEST_BOX < size < LARGEST_BOX and inside > 0.3 and visible > LEAST_VISIBLE
    return Tile(shot, clipped(box, camera)[None], inside > 0.75) if is_clear else None


def labelled_crop(shot: Shot, shape: Mesh, camera: Camera, pose: Pose3, seen: Array, inside: Array) -> Crop | None:
    """`seen` marks the pixels where nothing hides the model, and `inside` those within the photo."""
    raster, label = Raster(camera).draw(shape, pose), np.zeros((*seen.shape, 4), np.uint8)
    whole = raster.mask
    if (whole & inside & seen).sum() <= LEAST_VISIBLE * (whole & inside).sum():
        return None
    fractions = (transform(pose.inverse(), raster.points(whole)) - shape.bounds[0]) / np.maximum(shape.size, 1e-6)
    state = np.where((seen & inside)[whole], SEEN, HIDDEN)
    label[whole] = np.column_stack([np.clip(fractions, 0, 1) * 255 + 0.5, state])
    clearness = None if shot.clearness is None else shot.clearness * inside
    return Crop(Shot(shot.image * inside[..., None], clearness), label, camera, pose)


def within_photo(photo: Camera, view: View) -> Array:
    """Return which pixels of the view lie within the photo."""
    coarse = photo.scaled(1 / 8)
    filled = Eye(np.full((coarse.height, coarse.width), 2, np.uint8), coarse)
    return crop(filled, view) > 1


def rendered_tiles(maker: SceneMaker, terrain_share: float = TERRAIN_SHARE) -> Iterator[Tile]:
    rng, shape = maker.rng, maker.shape
    while True:
        with_target = rng.random() < 0.8
        setting = maker.setting(with_target, terrain_share)
        for _ in range(VIEWS_PER_SCENE):
            pixels = log_uniform(rng, 18, 230) if rng.random() < 0.94 else rng.uniform(230, 600)
            distance = max(
                2 * shape.radius * log_uniform(rng, 150 if pixels > 50 else 300, 1200) / pixels, shape.radius
            )
            camera = Camera.centred(TILE_PIXELS, TILE_PIXELS, pixels * distance / (2 * shape.radius))
            shift = rng.uniform(-1, 1, 2) * 0.45 * max(TILE_PIXELS, pixels)
            camera = camera.window(int(shift[0]), int(shift[1]), TILE_PIXELS, TILE_PIXELS)
            world_T_camera = maker.viewpoint(setting, distance)
            pose = world_T_camera.between(setting.world_T_target)
            shot, raster = maker.photograph(setting, camera, world_T_camera, sharp=setting.on_terrain and pixels < 80)
            if not with_target:
                yield Tile(shot, np.zeros((0, 4)))
            elif tile := labelled_tile(
                shot, bounding_box(shape, camera, pose), camera, visible_share(shape, raster, pose)
            ):
                yield tile


def rendered_crops(maker: SceneMaker, terrain_share: float = TERRAIN_SHARE) -> Iterator[Crop]:
    rng, shape = maker.rng, maker.shape
    while True:
        with_target = rng.random() < 0.92
        setting = maker.setting(with_target, terrain_share)
        for _ in range(VIEWS_PER_SCENE):
            is_cut = rng.random() < 0.2
            photo = Camera.centred(640, 480, rng.uniform(380, 700) if is_cut else 200.0)
            radii = log_uniform(rng, 0.8, 4) if is_cut else log_uniform(rng, 2, 28)
            aside = Pose3(Rot3.Expmap(is_cut * rng.uniform(-1, 1, 3) * (0.35, 0.55, 0)), np.zeros(3))
            world_T_photo = maker.viewpoint(setting, radii * shape.radius) * aside
            whole = bounding_box(shape, photo, world_T_photo.between(setting.world_T_target))
            if area(box := clipped(whole, photo)) < min(0.3 * area(whole), 0.4 * photo.width * photo.height):
                continue
            view = view_of(box, photo, POSE_RENDER_PIXELS)
            world_T_view = world_T_photo * view.real_T_view
            shot, raster = maker.photograph(setting, view.camera, world_T_view, sharp=False)
            pose, seen = world_T_view.between(setting.world_T_target), raster.owner == TARGET
            if not with_target:
                yield Crop(shot, np.zeros((*seen.shape, 4), np.uint8), view.camera, None)
            elif sample := labelled_crop(shot, shape, view.camera, pose, seen, within_photo(photo, view)):
                yield sample


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
