"""The team file: who is in the team, what they look like, and where their sensors publish."""

import os
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml
from gtsam import Pose3
from msgspec import Meta, field

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.sections import Positive, Section, Triple
from markerless_slam.core.truth_source import TruthSource

# A name becomes a ROS namespace and a folder.
NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_]{0,63}\Z"
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
TagId = Annotated[int, Meta(ge=0, le=586)]
Parsed = TypeVar("Parsed")


class TagMount(Section, frozen=True):
    """A tag36h11 on a body. Seen upright, its x points right, y up and z out; `size` spans the black square."""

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


class Member(Section, frozen=True):
    type: Name
    tag_ids: tuple[TagId, ...] = ()
    topics: Topics = Topics()
    body_frame: str | None = None
    imu_noise: ImuNoise = ImuNoise()
    truth: TruthSource | None = None
    clock_offset: Annotated[float, Meta(gt=-1e10, lt=1e10)] = 0.0  # seconds to add to its stamps


class Team(Section, frozen=True):
    members: Annotated[dict[Name, Member], Meta(min_length=1)]
    types: dict[Name, MemberType] = field(default_factory=dict)
    reference: Name | None = None
    loose_tags: tuple[LooseTags, ...] = ()
    name: Name = "team"  # robots heed only those of their own team
    catch_up_bytes_per_second: Annotated[float, Meta(ge=1e3, le=1e10)] = 2e6
    clock_sigma: Annotated[float, Meta(ge=0, le=10)] = 0.01  # seconds by which two robots' clocks may differ

    def __post_init__(self) -> None:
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
        if repeated := {tag_id for tag_id in ids if ids.count(tag_id) > 1}:
            raise ValueError(f"tag id {min(repeated)} is used twice")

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
            team = msgspec.convert(content, cls, strict=False)
        if not team.robots:
            raise InputError(f"{path}: every member is static")
        for name, kind in team.types.items():
            if kind.model and "/" in kind.model:
                folder = (path.parent / os.path.expanduser(kind.model)).resolve()
                team.types[name] = msgspec.structs.replace(kind, model=str(folder))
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
        return msgspec.convert({key: value for key, value in given.items() if value is not None}, section, strict=False)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """PyYAML would silently drop the first of two members with one name."""
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"{repeated[0]} is given twice in the block at line {node.start_mark.line + 1}")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, expected: type[Parsed]) -> Parsed:
    with reading(path, yaml.YAMLError, RecursionError):
        if not (text := path.read_bytes()).strip():
            raise InputError(f"{path}: the file is empty")
        # Not strict, because YAML reads 2e-4 as text.
        return msgspec.convert(yaml.load(text, _Loader), expected, strict=False)
