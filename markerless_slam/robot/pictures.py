"""Pictures of sightings for the report: taken before the verdict is known, and thinned out once it is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np

from markerless_slam.core.geometry import Array, length
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.messages import Picture
from markerless_slam.core.overlay import GREEN, outlined
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import Pace
from markerless_slam.graph.team_graph import Key, TeamGraph

WIDTH, HEIGHT = 420, 280
MOST_MAGNIFIED, UNKNOWN_RADIUS = 3.0, 0.4
PAUSE_SECONDS = 1.0
MOST_KEPT, NEWEST_KEPT = 48, 12


class Photographer:
    """`shapes` are the meshes of the types that have one."""

    def __init__(self, shapes: dict[str, Mesh]) -> None:
        self._shapes = shapes
        self._paces: dict[str, Pace] = defaultdict(lambda: Pace(PAUSE_SECONDS))

    def pictures(self, frame: StereoFrame, sightings: Sequence[Sighting]) -> list[Picture]:
        due = {kind for kind in {each.type for each in sightings} if self._paces[kind].is_due(frame.stamp)}
        return [Picture(each, self._close_up(frame, each)) for each in sightings if each.type in due]

    def _close_up(self, frame: StereoFrame, sighting: Sighting) -> bytes:
        """Show the shape's outline, or a cross where only a position or no shape is known."""
        camera, shape = frame.camera, self._shapes.get(sighting.type)
        camera_T_target = frame.body_T_camera.between(sighting.body_T_target.pose)
        centre = _in_front(camera_T_target.transformFrom(shape.centre if shape else np.zeros(3)))
        wanted = 2.6 * camera.fy * (shape.radius if shape else UNKNOWN_RADIUS) / centre[2]
        scale = max(min(HEIGHT / wanted, MOST_MAGNIFIED), HEIGHT / camera.height, WIDTH / camera.width)
        size = np.minimum(np.rint(np.array([WIDTH, HEIGHT]) / scale), [camera.width, camera.height])
        corner = np.clip(camera.project(centre) - size / 2, 0, np.array([camera.width, camera.height]) - size)
        left, top, width, height = np.concatenate([corner, size]).astype(int).tolist()
        view = camera.window(left, top, width, height).scaled(scale)
        part = frame.left[top : top + height, left : left + width]
        image = cv2.resize(
            part, (view.width, view.height), interpolation=cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        )
        bodies = [(shape, camera_T_target)] if shape and sighting.oriented else []
        image = outlined(image, view, bodies)
        if not bodies:
            pixel = view.project(_in_front(camera_T_target.translation()))
            cv2.drawMarker(image, np.clip(pixel, -WIDTH, 2 * WIDTH).astype(int).tolist(), GREEN)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _in_front(point: Array) -> Array:
    return np.array([*point[:2], max(point[2], 0.1)])


class Album:
    """Holds MOST_KEPT pictures however long the run. The newest stay, since their verdicts may be yet to come."""

    def __init__(self) -> None:
        self._entries: list[tuple[Picture, Key]] = []

    def __iter__(self) -> Iterator[Picture]:
        return (picture for picture, _ in self._entries)

    def add(self, picture: Picture, sightings: Sequence[tuple[Sighting, Key]], graph: TeamGraph) -> None:
        """`sightings` are the robot's so far, each with the key of the record that stands for it."""
        wanted = identity(picture.sighting)
        if key := next((key for each, key in islice(reversed(sightings), 100) if identity(each) == wanted), None):
            self._entries.append((picture, key))
        if len(self._entries) > MOST_KEPT:
            alike = defaultdict(list)
            for index, (each, key) in enumerate(self._entries[:-NEWEST_KEPT]):
                alike[graph.is_accepted(key), key in graph.verdicts, kind_of(each.sighting)].append(index)
            # Of the commonest kind; among equals, an accepted one.
            del self._entries[alike[max(alike, key=lambda kind: (len(alike[kind]), kind[0]))][-1]]


def kind_of(sighting: Sighting) -> tuple[str, str, int]:
    """Return the source, the type and the band of range."""
    return sighting.source, sighting.type, int(np.log2(1 + length(sighting.body_T_target.pose)) * 1.5)


def identity(sighting: Sighting) -> tuple[float, str, str, float]:
    """Return what tells a sighting from the others, even in a copy that came from another process."""
    return sighting.stamp, sighting.source, sighting.type, sighting.body_T_target.pose.x()
