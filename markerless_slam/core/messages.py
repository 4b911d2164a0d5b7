"""What the stages of one robot tell each other, besides new facts for its log."""

import hashlib

from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.records import AnyFact, Record, Run, Sighting, Submap


class Notice(Struct, frozen=True, array_like=True, tag=True, tag_field="kind"):
    pass


class LocalPose(Notice, frozen=True):
    """Odometry's result for one frame. `knot` and `submap` are the stamps at which the current ones began.

    The covariance of `odom_T_body` counts from the last frame switch. `twist` is angular, then linear, in the body.
    `sensors` are those of `vision` and `imu` that gave readings since the frame before, and `doubt` for some
    time after vision has overruled the other sensors.
    """

    stamp: float
    odom_T_body: UncertainPose
    twist: Array
    knot: float
    knot_T_body: UncertainPose
    submap: float
    submap_T_body: Pose3
    sensors: tuple[str, ...] = ()


class GivenPose(Notice, frozen=True):
    """A reading of the robot's own odometry, where that takes the place of ours."""

    stamp: float
    odom_T_body: Pose3


class Placement(Notice, frozen=True):
    """The links of TF that the graph decides. `team_T_map` is None until the robot is tied to the team frame.

    `odom_T_body` is the pose that they were worked out at.
    """

    odom_T_body: Pose3
    map_T_odom: Pose3
    team_T_map: Pose3 | None
    map_T_members: tuple[tuple[str, Pose3], ...]


class TeamPose(Notice, frozen=True):
    """Where the robot believes it is, from the records that it holds."""

    stamp: float
    team_T_body: Pose3
    team_T_odom: Pose3


class Outlook(Notice, frozen=True):
    """Where the graph last had the other members, each after its type."""

    odom_T_members: tuple[tuple[str, Pose3], ...]


class Overlap(Notice, frozen=True):
    """The graph expects two submaps to show the same ground."""

    own: Submap
    other_run: Run
    other: Submap
    own_T_other: UncertainPose


class Picture(Notice, frozen=True):
    """A JPEG for the report, with the target's outline drawn on it."""

    sighting: Sighting
    jpeg: bytes


class Blob(Notice, frozen=True):
    data: bytes

    @property
    def digest(self) -> bytes:
        return hashlib.blake2b(self.data, digest_size=16).digest()


class BlobWanted(Notice, frozen=True):
    digest: bytes


class Packet(Notice, frozen=True):
    """Bytes for, or from, the teammates."""

    data: bytes


class Tick(Notice, frozen=True):
    """About a second has passed."""


class End(Notice, frozen=True):
    """No more measurements will come."""


_Poses = LocalPose | GivenPose | Placement | TeamPose | Outlook
Message = AnyFact | Record | _Poses | Overlap | Picture | Blob | BlobWanted | Packet | Tick | End
