"""Triangle meshes, as the rasteriser wants them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from gtsam import Pose3
from scipy.spatial import ConvexHull

from markerless_slam.core.geometry import Array, transform

FACES_PER_CHUNK = 128
MOST_LOADED_FACES = 4_000_000
BYTES_PER_FACE = 48  # as saved


@dataclass(frozen=True)
class Mesh:
    """Separate triangles (N, 3, 3) with corner normals (N, 3, 3) and a linear BGR albedo each (N, 3)."""

    triangles: Array
    normals: Array
    colours: Array

    def __post_init__(self) -> None:
        for name in ("triangles", "normals", "colours"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), dtype=np.float32))

    @classmethod
    def flat(cls, triangles: Array, colours: Array | tuple[float, float, float]) -> "Mesh":
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20)
        return cls(triangles, np.repeat(normals[:, None], 3, 1), np.broadcast_to(colours, normals.shape).copy())

    @classmethod
    def join(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        parts = [(mesh.triangles, mesh.normals, mesh.colours) for mesh in meshes]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    @classmethod
    def load(cls, path: Path) -> "Mesh":
        with np.load(path) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > MOST_LOADED_FACES * BYTES_PER_FACE:
                raise ValueError(f"has more than {MOST_LOADED_FACES:,} faces")
            return cls.flat(arrays["triangles"], arrays["colours"])

    def save(self, path: Path) -> None:
        np.savez_compressed(path, triangles=self.triangles, colours=self.colours)

    def moved(self, new_T_old: Pose3) -> "Mesh":
        normals = self.normals @ new_T_old.rotation().matrix().T
        return Mesh(transform(new_T_old, self.triangles), normals, self.colours)

    def scaled(self, factors: Array | float) -> "Mesh":
        return replace(self, triangles=self.triangles * factors)

    def painted(self, colours: Array) -> "Mesh":
        """Return the same faces in other colours, without working out their extent again."""
        mesh = replace(self, colours=colours)
        vars(mesh).update(bounds=self.bounds, chunks=self.chunks)
        return mesh

    def areas(self) -> Array:
        edges = np.diff(self.triangles.astype(float), axis=1)
        return np.asarray(np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2)

    def select(self, faces: Array) -> "Mesh":
        return Mesh(self.triangles[faces], self.normals[faces], self.colours[faces])

    @cached_property
    def hull(self) -> Array:
        """Return the corners of the convex hull."""
        corners = np.unique(self.triangles.reshape(-1, 3), axis=0).astype(float)
        return corners[ConvexHull(corners, qhull_options="QJ").vertices] if len(corners) > 4 else corners

    @cached_property
    def bounds(self) -> Array:
        axes = np.ascontiguousarray(self.triangles.reshape(-1, 3).T)  # ten times quicker along rows
        return np.array([axes.min(1), axes.max(1)], dtype=float)

    @property
    def centre(self) -> Array:
        return self.bounds.mean(0)

    @property
    def size(self) -> Array:
        return self.bounds[1] - self.bounds[0]

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.size)) / 2

    @cached_property
    def chunks(self) -> Array:
        """Return a bounding sphere (x, y, z, radius) for each run of FACES_PER_CHUNK faces."""
        starts = np.arange(0, len(self.triangles), FACES_PER_CHUNK) * 3
        corners = self.triangles.reshape(-1, 3)
        low, high = np.minimum.reduceat(corners, starts), np.maximum.reduceat(corners, starts)
        return np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2]).astype(float)
