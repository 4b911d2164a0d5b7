"""Writes bags as other people's drivers, recorders and converters do."""

from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np
from gtsam import Pose3
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from markerless_slam.core.geometry import to_row
from markerless_slam.core.measurements import Imu, StereoFrame

CONTAINERS = (
    *("bag", "bag-bz2", "bag-lz4"),
    *("db3", "db3-file", "db3-message"),
    *("mcap", "mcap-file", "mcap-zstd", "mcap-lz4", "mcap-unchunked"),
)
LOSSLESS = "mono8", "mono16", "mono12", "mono16-big", "rgb8", "bgr8", "rgba8", "bgra8", "padded", "png", "png16"
LOSSY = "bayer_rggb8", "bayer_grbg16", "yuv422", "yuv422_yuy2", "nv21", "jpeg"


@cache
def _store(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    if is_ros1:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


@contextmanager
def writing(path, container="db3"):
    """`path` has no suffix. It becomes a rosbag2 folder, or a file."""
    kind, _, packing = container.partition("-")
    path.parent.mkdir(parents=True, exist_ok=True)
    store, connections = _store(kind == "bag"), {}
    if container in ("mcap-zstd", "mcap-lz4", "mcap-unchunked"):
        with open(f"{path}.mcap", "wb") as file:
            compression = getattr(CompressionType, packing.upper(), CompressionType.NONE)
            writer = McapWriter(file, 1 << 16, compression, use_chunking=packing != "unchunked")
            writer.start("ros2")

            def write(topic, kind, nanoseconds, data):
                if topic not in connections:
                    connections[topic] = writer.register_channel(topic, "cdr", writer.register_schema(kind, "", b""))
                writer.add_message(connections[topic], nanoseconds, bytes(data), nanoseconds)

            yield Bag(store, False, write)
            writer.finish()
        return
    if kind == "bag":
        writer = rosbag1.Writer(f"{path}.bag")
        writer.chunk_threshold = 1 << 16
        if packing:
            writer.set_compression(rosbag1.Writer.CompressionFormat[packing.upper()])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if packing:
            writer.set_compression(rosbag2.CompressionMode[packing.upper()], rosbag2.CompressionFormat.ZSTD)

    def write(topic, kind, nanoseconds, data):
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=store)
        writer.write(connections[topic], nanoseconds, data)

    with writer:
        yield Bag(store, kind == "bag", write)


class Bag:
    """Stamps are seconds. A message arrives `delay` seconds after its stamp."""

    def __init__(self, store, is_ros1, write):
        self._store, self._is_ros1, self._write, self.delay = store, is_ros1, write, 0.0

    def make(self, kind, *fields):
        return self._store.types[kind.replace("/", "/msg/")](*fields)

    def header(self, stamp, frame):
        time = self.make("builtin_interfaces/Time", int(stamp), round(stamp % 1 * 1e9))
        return self.make("std_msgs/Header", *[0] * self._is_ros1, time, frame)

    def write(self, topic, stamp, kind, *fields):
        message = self.make(kind, *fields)
        serialize = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        self._write(
            topic, message.__msgtype__, round((stamp + self.delay) * 1e9), serialize(message, message.__msgtype__)
        )

    def image(self, topic, stamp, pixels, encoding="mono8", frame="eye"):
        header = self.header(stamp, frame)
        if encoding in ("png", "png16", "jpeg"):
            pixels = pixels.astype(np.uint16) * 257 if encoding == "png16" else pixels
            data = cv2.imencode(f".{encoding.removesuffix('16')}", pixels)[1].ravel()
            self.write(f"{topic}/compressed", stamp, "sensor_msgs/CompressedImage", header, encoding[:4], data)
            return
        name, values = _encoded(pixels, encoding)
        rows = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
        fields = *pixels.shape[:2], name, encoding.endswith("big"), rows.shape[1], rows.ravel()
        self.write(topic, stamp, "sensor_msgs/Image", header, *fields)

    def info(self, topic, stamp, camera, offset, frame="eye", raw=None, turn=None):
        """`raw` is the Lens before rectification."""
        projection = np.column_stack([camera.matrix, [-camera.fx * offset, 0, 0]]).ravel()
        model, distortion, matrix = (raw.model, raw.distortion, raw.camera.matrix) if raw else ("", [], camera.matrix)
        matrices = (
            np.array(distortion, float),
            matrix.ravel(),
            (np.eye(3) if turn is None else turn).ravel(),
            projection,
        )
        whole = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = camera.height, camera.width, model, *matrices, 0, 0, whole
        self.write(topic, stamp, "sensor_msgs/CameraInfo", self.header(stamp, frame), *fields)

    def imu(self, topic, stamp, rate, force, frame="inertial"):
        unknown, level = np.zeros(9), self.make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        fields = level, unknown, self._vector(rate), unknown, self._vector(force), unknown
        self.write(topic, stamp, "sensor_msgs/Imu", self.header(stamp, frame), *fields)

    def wheels(self, topic, stamp, rate, velocity, frame="base_link"):
        origin = self.make("geometry_msgs/Point", 0, 0, 0), self.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        pose = self.make("geometry_msgs/PoseWithCovariance", self.make("geometry_msgs/Pose", *origin), np.zeros(36))
        twist = self.make("geometry_msgs/Twist", self._vector(velocity), self._vector(rate))
        twist = self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        self.write(topic, stamp, "nav_msgs/Odometry", self.header(stamp, "odom"), frame, pose, twist)

    def fix(self, topic, stamp, latitude, longitude, height):
        fields = self.make("sensor_msgs/NavSatStatus", 2, 1), latitude, longitude, height, np.zeros(9), 0
        self.write(topic, stamp, "sensor_msgs/NavSatFix", self.header(stamp, "antenna"), *fields)

    def tf(self, topic, stamp, parent, child, pose):
        row = to_row(pose)
        moved = self._vector(row[:3]), self.make("geometry_msgs/Quaternion", *row[3:])
        fields = self.header(stamp, parent), child, self.make("geometry_msgs/Transform", *moved)
        self.write(topic, stamp, "tf2_msgs/TFMessage", [self.make("geometry_msgs/TransformStamped", *fields)])

    def measurements(self, measurements, prefix="/stereo", encoding="mono8", shift=0.0):
        """Write a robot with rectified images, CameraInfo and TF. All robots have the same frames."""
        has_imu = False
        for each in measurements:
            stamp = each.stamp + shift
            if isinstance(each, StereoFrame):
                self.tf("/tf", stamp, "base_link", "eye", each.body_T_camera)
                for side, pixels, offset in ("left", each.left, 0), ("right", each.load_right(), each.baseline):
                    self.info(f"{prefix}/{side}/camera_info", stamp, each.camera, offset)
                    self.image(f"{prefix}/{side}/image_rect", stamp, pixels, encoding)
            elif isinstance(each, Imu):
                if not has_imu:
                    self.tf("/tf_static", stamp, "base_link", "inertial", each.body_T_imu or Pose3())
                self.imu("/xsens/data", stamp, each.angular_velocity, each.acceleration)
                has_imu = True
            else:
                self.wheels("/drive/odom", stamp, each.angular_velocity, each.velocity)

    def _vector(self, xyz):
        return self.make("geometry_msgs/Vector3", *map(float, xyz))


def _encoded(pixels, encoding):
    bgr = pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    if encoding in ("mono8", "padded"):
        return "mono8", np.pad(grey, ((0, 0), (0, 7 * (encoding == "padded"))))
    if encoding.startswith("mono"):
        wide = grey.astype(np.uint16) * (16 if encoding == "mono12" else 256)
        return "mono16", wide.astype(">u2" if encoding.endswith("big") else "<u2")
    if encoding.startswith("bayer"):
        mosaic = np.empty(grey.shape, np.uint8)
        for place, colour in enumerate(encoding[6:10]):
            mosaic[place // 2 :: 2, place % 2 :: 2] = bgr[place // 2 :: 2, place % 2 :: 2, "bgr".index(colour)]
        return encoding, mosaic.astype("<u2") * 256 if encoding.endswith("16") else mosaic
    if encoding == "nv21":
        planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_YV12)
        chroma = planes[len(bgr) :].reshape(2, -1).T.reshape(-1, bgr.shape[1])
        return encoding, np.vstack([planes[: len(bgr)], chroma])
    if encoding.startswith("yuv"):
        return encoding, cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_UYVY if encoding == "yuv422" else cv2.COLOR_BGR2YUV_YUY2)
    return encoding, np.dstack([bgr[..., "bgra".index(channel) % 3] for channel in encoding[:-1]])
