"""What the graph node publishes for Nav2 and for people. Nothing is worked out for a topic without a subscriber."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from gtsam import Pose3
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.messages import LocalPose, TeamPose
from markerless_slam.graph.tracks import Anchor
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap, Piece
from markerless_slam.robot.placing import Placer, members_at
from markerless_slam.robot.terrain import drivable
from markerless_slam.ros import conversion, markers
from markerless_slam.ros.frames import Frames
from markerless_slam.ros.letters import LATCHED
from markerless_slam.ros.node import StageNode

CLOUD_SECONDS = 5.0
SHARE_OF_TIME = 0.2  # that a large map may take to draw; it is drawn less often instead
MOVED_METRES = 0.02

Frame = tuple[str, Pose3]  # its name, and the pose in it of the frame that the graph gives poses in


class MapOutputs:
    def __init__(self, node: StageNode, drives: bool) -> None:
        settings = self._settings = node.settings
        self._clock_offset = node.clock_offset
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", 50)
        self._path = node.create_publisher(Path, "path", 1)
        self._markers = node.create_publisher(MarkerArray, "markers", 1)
        self._cloud = node.create_publisher(PointCloud2, "map_cloud", LATCHED)
        self._grid = node.create_publisher(OccupancyGrid, "map", LATCHED)
        self._tf = None if drives else node.create_publisher(TFMessage, settings.tf_topic or "/tf", 10)
        self._joint_map: tuple[BackEnd, JointMap] | None = None
        self._drawn: tuple[object, Any] = None, None
        self._next_graph = self._next_cloud = self._last_stamp = 0.0
        self._painter = ThreadPoolExecutor(1)
        self._painting: Future[None] | None = None

    def close(self) -> None:
        self._painter.shutdown()

    def publish_pose(self, back_end: BackEnd, local: LocalPose, placed: TeamPose, top: Header) -> None:
        graph = back_end.graph
        if self._pose.get_subscription_count() and (knot := graph.anchor(back_end.run, local.knot)):
            covariance = graph.relative(graph.origin(knot.node), Anchor(knot.node, local.knot_T_body)).covariance
            pose = conversion.pose_with_covariance(UncertainPose(placed.team_T_body, covariance))
            self._pose.publish(PoseWithCovarianceStamped(header=top, pose=pose))

    def publish_map(self, back_end: BackEnd, node: int, placer: Placer | None, frames: Frames) -> None:
        """Show the part of the graph with that node: in the team frame once it is tied to that, else in `map`."""
        graph, now = back_end.graph, time.monotonic()
        stamp = max(track.stamps[-1] for name in graph.team.robots for track in graph.tracks_of(name))
        stamp = graph.tracks[back_end.run].stamps[-1] - self._clock_offset if placer else stamp
        part_T_map, is_placed = placer.part_T_map if placer else Pose3(), not placer or graph.is_placed(node)
        shown = (frames.team, Pose3()) if is_placed else (frames.map, part_T_map.inverse())
        mapped = (frames.map, part_T_map.inverse()) if placer and frames.map != frames.team else shown
        top = conversion.header(stamp, shown[0])
        if now >= self._next_graph:
            self._publish_graph(back_end, node, top, shown[1])
            self._next_graph = now + (time.monotonic() - now) / SHARE_OF_TIME
        if self._tf and self._settings.publish_teammate_tf and stamp != self._last_stamp:
            members = members_at(graph, node).items()
            links = [(frames.team, frames.teammate.replace("{}", name), pose) for name, pose in members]
            self._tf.publish(TFMessage(transforms=[conversion.transform(stamp, *link) for link in links]))
        self._last_stamp = stamp
        self._redraw_clouds(back_end, node, stamp, shown, mapped)

    def _redraw_clouds(self, back_end: BackEnd, node: int, stamp: float, shown: Frame, mapped: Frame) -> None:
        now = time.monotonic()
        wanted = [bool(each.get_subscription_count()) for each in (self._cloud, self._grid)]
        if any(wanted) and now >= self._next_cloud and not (self._painting and not self._painting.done()):
            self._next_cloud = now + CLOUD_SECONDS
            back_end.want_clouds()
            if not self._joint_map or self._joint_map[0] is not back_end:
                self._joint_map = back_end, JointMap(back_end.graph, back_end.submaps, back_end.blob)
            joint_map = self._joint_map[1]
            if (pieces := joint_map.pieces(node)) and self._has_changed(pieces, (wanted, shown[0]), mapped[1]):
                self._paint(lambda: self._publish_clouds(joint_map, pieces, stamp, shown, mapped))

    def _publish_graph(self, back_end: BackEnd, node: int, top: Header, shown_T_part: Pose3) -> None:
        graph = back_end.graph
        if self._path.get_subscription_count():
            knots = (
                each
                for track in graph.tracks_of(back_end.run.robot)
                for each in zip(track.stamps, track.nodes, strict=True)
            )
            here = [
                (at - self._clock_offset, shown_T_part * graph.team_T_node(each))
                for at, each in knots
                if graph.solver.connected(each, node)
            ]
            self._path.publish(conversion.path(top, here))
        if self._markers.get_subscription_count():
            self._markers.publish(markers.of_graph(top, graph, node, shown_T_part))

    def _has_changed(self, pieces: list[Piece], audience: object, map_T_part: Pose3) -> bool:
        """Both topics are latched, so a map that has not moved need not be drawn again."""
        matrices = np.array([map_T_part.matrix(), *(piece.team_T_submap.matrix() for piece in pieces)])
        matrices[:, :3, :3] *= 10  # a turn moves points some ten metres out
        key = audience, [(piece.digest, [len(poses) for _, poses in piece.teammates]) for piece in pieces]
        if key == self._drawn[0] and np.abs(matrices - self._drawn[1]).max() < MOVED_METRES:
            return False
        self._drawn = key, matrices
        return True

    def _paint(self, draw: Callable[[], None]) -> None:
        def timed() -> None:
            began = time.monotonic()
            draw()
            self._next_cloud = max(self._next_cloud, began + (time.monotonic() - began) / SHARE_OF_TIME)

        if self._painting:
            self._painting.result()
        self._painting = self._painter.submit(timed)

    def _publish_clouds(
        self, joint_map: JointMap, pieces: list[Piece], stamp: float, shown: Frame, mapped: Frame
    ) -> None:
        if not (clouds := joint_map.fuse(pieces)):
            return
        if self._cloud.get_subscription_count():
            top = conversion.header(stamp, shown[0])
            self._cloud.publish(conversion.point_cloud(top, [cloud.moved(shown[1]) for cloud in clouds]))
        if self._grid.get_subscription_count():
            points, settings = np.vstack([cloud.moved(mapped[1]).points for cloud in clouds]), self._settings
            slope = math.radians(settings.grid_max_slope)
            grid = drivable(points, settings.grid_resolution, slope, settings.grid_max_step)
            self._grid.publish(conversion.occupancy_grid(conversion.header(stamp, mapped[0]), grid))
