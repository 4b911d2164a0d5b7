"""The team file: who is in the team, what they look like, and where their sensors publish."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from gtsam import Pose3
from msgspec import Meta, field
from msgspec.structs import replace

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.sections import Positive, Section, Triple
from markerless_slam.core.truth_source import TruthSource
from markerless_slam.core.yaml_file import Parsed, convert, read_yaml

# A name becomes a ROS namespace and a folder.
NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_]{0,63}\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
TagId = Annotated[int, Meta(ge=0)]
MOST_MEMBERS = 100
# How many ids each AprilTag family has.
TAG_FAMILIES = {
    "tag36h11": 587,
    "tag25h9": 35,
    "tag16h5": 30,
    "tagStandard41h12": 2115,
    "tagStandard52h13": 48714,
    "tagCircle21h7": 38,
    "tagCircle49h12": 65535,
    "tagCustom48h12": 42211,
}


class TagMount(Section, frozen=True):
    """A tag on a body. Seen upright, its x points right, y up and z out; `size` spans the black square."""

    size: Positive
    xyz: Triple
    rpy: Triple

    @property
    def body_T_tag(self) -> Pose3:
        return from_xyz_rpy(self.xyz, self.rpy)


class LooseTags(Section, frozen=True):
    """Tags of one size that stand in the field. One that was surveyed has its pose in the team frame."""

    ids: Annotated[tuple[TagId, ...], Meta(min_length=1)]
    size: Positive
    xyz: Triple | None = None
    rpy: Triple | None = None

    def __post_init__(self) -> None:
        if (self.xyz or self.rpy) and not (self.xyz and self.rpy and len(self.ids) == 1):
            raise ValueError("a surveyed tag needs an entry of its own, with one id, xyz and rpy")


def landmark_name(tag_id: int) -> str:
    return f"tag-{tag_id}"  # no member's name has a hyphen


class MemberType(Section, frozen=True):
    model: str | None = None
    static: bool = False
    tags: tuple[TagMount, ...] = ()


class Topics(Section, frozen=True):
    """A name without a leading slash lies under the member's namespace."""

    left_image: str = "left/image_raw"
    right_image: str = "right/image_raw"
    left_info: str = "left/camera_info"
    right_info: str = "right/camera_info"
    imu: str = "imu"
    wheels: str = "wheel_odom"


class ImuNoise(Section, frozen=True):
    """Continuous-time densities, as Kalibr gives them. The defaults suit a MEMS unit on a moving vehicle."""

    gyroscope_noise_density: Positive = 2e-4
    gyroscope_random_walk: Positive = 2e-5
    accelerometer_noise_density: Positive = 4e-3
    accelerometer_random_walk: Positive = 1e-3


class Link(Section, frozen=True):
    """A fixed transform, in place of what TF says of `child`."""

    parent: str
    child: str
    xyz: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)


class Calibration(Section, frozen=True):
    """What overrides CameraInfo and TF. With `imu_frame`, the camera hangs on that frame as the files say."""

    files: tuple[str, ...] = ()
    baseline: Positive | None = None
    rectified: bool | None = None
    camera_frame: str | None = None
    imu_frame: str | None = None
    links: tuple[Link, ...] = ()
    acceleration_unit: Literal["m/s^2", "g"] = "m/s^2"
    rate_unit: Literal["rad/s", "deg/s"] = "rad/s"


class Member(Section, frozen=True):
    type: Name
    tag_ids: tuple[TagId, ...] = ()
    topics: Topics = Topics()
    body_frame: str | None = None
    imu_noise: ImuNoise = ImuNoise()
    truth: TruthSource | None = None
    clock_offset: Annotated[float, Meta(gt=-1e10, lt=1e10)] = 0.0  # seconds to add to its stamps
    bags: tuple[str, ...] = ()
    calibration: Calibration = Calibration()


class Team(Section, frozen=True):
    members: Annotated[dict[Name, Member], Meta(min_length=1)]
    types: dict[Name, MemberType] = field(default_factory=dict)
    reference: Name | None = None
    loose_tags: tuple[LooseTags, ...] = ()
    name: Name = "team"  # robots heed only those of their own team
    catch_up_bytes_per_second: Annotated[float, Meta(ge=1e3, le=1e10)] = 2e6
    clock_sigma: Annotated[float, Meta(ge=0, le=10)] = 0.01  # seconds by which two robots' clocks may differ
    tag_family: str = "tag36h11"

    def __post_init__(self) -> None:
        if len(self.members) > MOST_MEMBERS:
            raise ValueError(f"has {len(self.members)} members, and the limit is {MOST_MEMBERS}")
        if self.tag_family not in TAG_FAMILIES:
            raise ValueError(f"the tag_family {self.tag_family} is none of {', '.join(TAG_FAMILIES)}")
        if self.reference is not None and self.reference not in self.members:
            raise ValueError(f"the reference, {self.reference}, is not a member")
        for name, member in self.members.items():
            if member.type not in self.types:
                raise ValueError(f"{name} is a {member.type}, which is not under types")
            if member.tag_ids and len(member.tag_ids) != (mounts := len(self.type_of(name).tags)):
                raise ValueError(f"{name} has {len(member.tag_ids)} tag_ids, but a {member.type} has {mounts} tags")
        if self.reference and self.surveyed:
            raise ValueError("surveyed tags give the team frame, so leave out the reference")
        ids = [tag_id for member in self.members.values() for tag_id in member.tag_ids]
        ids += [tag_id for tags in self.loose_tags for tag_id in tags.ids]
        if repeated := [tag_id for tag_id, count in Counter(ids).items() if count > 1]:
            raise ValueError(f"tag id {min(repeated)} is used twice")
        owned = [(name, member.tag_ids) for name, member in self.members.items()]
        for owner, own in *owned, *(("loose_tags", tags.ids) for tags in self.loose_tags):
            if max(own, default=0) >= (count := TAG_FAMILIES[self.tag_family]):
                raise ValueError(
                    f"{owner}: tag id {max(own)} is not in {self.tag_family}, whose ids end at {count - 1}"
                )

    @classmethod
    def of_robots(cls, names: list[str]) -> "Team":
        """Return a team of plain robots, for input that comes without a team file."""
        return cls({name: Member("robot") for name in names}, {"robot": MemberType()})

    @classmethod
    def load(cls, path: Path) -> "Team":
        content = read_yaml(path, dict[str, Any])
        for key, section in (("types", MemberType), ("members", Member)):
            with reading(f"{path}: {key}"):
                entries = msgspec.convert(content.get(key) or {}, dict[Any, Any])
                content[key] = {name: _read_entry(path, name, entry, section) for name, entry in entries.items()}
        content["loose_tags"] = content.get("loose_tags") or ()
        with reading(path):
            team = convert(content, cls)
        if not team.robots:
            raise InputError(f"{path}: every member is static")
        return team

    @classmethod
    def load_for(cls, robot: str, path: Path) -> "Team":
        team = cls.load(path)
        if robot not in team.robots:
            raise InputError(f"{path}: {robot!r} is none of its mobile members ({', '.join(team.robots)})")
        return team

    def type_of(self, member: str) -> MemberType:
        return self.types[self.members[member].type]

    @property
    def robots(self) -> list[str]:
        """Return the members that move, and so run the system."""
        return [name for name in self.members if not self.type_of(name).static]

    @property
    def surveyed(self) -> dict[str, Pose3]:
        """Return the surveyed tags' poses in the team frame, by their names as landmarks."""
        return {
            landmark_name(tags.ids[0]): from_xyz_rpy(tags.xyz, tags.rpy)
            for tags in self.loose_tags
            if tags.xyz and tags.rpy
        }


def _read_entry(path: Path, name: Any, entry: Any, section: type[Section]) -> Section:
    """One at a time, because msgspec's errors do not name a mapping's keys. A key left empty has its default."""
    with reading(f"{path}: {name}"):
        if not (isinstance(name, str) and re.match(NAME_PATTERN, name)):
            raise ValueError("a name is a letter, then up to 63 letters, digits or _")
        given = msgspec.convert(entry or {}, dict[str, Any])
        parsed = convert({key: value for key, value in given.items() if value is not None}, section)
    return _located(parsed, path.parent)


def _located(section: Parsed, folder: Path) -> Parsed:
    """Return the section with its paths, which start at the team file's folder, made absolute."""

    def locate(path: str) -> str:
        return str((folder / os.path.expanduser(path)).resolve())

    if isinstance(section, MemberType) and section.model and "/" in section.model:
        return replace(section, model=locate(section.model))
    if isinstance(section, Member) and section.calibration.files:
        files = tuple(map(locate, section.calibration.files))
        noise = _noise_in(files) if section.imu_noise == ImuNoise() else section.imu_noise
        return replace(section, calibration=replace(section.calibration, files=files), imu_noise=noise)
    return section


def _noise_in(files: tuple[str, ...]) -> ImuNoise:
    """A robot need not hold its teammates' files, so one that is absent is left for its own robot to miss."""
    for path in map(Path, files):
        if path.suffix.lower() in (".yaml", ".yml") and path.exists():
            content = read_yaml(path, dict[str, Any])
            with reading(path):
                if "gyroscope_noise_density" in (imu := content.get("imu0", content)):
                    return convert({key: imu[key] for key in ImuNoise.__struct_fields__}, ImuNoise)
    return ImuNoise()
