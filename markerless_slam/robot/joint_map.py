"""The submaps' clouds as one, at the graph's poses, without the teammates that drove through them."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from gtsam import Pose3
from scipy.spatial import KDTree

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UP, Array, angle, interpolate, length, levelled, transform
from markerless_slam.core.messages import Blob
from markerless_slam.core.records import Run, Submap
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.graph.tracks import Track
from markerless_slam.robot.scene import shape_of
from markerless_slam.submaps.depth import voxel_means

# Stereo smears a body along the line of sight, and a payload may stick out of its CAD model.
MARGIN = 0.3
CLEARANCE = 0.06  # what lies lower is ground
UNKNOWN_BOUNDS = np.array([[-0.5, -0.5, 0.0], [0.5, 0.5, 1.2]])
SAMPLE_METRES = 0.25
LEAST_NEIGHBOURS, NEIGHBOUR_SPACINGS = 5, 2.5


@dataclass(frozen=True)
class Piece:
    """A submap where the graph has it now, and the poses of the teammates that were about, by their model."""

    digest: bytes
    team_T_submap: Pose3
    teammates: list[tuple[str | None, list[Pose3]]]


class JointMap:
    def __init__(
        self, graph: TeamGraph, submaps: list[tuple[Run, Submap]], blob: Callable[[bytes], Blob | None]
    ) -> None:
        self._graph, self._submaps, self._blob = graph, submaps, blob
        self._stored: dict[bytes, Blob | Cloud] = {}

    def clouds(self, tied_to: int | None = None) -> list[Cloud]:
        """Return a cloud for each voxel size, of the part of the graph with that node, or else of the team frame's."""
        return self.fuse(self.pieces(tied_to))

    def pieces(self, tied_to: int | None = None) -> list[Piece]:
        """The quick half of `clouds`, and all that reads the graph and the journal."""
        graph = self._graph
        placed = [(run, own, at) for run, own in self._submaps if (at := graph.anchor(run, own.stamp))]
        if tied_to is None and placed:
            # Parts that are not tied together lie in frames of their own, and would only spoil each other.
            order = {name: index for index, name in enumerate(graph.team.robots)}
            first = min(placed, key=lambda each: (not graph.is_placed(each[2].node), order.get(each[0].robot, 0)))
            tied_to = first[2].node
        pieces = []
        ends: dict[Run, float] = {}
        for run, submap, anchor in sorted(placed, key=lambda each: (each[0], -each[1].stamp)):
            end, ends[run] = ends.get(run, graph.tracks[run].stamps[-1]), submap.stamp
            is_torn = any(submap.stamp < cut < end for cut in graph.cuts[run])  # it may hold two places
            is_here = tied_to is not None and graph.solver.connected(anchor.node, tied_to)
            if is_here and not is_torn and self._holds(submap.cloud):
                teammates = list(self._teammates(run, anchor.node, submap.stamp, end))
                pieces.append(Piece(submap.cloud, graph.team_T_body(anchor), teammates))
        return pieces

    def fuse(self, pieces: list[Piece]) -> list[Cloud]:
        """The slow half, which another thread may do."""
        by_spacing: dict[float, list[Cloud]] = defaultdict(list)
        for piece in pieces:
            if isinstance(cloud := self._stored[piece.digest], Blob):
                if not (read := Cloud.read(cloud.data)):
                    continue
                cloud = self._stored[piece.digest] = _without_specks(read)
            cloud = cloud.moved(piece.team_T_submap)
            ghosts = np.zeros(len(cloud.points), bool)
            for model, poses in piece.teammates:
                shape = shape_of(model)
                ghosts |= _swept(cloud.points, poses, shape.bounds if shape else None)
            by_spacing[cloud.spacing].append(cloud.select(~ghosts))
        fused = (_fused(clouds) for _, clouds in sorted(by_spacing.items()))
        return [cloud for cloud in fused if len(cloud.points)]

    def _holds(self, digest: bytes) -> bool:
        if digest not in self._stored and (blob := self._blob(digest)):
            self._stored[digest] = blob
        return digest in self._stored

    def _teammates(self, run: Run, node: int, start: float, end: float) -> Iterator[tuple[str | None, list[Pose3]]]:
        """Yield where each teammate was between the two stamps."""
        graph = self._graph
        team = graph.missions.team(mission := graph.missions.of(run))
        for name in set(team.robots) - {run.robot}:
            tracks = graph.tracks_of(name, mission)
            if poses := [pose for track in tracks for pose in self._poses(track, node, start, end)]:
                yield team.type_of(name).model, poses

    def _poses(self, track: Track, node: int, start: float, end: float) -> Iterator[Pose3]:
        """Yield poses a short way apart along the steps that cover the time."""
        graph, last = self._graph, None
        if end < track.stamps[0] or track.stamps[-1] < start:
            return
        for index in range(len(track.stamps))[max(bisect(track.stamps, start) - 1, 0) : bisect(track.stamps, end) + 1]:
            if not graph.solver.connected(track.nodes[index], node):
                continue
            pose = graph.team_T_node(track.nodes[index])
            if last is None or not track.is_joined(index):
                yield (last := pose)
            elif count := round((length(moved := last.between(pose)) + angle(moved)) / SAMPLE_METRES):
                yield from (interpolate(last, pose, (each + 1) / count) for each in range(count))
                last = pose


def _swept(points: Array, poses: list[Pose3], bounds: Array | None) -> Array:
    """Tell which points a body of these bounds covers at any of the poses."""
    if bounds is None:  # without a model, nothing says which way up its body frame is
        bounds, poses = UNKNOWN_BOUNDS, [levelled(pose) for pose in poses]
    low, high = box = bounds + np.array([[-MARGIN, -MARGIN, CLEARANCE], [MARGIN, MARGIN, MARGIN]])
    path, reach = KDTree([pose.translation() for pose in poses]), float(np.linalg.norm(np.abs(box).max(0)))
    near = np.flatnonzero(np.isfinite(path.query(points, distance_upper_bound=reach)[0]))
    swept, candidates = np.zeros(len(points), bool), points[near]
    for pose in poses if len(near) else ():
        in_body = transform(pose.inverse(), candidates)
        swept[near[((low < in_body) & (in_body < high)).all(1)]] = True
    return swept


def _without_specks(cloud: Cloud) -> Cloud:
    reach = NEIGHBOUR_SPACINGS * cloud.spacing
    distances, _ = KDTree(cloud.points).query(cloud.points, [LEAST_NEIGHBOURS + 1], distance_upper_bound=reach)
    return cloud.select(np.isfinite(distances[:, 0]))


def _fused(clouds: list[Cloud]) -> Cloud:
    """Average where submaps overlap, which evens out exposure and keeps a map from growing with each visit."""
    rows = np.vstack([np.column_stack([each.points, each.colours, np.ones(len(each.points))]) for each in clouds])
    voxels = voxel_means(rows, clouds[0].spacing)
    return Cloud(voxels[:, :3].astype(np.float32), np.rint(voxels[:, 3:6]).astype(np.uint8), clouds[0].spacing, UP)
