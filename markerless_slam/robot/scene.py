"""What a viewer shows of the graph, whichever viewer it is."""

from collections import defaultdict
from contextlib import suppress
from functools import cache

import numpy as np

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.sightings import MARKERLESS, TAG
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.graph.tracks import Anchor
from markerless_slam.markerless.model import Model

ODOMETRY = "odometry"
# Red, green and blue, from Okabe and Ito's palette for colour-blind readers.
COLOURS = {
    ODOMETRY: (0.85, 0.85, 0.85),
    TAG: (0.9, 0.62, 0.0),
    MARKERLESS: (0.0, 0.62, 0.45),
    "place": (0.34, 0.71, 0.91),
    "submap": (0.8, 0.47, 0.65),
}
OTHER_COLOUR = (0.94, 0.89, 0.26)
SIGMAS_OF_95_PERCENT = 2.795  # in three dimensions


def bodies(graph: TeamGraph, node: int) -> dict[str, int]:
    """Return the newest node of each member and landmark that is tied to a node."""
    newest = {name: at.node for name in graph.team.robots if (at := graph.latest(name))}
    return {name: each for name, each in (graph.fixed | newest).items() if graph.solver.connected(each, node)}


def edges(graph: TeamGraph, node: int) -> dict[str, Array]:
    """Return the ends (N, 2, 3) of the factors that are tied to a node, by their source."""

    @cache
    def position(of: int) -> Array:
        return graph.team_T_node(of).translation()

    pairs: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for track in graph.tracks.values():
        joined = filter(track.is_joined, range(len(track.nodes)))
        pairs[ODOMETRY] += [(track.nodes[index - 1], track.nodes[index]) for index in joined]
    for key, link in graph.used.items():
        pairs[graph.measurements[key].source].append((link.observer.node, link.target.node))
    here = {kind: [pair for pair in each if graph.solver.connected(pair[0], node)] for kind, each in pairs.items()}
    return {kind: np.array([[*map(position, pair)] for pair in each]) for kind, each in here.items() if each}


def ellipsoid(graph: TeamGraph, node: int) -> tuple[Array, Array]:
    """Return the rotation and the half axes of the region that holds a node's position 95 times in 100."""
    covariance = graph.relative(graph.origin(node), Anchor(node)).covariance[3:, 3:]
    variances, axes = np.linalg.eigh(covariance)
    axes = graph.team_T_node(node).rotation().matrix() @ axes * np.sign(np.linalg.det(axes))
    return axes, SIGMAS_OF_95_PERCENT * np.sqrt(variances.clip(1e-8))


@cache
def shape_of(model: str | None) -> Mesh | None:
    with suppress(InputError):  # a saved map may name a model that this computer lacks
        return Model.load(model).shape if model else None
    return None


def corner_colours(shape: Mesh) -> Array:
    """Return red, green and blue for a screen, from 0 to 1, for each corner of each triangle."""
    return np.repeat(shape.colours[:, ::-1].clip(0, 1) ** (1 / 2.2), 3, axis=0)
