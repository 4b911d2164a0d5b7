import csv
import time
from argparse import Namespace

import cv2

from markerless_slam.core.output import choose_output
from markerless_slam.core.overlay import outlined
from markerless_slam.core.progress import progress
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.recordings.bop import object_id
from markerless_slam.recordings.photos import list_photos


def run(arguments: Namespace) -> None:
    photos, model = list_photos(arguments.images, arguments.camera), Model.load(arguments.model)
    folder, estimator = choose_output(arguments.out, "detect", arguments.force), Estimator(model)
    number, rows = object_id(model.card.name) or 1, []
    for photo in progress(photos, desc="detecting", unit="photo"):
        image, camera = photo.load()
        began = time.perf_counter()
        fits = estimator.find([Eye(image, camera)])
        seconds = f"{time.perf_counter() - began:.4f}"
        for fit in fits:
            for rank, hypothesis in enumerate(fit.hypotheses):
                rotation = " ".join(f"{value:.8f}" for value in hypothesis.pose.rotation().matrix().ravel())
                millimetres = " ".join(f"{1000 * value:.3f}" for value in hypothesis.pose.translation())
                score = f"{fit.score / len(fit.hypotheses) * 0.99**rank:.4f}"
                rows.append([photo.scene_id, photo.image_id, number, score, rotation, millimetres, seconds])
        (folder / "overlays").mkdir(parents=True, exist_ok=True)
        overlay = outlined(image, camera, [(model.shape, fit.camera_T_target.pose) for fit in fits])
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
