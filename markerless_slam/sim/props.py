"""Small meshes that are in no CAD model: printed tags and struts."""

import cv2
import numpy as np
import trimesh

from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh

PAPER, INK = 0.75, 0.03


def printed_tag(tag_id: int, size: float) -> Mesh:
    """Return a tag36h11 with its white border, facing +z with x right and y up; `size` spans the black square."""
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
    # OpenCV stores the family upside down from AprilRobotics' printable images.
    cells = np.pad(cv2.aruco.generateImageMarker(dictionary, tag_id, 8)[::-1, ::-1] > 0, 1, constant_values=True)
    rows, columns = np.indices(cells.shape).reshape(2, -1)
    upper_left = np.column_stack([columns - 5, 5 - rows, np.zeros_like(rows)])
    square = np.array([[0, 0, 0], [0, -1, 0], [1, -1, 0], [0, 0, 0], [1, -1, 0], [1, 0, 0]])
    triangles = (upper_left[:, None] + square).reshape(-1, 3, 3) * size / 8
    return Mesh.flat(triangles, np.where(cells.ravel(), PAPER, INK).repeat(2)[:, None] * np.ones(3))


def strut(start: Array, end: Array, radius: float, colour: Array, sides: int = 10) -> Mesh:
    shape = trimesh.creation.cylinder(radius, segment=[start, end], sections=sides)
    return Mesh.flat(np.asarray(shape.triangles), colour)
