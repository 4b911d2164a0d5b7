"""Labelled renders for the two networks, and their augmentation."""

from collections.abc import Iterator

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, to_colour, to_grey
from markerless_slam.core.geometry import Array, transform
from markerless_slam.core.raster import Raster
from markerless_slam.markerless.crop import CROP_PIXELS, area, bounding_box, clipped, view_of
from markerless_slam.recordings.images import decode_image
from markerless_slam.training.scenes import TARGET, SceneMaker

TILE_PIXELS = 160
POSE_RENDER_PIXELS = 152
POSE_STRIDE = 4
VIEWS_PER_SCENE = 4
LEAST_VISIBLE = 0.45
# Larger robots are found in a shrunken image, so the detector learns to pass over their parts.
SMALLEST_BOX, LARGEST_BOX = 12, 190

# A picture and its label: for the detector a box or none; for the pose network, per pixel, the
# position in the model's bounding box (0 to 255 on each axis) and whether the model is seen there.
Sample = tuple[Array, Array]


def visible_share(maker: SceneMaker, raster: Raster, camera_T_target: Pose3) -> float:
    unhidden = Raster(raster.camera).draw(maker.shape, camera_T_target).mask
    return float((unhidden & (raster.owner == TARGET)).sum() / max(unhidden.sum(), 1))


def detector_samples(maker: SceneMaker) -> Iterator[Sample]:
    rng, shape = maker.rng, maker.shape
    while True:
        with_target = rng.random() < 0.8
        setting = maker.setting(with_target)
        for _ in range(VIEWS_PER_SCENE):
            pixels = _log_uniform(rng, 18, 210) if rng.random() < 0.92 else rng.uniform(210, 600)
            distance = max(2 * shape.radius * _log_uniform(rng, 350, 1200) / pixels, 2 * shape.radius)
            camera = Camera.centred(TILE_PIXELS, TILE_PIXELS, pixels * distance / (2 * shape.radius))
            shift = rng.uniform(-1, 1, 2) * max(0.45 * TILE_PIXELS, 0.35 * pixels)
            camera = camera.window(int(shift[0]), int(shift[1]), TILE_PIXELS, TILE_PIXELS)
            world_T_camera = maker.viewpoint(setting, distance)
            camera_T_target = world_T_camera.between(setting.world_T_target)
            box = bounding_box(shape, camera, camera_T_target)
            size, inside = (box[2:] - box[:2]).max(), area(clipped(box, camera)) / area(box)
            image, raster = maker.photograph(setting, camera, world_T_camera, sharp=pixels < 110)
            if not with_target or size > 1.3 * LARGEST_BOX or inside < 0.25:
                yield image, np.zeros((0, 4))
            elif (
                SMALLEST_BOX < size < LARGEST_BOX
                and inside > 0.4
                and visible_share(maker, raster, camera_T_target) > LEAST_VISIBLE
            ):
                yield image, clipped(box, camera)[None]


def pose_samples(maker: SceneMaker) -> Iterator[Sample]:
    rng, shape = maker.rng, maker.shape
    wide = Camera.centred(1000, 1000, 500.0)
    while True:
        setting = maker.setting()
        for _ in range(VIEWS_PER_SCENE):
            world_T_wide = maker.viewpoint(setting, shape.radius * _log_uniform(rng, 1.8, 28))
            box = bounding_box(shape, wide, world_T_wide.between(setting.world_T_target))
            view = view_of(box, wide, POSE_RENDER_PIXELS)
            world_T_view = world_T_wide * view.real_T_view
            image, raster = maker.photograph(setting, view.camera, world_T_view, sharp=False)
            view_T_target = world_T_view.between(setting.world_T_target)
            if visible_share(maker, raster, view_T_target) > LEAST_VISIBLE:
                seen = raster.owner == TARGET
                fractions = (transform(view_T_target.inverse(), raster.points(seen)) - shape.bounds[0]) / shape.size
                label = np.zeros((*seen.shape, 4), np.uint8)
                label[seen] = np.column_stack([np.clip(fractions, 0, 1), np.ones(len(fractions))]) * 255 + 0.5
                yield image, label


def augment_detector(sample: Sample, rng: np.random.Generator) -> Sample:
    image, boxes = sample
    if rng.random() < 0.5:
        image, boxes = cv2.flip(image, 1), boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (TILE_PIXELS - 1, 0) * 2
    return _degrade(image, rng), boxes


def augment_pose(sample: Sample, rng: np.random.Generator) -> Sample:
    """Crop as a sloppy detector would, from as far away as a robot may be."""
    image, label = sample
    middle = (POSE_RENDER_PIXELS - 1) / 2
    warp: Array = cv2.getRotationMatrix2D((middle, middle), rng.normal(0, 3), np.exp(rng.normal(0, 0.08)))
    warp[:, 2] += rng.normal(0, 4, 2) - (POSE_RENDER_PIXELS - CROP_PIXELS) / 2
    image = cv2.warpAffine(image, warp, (CROP_PIXELS,) * 2, borderMode=cv2.BORDER_REPLICATE)
    cells = CROP_PIXELS // POSE_STRIDE
    warp[:, 2] -= (POSE_STRIDE - 1) / 2
    label = cv2.warpAffine(label, warp / POSE_STRIDE, (cells, cells), flags=cv2.INTER_NEAREST)

    pixels = min(int(_log_uniform(rng, 26, 220)), CROP_PIXELS)
    small = cv2.resize(image, (pixels, pixels), interpolation=cv2.INTER_AREA)
    image = cv2.resize(_degrade(small, rng), (CROP_PIXELS,) * 2)
    if rng.random() < 0.12:  # the edge of the image
        turns, cut = int(rng.integers(4)), int(rng.integers(2, 9))
        np.rot90(image, turns)[: cut * POSE_STRIDE] = 0
        np.rot90(label, turns)[:cut] = 0
    return image, label


def _degrade(image: Array, rng: np.random.Generator) -> Array:
    if rng.random() < 0.2:
        image = to_colour(to_grey(image))
    if rng.random() < 0.6:
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 0.9), sigmaY=rng.uniform(0.3, 0.9))
    veil = max(rng.normal(0, 0.08), 0.0)
    curve = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.15)) * (1 - veil) + veil
    gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 3))
    image = cv2.LUT(image, np.clip(255 * curve * gains, 0, 255).astype(np.uint8)[None])
    if rng.random() < 0.3:
        noise = rng.integers(0, rng.integers(2, 16), image.shape, np.uint8)
        image = cv2.add(image, noise)
    if rng.random() < 0.5:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
        image = decode_image(jpeg)
    return image


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
