"""What cameras, detectors and things in the way do to a picture. Each function returns an image and its labels."""

import cv2
import numpy as np

from markerless_slam.core.camera import Camera, to_colour, to_grey
from markerless_slam.core.geometry import Array, from_xyz_rpy
from markerless_slam.markerless.crop import CROP_PIXELS
from markerless_slam.markerless.regression import encode_pose
from markerless_slam.recordings.images import decode_image
from markerless_slam.training.backdrops import Backdrops
from markerless_slam.training.samples import HIDDEN, POSE_RENDER_PIXELS, SEEN, TILE_PIXELS, Crop, Tile, log_uniform

POSE_STRIDE = 4


def augment_tile(tile: Tile, backdrops: Backdrops, rng: np.random.Generator) -> tuple[Array, Array]:
    """The label is the box, or zeros."""
    image, box = tile.shot.over(backdrops), np.zeros(4, np.float32)
    if len(tile.boxes):
        box[:] = tile.boxes[0]
        if rng.random() < 0.25:
            image = _occluded(image, box, backdrops, rng)[0]
    image = _degraded(image, rng)
    if len(tile.boxes) and tile.is_whole and min(box[2:] - box[:2]) > 50 and rng.random() < 0.3:
        image, box = _overflowing(image, box, rng)
    if rng.random() < 0.5:
        image, box = cv2.flip(image, 1), box[[2, 1, 0, 3]] * (-1, 1, -1, 1) + (TILE_PIXELS - 1, 0) * 2
    return image, box.astype(np.float32)


def augment_crop(
    sample: Crop, backdrops: Backdrops, rng: np.random.Generator, pivot: Array, radius: float
) -> tuple[Array, Array, Array]:
    """Crop as a sloppy detector would, from as far away as a robot may be. The labels are the cells and the pose."""
    middle, roll, zoom = (POSE_RENDER_PIXELS - 1) / 2, rng.normal(0, 0.06), np.exp(rng.normal(0, 0.09))
    warp: Array = cv2.getRotationMatrix2D((middle, middle), -np.degrees(roll), zoom)
    warp[:, 2] += rng.normal(0, 5, 2) - (POSE_RENDER_PIXELS - CROP_PIXELS) / 2
    image = cv2.warpAffine(sample.shot.over(backdrops), warp, (CROP_PIXELS,) * 2, borderMode=cv2.BORDER_REPLICATE)
    pose = np.zeros(9)
    if sample.camera_T_target is not None:
        focal = zoom * sample.camera.fx
        camera = Camera(CROP_PIXELS, CROP_PIXELS, focal, focal, *(warp @ (middle, middle, 1)))
        pose = encode_pose(from_xyz_rpy((0, 0, 0), (0, 0, roll)) * sample.camera_T_target, camera, pivot, radius)
    cells = CROP_PIXELS // POSE_STRIDE
    warp[:, 2] -= (POSE_STRIDE - 1) / 2
    label = cv2.warpAffine(sample.label, warp / POSE_STRIDE, (cells, cells), flags=cv2.INTER_NEAREST)

    covered = np.zeros(image.shape[:2], bool)
    if rng.random() < 0.35:
        image, covered = _occluded(image, np.array([15, 15, CROP_PIXELS - 15, CROP_PIXELS - 15]), backdrops, rng)
    pixels = min(int(log_uniform(rng, 30, 400)), CROP_PIXELS)
    small = cv2.resize(image, (pixels, pixels), interpolation=cv2.INTER_AREA)
    image = cv2.resize(_degraded(small, rng), (CROP_PIXELS,) * 2)
    if rng.random() < 0.08:  # the edge of the image
        turns, cut = int(rng.integers(4)), int(rng.integers(8, 40))
        np.rot90(image, turns)[:cut], np.rot90(covered, turns)[:cut] = 0, True
    label[..., 3][covered[2::POSE_STRIDE, 2::POSE_STRIDE] & (label[..., 3] == SEEN)] = HIDDEN
    return image, label, pose.astype(np.float32)


def _overflowing(image: Array, box: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a part of the tile on black, as the smallest copy of a photo shows a robot that is too near to fit."""
    window = box + np.tile(box[2:] - box[:2], 2) * rng.uniform(-0.2, 0.3, 4) * (1, 1, -1, -1)
    left, top, right, bottom = np.clip(window + 0.5, 0, TILE_PIXELS).astype(int)
    part = np.zeros_like(image)
    part[top:bottom, left:right] = image[top:bottom, left:right]
    return part, np.clip(box, np.array([left, top] * 2) - 0.5, np.array([right, bottom] * 2) - 0.5)


def _occluded(image: Array, box: Array, backdrops: Backdrops, rng: np.random.Generator) -> tuple[Array, Array]:
    mask, size = np.zeros(image.shape[:2], np.uint8), box[2:] - box[:2]
    for _ in range(rng.integers(1, 3)):
        centre = box[:2] + size * (rng.uniform(-0.1, 1.1), rng.uniform(0.1, 1.1))
        outline = centre.tolist(), (size * rng.uniform(0.1, 0.7, 2)).tolist(), rng.uniform(0, 180)
        if rng.random() < 0.5:
            cv2.ellipse(mask, outline, 255, -1)
        else:
            cv2.fillPoly(mask, [cv2.boxPoints(outline).astype(np.int32)], 255)
    share = cv2.GaussianBlur(mask, (3, 3), 0.7) / np.float32(255)
    return cv2.blendLinear(backdrops.pick(*image.shape[1::-1]), image, share, 1 - share), mask > 0


def _degraded(image: Array, rng: np.random.Generator) -> Array:
    mixing = np.diag(rng.normal(1, 0.04, 3)) + rng.normal(0, 0.015, (3, 3))
    saturation = 0.0 if (is_grey := rng.random() < 0.15) else np.exp(rng.normal(0, 0.25))
    image = to_colour(to_grey(image)) if is_grey else cv2.transform(image, saturation * mixing + (1 - saturation) / 3)
    if rng.random() < 0.5:  # uneven light
        gains = cv2.resize(rng.integers(85, 171, (4, 4), np.uint8), image.shape[1::-1])
        image = cv2.multiply(image, to_colour(gains), scale=1 / 128)
    if rng.random() < 0.7:
        blurred = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 1.1))
        sharpening = rng.uniform(0, 1.5) if rng.random() < 0.3 else -1.0
        image = cv2.addWeighted(image, 1 + sharpening, blurred, -sharpening, 0)
    veil = max(rng.normal(0, 0.06), -0.06)
    curve = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2)) * (1 - veil) + veil
    image = cv2.LUT(image, np.clip(255 * curve * np.exp(rng.normal(0, 0.15)), 0, 255).astype(np.uint8))
    if rng.random() < 0.4:
        noise = rng.integers(0, rng.integers(2, 20), image.shape[:2] if is_grey else image.shape, np.uint8)
        image = cv2.add(image, to_colour(noise))
    if rng.random() < 0.5:
        image = decode_image(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1])
    return image
