"""What each node publishes for other software and for people."""

from collections.abc import Sequence

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry, Path
from sensor_msgs.msg import Image, PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from markerless_slam.core.geometry import UncertainPose
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.messages import LocalPose, Message, TeamPose, Tick
from markerless_slam.core.records import Sighting
from markerless_slam.graph.tracks import Anchor
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap
from markerless_slam.robot.units import SightingUnit
from markerless_slam.ros import conversion
from markerless_slam.ros.node import UnitNode

TICKS_PER_CLOUD = 5


def _odom_frame(node: UnitNode) -> str:
    return node.setting("odom_frame", f"{node.robot}/odom")


class OdometryOutputs:
    def __init__(self, node: UnitNode) -> None:
        self._frames = _odom_frame(node), node.team.members[node.robot].body_frame or f"{node.robot}/base_link"
        self._odom, self._tf = node.create_publisher(Odometry, "odom", 50), node.create_publisher(TFMessage, "/tf", 100)

    def __call__(self, _: Message | Measurement, results: Sequence[Message]) -> None:
        for pose in results:
            if isinstance(pose, LocalPose):
                self._odom.publish(conversion.odometry(pose, *self._frames))
                link = conversion.transform(pose.stamp, *self._frames, pose.odom_T_body.pose)
                self._tf.publish(TFMessage(transforms=[link]))


class SightingOutputs:
    def __init__(self, node: UnitNode, unit: SightingUnit) -> None:
        self._unit, self._image = unit, node.create_publisher(Image, "sightings/image", 1)

    def __call__(self, frame: Message | Measurement, results: Sequence[Message]) -> None:
        sightings = [result for result in results if isinstance(result, Sighting)]
        if sightings and isinstance(frame, StereoFrame) and self._image.get_subscription_count():
            self._image.publish(conversion.image(conversion.header(frame.stamp, ""), self._unit.draw(frame, sightings)))


class GraphOutputs:
    def __init__(self, node: UnitNode, back_end: BackEnd) -> None:
        self._back_end, self._graph = back_end, back_end.graph
        self._joint_map = JointMap(back_end.graph, back_end.submaps, back_end.blob)
        self._map_frame, self._odom_frame = node.setting("map_frame", "map"), _odom_frame(node)
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "pose", 50)
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._path = node.create_publisher(Path, "path", 1)
        self._markers = node.create_publisher(MarkerArray, "markers", 1)
        self._cloud = node.create_publisher(PointCloud2, "map_cloud", 1)
        self._latest: LocalPose | None = None
        self._ticks = 0

    def __call__(self, message: Message | Measurement, results: Sequence[Message]) -> None:
        for result in results:
            if isinstance(result, TeamPose) and isinstance(message, LocalPose):
                self._latest = message
                self._publish_pose(message, result)
        if (
            isinstance(message, Tick)
            and self._latest
            and (knot := self._graph.anchor(self._back_end.run, self._latest.knot))
        ):
            self._publish_map(self._latest.stamp, knot.node)

    def _publish_pose(self, local: LocalPose, placed: TeamPose) -> None:
        link = conversion.transform(placed.stamp, self._map_frame, self._odom_frame, placed.team_T_odom)
        self._tf.publish(TFMessage(transforms=[link]))
        if self._pose.get_subscription_count() and (knot := self._graph.anchor(self._back_end.run, local.knot)):
            covariance = self._graph.relative(
                self._graph.origin(knot.node), Anchor(knot.node, local.knot_T_body)
            ).covariance
            pose = conversion.pose_with_covariance(UncertainPose(placed.team_T_body, covariance))
            self._pose.publish(
                PoseWithCovarianceStamped(header=conversion.header(placed.stamp, self._map_frame), pose=pose)
            )

    def _publish_map(self, stamp: float, own_node: int) -> None:
        graph, top = self._graph, conversion.header(stamp, self._map_frame)

        def is_here(node: int) -> bool:
            return graph.solver.connected(node, own_node)

        if self._path.get_subscription_count():
            track = graph.tracks[self._back_end.run]
            knots = [
                (at, graph.team_T_node(node))
                for at, node in zip(track.stamps, track.nodes, strict=True)
                if is_here(node)
            ]
            self._path.publish(conversion.path(top, knots))
        if self._markers.get_subscription_count():
            newest = {name: at.node for name in graph.team.robots if (at := graph.latest(name))}
            members = [
                (name, graph.team_T_node(node)) for name, node in (graph.fixed | newest).items() if is_here(node)
            ]
            markers = [conversion.member_markers(top, *each, each[0] not in graph.team.members) for each in members]
            self._markers.publish(MarkerArray(markers=[marker for pair in markers for marker in pair]))
        self._ticks += 1
        if self._ticks % TICKS_PER_CLOUD == 0 and self._cloud.get_subscription_count():
            self._back_end.want_clouds()
            if clouds := self._joint_map.clouds(own_node):
                self._cloud.publish(conversion.point_cloud(top, clouds))
