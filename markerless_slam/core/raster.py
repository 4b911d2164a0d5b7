"""A z-buffer rasteriser: which face of which mesh each pixel sees, and how far away."""

import math

import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import FACES_PER_CHUNK, Mesh

NEAR = 0.02
NOTHING = -1

Vector = tuple[float, float, float]


class Raster:
    """Per pixel: `depth` along z, the `owner` given to `draw` (or NOTHING) and the owner's `face`.

    With a `stagger`, no two samples in a block of that many a side share an x or a y. The block's mean then places
    an upright edge to 1 / stagger² of its width.
    """

    def __init__(self, camera: Camera, stagger: int = 1) -> None:
        self.camera = camera
        shape = camera.height, camera.width
        self._shifts = (np.arange(max(shape)) % stagger + 0.5) / stagger - 0.5
        self.depth = np.full(shape, np.inf, np.float32)
        self.owner = np.full(shape, NOTHING, np.int16)
        self.face = np.zeros(shape, np.int32)

    def draw(self, mesh: Mesh, camera_T_mesh: Pose3, owner: int = 0) -> "Raster":
        matrix = np.ascontiguousarray(camera_T_mesh.matrix())
        buffers = self.depth, self.owner, self.face
        _draw(mesh.triangles, mesh.chunks, matrix, self.camera.intrinsics, self._shifts, owner, buffers)
        return self

    @property
    def mask(self) -> Array:
        return self.owner != NOTHING

    def points(self, where: Array) -> Array:
        """Return what the pixels selected by the mask `where` see, in the camera's frame."""
        rows, columns = np.nonzero(where)
        return self.camera.rays(np.column_stack([columns, rows])) * self.depth[rows, columns, None]


@njit(inline="always")
def apply(matrix: Array, x: float, y: float, z: float, w: float = 1.0) -> Vector:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3] * w,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3] * w,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3] * w,
    )


@njit(inline="always")
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(inline="always")
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(inline="always")
def _extend(box: tuple[float, float, float, float], a: Vector, b: Vector) -> tuple[float, float, float, float]:
    """Grow a box on the image plane by corner `a`, and by where the edge to `b` crosses the near plane."""
    left, right, top, bottom = box
    if a[2] >= NEAR:
        x, y = a[0] / a[2], a[1] / a[2]
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    if (a[2] >= NEAR) != (b[2] >= NEAR):
        along = (NEAR - a[2]) / (b[2] - a[2])
        x, y = (a[0] + along * (b[0] - a[0])) / NEAR, (a[1] + along * (b[1] - a[1])) / NEAR
        left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    return left, right, top, bottom


@njit(inline="always")
def _on_image(normal: Vector, side: float, intrinsics: tuple[float, float, float, float]) -> Vector:
    """Return the line, in pixels, in which a plane through the camera cuts the image."""
    fx, fy, cx, cy = intrinsics
    x, y = side * normal[0] * (1 / fx), side * normal[1] * (1 / fy)
    return x, y, side * normal[2] - x * cx - y * cy


@njit(inline="always")
def _narrow(span: tuple[float, float], line: Vector, row: int, slack: float) -> tuple[float, float]:
    """Cut from a span of columns those that are clearly on the outer side of a line."""
    if abs(line[0]) < 1e-30:
        return span
    crossing = -(line[1] * row + line[2] + slack * abs(line[1])) / line[0]
    crossing = min(max(crossing, span[0]), span[1])
    return (max(span[0], crossing - 1), span[1]) if line[0] > 0 else (span[0], min(span[1], crossing + 1))


@njit(cache=True, nogil=True, error_model="numpy")
def _draw(
    triangles: Array,
    chunks: Array,
    matrix: Array,
    intrinsics: tuple[float, float, float, float],
    shifts: Array,
    owner: int,
    buffers: tuple[Array, Array, Array],
) -> None:
    (depths, owners, faces), slack = buffers, np.abs(shifts).max()
    fx, fy, cx, cy = intrinsics
    height, width = depths.shape
    x_min, x_max, y_min, y_max = -cx / fx, (width - 1 - cx) / fx, -cy / fy, (height - 1 - cy) / fy
    for chunk in range(len(chunks)):
        x, y, z = apply(matrix, chunks[chunk, 0], chunks[chunk, 1], chunks[chunk, 2])
        outside = max(
            NEAR - z,
            (x_min * z - x) / math.hypot(1, x_min),
            (x - x_max * z) / math.hypot(1, x_max),
            (y_min * z - y) / math.hypot(1, y_min),
            (y - y_max * z) / math.hypot(1, y_max),
        )
        if outside > chunks[chunk, 3]:
            continue
        for face in range(chunk * FACES_PER_CHUNK, min((chunk + 1) * FACES_PER_CHUNK, len(triangles))):
            a = apply(matrix, triangles[face, 0, 0], triangles[face, 0, 1], triangles[face, 0, 2])
            b = apply(matrix, triangles[face, 1, 0], triangles[face, 1, 1], triangles[face, 1, 2])
            c = apply(matrix, triangles[face, 2, 0], triangles[face, 2, 1], triangles[face, 2, 2])
            left, right, top, bottom = _extend(_extend(_extend((1e6, -1e6, 1e6, -1e6), a, b), b, c), c, a)
            first_column = math.ceil(max(left * fx + cx - slack, 0.0))
            last_column = math.floor(min(right * fx + cx + slack, width - 1.0))
            first_row = math.ceil(max(top * fy + cy - slack, 0.0))
            last_row = math.floor(min(bottom * fy + cy + slack, height - 1.0))
            if first_column > last_column or first_row > last_row:
                continue
            # A ray is inside when it lies on one side of the three planes through the camera and an
            # edge. Unlike a test on the image, this holds for corners behind the camera too.
            volume = dot(a, cross(b, c))
            side = 1.0 if volume > 0 else -1.0
            p, q = _on_image(cross(b, c), side, intrinsics), _on_image(cross(c, a), side, intrinsics)
            r = _on_image(cross(a, b), side, intrinsics)
            for row in range(first_row, last_row + 1):
                span = first_column + 0.0, last_column + 0.0
                if last_column - first_column > 8:
                    span = _narrow(_narrow(_narrow(span, p, row, slack), q, row, slack), r, row, slack)
                for column in range(int(span[0]), int(span[1]) + 1):
                    x, y = column + shifts[row], row - shifts[column]
                    u, v, w = p[0] * x + p[1] * y + p[2], q[0] * x + q[1] * y + q[2], r[0] * x + r[1] * y + r[2]
                    if min(u, v, w) >= 0:
                        depth = abs(volume) / (u + v + w)
                        if NEAR <= depth < depths[row, column]:
                            depths[row, column] = depth
                            owners[row, column] = owner
                            faces[row, column] = face
