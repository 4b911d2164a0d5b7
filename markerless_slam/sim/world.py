"""One mission's true world: terrain, sun, lander and rovers, with the errors that no estimator is told."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gtsam import Pose3
from msgspec.structs import astuple

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array, from_xyz_rpy, levelled
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.team_file import LooseTags, Member, MemberType, TagMount, Team
from markerless_slam.sim import driving, texture
from markerless_slam.sim.cad import BUILT_IN, Cad
from markerless_slam.sim.props import printed_tag, strut
from markerless_slam.sim.renderer import NOWHERE, Body, Light, Material, Scene, Shadow, sun_direction
from markerless_slam.sim.scenario import LANDER_TAGS, ROVER_TAGS, Scenario, TagPost
from markerless_slam.sim.terrain import Terrain, lit_ground

FOCAL_PER_WIDTH = 1000 / 1280
FOCAL_ERROR, HEAD_ERROR, CAD_ERROR = 0.001, math.radians(0.1), 0.001
POST_HEIGHT = 0.8
DUSTY = Material(dust=0.25)


def _mount(size: float, side: int, centre: tuple[float, float, float], out: float, along: float = 0.0) -> TagMount:
    """Return an upright tag on the front, left, back or right `side` (0 to 3) of a box."""
    yaw = side * math.pi / 2
    x, y, z = centre + from_xyz_rpy((0, 0, 0), (0, 0, yaw)).transformFrom(np.array([out, along, 0.0]))
    return TagMount(
        size, (round(float(x), 4), round(float(y), 4), float(z)), (1.570796, 0.0, round(yaw + math.pi / 2, 6))
    )


TYPES = {
    "rover": MemberType("rover", tags=tuple(_mount(0.09, side, (0.26, 0, 0.82), 0.067) for side in range(4))),
    "lander": MemberType(
        "lander",
        static=True,
        tags=tuple(
            _mount(0.24, side, (0, 0, 1.3), (0.853, 0.703)[side % 2], hand * (0.5, 0.62)[side % 2])
            for side in range(4)
            for hand in (-1, 1)
        ),
    ),
}


@dataclass(frozen=True)
class Rover:
    mesh: Mesh
    drive: driving.Drive
    pan: Array
    head_error: Array
    camera: Camera

    def joints(self, index: int, true: bool) -> dict[str, float]:
        """Return the head's angles as they are, or as its encoders report them."""
        pan, tilt = (self.pan[index], driving.HEAD_TILT) + true * self.head_error
        return {"pan": pan, "tilt": tilt}


class World:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self._seed = scenario, seed
        self.rover_cad = Cad(BUILT_IN / "rover.urdf")
        self.nominal_camera = Camera.centred(scenario.width, scenario.height, FOCAL_PER_WIDTH * scenario.width)
        rng = self.rng("world")
        self._terrain = Terrain(self.rng("terrain"), astuple(scenario.bare_ground) if scenario.bare_ground else NOWHERE)
        bearing = rng.uniform(0, math.tau)  # drawn in any case, so that setting the sun changes nothing else
        bearing = bearing if scenario.sun_bearing is None else math.radians(scenario.sun_bearing)
        self._light = Light(sun_direction(bearing, math.radians(scenario.sun_elevation)))
        lean = rng.uniform(0, math.tau)
        rpy = 0.05 * math.cos(lean), 0.05 * math.sin(lean), rng.uniform(0, math.tau)
        self.world_T_lander = from_xyz_rpy((0, 0, float(self._terrain.height(np.zeros(2)))), rpy)
        lander_scale = rng.normal(1, CAD_ERROR, 3)
        drives = self._drives(rng)
        # The rocks keep off the first day's routes, and stay where they are.
        self._routes = [drive.positions[::20, :2] for drive in drives.values()]
        if scenario.day > 1:
            drives = self._drives(rng := self.todays_rng("world"))

        first = self.world_T_lander if scenario.lander else next(iter(drives.values())).world_T_body(0)
        self.team_T_world = levelled(first).inverse()
        self.team_T_tags = {tag.id: self.team_T_world * self._world_T_tag(tag) for tag in scenario.tags}
        self.team = _team(scenario, self.team_T_tags)
        self._standing = [Body(_post(tag), self._world_T_tag(tag), DUSTY) for tag in scenario.tags]
        if scenario.lander:
            lander = self._built("lander", [Cad(BUILT_IN / "lander.urdf").rigid], lander_scale)
            self._standing.insert(0, Body(lander, self.world_T_lander, DUSTY))
        positions = {"lander": np.zeros(3)} | {name: drive.positions for name, drive in drives.items()}
        self.rovers = {
            name: Rover(
                self._built(name, [self.rover_cad.rigid, *(_arm() if plan.arm else [])], rng.normal(1, CAD_ERROR, 3)),
                drives[name],
                driving.pan_angles(drives[name], positions, scenario.speed, rng),
                rng.normal(0, HEAD_ERROR, 2),
                Camera.centred(scenario.width, scenario.height, self.nominal_camera.fx * rng.normal(1, FOCAL_ERROR)),
            )
            for name, plan in scenario.rovers.items()
        }

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, *purpose.encode()])

    def todays_rng(self, purpose: str) -> np.random.Generator:
        return self.rng(purpose if self.scenario.day == 1 else f"{purpose} on day {self.scenario.day}")

    def scene(self, index: int) -> Scene:
        bodies = []
        for rover in self.rovers.values():
            mesh = Mesh.join([rover.mesh, *self.rover_cad.attachments(rover.joints(index, true=True))])
            bodies.append(Body(mesh, rover.drive.world_T_body(index), DUSTY))
        return Scene(self._light, self._grain, self._standing + bodies, self._ground)

    def world_T_camera(self, name: str, side: str, index: int) -> Pose3:
        rover = self.rovers[name]
        body_T_camera = self.rover_cad.body_T_link(f"{side}_optical", rover.joints(index, true=True))
        return rover.drive.world_T_body(index) * body_T_camera

    @cached_property
    def _grain(self) -> Array:
        return texture.gravel(self.rng("gravel"))

    @cached_property
    def _ground(self) -> tuple[Body, Shadow]:
        pad = np.mgrid[-1.5:1.6:0.5, -1.5:1.6:0.5].reshape(2, -1).T
        return lit_ground(self._terrain.mesh(np.vstack([pad, *self._routes])), self._light, bare=self._terrain.bare)

    def _drives(self, rng: np.random.Generator) -> dict[str, driving.Drive]:
        plans = self.scenario.rovers
        return {name: driving.drive(plan, self.scenario, self._terrain, rng) for name, plan in plans.items()}

    def _world_T_tag(self, tag: TagPost) -> Pose3:
        z = float(self._terrain.height(np.array([tag.x, tag.y]))) + POST_HEIGHT
        return from_xyz_rpy((tag.x, tag.y, z), (math.pi / 2, 0, math.radians(tag.facing + 90)))

    def _built(self, name: str, parts: list[Mesh], scale: Array) -> Mesh:
        """Return a member as it left the workshop: tagged, and not quite the size of its drawing."""
        mounts = zip(self.team.members[name].tag_ids, self.team.type_of(name).tags, strict=True)
        tags = [printed_tag(tag_id, mount.size).moved(mount.body_T_tag) for tag_id, mount in mounts]
        return Mesh.join([*parts, *tags]).scaled(scale)


def _team(scenario: Scenario, team_T_tags: dict[int, Pose3]) -> Team:
    members = {"lander": Member("lander", tuple(range(LANDER_TAGS)))} if scenario.lander else {}
    for index, name in enumerate(scenario.rovers):
        first = LANDER_TAGS + ROVER_TAGS * index
        members[name] = Member("rover", tuple(range(first, first + ROVER_TAGS)))
    loose = tuple(_listed(tag, team_T_tags[tag.id]) for tag in scenario.tags)
    types = {member.type: TYPES[member.type] for member in reversed(members.values())}
    return Team(members, types, None if any(tag.surveyed for tag in scenario.tags) else scenario.members[0], loose)


def _listed(tag: TagPost, team_T_tag: Pose3) -> LooseTags:
    if not tag.surveyed:
        return LooseTags((tag.id,), tag.size)
    x, y, z, roll, pitch, yaw = np.round([*team_T_tag.translation(), *team_T_tag.rotation().rpy()], 3).tolist()
    return LooseTags((tag.id,), tag.size, (x, y, z), (roll, pitch, yaw))


def _post(tag: TagPost) -> Mesh:
    """Return a printed tag with a plain back, on its post."""
    face, grey = printed_tag(tag.id, tag.size), np.full(3, 0.3)
    back = Mesh.flat(face.triangles[:, ::-1] - (0, 0, 0.005), grey)
    return Mesh.join([face, back, strut(np.array([0, -POST_HEIGHT, -0.03]), np.array([0, 0, -0.03]), 0.02, grey)])


def _arm() -> list[Mesh]:
    joints = np.array([(0.0, -0.12, 0.5), (-0.02, -0.26, 0.78), (-0.3, -0.3, 0.9), (-0.55, -0.25, 0.62)])
    return [strut(joints[index], joints[index + 1], 0.03, np.array([0.5, 0.25, 0.1])) for index in range(3)]
