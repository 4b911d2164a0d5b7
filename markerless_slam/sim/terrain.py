"""Rolling volcanic ground with rocks, and hills on the horizon."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Vector
from markerless_slam.sim.renderer import NOWHERE, Body, Light, Material, Shadow

HALF_SIZE = 32.0
CELL = 0.5
ASH = np.array([0.085, 0.095, 0.115])
ROCKS = 7000
# Rocks larger than this would stop a rover, so they keep off its route.
DRIVABLE_ROCK = 0.05
CLEARANCE = 0.7


class Terrain:
    """`bare` is the x, y and radius of a disc with no rocks."""

    def __init__(self, rng: np.random.Generator, bare: Vector = NOWHERE) -> None:
        wavelengths = np.geomspace(3.0, 50.0, 14)
        headings = rng.uniform(0, 2 * np.pi, len(wavelengths))
        self._waves = 2 * np.pi / wavelengths * np.array([np.cos(headings), np.sin(headings)])
        self._amplitudes = 0.0028 * wavelengths * rng.uniform(0.5, 1.5, len(wavelengths))
        self._phases = rng.uniform(0, 2 * np.pi, len(wavelengths))
        self._rng, self.bare = rng, bare

    def height(self, xy: Array) -> Array:
        rolling = np.sin(xy @ self._waves + self._phases) @ self._amplitudes
        beyond = np.maximum(np.linalg.norm(xy, axis=-1) - 55.0, 0.0)
        ridges = np.sin(xy @ self._waves[:, 5:] / 14 + self._phases[5:]).mean(-1)
        return rolling + beyond * (0.05 + 0.14 * ridges)

    def mesh(self, keep_clear: Array) -> Mesh:
        """Return ground and rocks, with no large rock near any of the points (N, 2) in `keep_clear`."""
        rocks = self._rocks(keep_clear)
        mesh = Mesh.join([self._ground(), *rocks])
        # Neighbours in the list become neighbours in space, which lets the rasteriser skip them together.
        x, y = mesh.triangles[:, 0, 0], mesh.triangles[:, 0, 1]
        return mesh.select(np.lexsort((x, np.floor(y / 2))))

    def _ground(self) -> Mesh:
        outer = HALF_SIZE + np.cumsum(CELL * 1.22 ** np.arange(1, 27))
        ticks = np.concatenate([-outer[::-1], np.arange(-HALF_SIZE, HALF_SIZE + CELL, CELL), outer])
        xy = np.stack(np.meshgrid(ticks, ticks, indexing="ij"), -1)
        z = self.height(xy)
        slope_x, slope_y = np.gradient(z, ticks, ticks)
        normals = np.stack([-slope_x, -slope_y, np.ones_like(z)], -1)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        index = np.arange(z.size).reshape(z.shape)
        a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
        faces = np.concatenate([np.stack([a, b, c], -1), np.stack([a, c, d], -1)]).reshape(-1, 3)
        vertices = np.dstack([xy, z]).reshape(-1, 3)
        return Mesh(vertices[faces], normals.reshape(-1, 3)[faces], np.tile(ASH, (len(faces), 1)))

    def _rocks(self, keep_clear: Array) -> list[Mesh]:
        rng = self._rng
        xy = rng.uniform(-HALF_SIZE, HALF_SIZE, (ROCKS, 2))
        radii = np.minimum(0.035 * (1 + rng.pareto(1.7, ROCKS)), 0.5)
        room = KDTree(keep_clear).query(xy)[0] if len(keep_clear) else np.inf
        allowed = (radii < DRIVABLE_ROCK) | (room > CLEARANCE + 1.5 * radii)
        allowed &= np.linalg.norm(xy - self.bare[:2], axis=1) >= self.bare[2]
        meshes = []
        for subdivisions, chosen in ((0, allowed & (radii < 0.08)), (1, allowed & (radii >= 0.08))):
            ball = trimesh.creation.icosphere(subdivisions)
            count, radius = int(chosen.sum()), radii[chosen, None, None]
            lumps = rng.uniform(0.78, 1.15, (count, len(ball.vertices), 1))
            stretch = np.eye(3) * (1.0, 1.0, 0.75) + rng.normal(0, 0.17, (count, 3, 3))
            centres = np.column_stack([xy[chosen], self.height(xy[chosen]) + 0.25 * radii[chosen]])
            vertices = (np.asarray(ball.vertices) * lumps * radius) @ stretch + centres[:, None]
            colours = ASH * rng.uniform(0.6, 2.0, (count, 1)) * rng.uniform(0.92, 1.08, (count, 3))
            meshes.append(Mesh.flat(vertices[:, ball.faces].reshape(-1, 3, 3), colours.repeat(len(ball.faces), 0)))
        return meshes


def lit_ground(
    mesh: Mesh, light: Light, texel: float = 0.008, shadow_pixels: int = 4096, bare: Vector = NOWHERE
) -> tuple[Body, Shadow]:
    """Return the terrain's mesh as a scene's ground."""
    body = Body(mesh, material=Material(grain=1.0, texel=texel, gloss=0.0, bare=bare))
    width = 2.4 * HALF_SIZE
    return body, Shadow.cast(body, light, np.zeros(3), (width, width * light.towards_sun[2] + 4), shadow_pixels)
