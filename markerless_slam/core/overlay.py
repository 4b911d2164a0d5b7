"""A CAD model's outline on a camera image."""

import cv2
import numpy as np
from gtsam import Pose3

from markerless_slam.core.camera import Camera, to_colour
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster

GREEN = (80, 255, 60)


def outlined(image: Array, camera: Camera, bodies: list[tuple[Mesh, Pose3]]) -> Array:
    """Return a copy of the image with a line just outside each mesh, given with its pose in the camera's frame."""
    picture = to_colour(image).copy()
    for mesh, camera_T_mesh in bodies:
        mask = Raster(camera).draw(mesh, camera_T_mesh).mask.view(np.uint8)
        picture[cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > mask] = GREEN
    return picture
