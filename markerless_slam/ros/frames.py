"""The names of a robot's frames, and how its body hangs in TF."""

from typing import Any

from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core.team_file import Member
from markerless_slam.recordings.mounting import body_frames
from markerless_slam.recordings.transforms import TransformTree, frame_of
from markerless_slam.ros.settings import Settings


class Frames(Struct, frozen=True, array_like=True):
    topic: str
    team: str
    map: str
    odom: str
    teammate: str

    @classmethod
    def of(cls, settings: Settings, is_plain: bool = False, topic: str = "/tf") -> "Frames":
        prefix = "" if is_plain else f"{settings.robot}/"
        return cls(
            settings.tf_topic or topic,
            settings.team_frame or ("team" if is_plain else "map"),
            settings.map_frame or f"{prefix}map",
            settings.odom_frame or f"{prefix}odom",
            settings.teammate_frame or f"{prefix}teammates/{{}}",
        )


class Chassis:
    """Learns from TF what the body is called, what is fixed to it, and on which topic."""

    def __init__(self, settings: Settings, member: Member) -> None:
        self._settings, self._names = settings, body_frames(member, settings.robot)
        self._static = TransformTree()
        self._topics: dict[str, str] = {}  # by frame

    def add(self, topic: str, message: Any, is_static: bool) -> None:
        if is_static:
            self._static.add(message, static=True)
        for link in message.transforms:
            self._topics[frame_of(link)] = topic.removesuffix("_static")

    @property
    def body(self) -> str:
        return next((name for name in self._names if name in self._topics), self._names[0])

    @property
    def root(self) -> str:
        """Return the frame that odom can be the parent of: the body, or one above it such as base_footprint."""
        return self._static.ancestry(self.body)[-1]

    @property
    def frames(self) -> Frames:
        is_plain = not self.body.startswith(f"{self._settings.robot}/")
        return Frames.of(self._settings, is_plain, self._topics.get(self.body, "/tf"))

    def body_T(self, frame: str) -> Pose3 | None:
        """Return the pose of a frame that is fixed to the body."""
        return self._static.lookup(self.body, frame, 0.0) if self._static.connects(self.body, frame) else None
