"""Linear radiance of a scene under one sun and a sky, with cast shadows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from gtsam import Pose3
from numba import njit

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import NOTHING, Raster, Vector, apply, cross, dot
from markerless_slam.sim import texture

SUN_DISTANCE = 2000.0
SHADOW_PIXELS = 320
SUPERSAMPLING = 3
NOWHERE = 0.0, 0.0, 0.0
_SKIPPED = -2


class Light(NamedTuple):
    """The direction towards the sun, and the BGR radiances of sun, sky and sunlit ground."""

    towards_sun: Vector
    sun: Vector = (2.7, 3.0, 3.2)
    sky: Vector = (0.62, 0.50, 0.40)
    ground: Vector = (0.14, 0.15, 0.17)


class Material(NamedTuple):
    """`bare` is the x, y and radius of a disc that has no grain."""

    grain: float = 0.1
    texel: float = 0.008
    gloss: float = 0.4
    dust: float = 0.0
    dust_colour: Vector = (0.11, 0.125, 0.15)
    bare: Vector = NOWHERE


@dataclass(frozen=True)
class Body:
    mesh: Mesh
    world_T_mesh: Pose3 = field(default_factory=Pose3)
    material: Material = Material()  # noqa: RUF009 - a NamedTuple is immutable

    @property
    def centre(self) -> Array:
        return self.world_T_mesh.transformFrom(self.mesh.centre)


class Shadow(NamedTuple):
    """Depth as the sun sees it, and the matrix that takes world points to its pixels and depths."""

    depth: Array
    matrix: Array
    texel: float

    @classmethod
    def cast(cls, body: Body, light: Light, centre: Array, size: tuple[float, float], pixels: int) -> "Shadow":
        """Map the shadow that `body` casts within a window of `size` metres around `centre`."""
        texel = size[0] / pixels
        camera = Camera.centred(pixels, math.ceil(size[1] / texel), SUN_DISTANCE / texel)
        sun_T_world = look_at(centre + SUN_DISTANCE * np.array(light.towards_sun), centre).inverse()
        depth = Raster(camera).draw(body.mesh, sun_T_world * body.world_T_mesh).depth
        return cls(depth, np.ascontiguousarray(camera.matrix @ sun_T_world.matrix()[:3]), texel)

    @classmethod
    def of(cls, body: Body, light: Light) -> "Shadow":
        side = 2 * body.mesh.radius
        return cls.cast(body, light, body.centre, (side, side), SHADOW_PIXELS)


class Scene:
    """Bodies under a light. `ground`, a large body with its ready shadow, is drawn last as owner len(bodies)."""

    def __init__(
        self, light: Light, grain: Array, bodies: Sequence[Body], ground: tuple[Body, Shadow] | None = None
    ) -> None:
        self.light, self._grain, self._small_bodies = light, grain, list(bodies)
        self._bodies = [*bodies, ground[0]] if ground else list(bodies)
        self._shadows = [Shadow.of(body, light) for body in bodies] + ([ground[1]] if ground else [])

    def rasterise(self, camera: Camera, world_T_camera: Pose3) -> Raster:
        raster = Raster(camera)
        for owner, body in enumerate(self._bodies):
            raster.draw(body.mesh, world_T_camera.between(body.world_T_mesh), owner)
        return raster

    def sunlit(self, raster: Raster, world_T_camera: Pose3) -> Array:
        """Return the share of each pixel that no shadow falls on."""
        sunlit, intrinsics = np.ones(raster.depth.shape, np.float32), raster.camera.intrinsics
        for shadow in self._shadows:
            matrix = shadow.matrix @ world_T_camera.matrix()
            _darken(sunlit, raster.depth, intrinsics, matrix, shadow.depth, shadow.texel)
        return sunlit

    def shade(self, raster: Raster, world_T_camera: Pose3, texture_focal: float) -> Array:
        """Return the radiance of each pixel; textures are filtered for a camera of focal `texture_focal`."""
        intrinsics, pose = raster.camera.intrinsics, np.ascontiguousarray(world_T_camera.matrix())
        sunlit = self.sunlit(raster, world_T_camera)
        radiance = np.zeros((*raster.depth.shape, 3), np.float32)
        _shade_sky(radiance, raster.owner, intrinsics, pose, self.light)
        for owner, body in enumerate(self._bodies):
            mesh, mesh_T_camera = body.mesh, body.world_T_mesh.between(world_T_camera)
            _shade_body(
                radiance,
                (raster.depth, raster.owner, raster.face, sunlit),
                intrinsics,
                owner,
                (mesh.triangles, mesh.normals, mesh.colours),
                np.ascontiguousarray(mesh_T_camera.matrix()),
                np.ascontiguousarray(body.world_T_mesh.inverse().matrix()),
                body.material,
                self.light,
                self._grain,
                float(texture_focal),
            )
        return radiance

    def render(self, camera: Camera, world_T_camera: Pose3) -> tuple[Array, Raster]:
        """Render the view, with the small bodies supersampled: their edges are what gets measured."""
        raster = self.rasterise(camera, world_T_camera)
        radiance = self.shade(raster, world_T_camera, camera.fx)
        for owner in range(len(self._small_bodies)):
            left, top, width, height = cv2.boundingRect((raster.owner == owner).view(np.uint8))
            if width > 0:
                margin = 2 + max(width, height) // 16  # thin parts may have missed every pixel centre
                region = radiance[
                    max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin
                ]
                window = camera.window(max(left - margin, 0), max(top - margin, 0), region.shape[1], region.shape[0])
                self._supersample(region, window, world_T_camera, owner)
        return radiance, raster

    def _supersample(self, region: Array, window: Camera, world_T_camera: Pose3, owner: int) -> None:
        """Shade afresh, from several samples each, the pixels of `region` that `owner` touches."""
        size = window.width, window.height
        factor = SUPERSAMPLING if window.width * window.height < 20_000 else 2
        raster = self.rasterise(window.scaled(factor), world_T_camera)
        touched = cv2.resize((raster.owner == owner) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
        raster.owner[cv2.resize(touched, raster.owner.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 0] = (
            _SKIPPED
        )
        fine = cv2.resize(self.shade(raster, world_T_camera, window.fx), size, interpolation=cv2.INTER_AREA)
        np.copyto(region, fine, where=touched[..., None] > 0)


def sun_direction(azimuth: float, elevation: float) -> Vector:
    return math.cos(elevation) * math.cos(azimuth), math.cos(elevation) * math.sin(azimuth), math.sin(elevation)


@njit(inline="always")
def _unit(vector: Vector) -> Vector:
    scale = 1 / math.sqrt(dot(vector, vector) + 1e-30)
    return vector[0] * scale, vector[1] * scale, vector[2] * scale


@njit(cache=True, nogil=True, error_model="numpy")
def _darken(
    sunlit: Array,
    depths: Array,
    intrinsics: tuple[float, float, float, float],
    matrix: Array,
    blockers: Array,
    texel: float,
) -> None:
    fx, fy, cx, cy = intrinsics
    height, width = blockers.shape
    covered = np.empty(depths.shape[1], np.bool_)
    for row in range(depths.shape[0]):
        y = (row - cy) / fy
        for column in range(depths.shape[1]):  # with no branch, so that it compiles to vector instructions
            z = depths[row, column]
            u, v, distance = apply(matrix, (column - cx) * (1 / fx) * z, y * z, z)
            covered[column] = (u > 0) & (u < (width - 1) * distance) & (v > 0) & (v < (height - 1) * distance)
        for column in range(depths.shape[1] if covered.any() else 0):
            if not covered[column]:
                continue
            z = depths[row, column]
            u, v, distance = apply(matrix, (column - cx) * (1 / fx) * z, y * z, z)
            u, v = u / distance, v / distance
            i, j = int(v), int(u)
            du, dv = u - j, v - i
            distance -= 4 * texel  # or a surface under a low sun would shadow itself
            upper = (blockers[i, j] > distance) * (1 - du) + (blockers[i, j + 1] > distance) * du
            lower = (blockers[i + 1, j] > distance) * (1 - du) + (blockers[i + 1, j + 1] > distance) * du
            sunlit[row, column] *= upper + (lower - upper) * dv


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _shade_sky(
    radiance: Array, owners: Array, intrinsics: tuple[float, float, float, float], pose: Array, light: Light
) -> None:
    fx, fy, cx, cy = intrinsics
    for row in range(owners.shape[0]):
        for column in range(owners.shape[1]):
            if owners[row, column] == NOTHING:
                ray = _unit(apply(pose, (column - cx) / fx, (row - cy) / fy, 1.0, 0.0))
                haze = 0.3 * (1 - abs(ray[2])) ** 6
                halo = 0.004 / (1.004 - dot(ray, light.towards_sun))
                for channel in range(3):
                    glow = light.sun[channel] * (halo + 60 * halo**4)
                    radiance[row, column, channel] = 0.7 * light.sky[channel] + haze * light.sky[0] + glow


@njit(inline="always")
def _corner(corners: Array, face: int, corner: int) -> Vector:
    return corners[face, corner, 0] + 0.0, corners[face, corner, 1] + 0.0, corners[face, corner, 2] + 0.0


@njit(inline="always")
def _blend_normals(blend: Array, triangles: Array, normals: Array, face: int) -> None:
    """Fill in the affine map from a point on the face to its smooth normal, of any length."""
    axis = _corner(normals, face, 0)
    blend[:] = 0.0
    for corner in range(3):
        b, c = _corner(triangles, face, (corner + 1) % 3), _corner(triangles, face, (corner + 2) % 3)
        weight = (*cross((b[0] - c[0], b[1] - c[1], b[2] - c[2]), axis), dot(cross(b, c), axis))
        for row in range(3):
            for column in range(4):
                blend[row, column] += normals[face, corner, row] * weight[column]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _shade_body(
    radiance: Array,
    buffers: tuple[Array, Array, Array, Array],
    intrinsics: tuple[float, float, float, float],
    owner: int,
    mesh: tuple[Array, Array, Array],
    mesh_T_camera: Array,
    mesh_T_world: Array,
    material: Material,
    light: Light,
    grain: Array,
    texture_focal: float,
) -> None:
    """Shade a row at a time, in passes over the owner's pixels that compile to vector instructions."""
    depths, owners, faces, sunlit = buffers
    triangles, normals, colours = mesh
    fx, fy, cx, cy = intrinsics
    sun = apply(mesh_T_world, light.towards_sun[0], light.towards_sun[1], light.towards_sun[2], 0.0)
    up = apply(mesh_T_world, 0.0, 0.0, 1.0, 0.0)
    eye = mesh_T_camera[0, 3], mesh_T_camera[1, 3], mesh_T_camera[2, 3]
    bare_x, bare_y, bare_radius = material.bare
    width, blend, blended = depths.shape[1], np.empty((3, 4)), -1
    columns, flat = np.empty(width, np.uint32), np.empty(width, np.bool_)
    points, smooth = np.empty((3, width)), np.empty((3, width))
    surface = np.empty((7, width), np.float32)
    zs, us, vs, areas, upness, facing_sun, glint = (
        surface[0],
        surface[1],
        surface[2],
        surface[3],
        surface[4],
        surface[5],
        surface[6],
    )
    for row in range(depths.shape[0]):
        count, y = 0, (row - cy) / fy
        for column in range(width):
            columns[count] = column
            count += owners[row, column] == owner
        if count == 0:
            continue
        for i in range(count):
            face, z = faces[row, columns[i]], depths[row, columns[i]]
            if face != blended:
                _blend_normals(blend, triangles, normals, blended := face)
            point = apply(mesh_T_camera, (columns[i] - cx) / fx * z, y * z, z)
            points[0, i], points[1, i], points[2, i] = point
            smooth[0, i], smooth[1, i], smooth[2, i] = apply(blend, point[0], point[1], point[2])
            zs[i], flat[i] = z, normals[face, 0, 2] == normals[face, 1, 2]

        for i in range(count):
            point = points[0, i], points[1, i], points[2, i]
            view = _unit((eye[0] - point[0], eye[1] - point[1], eye[2] - point[2]))
            normal = _unit((smooth[0, i], smooth[1, i], smooth[2, i]))
            facing = dot(normal, view)
            # CAD faces are often wound the wrong way; a smooth normal may lean a little past the edge.
            side = -1.0 if (facing < -0.02) & flat[i] else 1.0
            level = abs(normal[2]) > 0.6
            us[i] = (point[1] if (not level) & (abs(normal[0]) > abs(normal[1])) else point[0]) / material.texel
            vs[i] = (point[1] if level else point[2]) / material.texel
            areas[i] = (zs[i] / (texture_focal * material.texel)) ** 2 / max(abs(facing), 0.02)
            upness[i], facing_sun[i] = side * dot(normal, up), max(side * dot(normal, sun), 0.0)
            glint[i] = max(side * dot(normal, _unit((view[0] + sun[0], view[1] + sun[1], view[2] + sun[2]))), 0.0)

        u, v, detail = us[:count], vs[:count], np.float32(0.5) * np.log2(areas[:count])
        fine = texture.sample(grain, u, v, detail)
        # A second, larger and turned copy keeps the ground from repeating.
        a, b = np.float32(0.11), np.float32(0.13)
        coarse = texture.sample(grain, a * u + b * v, a * v - b * u, detail - np.float32(2.5))

        for i in range(count):
            face, column = faces[row, columns[i]], columns[i]
            is_bare = (points[0, i] - bare_x) ** 2 + (points[1, i] - bare_y) ** 2 < bare_radius**2
            brightness = 1.0 if is_bare else max(1 + material.grain * (1.3 * fine[i] + 0.7 * coarse[i]), 0.1)
            dust = min(max(material.dust * (0.8 + 0.5 * upness[i] + 2.0 * coarse[i] + fine[i]), 0.0), 0.9)
            direct = sunlit[row, column] * facing_sun[i]
            highlight = material.gloss * (1 - dust) * np.float64(glint[i]) ** 64 if material.gloss > 0 else 0.0
            for channel in range(3):
                albedo = colours[face, channel] * brightness * (1 - dust) + material.dust_colour[channel] * dust
                ambient = 0.5 * (light.sky[channel] * (1 + upness[i]) + light.ground[channel] * (1 - upness[i]))
                radiance[row, column, channel] = albedo * ambient + (albedo + highlight) * direct * light.sun[channel]
