"""Robots from URDF, xacro or mesh files."""

import io
import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from xml.etree import ElementTree

import fast_simplification
import numpy as np
import trimesh
import yourdfpy
from gtsam import Pose3
from scipy.spatial import KDTree
from xacrodoc import XacroDoc, packages

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import Array, from_matrix
from markerless_slam.core.mesh import MOST_LOADED_FACES, Mesh

BUILT_IN = Path(__file__).parent / "robots"
UNPAINTED = np.array([0.7, 0.7, 0.7])
METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
# More faces than this add nothing to a picture of 200 pixels but time.
MOST_FACES = 16_000
MOST_FILE_BYTES = 1 << 28
FREE_JOINTS = "floating", "planar"


class Cad:
    """A robot's links. The `rigid` ones never move against the body, but for turning on the spot as wheels do.

    Links that are `left_out`, and all that hang from them, do not count as rigid. `body_T_file` is in metres.
    """

    def __init__(
        self, path: Path, units: str = "m", body_T_file: Pose3 | None = None, left_out: Collection[str] = ()
    ) -> None:
        self.path, self.body_T_file, self.scale = path, body_T_file or Pose3(), METRES_PER_UNIT[units]
        self._urdf: yourdfpy.URDF | None = None
        self._body = ""
        self.joint_limits: dict[str, tuple[float, float]] = {}
        # The mesh and XML libraries raise all manner of things on a damaged file.
        with reading(path, Exception):
            path.stat()
            if path.suffix.lower() in (".urdf", ".xacro"):
                self._links, self._moving = self._read_urdf(path, left_out)
            elif left_out:
                raise ValueError("a bare mesh has no links to leave out")
            else:
                self._links, self._moving = {"body": _read_mesh(path, None)}, set()
            if not all(np.isfinite(mesh.triangles).all() for mesh in self._links.values()):
                raise ValueError("some of its coordinates are not finite numbers")
        self._links = {link: mesh for link, mesh in self._links.items() if _has_area(mesh)}
        share = MOST_FACES / sum(len(mesh.triangles) for mesh in self._links.values()) if self._links else 1
        self._links = {link: _simplified(mesh, share) for link, mesh in self._links.items()}
        rigid = [self._placed(link) for link in self._links if link not in self._moving]
        if not rigid:
            raise InputError(f"{path}: no visual geometry with any area is fixed to the body")
        self.rigid = Mesh.join(rigid)

    def attachments(self, joints: Mapping[str, float]) -> list[Mesh]:
        """Return the links that are not rigid, in the body's frame."""
        self._set(joints)
        return [self._placed(link) for link in self._links if link in self._moving]

    def body_T_link(self, link: str, joints: Mapping[str, float]) -> Pose3:
        self._set(joints)
        pose = self._pose(link)
        return self.body_T_file * Pose3(pose.rotation(), self.scale * pose.translation())

    def _set(self, joints: Mapping[str, float]) -> None:
        if self._urdf and joints:
            self._urdf.update_cfg(dict(joints))

    def _pose(self, link: str) -> Pose3:
        return from_matrix(self._urdf.get_transform(link, self._body)) if self._urdf else Pose3()

    def _placed(self, link: str) -> Mesh:
        return self._links[link].scaled(self.scale).moved(self.body_T_link(link, {}))

    def _read_urdf(self, path: Path, left_out: Collection[str]) -> tuple[dict[str, Mesh], set[str]]:
        logging.getLogger("yourdfpy").setLevel(logging.CRITICAL)
        source = io.BytesIO(_expanded(path).encode()) if path.suffix.lower() == ".xacro" else str(path)
        self._urdf = urdf = yourdfpy.URDF.load(source, load_meshes=False)
        if unknown := set(left_out) - set(urdf.link_map):
            raise ValueError(f"{min(unknown)} is none of its links ({', '.join(urdf.link_map)})")
        self._body = _body_link(urdf)
        single = (joint for joint in urdf.actuated_joints if joint.type not in FREE_JOINTS)
        self.joint_limits = {joint.name: _limits(joint) for joint in single}
        palette = {material.name: material.color for material in urdf.robot.materials}
        links, faces = {}, 0
        for link in (link for link in urdf.robot.links if link.visuals):
            parts = []
            for visual in link.visuals:
                parts.append(_read_visual(visual, palette, path))
                _limit_faces(faces := faces + len(parts[-1].triangles))
            links[link.name] = Mesh.join(parts)
        joint_above = {joint.child: joint for joint in urdf.robot.joints}

        def moves(link: str) -> bool:
            if link == self._body or (joint := joint_above.get(link)) is None:
                return link in left_out
            is_wheel = joint.type == "continuous" and link in links and _is_round(links[link], joint.axis)
            has_children = any(other.parent == link for other in urdf.robot.joints)
            is_still = joint.type == "fixed" or (is_wheel and not has_children)
            return link in left_out or not is_still or moves(joint.parent)

        return links, set(filter(moves, links))


def from_trimesh(shape: trimesh.Trimesh, srgb: Array) -> Mesh:
    return Mesh.flat(np.asarray(shape.triangles), np.asarray(srgb)[..., 2::-1] ** 2.2)


def _body_link(urdf: yourdfpy.URDF) -> str:
    """Return the root link, or the one that moves freely against it if the root is only the world."""
    body = link = str(urdf.base_link)
    while not urdf.link_map[link].visuals:
        below = [joint for joint in urdf.robot.joints if joint.parent == link]
        if len(below) != 1 or below[0].type not in ("fixed", *FREE_JOINTS):
            break
        link = below[0].child
        body = body if below[0].type == "fixed" else link
    return body


def _limits(joint: yourdfpy.Joint) -> tuple[float, float]:
    """A hinge with no limit, or an infinite one, turns all the way round. URDF makes a bound that is left out 0."""
    lower, upper = (joint.limit.lower or 0.0, joint.limit.upper or 0.0) if joint.limit else (-np.inf, np.inf)
    if joint.type == "continuous" or (joint.type == "revolute" and upper - lower > 2 * np.pi):
        return -np.pi, np.pi
    if not lower <= upper:
        raise ValueError(f"joint {joint.name} has a lower limit of {lower:g}, which is not below its upper, {upper:g}")
    if not np.isfinite(upper - lower):
        raise ValueError(f"joint {joint.name} slides, so it needs finite limits")
    return lower, upper


def _has_area(mesh: Mesh) -> bool:
    # Rounding leaves a sliver of what was a line.
    return bool(2 * mesh.areas().sum() > 1e-5 * mesh.radius**2)


def _is_round(mesh: Mesh, axis: Array) -> bool:
    """Tell whether the mesh reaches about equally far from an axis through its origin, all the way round."""
    across = np.linalg.svd(np.reshape(axis, (1, 3)))[2][1:]
    bearings = np.arange(16) * np.pi / 8
    reach = (mesh.hull @ across.T @ np.array([np.cos(bearings), np.sin(bearings)])).max(0)
    return bool(reach.min() > 0.9 * reach.max())


def _simplified(mesh: Mesh, share: float) -> Mesh:
    """Keep about `share` of the faces, each in the paint of the nearest old ones."""
    if (count := max(round(share * len(mesh.triangles)), 500)) >= len(mesh.triangles):
        return mesh
    # The simplifier's thresholds are absolute, and suit a size of about 100.
    scale = 100 / mesh.radius
    vertices, faces = np.unique(mesh.triangles.reshape(-1, 3), axis=0, return_inverse=True)
    vertices, faces = fast_simplification.simplify(scale * vertices, faces.reshape(-1, 3), target_count=count)
    triangles = vertices[faces] / scale
    nearest = KDTree(mesh.triangles.mean(1)).query(triangles.mean(1), 3)[1]
    return Mesh.flat(triangles, np.median(mesh.colours[nearest], 1))


def _expanded(path: Path) -> str:
    packages.look_in([str(folder) for folder in _shares() if folder.is_dir()])
    return XacroDoc.from_file(str(path), resolve_packages=False).to_urdf_string()


def _shares() -> list[Path]:
    return [Path(prefix, "share") for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]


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
    """Find a mesh file; a `package://` is looked for above the URDF, then in the sourced ROS workspaces."""
    if not name.startswith("package://"):
        return urdf_path.parent / name.removeprefix("file://")
    relative = name.removeprefix("package://")
    for folder in [*urdf_path.resolve().parents, *_shares()]:
        if (folder / relative).is_file():
            return folder / relative
    package, _, inside = relative.partition("/")
    for folder in urdf_path.resolve().parents:
        # A checkout's folder often has another name than its package. It may hold the URDF, or lie beside it.
        for manifest in folder / "package.xml", *sorted(folder.glob("*/package.xml")):
            if os.path.isfile(found := manifest.parent / inside) and _package_name(manifest) == package:
                return found
    raise ValueError(f"{name} is neither in a folder above it nor in a sourced ROS workspace")


def _package_name(manifest: Path) -> str:
    try:
        return ElementTree.parse(manifest).findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return ""


def _limit_faces(count: int) -> None:
    if count > MOST_LOADED_FACES:
        raise ValueError(f"has more than {MOST_LOADED_FACES:,} faces; simplify it")


def _read_mesh(path: Path, srgb: Array | None) -> Mesh:
    """Read a mesh file in its own colours, or in `srgb` if it has none."""
    if path.stat().st_size > MOST_FILE_BYTES:
        raise ValueError(f"{path.name} is larger than {MOST_FILE_BYTES >> 20} MiB; simplify it")
    parts, scene = [], trimesh.load_scene(path)
    # A small file can place one part a great many times.
    placed = (scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry)
    _limit_faces(sum(len(getattr(shape, "faces", ())) for shape in placed))
    for shape in scene.dump():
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
