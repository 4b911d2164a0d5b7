"""Sample renders, by which a user checks the model's colours and body frame before the training takes its time."""

from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import transform
from markerless_slam.training.evaluation import render_views
from markerless_slam.training.scenes import SceneMaker

CAMERA = Camera.centred(256, 192, 230.0)
COLUMNS = 4
AXIS_COLOURS = (0, 0, 255), (0, 220, 0), (255, 60, 0)


def save_preview(maker: SceneMaker, folder: Path) -> Path:
    radius, pictures = maker.shape.radius, []
    for on_terrain in True, True, False:
        for view in islice(render_views(maker, 2.5 * radius, 4 * radius, CAMERA, on_terrain), COLUMNS):
            ends = transform(view.camera_T_target, radius * np.eye(4, 3))
            *tips, origin = np.clip(CAMERA.project(ends), -1e4, 1e4).round().astype(int).tolist()
            for tip, colour in zip(tips, AXIS_COLOURS, strict=True):
                cv2.arrowedLine(view.eye.image, origin, tip, colour, 2, cv2.LINE_AA)
            pictures.append(view.eye.image)
    sheet = np.vstack([np.hstack(pictures[start : start + COLUMNS]) for start in range(0, len(pictures), COLUMNS)])
    path = folder / "samples.jpg"
    path.write_bytes(cv2.imencode(".jpg", sheet, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes())
    return path
