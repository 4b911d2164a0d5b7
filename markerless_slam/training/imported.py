"""Samples cut from another renderer's pictures, such as BlenderProc's."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, to_colour
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.markerless.crop import area, bounding_box, clipped, crop, view_of, visible_box
from markerless_slam.markerless.eye import Eye
from markerless_slam.recordings.bop import Annotation
from markerless_slam.recordings.images import checked_size, read_image
from markerless_slam.sim.cad import Cad
from markerless_slam.training import samples
from markerless_slam.training.samples import POSE_RENDER_PIXELS, TILE_PIXELS, Crop, Tile
from markerless_slam.training.scenes import Shot

MOST_MISSES = 500

Sample = TypeVar("Sample", Tile, Crop)


def tiles(cad: Cad, renders: Sequence[Annotation], rng: np.random.Generator) -> Iterator[Tile]:
    return _drawn(_tile, cad, renders, rng)


def crops(cad: Cad, renders: Sequence[Annotation], rng: np.random.Generator) -> Iterator[Crop]:
    return _drawn(_crop, cad, renders, rng)


def check(cad: Cad, renders: Sequence[Annotation]) -> None:
    """Refuse renders that give either network nothing to learn from, before the first has taken its time."""
    rng = np.random.default_rng(0)
    next(tiles(cad, renders, rng))
    next(crops(cad, renders, rng))


def _drawn(
    cut: Callable[[Mesh, Annotation, Eye, Pose3, np.random.Generator], Sample | None],
    cad: Cad,
    renders: Sequence[Annotation],
    rng: np.random.Generator,
) -> Iterator[Sample]:
    misses = in_view = 0
    while misses < MOST_MISSES:
        render = renders[int(rng.integers(len(renders)))]
        image, camera = render.photo.load()
        pose = render.camera_T_object * cad.body_T_file.inverse()
        box, misses = bounding_box(cad.rigid, camera, pose), misses + 1
        if render.visible > samples.LEAST_VISIBLE and area(clipped(box, camera)) > max(0.3 * area(box), 64):
            in_view += 1
            if sample := cut(cad.rigid, render, Eye(to_colour(image), camera), pose, rng):
                misses = in_view = 0
                yield sample
    cause = "the masks in mask_visib show" if in_view and cut is _crop else "its poses show"
    raise InputError(f"{renders[0].photo.path.parents[1]}: {cause} {cad.path.name} in hardly any picture")


def _tile(shape: Mesh, render: Annotation, eye: Eye, pose: Pose3, rng: np.random.Generator) -> Tile | None:
    box = bounding_box(shape, eye.camera, pose)
    scale = min(samples.log_uniform(rng, 20, samples.LARGEST_BOX) / (box[2:] - box[:2]).max(), 1.5)
    image = cv2.resize(eye.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    corner = scale * (box[:2] + box[2:]) / 2 - rng.uniform(0, TILE_PIXELS, 2)
    left, top = np.maximum(np.minimum(corner, np.array(image.shape[1::-1]) - TILE_PIXELS), 0).astype(int).tolist()
    part = image[top : top + TILE_PIXELS, left : left + TILE_PIXELS]
    part = np.pad(part, [(0, TILE_PIXELS - part.shape[0]), (0, TILE_PIXELS - part.shape[1]), (0, 0)])
    window = eye.camera.scaled(scale).window(left, top, TILE_PIXELS, TILE_PIXELS)
    return samples.labelled_tile(Shot(part), bounding_box(shape, window, pose), window, render.visible)


def _crop(shape: Mesh, render: Annotation, eye: Eye, pose: Pose3, _: np.random.Generator) -> Crop | None:
    view = view_of(visible_box(shape, eye.camera, pose), eye.camera, POSE_RENDER_PIXELS)
    inside = samples.within_photo(eye.camera, view)
    seen = crop(Eye(_mask(render.mask, eye.camera), eye.camera), view) > 127 if render.mask else inside
    return samples.labelled_crop(
        Shot(crop(eye, view)), shape, view.camera, view.real_T_view.between(pose), seen, inside
    )


def _mask(path: Path, camera: Camera) -> Array:
    """Return 0 or 255 for each pixel, whatever the file's depth, channels and value for the object."""
    with reading(path):
        levels = np.atleast_3d(checked_size(read_image(path, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH), camera)).max(2)
    return np.where(levels > levels.max() / 2, 255, 0).astype(np.uint8)
