import csv
import time
from argparse import Namespace

import cv2

from markerless_slam.core.output import choose_output
from markerless_slam.core.overlay import outlined
from markerless_slam.core.progress import progress
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.model import Model
from markerless_slam.recordings.photos import list_photos


def run(arguments: Namespace) -> None:
    photos, model = list_photos(arguments.images, arguments.camera), Model.load(arguments.model)
    folder, estimator = choose_output(arguments.out, "detect", arguments.force), Estimator(model)
    # BOP names its meshes obj_000005.ply, and wants that number back.
    number = model.card.name.removeprefix("obj_")
    object_id, rows = int(number) if number.isdecimal() else 1, []
    for photo in progress(photos, desc="detecting", unit="photo"):
        image, camera = photo.load()
        began = time.perf_counter()
        fits = estimator.find(image, camera)
        seconds = time.perf_counter() - began
        poses = [fit.camera_T_target.pose for fit in fits]
        for fit, pose in zip(fits, poses, strict=True):
            rotation = " ".join(f"{value:.8f}" for value in pose.rotation().matrix().ravel())
            millimetres = " ".join(f"{1000 * value:.3f}" for value in pose.translation())
            rows.append(
                [
                    photo.scene_id,
                    photo.image_id,
                    object_id,
                    f"{fit.support:.4f}",
                    rotation,
                    millimetres,
                    f"{seconds:.4f}",
                ]
            )
        (folder / "overlays").mkdir(parents=True, exist_ok=True)
        overlay = outlined(image, camera, [(model.shape, pose) for pose in poses])
        (folder / "overlays" / f"{photo.image_id:06d}.jpg").write_bytes(cv2.imencode(".jpg", overlay)[1].tobytes())
    ids = {photo.image_id for photo in photos}
    for earlier in (folder / "overlays").glob("[0-9]" * 6 + ".jpg"):
        if int(earlier.stem) not in ids:
            earlier.unlink()
    with (folder / "poses.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [["scene_id", "im_id", "obj_id", "score", "R", "t", "time"], *rows]
        )
    print(f"{len(rows)} poses in {len(photos)} photos: {folder / 'poses.csv'}")
