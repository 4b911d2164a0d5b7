"""Samples cut from another renderer's pictures, such as BlenderProc's."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, to_colour
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array
from markerless_slam.markerless.crop import area, bounding_box, clipped, crop, view_of, visible_box
from markerless_slam.markerless.eye import Eye
from markerless_slam.recordings.bop import Annotation
from markerless_slam.recordings.images import read_sized
from markerless_slam.sim.cad import Cad
from markerless_slam.training import samples
from markerless_slam.training.samples import POSE_RENDER_PIXELS, TILE_PIXELS, Crop, Tile
from markerless_slam.training.scenes import Shot

MOST_MISSES = 500


def tiles(cad: Cad, renders: Sequence[Annotation], rng: np.random.Generator) -> Iterator[Tile]:
    for render, image, camera, pose in _drawn(cad, renders, rng):
        box = bounding_box(cad.rigid, camera, pose)
        scale = min(samples.log_uniform(rng, 20, samples.LARGEST_BOX) / (box[2:] - box[:2]).max(), 1.5)
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        corner = scale * (box[:2] + box[2:]) / 2 - rng.uniform(0, TILE_PIXELS, 2)
        left, top = np.maximum(np.minimum(corner, np.array(image.shape[1::-1]) - TILE_PIXELS), 0).astype(int).tolist()
        part = image[top : top + TILE_PIXELS, left : left + TILE_PIXELS]
        part = np.pad(part, [(0, TILE_PIXELS - part.shape[0]), (0, TILE_PIXELS - part.shape[1]), (0, 0)])
        window = camera.scaled(scale).window(left, top, TILE_PIXELS, TILE_PIXELS)
        if tile := samples.labelled_tile(Shot(part), bounding_box(cad.rigid, window, pose), window, render.visible):
            yield tile


def crops(cad: Cad, renders: Sequence[Annotation], rng: np.random.Generator) -> Iterator[Crop]:
    for render, image, camera, pose in _drawn(cad, renders, rng):
        box = visible_box(cad.rigid, camera, pose)
        view = view_of(box, camera, POSE_RENDER_PIXELS)
        inside = samples.within_photo(camera, view)
        seen = crop(Eye(read_sized(render.mask, camera), camera), view) > 127 if render.mask else inside
        shot, pose = Shot(crop(Eye(image, camera), view)), view.real_T_view.between(pose)
        if sample := samples.labelled_crop(shot, cad.rigid, view.camera, pose, seen, inside):
            yield sample


def _drawn(
    cad: Cad, renders: Sequence[Annotation], rng: np.random.Generator
) -> Iterator[tuple[Annotation, Array, Camera, Pose3]]:
    misses = 0
    while misses < MOST_MISSES:
        render = renders[int(rng.integers(len(renders)))]
        image, camera = render.photo.load()
        pose = render.camera_T_object * cad.body_T_file.inverse()
        box = bounding_box(cad.rigid, camera, pose)
        if render.visible > samples.LEAST_VISIBLE and area(clipped(box, camera)) > max(0.3 * area(box), 64):
            misses = 0
            yield render, to_colour(image), camera, pose
        else:
            misses += 1
    raise InputError(f"{renders[0].photo.path.parents[1]}: its poses put {cad.path.name} in view of hardly any picture")
