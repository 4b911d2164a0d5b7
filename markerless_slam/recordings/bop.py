"""The true poses in data sets of BOP's format."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import from_matrix
from markerless_slam.recordings.photos import Photo, list_photos


@dataclass(frozen=True)
class Annotation:
    """`visible` is the share of the object that shows, and `mask` a picture of where."""

    photo: Photo
    object_id: int
    camera_T_object: Pose3
    visible: float
    mask: Path | None


def object_id(name: str) -> int | None:
    """BOP names its meshes obj_000005.ply, and refers to them by that number."""
    number = name.removeprefix("obj_")
    return int(number) if number.isdecimal() else None


def read_annotations(folder: Path, mesh_name: str) -> list[Annotation]:
    """Return one object's annotations in all scenes under `folder`."""
    found = [each for truth in sorted(folder.glob("**/scene_gt.json")) for each in _read_scene(truth)]
    if not found:
        raise InputError(f"{folder}: holds no BOP scene with poses in a scene_gt.json")
    present, wanted = {each.object_id for each in found}, object_id(mesh_name)
    if wanted not in present and (wanted is not None or len(present) > 1):
        raise InputError(
            f"{folder}: holds the objects {sorted(present)}; name the mesh as in obj_{min(present):06d}.ply"
        )
    return [each for each in found if wanted in (each.object_id, None)]


def _read_scene(truth: Path) -> list[Annotation]:
    photos, details, annotations = list_photos(truth.parent, None), truth.with_name("scene_gt_info.json"), []
    with reading(details):
        shares = json.loads(details.read_bytes()) if details.exists() else None
    with reading(truth):
        poses = json.loads(truth.read_bytes())
        for photo in photos:
            for index, entry in enumerate(poses.get(str(photo.image_id), [])):
                matrix = np.column_stack([np.reshape(entry["cam_R_m2c"], (3, 3)), np.ravel(entry["cam_t_m2c"]) / 1000])
                visible = shares[str(photo.image_id)][index]["visib_fract"] if shares else 1.0
                mask = truth.parent / "mask_visib" / f"{photo.image_id:06d}_{index:06d}.png"
                annotations.append(
                    Annotation(photo, entry["obj_id"], from_matrix(matrix), visible, mask if mask.exists() else None)
                )
    return annotations
