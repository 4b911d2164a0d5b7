"""The graph as RViz markers: members with their meshes and uncertainty, landmarks, and edges by kind."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from gtsam import Pose3, Rot3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from markerless_slam.core.geometry import UP, Array
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.robot import scene
from markerless_slam.ros import conversion

ORANGE, PURPLE = (1.0, 0.6, 0.0), (0.6, 0.3, 0.9)


def of_graph(top: Header, graph: TeamGraph, node: int, shown_T_part: Pose3) -> MarkerArray:
    """A member's markers have its name as their namespace; edges have `edges/KIND`."""
    markers = [Marker(header=top, action=Marker.DELETEALL)]  # an edge may have been withdrawn
    for name, at in scene.bodies(graph, node).items():
        markers += _member(top, graph, name, at, shown_T_part)
    for kind, ends in scene.edges(graph, node).items():
        colour, points = scene.COLOURS.get(kind, scene.OTHER_COLOUR), _points(ends)
        markers.append(
            _marker(top, f"edges/{kind}", 0, Marker.LINE_LIST, shown_T_part, [0.03, 0, 0], colour, points=points)
        )
    return MarkerArray(markers=markers)


def _member(top: Header, graph: TeamGraph, name: str, node: int, shown_T_part: Pose3) -> Iterator[Marker]:
    pose, is_member = shown_T_part * graph.team_T_node(node), name in graph.team.members
    if is_member and (mesh := _mesh(graph.team.type_of(name).model)):
        yield _marker(top, name, 0, Marker.TRIANGLE_LIST, pose, [1, 1, 1], (1, 1, 1), points=mesh[0], colors=mesh[1])
    else:
        kind, size = (Marker.ARROW, [1, 0.15, 0.15]) if is_member else (Marker.SPHERE, [0.25] * 3)
        yield _marker(top, name, 0, kind, pose, size, ORANGE)
    above = Pose3(pose.rotation(), pose.translation() + UP * (1.5 if is_member else 0.5))
    yield _marker(top, name, 1, Marker.TEXT_VIEW_FACING, above, [0, 0, 0.4], ORANGE, text=name)
    axes, half_sizes = scene.ellipsoid(graph, node)
    ellipsoid = Pose3(shown_T_part.rotation() * Rot3(axes), pose.translation())
    yield _marker(top, name, 2, Marker.SPHERE, ellipsoid, 2 * half_sizes, (*PURPLE, 0.4))


@cache
def _mesh(model: str | None) -> tuple[list[Point], list[ColorRGBA]] | None:
    """Triangles, since a model's file would have to be on the computer that runs RViz."""
    if (shape := scene.shape_of(model)) is None:
        return None
    return _points(shape.triangles), [_colour(rgb) for rgb in scene.corner_colours(shape).tolist()]


def _marker(
    top: Header, space: str, number: int, kind: int, pose: Pose3, size: Any, colour: Any, **more: Any
) -> Marker:
    shape = {"pose": conversion.pose(pose), "scale": conversion.vector(np.array(size, float)), "color": _colour(colour)}
    return Marker(header=top, ns=space, id=number, type=kind, **shape, **more)


def _points(rows: Array) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in rows.reshape(-1, 3).tolist()]


def _colour(values: Any) -> ColorRGBA:
    red, green, blue, alpha = map(float, (*values, 1.0)[:4])
    return ColorRGBA(r=red, g=green, b=blue, a=alpha)
