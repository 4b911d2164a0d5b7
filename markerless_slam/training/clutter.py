"""What a CAD file leaves out: other paint, stickers, arms, and things that stand nearby."""

import numpy as np
import trimesh
from gtsam import Pose3

from markerless_slam.core.camera import turned_towards
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.sim.cad import Cad
from markerless_slam.sim.props import printed_tag, strut


def repainted(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """Shift the mesh's paints, each in its own way: a CAD file's colours are only a hint."""
    spread = 2.5 if rng.random() < 0.12 else 1.0
    waves = np.sin(np.sqrt(mesh.colours) @ rng.normal(0, 4, (3, 4)).astype("f4") + rng.uniform(0, 6.3, 4).astype("f4"))
    shifts = waves @ (spread * (rng.normal(0, 0.17, (4, 1)) + rng.normal(0, 0.07, (4, 3)))).astype("f4")
    shifts += np.float32(rng.normal(-0.15, 0.35))  # real paint is more often darker than lighter
    return mesh.painted(np.minimum(mesh.colours * np.exp(shifts) + np.float32(0.03 * rng.random() ** 4), 1))


def with_stickers(mesh: Mesh, most: int, rng: np.random.Generator) -> Mesh:
    stickers = []
    for point, face in zip(*_surface_points(mesh, int(rng.integers(most + 1)), rng), strict=True):
        normal = mesh.normals[face, 0].astype(float)
        tag = printed_tag(int(rng.integers(500)), mesh.radius * rng.uniform(0.06, 0.14))
        stickers.append(tag.moved(Pose3(turned_towards(normal + 1e-6), point + 0.004 * mesh.radius * normal)))
    return Mesh.join([mesh, *stickers])


def attachment(cad: Cad, rng: np.random.Generator) -> Mesh | None:
    """Return most of the moving links at random angles, and sometimes an arm that the CAD does not have."""
    joints, radius = {name: rng.uniform(*limits) for name, limits in cad.joint_limits.items()}, cad.rigid.radius
    parts = [part for part in cad.attachments(joints) if rng.random() < 0.85]
    if rng.random() < 0.4:
        points = _surface_points(cad.rigid, 3, rng)[0]
        start, colour = points[points[:, 2].argmax()], rng.uniform(0.03, 0.8) * rng.uniform(0.3, 1, 3)
        for _ in range(rng.integers(1, 4)):
            end = start + radius * rng.normal((0, 0, 0.12), 0.22)
            parts.append(strut(start, end, radius * rng.uniform(0.02, 0.06), colour))
            start = end
    return Mesh.join(parts) if parts else None


def contraption(target: Mesh, rng: np.random.Generator) -> Mesh:
    """Return a heap of boxes, rods and balls, many in the target's own colours, with stray tags."""
    parts, paints = [], target.colours[_surface_points(target, 8, rng)[1]]
    for own in paints[: rng.integers(1, 9)]:
        colour, place = own if rng.random() < 0.5 else rng.random(3) ** 2, rng.normal(0, 0.3, 3)
        if (kind := rng.random()) < 0.4:
            parts.append(strut(place, place + rng.normal(0, 0.35, 3), 0.3 * rng.uniform(0.2, 1) ** 2, colour))
        else:
            unit = trimesh.creation.box() if kind < 0.8 else trimesh.creation.icosphere(2, 0.5)
            parts.append(Mesh.flat(unit.triangles * rng.uniform(0.05, 0.9, 3) + place, colour))
    return with_stickers(Mesh.join(parts), 3, rng)


def _surface_points(mesh: Mesh, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return random points on the mesh, and the faces that they lie on."""
    areas = mesh.areas()
    faces = rng.choice(len(areas), count, p=areas / areas.sum())
    return np.einsum("nc,ncx->nx", rng.dirichlet((2, 2, 2), count), mesh.triangles[faces]), faces
