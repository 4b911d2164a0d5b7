"""Robots from URDF or mesh files."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import trimesh
import yourdfpy
from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array, from_matrix
from markerless_slam.core.mesh import Mesh

BUILT_IN = Path(__file__).parent / "robots"
UNPAINTED = np.array([0.7, 0.7, 0.7])
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


class Cad:
    """A robot's links. The `rigid` ones never move against the body, but for turning on the spot as wheels do."""

    def __init__(self, path: Path, units: str = "m") -> None:
        self._urdf: yourdfpy.URDF | None = None
        self.joint_limits: dict[str, tuple[float, float]] = {}
        self._scale = METRES_PER_UNIT[units]
        # The mesh and XML libraries raise all manner of things on a damaged file.
        with reading(path, Exception):
            path.stat()
            if path.suffix.lower() == ".urdf":
                self._links, self._moving = self._read_urdf(path)
            else:
                self._links, self._moving = {"body": _read_mesh(path, None)}, set()
        rigid = [self._placed(link) for link in self._links if link not in self._moving]
        if not rigid:
            raise InputError(f"{path}: no visual geometry is fixed to the body")
        self.rigid = Mesh.join(rigid)

    def attachments(self, joints: Mapping[str, float]) -> list[Mesh]:
        """Return the links that are not rigid, in the body's frame."""
        self._set(joints)
        return [self._placed(link) for link in self._links if link in self._moving]

    def body_T_link(self, link: str, joints: Mapping[str, float]) -> Pose3:
        self._set(joints)
        return self._pose(link)

    def _set(self, joints: Mapping[str, float]) -> None:
        if self._urdf and joints:
            self._urdf.update_cfg(dict(joints))

    def _pose(self, link: str) -> Pose3:
        return from_matrix(self._urdf.get_transform(link)) if self._urdf else Pose3()

    def _placed(self, link: str) -> Mesh:
        return self._links[link].moved(self._pose(link)).scaled(self._scale)

    def _read_urdf(self, path: Path) -> tuple[dict[str, Mesh], set[str]]:
        logging.getLogger("yourdfpy").setLevel(logging.CRITICAL)
        self._urdf = urdf = yourdfpy.URDF.load(str(path), load_meshes=False)
        for joint in urdf.actuated_joints:
            if joint.type != "continuous" and joint.limit is not None:
                self.joint_limits[joint.name] = joint.limit.lower or 0.0, joint.limit.upper or 0.0
        joint_above = {joint.child: joint for joint in urdf.robot.joints}

        def moves(link: str) -> bool:
            joint = joint_above.get(link)
            return joint is not None and (joint.type not in ("fixed", "continuous") or moves(joint.parent))

        palette = {material.name: material.color for material in urdf.robot.materials}
        links = {
            link.name: Mesh.join(_read_visual(visual, palette, path) for visual in link.visuals)
            for link in urdf.robot.links
            if link.visuals
        }
        return links, set(filter(moves, links))


def from_trimesh(shape: trimesh.Trimesh, srgb: Array) -> Mesh:
    return Mesh.flat(np.asarray(shape.triangles), np.asarray(srgb)[..., 2::-1] ** 2.2)


def _read_visual(visual: yourdfpy.Visual, palette: Mapping[str, yourdfpy.Color], urdf_path: Path) -> Mesh:
    paint = visual.material and (visual.material.color or palette.get(visual.material.name))
    srgb = paint.rgba if paint else None
    geometry = visual.geometry
    if geometry.mesh is not None:
        mesh = _read_mesh(_resolve(geometry.mesh.filename, urdf_path), srgb)
        if geometry.mesh.scale is not None:
            mesh = Mesh.flat(mesh.triangles * geometry.mesh.scale, mesh.colours)
    else:
        if geometry.box is not None:
            shape = trimesh.creation.box(geometry.box.size)
        elif geometry.cylinder is not None:
            shape = trimesh.creation.cylinder(geometry.cylinder.radius, geometry.cylinder.length, sections=20)
        else:
            shape = trimesh.creation.icosphere(2, geometry.sphere.radius)
        mesh = from_trimesh(shape, UNPAINTED if srgb is None else srgb)
    return mesh if visual.origin is None else mesh.moved(from_matrix(visual.origin))


def _resolve(name: str, urdf_path: Path) -> Path:
    """Find a mesh file; a `package://` is looked for in the folders above the URDF."""
    if not name.startswith("package://"):
        return urdf_path.parent / name.removeprefix("file://")
    relative = name.removeprefix("package://")
    for folder in urdf_path.resolve().parents:
        if (folder / relative).is_file():
            return folder / relative
    raise ValueError(f"{name} is in no folder above it")


def _read_mesh(path: Path, srgb: Array | None) -> Mesh:
    """Read a mesh file in its own colours, or in `srgb` if it has none."""
    parts = []
    for shape in trimesh.load_scene(path).dump():
        if not isinstance(shape, trimesh.Trimesh) or len(shape.faces) == 0:
            continue
        visual = shape.visual
        if isinstance(visual, trimesh.visual.TextureVisuals):
            corners = np.broadcast_to(visual.to_color().vertex_colors, (len(shape.vertices), 4))
            parts.append(from_trimesh(shape, corners[shape.faces].mean(1) / 255))
        elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.defined:
            parts.append(from_trimesh(shape, visual.face_colors / 255))
        else:
            parts.append(from_trimesh(shape, UNPAINTED if srgb is None else srgb))
    if not parts:
        raise ValueError(f"{path.name} holds no triangles")
    return Mesh.join(parts)
