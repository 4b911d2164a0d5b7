"""From ROS messages to measurements. rclpy's and rosbags' classes have the same fields, so both come here."""

import math
from collections import Counter, deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import GRAVITY, Array, angle
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.team_file import Team, Topics
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.lenses import StereoCamera, View
from markerless_slam.recordings.mounting import Mounting
from markerless_slam.recordings.pixels import bits_used, is_whole, pixels_of
from markerless_slam.recordings.stereo_setup import SIDES, StereoSetup
from markerless_slam.recordings.transforms import child_of, frame_of, stamp_of

STEREO_TOLERANCE = 0.01
TF_PATIENCE = 0.5
QUEUE = 30
IMU_MOVED_RADIANS = 0.02
ABSENT = -1  # as the first element of a covariance


def topic_roles(team: Team, robot: str) -> dict[str, str]:
    """Return what each topic that a robot may use carries: a field of Topics, `tf` or `tf_static`."""
    topics, roles = team.members[robot].topics, {}
    for role in topics.__struct_fields__:
        if name := getattr(topics, role):
            name = name if name.startswith("/") else f"/{robot}/{name}"
            roles[name] = role
            if role.endswith("image") and not name.endswith("/compressed"):
                roles[f"{name}/compressed"] = role
    return roles | {f"{prefix}/{role}": role for prefix in ("", f"/{robot}") for role in ("tf", "tf_static")}


def is_rectified_name(topic: str) -> bool:
    return "rect" in topic.removesuffix("/compressed").rpartition("/")[2].replace("unrect", "")


def is_optional(topics: Topics, role: str) -> bool:
    """Many robots have no wheel odometry, and some no IMU. But one that the team file names must be there."""
    return role in ("imu", "wheels") and getattr(topics, role) == getattr(Topics(), role)


class SensorDecoder:
    """Measurements are stamped by the cameras' clock."""

    def __init__(self, team: Team, robot: str, origin: str = "") -> None:
        member = team.members[robot]
        self._settings = member.calibration
        self._origin, self._roles = origin, topic_roles(team, robot)
        self._topics = {role: topic for topic, role in reversed(self._roles.items())}
        if not {"left_image", "right_image"} <= self._topics.keys():
            raise InputError(f"{robot} needs two topics, as its left_image and right_image")
        image_topics = [self._topics[f"{side}_image"].removesuffix("/compressed") for side in SIDES]
        self._rig = read_calibration([Path(file) for file in self._settings.files])
        self._rig.choose(image_topics)
        if len(self._rig.lenses) == 1:
            raise InputError(f"{', '.join(self._settings.files)}: only one camera is calibrated there")
        self.mounting, self.imu_lead = Mounting(member, robot, self._rig), self._rig.imu_lead
        if (is_rectified := self._settings.rectified) is None:
            is_rectified = is_rectified_name(image_topics[0])
        self._setup = StereoSetup(self._rig, image_topics, is_rectified, self._settings.baseline)
        self._images: dict[str, deque[Any]] = {side: deque(maxlen=QUEUE) for side in SIDES}
        self._frames_of: dict[str, str] = {}
        self._stereo: StereoCamera | None = None
        self._bits = 8
        self._body_T_imu: Pose3 | None = None
        self._imu_has_moved = self._is_imu_partial = False
        self._seen: Counter[str] = Counter()
        self._used: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()

    def add(self, topic: str, message: Any) -> list[Measurement]:
        role = self._roles[topic]
        self._seen[role] += 1
        self.meet(role, message)
        if role in ("imu", "wheels"):
            reading_ = self._imu(message) if role == "imu" else self._wheels(message)
            self._used[role] += reading_ is not None
            return [reading_] if reading_ else []
        if role.startswith("tf"):
            self.mounting.tree.add(message, static=role == "tf_static")
        elif role.endswith("info"):
            self._setup.infos[role.partition("_")[0]] = message
        elif not is_whole(message):
            self._skipped["broken"] += 1
        else:
            queue = self._images[role.partition("_")[0]]
            if not queue or stamp_of(message) != stamp_of(queue[-1]):
                queue.append(message)
        return self._frames(TF_PATIENCE)

    def finish(self) -> list[Measurement]:
        """Return the frames that were still waiting for TF."""
        return self._frames(0.0)

    def meet(self, role: str, message: Any) -> None:
        """Take note of a sensor's frame. CameraInfo's goes before the image's, and some converters give none."""
        sensor = role.partition("_")[0]
        if sensor != "tf" and (sensor not in self._frames_of or (role.endswith("info") and frame_of(message))):
            self._frames_of[sensor] = child_of(message) if role == "wheels" else frame_of(message) or sensor

    @property
    def camera_frame(self) -> str | None:
        return (self._settings.camera_frame or "").lstrip("/") or self._frames_of.get("left")

    @property
    def sensor_frames(self) -> list[str]:
        """Return the frames that TF has to place, of the sensors met so far."""
        frames = self.mounting.carrier(self.camera_frame or ""), self._settings.imu_frame or self._frames_of.get("imu")
        return [frame for frame in frames if frame]

    def lacking(self) -> str:
        """Say why no frame has come out."""
        if missing := self._missing():
            return missing
        if self._skipped and not self._used["frames"]:
            return "; ".join(self.warnings())
        return f"no left and right images were stamped within {1000 * STEREO_TOLERANCE:.0f} ms of each other"

    def _missing(self) -> str | None:
        """Say what paired images would still have to wait for."""
        for role in "left_image", "right_image", *(("left_info", "right_info") if self._setup.needs_info else ()):
            if not self._seen[role]:
                remedy = "; name a calibration file in the team file" if role.endswith("info") else ""
                return f"no messages on {self._topics.get(role, role)}{remedy}"
        if self.mounting.body_of(carrier := self.mounting.carrier(self.camera_frame or "")) is None:
            return f"TF does not connect {' or '.join(self.mounting.bodies)} to {carrier}"
        if self._stereo is None and all(self._images.values()):
            return (
                f"nothing gives the baseline: P[3] of the right camera is 0, and TF does not lead from "
                f"{self.camera_frame} to another frame of the right camera; set `calibration: {{baseline: METRES}}`"
            )
        return None

    def warnings(self) -> list[str]:
        """Say what has been left out so far."""
        return self.setup_faults() + self._lost_images()

    def setup_faults(self) -> list[str]:
        """Say what is left out because of how the sensors are mounted or published."""
        found, body = [], " or ".join(self.mounting.bodies)
        if self._imu_has_moved:
            found.append("the IMU turns against the body, so it was left out from then on; make it the body_frame")
        if self._is_imu_partial and not self._used["imu"]:
            found.append(f"{self._topics['imu']} is not used: a covariance of -1 says that it lacks rates or forces")
        for role in "imu", "wheels":
            is_explained = role == "imu" and (self._imu_has_moved or self._is_imu_partial)
            if self._seen[role] and not self._used[role] and not is_explained:
                frame = self._frames_of[role] or "its frame"
                found.append(f"{self._topics[role]} is not used, since TF does not connect {body} to {frame}")
        if stale := self._skipped["stale"]:
            found.append(
                f"{stale} frames were skipped, since TF had no pose of the moving {self.camera_frame} for them"
            )
        return found

    def _lost_images(self) -> list[str]:
        found = []
        if broken := self._skipped["broken"]:
            found.append(f"{broken} images were empty or cut short, so their frames were skipped")
        images = max(self._seen["left_image"], self._seen["right_image"])
        if (unused := images - self._used["frames"] - broken - self._skipped["stale"]) > max(0.02 * images, 2):
            found.append(self._missing() or f"{unused} of {images} images had no partner within {STEREO_TOLERANCE} s")
        return found

    def _imu(self, message: Any) -> Imu | None:
        if ABSENT in (message.angular_velocity_covariance[0], message.linear_acceleration_covariance[0]):
            self._is_imu_partial = True
            return None
        stamp = stamp_of(message) - self.imu_lead
        self._body_T_imu = self._body_T_imu or self._place_imu(stamp)
        if self._body_T_imu is None or self._imu_has_moved:
            return None
        rate = _vector(message.angular_velocity) * (math.pi / 180 if self._settings.rate_unit == "deg/s" else 1)
        force = _vector(message.linear_acceleration) * (GRAVITY if self._settings.acceleration_unit == "g" else 1)
        return Imu(stamp, rate, force, self._body_T_imu)

    def _place_imu(self, stamp: float) -> Pose3 | None:
        return self.mounting.body_T_imu(self._frames_of["imu"], self.camera_frame, stamp)

    def _wheels(self, message: Any) -> Wheels | None:
        twist = np.concatenate([_vector(message.twist.twist.angular), _vector(message.twist.twist.linear)])
        if (frame := child_of(message)) not in self.mounting.bodies:
            if body_T_base := self.mounting.body_T_frame(frame, stamp_of(message)):
                twist = body_T_base.AdjointMap() @ twist
            elif self.mounting.bodies[0] in self.sensor_frames:  # a sensor's axes are not the vehicle's
                return None
        return Wheels(stamp_of(message), twist[:3], twist[3:])

    def _frames(self, patience: float) -> list[Measurement]:
        lefts, rights = self._images.values()
        frames: list[Measurement] = []
        while lefts and rights and (camera_frame := self.camera_frame):
            stamp = stamp_of(lefts[0])
            if abs(lead := stamp - stamp_of(rights[0])) > STEREO_TOLERANCE:
                (rights if lead > 0 else lefts).popleft()
                continue
            is_late = self.mounting.known_until(self.mounting.carrier(camera_frame)) < stamp
            if is_late and stamp_of(lefts[-1]) - stamp < patience and len(lefts) < QUEUE:
                break
            self._stereo = stereo = self._stereo or self._calibrate(lefts[0], stamp)
            if stereo is None or (body_T_lens := self.mounting.body_T_lens(camera_frame, stamp)) is None:
                break
            if self.mounting.is_stale(self.mounting.carrier(camera_frame), stamp):
                del lefts[0], rights[0]
                self._skipped["stale"] += 1
                continue
            if self._body_T_imu and (now := self._place_imu(stamp)):
                self._imu_has_moved |= angle(now.between(self._body_T_imu)) > IMU_MOVED_RADIANS
            loaders = self._loaders((stereo.left, stereo.right), (lefts.popleft(), rights.popleft()))
            pose = body_T_lens * stereo.lens_T_camera
            frames.append(StereoFrame(stamp, stereo.camera, stereo.baseline, pose, *loaders))
        self._used["frames"] += len(frames)
        return frames

    def _loaders(self, views: tuple[View, View], messages: tuple[Any, Any]) -> list[Any]:
        places = [f"{self._origin}{self._topics[f'{side}_image']} at {stamp_of(messages[0]):.3f} s" for side in SIDES]
        for place, message in zip(places, messages, strict=True):
            with reading(place):
                self._bits = max(self._bits, bits_used(message))
        return [partial(_load, *each, self._bits) for each in zip(places, views, messages, strict=True)]

    def _calibrate(self, image: Any, stamp: float) -> StereoCamera | None:
        if not (setup := self._setup).is_ready:
            return None
        with reading(f"{self._origin}{self._topics['left_image']}"):
            height, width = pixels_of(image).shape[:2]
        sources = [self._topics[f"{side}_info"] for side in SIDES] if setup.needs_info else self._settings.files
        with reading(self._origin * setup.needs_info + " and ".join(sources)):
            return setup.camera(width, height, partial(self._right_T_left_by_tf, stamp))

    def _right_T_left_by_tf(self, stamp: float) -> Pose3 | None:
        left, right = self.camera_frame or "", self._frames_of["right"]
        is_known = left != right and self.mounting.tree.connects(right, left)
        return self.mounting.tree.lookup(right, left, stamp) if is_known else None


def _load(place: str, view: View, message: Any, bits: int) -> Array:
    with reading(place):
        return view(pixels_of(message, bits))


def _vector(message: Any) -> Array:
    return np.array([message.x, message.y, message.z])
