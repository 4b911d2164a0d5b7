"""From ROS messages to measurements. rclpy's and rosbags' classes have the same fields, so both come here."""

from collections import deque
from functools import partial
from typing import Any

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, Rectifier
from markerless_slam.core.errors import reading
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.images import checked_size, decode_image
from markerless_slam.recordings.transforms import TransformTree, frame_of, stamp_of

STEREO_TOLERANCE = 0.005
TF_PATIENCE = 0.5
QUEUE = 30
# Channels, and the conversion to grey or BGR.
ENCODINGS = {
    "mono8": (1, None),
    "8UC1": (1, None),
    "bgr8": (3, None),
    "rgb8": (3, cv2.COLOR_RGB2BGR),
    "bgra8": (4, cv2.COLOR_BGRA2BGR),
    "rgba8": (4, cv2.COLOR_RGBA2BGR),
}


def topic_roles(team: Team, robot: str) -> dict[str, str]:
    """Return what each topic that a robot may use carries: a field of Topics, `tf` or `tf_static`."""
    topics, roles = team.members[robot].topics, {}
    for role in topics.__struct_fields__:
        name = getattr(topics, role)
        name = name if name.startswith("/") else f"/{robot}/{name}"
        roles[name] = role
        if role.endswith("image"):
            roles[f"{name}/compressed"] = role
    return roles | {f"{prefix}/{role}": role for prefix in ("", f"/{robot}") for role in ("tf", "tf_static")}


class _Lens:
    def __init__(self, info: Any, is_rectified: bool) -> None:
        # ROS 1 has these fields in capitals.
        d, k, r, p = (np.array(getattr(info, name if hasattr(info, "k") else name.upper()), float) for name in "dkrp")
        self.frame, self.camera = frame_of(info), Camera.from_matrix(info.width, info.height, p.reshape(3, 4))
        self.offset = -p[3] / p[0]
        self.frame_T_camera, self._rectify = Pose3(), None
        k, r = k.reshape(3, 3), r.reshape(3, 3) if r.any() else np.eye(3)
        if not is_rectified and (d.any() or not np.allclose(r, np.eye(3)) or not np.allclose(k, self.camera.matrix)):
            if info.distortion_model not in ("plumb_bob", "rational_polynomial"):
                raise ValueError(
                    f"the distortion model {info.distortion_model!r} is not supported; use rectified images"
                )
            self.frame_T_camera = Pose3(Rot3.ClosestTo(r.T), np.zeros(3))
            self._rectify = Rectifier(k, d, r, self.camera)

    def load(self, message: Any, origin: str) -> Array:
        with reading(f"{origin} at {stamp_of(message):.3f} s"):
            image = checked_size(_pixels(message), self.camera)
        return self._rectify(image) if self._rectify else image


class SensorDecoder:
    def __init__(self, team: Team, robot: str, origin: str = "") -> None:
        member = team.members[robot]
        self._topics, self._origin, self._roles = member.topics, origin, topic_roles(team, robot)
        self._body_frames = (
            [member.body_frame.lstrip("/")] if member.body_frame else [f"{robot}/base_link", "base_link"]
        )
        self._tree = TransformTree()
        self._lenses: dict[str, _Lens] = {}
        self._images: dict[str, deque[tuple[str, Any]]] = {side: deque(maxlen=QUEUE) for side in ("left", "right")}
        self._body_T_imu: Pose3 | None = None
        self._seen: set[str] = set()

    def add(self, topic: str, message: Any) -> list[Measurement]:
        role = self._roles[topic]
        self._seen.add(role)
        side = role.partition("_")[0]
        if role == "imu":
            return self._imu(message)
        if role == "wheels":
            twist = message.twist.twist
            return [Wheels(stamp_of(message), _vector(twist.angular), _vector(twist.linear))]
        if side == "tf":
            self._tree.add(message, static=role == "tf_static")
        elif role.endswith("image"):
            self._images[side].append((f"{self._origin}{topic}", message))
        elif side not in self._lenses:
            with reading(f"{self._origin}{topic}"):
                lens = _Lens(message, "rect" in getattr(self._topics, f"{side}_image").rpartition("/")[2])
                if side == "right" and lens.offset <= 0:
                    raise ValueError(
                        "P[3] is not negative, so the camera is not calibrated as the right of a stereo pair"
                    )
            self._lenses[side] = lens
        return self._frames()

    def lacking(self) -> str:
        """Say why no frame has come out."""
        for topic, role in self._roles.items():
            if role.startswith(("left", "right")) and role not in self._seen:
                return f"no messages on {topic}"
        if self._body_of(self._lenses["left"].frame) is None:
            return f"TF does not connect {' or '.join(self._body_frames)} to {self._lenses['left'].frame}"
        return f"no left and right images were stamped within {1000 * STEREO_TOLERANCE:.0f} ms of each other"

    def _imu(self, message: Any) -> list[Measurement]:
        if self._body_T_imu is None:
            if (body := self._body_of(frame_of(message))) is None:
                return []
            self._body_T_imu = self._tree.lookup(body, frame_of(message), stamp_of(message))
        return [
            Imu(
                stamp_of(message),
                _vector(message.angular_velocity),
                _vector(message.linear_acceleration),
                self._body_T_imu,
            )
        ]

    def _frames(self) -> list[Measurement]:
        lefts, rights = self._images.values()
        if (
            not (lefts and rights)
            or len(self._lenses) < 2
            or (body := self._body_of(self._lenses["left"].frame)) is None
        ):
            return []
        frames: list[Measurement] = []
        left, right = self._lenses["left"], self._lenses["right"]
        while lefts and rights:
            stamp = stamp_of(lefts[0][1])
            if abs(lead := stamp - stamp_of(rights[0][1])) > STEREO_TOLERANCE:
                (rights if lead > 0 else lefts).popleft()
                continue
            if self._tree.known_until(body, left.frame) < stamp and stamp_of(lefts[-1][1]) - stamp < TF_PATIENCE:
                break
            body_T_camera = self._tree.lookup(body, left.frame, stamp) * left.frame_T_camera
            loaders = partial(left.load, *lefts.popleft()[::-1]), partial(right.load, *rights.popleft()[::-1])
            frames.append(StereoFrame(stamp, left.camera, float(right.offset - left.offset), body_T_camera, *loaders))
        return frames

    def _body_of(self, sensor_frame: str) -> str | None:
        return next((body for body in self._body_frames if self._tree.connects(body, sensor_frame)), None)


def _vector(message: Any) -> Array:
    return np.array([message.x, message.y, message.z])


def _pixels(message: Any) -> Array:
    if hasattr(message, "format"):
        if "bayer" in message.format:
            raise ValueError("Bayer images are not supported")
        return decode_image(message.data)
    if message.encoding not in ENCODINGS:
        raise ValueError(f"the encoding {message.encoding!r} is none of {', '.join(ENCODINGS)}")
    channels, conversion = ENCODINGS[message.encoding]
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)[:, : message.width * channels]
    image = np.ascontiguousarray(rows if channels == 1 else rows.reshape(message.height, message.width, channels))
    return image if conversion is None else cv2.cvtColor(image, conversion)
