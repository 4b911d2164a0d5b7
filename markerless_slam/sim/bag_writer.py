"""One rover's sensors as a rosbag2 folder, with the topics and frames that a team file assumes by default."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from gtsam import Pose3
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from markerless_slam.core.geometry import Array, from_xyz_rpy, length, to_row
from markerless_slam.core.team_file import Topics
from markerless_slam.sim import driving
from markerless_slam.sim.imaging import Imager, dusty_lens, metered_gain, through_dust
from markerless_slam.sim.world import World

EPOCH = 1_700_000_000
WHEEL_EVERY = 10  # samples
JPEG_QUALITY = 90
EXPOSURE_SECONDS_PER_GAIN = 0.002
AUTO_EXPOSURE_SECONDS = 0.5
_UNLIMITED = QosTime(0, 0)
# `ros2 bag play` offers what was recorded, and TF listeners take /tf_static only if it is latched.
LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _UNLIMITED,
    _UNLIMITED,
    QosLiveliness.AUTOMATIC,
    _UNLIMITED,
    avoid_ros_namespace_conventions=False,
)

_STORE = get_typestore(Stores.ROS2_HUMBLE)


def frame_indices(world: World) -> range:
    return range(0, round(world.scenario.seconds * driving.RATE), round(driving.RATE / world.scenario.rate))


def stamp_of(index: int) -> float:
    return EPOCH + index / driving.RATE


def write_bag(world: World, name: str, folder: Path, on_frame: Callable[[], object]) -> None:
    rover, cad, rng, topics = world.rovers[name], world.rover_cad, world.todays_rng(f"sensors of {name}"), Topics()
    body_T_imu = cad.body_T_link("imu_link", {})
    left_T_right = cad.body_T_link("left_optical", {}).between(cad.body_T_link("right_optical", {}))
    rates, forces = driving.imu_readings(rover.drive, body_T_imu.translation(), rng)
    speeds, turns = driving.wheel_readings(rover.drive, rng)
    cameras, frames, odom_T_body = _Cameras(world, name, rng), frame_indices(world), Pose3()
    with Writer(folder, version=8) as writer:
        bag = _Bag(writer, name)
        bag.transforms(
            "/tf_static", ("base_link", "imu_link", body_T_imu), ("left_optical", "right_optical", left_T_right)
        )
        for index in range(frames[-1] + 1):
            bag.index = index
            bag.imu(topics.imu, rates[index], forces[index])
            odom_T_body *= from_xyz_rpy((speeds[index] / driving.RATE, 0, 0), (0, 0, turns[index] / driving.RATE))
            if index % WHEEL_EVERY == 0:
                bag.wheels(topics.wheels, odom_T_body, speeds[index], turns[index])
            if index % WHEEL_EVERY == 0 or index in frames:
                head = cad.body_T_link("left_optical", rover.joints(index, true=False))
                bag.transforms("/tf", ("base_link", "left_optical", head))
            if index in frames:
                left, right = cameras.expose(index)
                bag.camera_info(topics.left_info, "left_optical", world, 0.0)
                bag.camera_info(topics.right_info, "right_optical", world, length(left_T_right))
                bag.image(topics.left_image, "left_optical", left)
                bag.image(topics.right_image, "right_optical", right)
                on_frame()


class _Cameras:
    def __init__(self, world: World, name: str, rng: np.random.Generator) -> None:
        self._world, self._name, self._imager = world, name, Imager(rng, world.scenario.glare)
        size, dust = (world.scenario.width, world.scenario.height), world.scenario.lens_dust
        self._dust = [dusty_lens(rng, *size, dust) for _ in range(2)] if dust else None
        self._gain: float | None = None

    def expose(self, index: int) -> list[Array]:
        world, camera, scene = self._world, self._world.rovers[self._name].camera, self._world.scene(index)
        poses = [world.world_T_camera(self._name, side, index) for side in ("left", "right")]
        radiances = [scene.render(camera, pose)[0] for pose in poses]
        if self._dust:
            radiances = list(map(through_dust, radiances, self._dust))
        wanted = metered_gain(radiances[0])
        gain = self._gain or wanted
        self._gain = gain * (wanted / gain) ** min(1 / (world.scenario.rate * AUTO_EXPOSURE_SECONDS), 1.0)
        turn = Pose3.Logmap(poses[0].between(world.world_T_camera(self._name, "left", index + 1))) * driving.RATE
        smear = np.abs(turn) * camera.fx * gain * EXPOSURE_SECONDS_PER_GAIN
        return [self._imager.develop(radiance, gain, (smear[1], smear[0])) for radiance in radiances]


def _make(kind: str, *fields: Any) -> Any:
    return _STORE.types[kind.replace("/", "/msg/")](*fields)


def _vector(*xyz: float) -> Any:
    return _make("geometry_msgs/Vector3", *xyz)


class _Bag:
    def __init__(self, writer: Writer, robot: str) -> None:
        self._writer, self._robot, self.index = writer, robot, 0
        self._connections: dict[str, Any] = {}

    def imu(self, topic: str, rate: Array, force: Array) -> None:
        unknown, absent = np.zeros(9), np.array([-1.0] + [0.0] * 8)
        orientation = _make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        fields = orientation, absent, _vector(*rate), unknown, _vector(*force), unknown
        self._write(topic, _make("sensor_msgs/Imu", self._header("imu_link"), *fields))

    def wheels(self, topic: str, odom_T_body: Pose3, speed: float, turn: float) -> None:
        row = to_row(odom_T_body)
        pose = _make(
            "geometry_msgs/Pose", _make("geometry_msgs/Point", *row[:3]), _make("geometry_msgs/Quaternion", *row[3:])
        )
        twist = _make("geometry_msgs/Twist", _vector(speed, 0, 0), _vector(0, 0, turn))
        pose = _make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = _make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        self._write(
            topic, _make("nav_msgs/Odometry", self._header("wheel_odom"), f"{self._robot}/base_link", pose, twist)
        )

    def transforms(self, topic: str, *links: tuple[str, str, Pose3]) -> None:
        stamped = []
        for parent, child, pose in links:
            row = to_row(pose)
            transform = _make("geometry_msgs/Transform", _vector(*row[:3]), _make("geometry_msgs/Quaternion", *row[3:]))
            stamped.append(
                _make("geometry_msgs/TransformStamped", self._header(parent), f"{self._robot}/{child}", transform)
            )
        self._write(topic, _make("tf2_msgs/TFMessage", stamped))

    def camera_info(self, topic: str, frame: str, world: World, baseline: float) -> None:
        camera = world.nominal_camera
        projection = np.column_stack([camera.matrix, [-camera.fx * baseline, 0, 0]])
        matrices = np.zeros(5), camera.matrix.ravel(), np.eye(3).ravel(), projection.ravel()
        whole = _make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = camera.height, camera.width, "plumb_bob", *matrices, 0, 0, whole
        self._write(topic, _make("sensor_msgs/CameraInfo", self._header(frame), *fields))

    def image(self, topic: str, frame: str, image: Array) -> None:
        data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].ravel()
        message = _make("sensor_msgs/CompressedImage", self._header(frame), "bgr8; jpeg compressed bgr8", data)
        self._write(f"{topic}/compressed", message)

    @property
    def _nanoseconds(self) -> int:
        return EPOCH * 10**9 + self.index * 10**9 // driving.RATE

    def _header(self, frame: str) -> Any:
        stamp = _make("builtin_interfaces/Time", *divmod(self._nanoseconds, 10**9))
        return _make("std_msgs/Header", stamp, f"{self._robot}/{frame}")

    def _write(self, topic: str, message: Any) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            name = topic if topic.startswith("/") else f"/{self._robot}/{topic}"
            profiles = [LATCHED] if topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                name, kind, typestore=_STORE, offered_qos_profiles=profiles
            )
        self._writer.write(self._connections[topic], self._nanoseconds, _STORE.serialize_cdr(message, kind))
