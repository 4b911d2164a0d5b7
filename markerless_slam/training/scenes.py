"""Random scenes round a CAD model, in two styles: on terrain, and on a floor among distractors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, look_at
from markerless_slam.core.geometry import Array, from_xyz_rpy, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.raster import NOTHING, Raster, Vector
from markerless_slam.sim import texture
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.sim.imaging import LENS_BLUR_PIXELS, Imager, metered_gain
from markerless_slam.sim.renderer import Body, Light, Material, Scene, sun_direction
from markerless_slam.sim.terrain import Terrain, lit_ground
from markerless_slam.training import clutter
from markerless_slam.training.backdrops import Backdrops

TARGET, FLOOR = 0, 1000  # owners in a raster: the model's rigid parts, and what catches shadows for a backdrop
VARIANTS = 40
SCENES_PER_LIGHT = 60
TERRAIN_SHARE = 0.4

Option = TypeVar("Option")


@dataclass(frozen=True)
class Setting:
    scene: Scene
    world_T_target: Pose3
    on_terrain: bool


@dataclass(frozen=True)
class Shot:
    """Off terrain, `image` is black where a backdrop belongs, and `clearness` says how much of one shows there."""

    image: Array
    clearness: Array | None = None

    def over(self, backdrops: Backdrops) -> Array:
        if self.clearness is None:
            return self.image
        behind = cv2.multiply(backdrops.pick(*self.image.shape[1::-1]), cv2.merge([self.clearness] * 3), scale=1 / 255)
        # Light adds up in squares of pixel values, near enough.
        return cv2.convertScaleAbs(cv2.magnitude(self.image.astype(np.float32), behind.astype(np.float32)))


class SceneMaker:
    def __init__(self, cad: Cad, rng: np.random.Generator, backgrounds: Sequence[Path] = ()) -> None:
        self.shape, self.rng, self.backdrops = cad.rigid, rng, Backdrops(rng, backgrounds)
        self._grain, self._imager = texture.gravel(rng), Imager(rng)
        self._terrain = Terrain(rng)
        self._terrain_mesh = self._terrain.mesh(np.zeros((0, 2)))
        corners = 100 * self.shape.radius * np.array([[[1, 0, 0], [-0.5, 0.87, 0], [-0.5, -0.87, 0]]])
        self._floor = Mesh.flat(corners, (1, 1, 1))
        self._targets = [clutter.with_stickers(cad.rigid, 13 * (index % 2), rng) for index in range(VARIANTS)]
        self._attachments = [clutter.attachment(cad, rng) for _ in range(VARIANTS)]
        robots = [Cad(path).rigid for path in sorted(BUILT_IN.glob("*.urdf"))]
        others = [robot for robot in robots if not np.allclose(robot.size, cad.rigid.size, rtol=0.2)]
        junk = [clutter.contraption(cad.rigid, rng) for _ in range(4 * VARIANTS)] + others * (VARIANTS // len(others))
        self._junk = [mesh.scaled(self.shape.radius / mesh.radius * rng.uniform(0.4, 1.3)) for mesh in junk]
        self._on_terrain = 0

    def setting(self, with_target: bool = True, terrain_share: float = TERRAIN_SHARE) -> Setting:
        rng, radius = self.rng, self.shape.radius
        on_terrain = rng.random() < terrain_share
        xy = rng.uniform(-20, 20, 2) * on_terrain
        world_T_target, bodies = self._stand(self.shape, xy, on_terrain), []
        if with_target:
            material = self._material()
            parts = filter(None, (self._pick(self._targets), self._pick(self._attachments)))
            bodies += [Body(clutter.repainted(part, rng), world_T_target, material) for part in parts]
        for index in range(rng.integers(0, 2 if on_terrain else 5) + (not with_target and rng.random() < 0.7)):
            mesh, heading = self._pick(self._junk), rng.uniform(0, 2 * np.pi)
            gap = radius * rng.uniform(1.0, 2.6) if with_target or index > 0 else 0.0
            pose = self._stand(mesh, xy + gap * np.array([np.cos(heading), np.sin(heading)]), on_terrain)
            bodies.append(Body(clutter.repainted(mesh, rng), pose, self._material()))
        if not on_terrain:
            return Setting(Scene(self._light(rng.uniform(0.2, 3.0), 0.2), self._grain, bodies), world_T_target, False)

        if self._on_terrain % SCENES_PER_LIGHT == 0:
            self._sunlight = self._light(rng.uniform(0.3 if rng.random() < 0.2 else 2.2, 4.0), 0.6)
            self._ground = lit_ground(self._terrain_mesh, self._sunlight, rng.uniform(0.004, 0.015), 2048)
        self._on_terrain += 1
        ground, shadow = self._ground
        soil = ground.material._replace(
            grain=rng.uniform(0.3, 1.2), dust=rng.uniform(-0.5, 0.7), dust_colour=self._dust()
        )
        scene = Scene(self._sunlight, self._grain, bodies, (replace(ground, material=soil), shadow))
        return Setting(scene, world_T_target, True)

    def viewpoint(self, setting: Setting, distance: float) -> Pose3:
        """Return world_T_camera, looking at the target from a rover's height or from above."""
        rng, radius = self.rng, self.shape.radius
        from_above = rng.random() < (0.3 if setting.on_terrain else 0.85)
        centre = setting.world_T_target.transformFrom(self.shape.centre)
        elevation = np.arcsin(rng.random()) if from_above else rng.uniform(0, 0.15)
        position = centre + distance * np.array(sun_direction(rng.uniform(0, 2 * np.pi), elevation))
        ground = self._terrain.height(position[:2]) * setting.on_terrain
        if not from_above and rng.random() < 0.8:
            position[2] = ground + rng.uniform(0.5, 1.6) * min(2 * radius, 1)
        position[2] = max(position[2], ground + 0.2 * min(radius, 1))
        roll = rng.normal(0, 0.3 if from_above else 0.06)
        return look_at(position, centre) * Pose3(Rot3.Rz(roll), np.zeros(3))

    def photograph(
        self, setting: Setting, camera: Camera, world_T_camera: Pose3, sharp: bool = True
    ) -> tuple[Shot, Raster]:
        """Return the picture and its raster; `sharp` pays for supersampling."""
        scene, exposure = setting.scene, np.exp(self.rng.normal(0, 0.3))
        if not setting.on_terrain:
            return self._on_floor(scene, camera, world_T_camera, 1 + sharp, exposure)
        if sharp:
            radiance, raster = scene.render(camera, world_T_camera)
        else:
            raster = scene.rasterise(camera, world_T_camera)
            radiance = scene.shade(raster, world_T_camera, camera.fx)
        # A camera meters its whole image, of which this may be a small part.
        return Shot(self._imager.develop(radiance, np.sqrt(metered_gain(radiance) * 0.9) * exposure)), raster

    def _on_floor(
        self, scene: Scene, camera: Camera, world_T_camera: Pose3, samples: int, exposure: float
    ) -> tuple[Shot, Raster]:
        raster = scene.rasterise(camera.scaled(samples), world_T_camera)
        raster.draw(self._floor, world_T_camera.inverse(), FLOOR)
        solid = (raster.owner != NOTHING) & (raster.owner != FLOOR)
        radiance = scene.shade(raster, world_T_camera, camera.fx) * self._openness(raster, solid)[..., None]
        light = scene.light
        direct = light.sun[1] * light.towards_sun[2]
        lit = (light.sky[1] + direct * scene.sunlit(raster, world_T_camera)) / (light.sky[1] + direct)
        clearness = cv2.GaussianBlur(lit, (0, 0), samples * self.rng.uniform(0.5, 3)) * ~solid
        if samples > 1:
            size, raster = (camera.width, camera.height), scene.rasterise(camera, world_T_camera)
            radiance, clearness = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (radiance, clearness))
        clearness = cv2.convertScaleAbs(np.sqrt(cv2.GaussianBlur(clearness, (5, 5), LENS_BLUR_PIXELS)), alpha=255)
        return Shot(
            self._imager.develop(radiance, 1.1 * exposure / (light.sky[1] + 0.5 * light.sun[1])), clearness
        ), raster

    def _openness(self, raster: Raster, solid: Array) -> Array:
        """Return a factor that darkens hollows, where a surface lies deeper than those round it."""
        if not solid.any():
            return solid.astype(np.float32)
        depth, weight = np.where(solid, raster.depth, np.float32(0)), solid.astype(np.float32)
        reach = (2 * int(min(0.15 * self.shape.radius * raster.camera.fx / depth.max(), 30)) + 1,) * 2
        hollow = (depth - cv2.blur(depth, reach) / (cv2.blur(weight, reach) + 1e-6)) / (0.15 * self.shape.radius)
        return weight * (1 - np.float32(self.rng.uniform(0, 0.8)) * np.clip(hollow, 0, 1))

    def _pick(self, options: Sequence[Option]) -> Option:
        return options[int(self.rng.integers(len(options)))]

    def _stand(self, mesh: Mesh, xy: Array, on_terrain: bool) -> Pose3:
        rng = self.rng
        if on_terrain:
            tilt = rng.normal(0, 0.2 if rng.random() < 0.1 else 0.05, 2)
            world_T_foot = from_xyz_rpy((*xy, float(self._terrain.height(xy))), (*tilt, rng.uniform(0, 2 * np.pi)))
            return world_T_foot * from_xyz_rpy((*-mesh.centre[:2], -mesh.bounds[0, 2]))
        tilt = rng.normal(0, rng.choice([0.03, 0.3, 1.5], p=[0.7, 0.23, 0.07]), 2)
        turned = from_xyz_rpy((0, 0, 0), (*tilt, rng.uniform(0, 2 * np.pi)))
        lowest = transform(turned, mesh.hull)[:, 2].min()
        return from_xyz_rpy((*xy - turned.transformFrom(mesh.centre)[:2], -lowest)) * turned

    def _light(self, sun: float, low_share: float) -> Light:
        rng = self.rng
        elevation = rng.uniform(0.15, 0.6) if rng.random() < low_share else rng.uniform(0.6, 1.4)
        warmth, blueness = rng.uniform(0, 0.2), rng.uniform(-0.15, 0.35)
        return Light(
            sun_direction(rng.uniform(0, 2 * np.pi), elevation),
            _vector(sun * np.array([1 - warmth, 1, 1 + warmth])),
            _vector(rng.uniform(0.2, 0.9) * np.array([1 + blueness, 1, 1 - blueness])),
            _vector(rng.uniform(0.05, 0.45) * np.ones(3)),
        )

    def _dust(self) -> Vector:
        redness = self.rng.uniform(-0.05, 0.45)
        return _vector(self.rng.uniform(0.04, 0.35) * np.array([1 - redness, 1, 1 + redness]))

    def _material(self) -> Material:
        rng = self.rng
        texel = self.shape.radius * rng.uniform(0.003, 0.03)
        return Material(rng.uniform(0, 0.35), texel, rng.uniform(0, 1.2), rng.uniform(-0.6, 0.5), self._dust())


def _vector(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])
