"""Random scenes round a CAD model, in two styles: on terrain, and among distractors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import trimesh
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, look_at, turned_towards
from markerless_slam.core.geometry import Array, from_xyz_rpy
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import Raster, Vector
from markerless_slam.recordings.images import read_image
from markerless_slam.sim import texture
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.sim.imaging import Imager, metered_gain
from markerless_slam.sim.props import printed_tag, strut
from markerless_slam.sim.renderer import Body, Light, Material, Scene, sun_direction
from markerless_slam.sim.terrain import Terrain, lit_ground

TARGET = 0  # the owner of the model's rigid parts in a raster
VARIANTS = 40
SCENES_PER_LIGHT = 60
TERRAIN_SHARE = 0.7

Option = TypeVar("Option")


@dataclass(frozen=True)
class Setting:
    scene: Scene
    world_T_target: Pose3
    on_terrain: bool


class SceneMaker:
    def __init__(self, cad: Cad, rng: np.random.Generator, backgrounds: Sequence[Path] = ()) -> None:
        self.shape, self.rng, self._backgrounds = cad.rigid, rng, backgrounds
        self._grain = texture.gravel(rng)
        self._imager = Imager(rng)
        self._terrain = Terrain(rng)
        self._terrain_mesh = self._terrain.mesh(np.zeros((0, 2)))
        self._targets = [Mesh.join([cad.rigid, *self._stickers(cad.rigid)]) for _ in range(VARIANTS)]
        self._attachments = [self._attachment(cad) for _ in range(VARIANTS)]
        self._junk = [self._contraption() for _ in range(VARIANTS)]
        robots = [Cad(path).rigid for path in sorted(BUILT_IN.glob("*.urdf"))]
        self._other_robots = [robot for robot in robots if not np.allclose(robot.size, cad.rigid.size, rtol=0.2)]
        self._made = 0

    def setting(self, with_target: bool = True, terrain_share: float = TERRAIN_SHARE) -> Setting:
        rng, radius = self.rng, self.shape.radius
        if self._made % SCENES_PER_LIGHT == 0:
            self._light = self._random_light()
            self._ground = lit_ground(self._terrain_mesh, self._light, rng.uniform(0.004, 0.015), 2048)
        self._made += 1
        on_terrain = rng.random() < terrain_share
        xy = rng.uniform(-20, 20, 2)
        world_T_target = self._stand(self.shape, xy)
        bodies = []
        if with_target:
            material = self._material()
            bodies.append(Body(self._repainted(self._pick(self._targets)), world_T_target, material))
            if (attachment := self._pick(self._attachments)) is not None:
                bodies.append(Body(self._repainted(attachment), world_T_target, material))
        for index in range(rng.integers(0, 2 if on_terrain else 4) + (not with_target)):
            is_robot = self._other_robots and rng.random() < (0.25 if with_target else 0.5)
            mesh = self._pick(self._other_robots) if is_robot else self._pick(self._junk)
            mesh = mesh.scaled(radius / mesh.radius * rng.uniform(0.4, 1.3))
            heading = rng.uniform(0, 2 * np.pi)
            gap = radius * rng.uniform(1.3, 3.0) if with_target or index > 0 else 0.0
            pose = self._stand(mesh, xy + gap * np.array([np.cos(heading), np.sin(heading)]))
            bodies.append(Body(self._repainted(mesh), pose, self._material()))
        ground, shadow = self._ground
        soil = ground.material._replace(
            grain=rng.uniform(0.3, 1.2), dust=rng.uniform(-0.5, 0.7), dust_colour=self._dust()
        )
        scene = Scene(
            self._light, self._grain, bodies, (replace(ground, material=soil), shadow) if on_terrain else None
        )
        return Setting(scene, world_T_target, on_terrain)

    def viewpoint(self, setting: Setting, distance: float) -> Pose3:
        """Return world_T_camera, looking at the target: mostly from a rover's height, sometimes from above."""
        rng = self.rng
        centre = setting.world_T_target.transformFrom(self.shape.centre)
        position = centre + distance * np.array(sun_direction(rng.uniform(0, 2 * np.pi), rng.uniform(0.0, 1.3)))
        if rng.random() < 0.8:
            position = centre + distance * np.array(sun_direction(rng.uniform(0, 2 * np.pi), rng.uniform(0, 0.15)))
            if rng.random() < 0.7:
                position[2] = self._terrain.height(position[:2]) + rng.uniform(0.5, 1.6) * min(2 * self.shape.radius, 1)
        position[2] = max(position[2], self._terrain.height(position[:2]) + 0.2 * min(self.shape.radius, 1))
        return look_at(position, centre) * Pose3(
            Rot3.Rz(rng.normal(0, 0.06 if setting.on_terrain else 0.2)), np.zeros(3)
        )

    def photograph(
        self, setting: Setting, camera: Camera, world_T_camera: Pose3, sharp: bool = True
    ) -> tuple[Array, Raster]:
        """Return an 8-bit picture and its raster; `sharp` pays for supersampling."""
        if sharp:
            radiance, raster = setting.scene.render(camera, world_T_camera)
        else:
            raster = setting.scene.rasterise(camera, world_T_camera)
            radiance = setting.scene.shade(raster, world_T_camera, camera.fx)
        if not setting.on_terrain:
            backdrop = (self._backdrop(camera) / np.float32(255)) ** 2 * np.float32(self.rng.uniform(0.3, 2.0))
            np.copyto(radiance, backdrop, where=~raster.mask[..., None])
        # A camera meters its whole image, of which this may be a small part.
        gain = np.sqrt(metered_gain(radiance) * 0.9) * np.exp(self.rng.normal(0, 0.3))
        return self._imager.develop(radiance, gain), raster

    def _pick(self, options: Sequence[Option]) -> Option:
        return options[int(self.rng.integers(len(options)))]

    def _stand(self, mesh: Mesh, xy: Array) -> Pose3:
        z = self._terrain.height(xy) - mesh.bounds[0, 2]
        return from_xyz_rpy((*xy, z), (*self.rng.normal(0, 0.05, 2), self.rng.uniform(0, 2 * np.pi)))

    def _random_light(self) -> Light:
        rng = self.rng
        sun = rng.uniform(0.3, 4.0) if rng.random() < 0.2 else rng.uniform(2.2, 4.0)
        elevation = rng.uniform(0.15, 0.6) if rng.random() < 0.6 else rng.uniform(0.6, 1.4)
        warmth, blueness = rng.uniform(0, 0.2), rng.uniform(-0.1, 0.4)
        return Light(
            sun_direction(rng.uniform(0, 2 * np.pi), elevation),
            _vector(sun * np.array([1 - warmth, 1, 1 + warmth])),
            _vector(rng.uniform(0.2, 0.9) * np.array([1 + blueness, 1, 1 - blueness])),
            _vector(rng.uniform(0.05, 0.35) * np.ones(3)),
        )

    def _dust(self) -> Vector:
        redness = self.rng.uniform(-0.05, 0.45)
        return _vector(self.rng.uniform(0.04, 0.35) * np.array([1 - redness, 1, 1 + redness]))

    def _material(self) -> Material:
        rng = self.rng
        texel = self.shape.radius * rng.uniform(0.003, 0.03)
        return Material(rng.uniform(0, 0.35), texel, rng.uniform(0, 1.2), rng.uniform(-0.1, 0.5), self._dust())

    def _repainted(self, mesh: Mesh) -> Mesh:
        """Shift each of the mesh's paints by itself: a CAD file's colours are only a hint."""
        paint = (np.sqrt(mesh.colours) * 3.99).astype(int) @ (16, 4, 1)
        spread = 2.5 if self.rng.random() < 0.15 else 1.0
        shifts = np.exp(spread * (self.rng.normal(0, 0.25, (64, 1)) + self.rng.normal(0, 0.1, (64, 3))))
        return replace(mesh, colours=np.minimum(mesh.colours * shifts[paint] + self.rng.uniform(0, 0.04), 1.0))

    def _surface_points(self, mesh: Mesh, count: int) -> tuple[Array, Array]:
        """Return random points on the mesh, and the faces that they lie on."""
        edges = mesh.triangles[:, 1:] - mesh.triangles[:, :1]
        areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1).astype(float)
        faces = self.rng.choice(len(areas), count, p=areas / areas.sum())
        return np.einsum("nc,ncx->nx", self.rng.dirichlet((2, 2, 2), count), mesh.triangles[faces]), faces

    def _stickers(self, mesh: Mesh) -> list[Mesh]:
        stickers = []
        for point, face in zip(*self._surface_points(mesh, int(self.rng.integers(0, 14))), strict=True):
            normal = mesh.normals[face, 0].astype(float)
            tag = printed_tag(int(self.rng.integers(500)), mesh.radius * self.rng.uniform(0.06, 0.14))
            stickers.append(tag.moved(Pose3(turned_towards(normal + 1e-6), point + 0.004 * mesh.radius * normal)))
        return stickers

    def _attachment(self, cad: Cad) -> Mesh | None:
        """Return the moving links at random angles, and sometimes an arm that the CAD does not have."""
        rng, radius = self.rng, self.shape.radius
        joints = {name: rng.uniform(*limits) for name, limits in cad.joint_limits.items()}
        parts = cad.attachments(joints) if rng.random() < 0.9 else []
        if rng.random() < 0.5:
            points = self._surface_points(self.shape, 3)[0]
            start, colour = points[points[:, 2].argmax()], rng.uniform(0.03, 0.8) * rng.uniform(0.7, 1, 3)
            for _ in range(rng.integers(1, 4)):
                end = start + radius * rng.normal((0, 0, 0.12), 0.22)
                parts.append(strut(start, end, radius * rng.uniform(0.02, 0.06), colour))
                start = end
        return Mesh.join(parts) if parts else None

    def _contraption(self) -> Mesh:
        """Return a heap of boxes and rods, many in the target's own colours, with stray tags."""
        rng, parts = self.rng, []
        for _ in range(rng.integers(1, 9)):
            own = self.shape.colours[self._surface_points(self.shape, 1)[1][0]]
            colour, place = own if rng.random() < 0.6 else rng.random(3) ** 2, rng.normal(0, 0.35, 3)
            if rng.random() < 0.5:
                parts.append(Mesh.flat(trimesh.creation.box(rng.uniform(0.05, 0.9, 3)).triangles + place, colour))
            else:
                parts.append(strut(place, place + rng.normal(0, 0.35, 3), 0.3 * rng.uniform(0.2, 1) ** 2, colour))
        heap = Mesh.join(parts)
        return Mesh.join([heap, *self._stickers(heap)[:3]])

    def _backdrop(self, camera: Camera) -> Array:
        rng, size = self.rng, (camera.width, camera.height)
        if self._backgrounds:
            photo = read_image(self._pick(self._backgrounds), cv2.IMREAD_COLOR)
            height, width = (np.array(photo.shape[:2]) * rng.uniform(0.3, 1)).astype(int) + 1
            top, left = rng.integers(0, np.array(photo.shape[:2]) - (height, width) + 2)
            return cv2.resize(photo[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA)
        cells = int(rng.integers(2, 24))
        tones = rng.uniform(30, 220, (cells, cells, 1)) + rng.normal(0, rng.uniform(3, 40), (cells, cells, 3))
        image = cv2.resize(np.clip(tones, 0, 255).astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
        for _ in range(rng.integers(0, 30)):
            corners = rng.uniform(0, 1, 2) * size + rng.normal(0, rng.uniform(3, 40), (4, 2))
            colour = rng.uniform(0, 255) + rng.normal(0, 30, 3)
            cv2.fillPoly(image, [corners.astype(np.int32)], colour.tolist(), cv2.LINE_AA)
        return image


def _vector(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])
