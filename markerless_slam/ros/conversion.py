"""Our values as standard ROS messages."""

import array
import math
from collections.abc import Iterable

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, PoseWithCovariance, Quaternion, TransformStamped, Vector3
from gtsam import Pose3
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header, UInt8MultiArray

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import Array, UncertainPose, from_row, from_xyz_rpy, to_row
from markerless_slam.core.messages import LocalPose
from markerless_slam.robot.terrain import Grid


def time(nanoseconds: int) -> Time:
    seconds, rest = divmod(nanoseconds, 10**9)
    return Time(sec=seconds, nanosec=rest)


def nanoseconds(stamp: float | Time) -> int:
    if isinstance(stamp, Time):
        return int(stamp.sec * 10**9 + stamp.nanosec)
    return (seconds := math.floor(stamp)) * 10**9 + round((stamp - seconds) * 1e9)


def header(stamp: float | Time, frame: str) -> Header:
    """A float holds today's time only to 0.2 µs. What must match an image's stamp exactly is given as a Time."""
    return Header(stamp=time(nanoseconds(stamp)), frame_id=frame)


def byte_array(data: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array.array("B", data))  # rclpy would check plain bytes one by one


def pose(value: Pose3) -> Pose:
    x, y, z, qx, qy, qz, qw = to_row(value).tolist()
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))


def from_pose(message: Pose) -> Pose3:
    position, turn = message.position, message.orientation
    return from_row([position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w])


def pose_with_covariance(value: UncertainPose) -> PoseWithCovariance:
    """ROS puts translation first, and both parts about the parent's axes."""
    reorder = np.kron([[0, 1], [1, 0]], value.pose.rotation().matrix())
    return PoseWithCovariance(pose=pose(value.pose), covariance=(reorder @ value.covariance @ reorder.T).ravel())


def transform(stamp: float | Time, parent: str, child: str, value: Pose3) -> TransformStamped:
    message = TransformStamped(header=header(stamp, parent), child_frame_id=child)
    message.transform.translation, message.transform.rotation = vector(value.translation()), pose(value).orientation
    return message


def odometry(top: Header, child: str, value: LocalPose) -> Odometry:
    message = Odometry(header=top, child_frame_id=child, pose=pose_with_covariance(value.odom_T_body))
    message.twist.twist.angular, message.twist.twist.linear = vector(value.twist[:3]), vector(value.twist[3:])
    return message


def path(top: Header, poses: Iterable[tuple[float, Pose3]]) -> Path:
    stamped = [PoseStamped(header=header(stamp, top.frame_id), pose=pose(value)) for stamp, value in poses]
    return Path(header=top, poses=stamped)


def occupancy_grid(top: Header, grid: Grid) -> OccupancyGrid:
    message = OccupancyGrid(header=top, data=array.array("b", grid.costs.tobytes()))
    message.info.map_load_time, message.info.resolution = top.stamp, grid.resolution
    message.info.height, message.info.width = grid.costs.shape
    message.info.origin = pose(from_xyz_rpy((*grid.corner, 0.0)))
    return message


def point_cloud(top: Header, clouds: list[Cloud]) -> PointCloud2:
    """RViz reads `rgb` as the bytes blue, green, red and one more."""
    points = np.vstack([cloud.points for cloud in clouds], dtype="<f4")
    colours = np.pad(np.vstack([cloud.colours for cloud in clouds]), ((0, 0), (0, 1)))
    names = "x", "y", "z", "rgb"
    return PointCloud2(
        header=top,
        height=1,
        width=len(points),
        fields=[
            PointField(name=name, offset=4 * i, datatype=PointField.FLOAT32, count=1) for i, name in enumerate(names)
        ],
        point_step=16,
        row_step=16 * len(points),
        data=array.array("B", np.hstack([points.view(np.uint8), colours]).tobytes()),
        is_dense=True,
    )


def image(top: Header, bgr: Array) -> Image:
    height, width = bgr.shape[:2]
    return Image(
        header=top, height=height, width=width, encoding="bgr8", step=3 * width, data=array.array("B", bgr.tobytes())
    )


def vector(values: Array) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)
