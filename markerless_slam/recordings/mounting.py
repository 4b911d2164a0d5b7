"""Where a robot's sensors are on its body: by TF, unless its calibration says otherwise."""

from gtsam import Pose3

from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.team_file import Member
from markerless_slam.recordings.calibration import Rig
from markerless_slam.recordings.transforms import TransformTree


def body_frames(member: Member, robot: str) -> list[str]:
    """Return the names that the body may have in TF, the likelier first."""
    return [member.body_frame.lstrip("/")] if member.body_frame else [f"{robot}/base_link", "base_link"]


class Mounting:
    """A pose is None while nothing connects the sensor to the body."""

    def __init__(self, member: Member, robot: str, rig: Rig) -> None:
        self.tree = TransformTree()
        self.bodies = body_frames(member, robot)
        self._imu_T_lens, self._anchor = rig.imu_T_left, (member.calibration.imu_frame or "").lstrip("/")
        for link in *rig.links, *member.calibration.links:
            self.tree.pin(link.parent.lstrip("/"), link.child.lstrip("/"), from_xyz_rpy(link.xyz, link.rpy))

    def carrier(self, camera_frame: str) -> str:
        """Return the frame that TF must place for the camera to be placed."""
        return self._anchor if self._anchor and self._imu_T_lens else camera_frame

    def body_of(self, frame: str) -> str | None:
        return next((body for body in self.bodies if self.tree.connects(body, frame)), None)

    def moving_links(self, frame: str) -> list[str]:
        return self.tree.moving_links(body, frame) if (body := self.body_of(frame)) else []

    def known_until(self, frame: str) -> float:
        return self.tree.known_until(body, frame) if (body := self.body_of(frame)) else -float("inf")

    def is_stale(self, frame: str, stamp: float) -> bool:
        return self.tree.is_stale(body, frame, stamp) if (body := self.body_of(frame)) else False

    def body_T_frame(self, frame: str, stamp: float) -> Pose3 | None:
        return self.tree.lookup(body, frame, stamp) if (body := self.body_of(frame)) else None

    def body_T_lens(self, camera_frame: str, stamp: float) -> Pose3 | None:
        pose = self.body_T_frame(self.carrier(camera_frame), stamp)
        return pose * self._imu_T_lens if pose and self._anchor and self._imu_T_lens else pose

    def body_T_imu(self, imu_frame: str, camera_frame: str | None, stamp: float) -> Pose3 | None:
        by_tf = self.body_T_frame(self._anchor or imu_frame, stamp)
        if self._anchor or not self._imu_T_lens:
            return by_tf
        if camera_frame is None or (lens := self.body_T_lens(camera_frame, stamp)) is None:
            return None
        # A calibration between the body's IMU and a head's camera holds for one pose of the head only.
        if by_tf and self.tree.moving_links(imu_frame, camera_frame):
            return by_tf
        return lens * self._imu_T_lens.inverse()
