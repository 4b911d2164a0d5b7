"""Scenario files: who stands and drives where."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from markerless_slam.core.errors import InputError
from markerless_slam.core.sections import Section
from markerless_slam.core.team_file import TAG_FAMILIES, Name
from markerless_slam.core.yaml_file import read_yaml
from markerless_slam.sim.imaging import GLARE

BUILT_IN = Path(__file__).parent / "scenarios"
LANDER_TAGS, ROVER_TAGS = 8, 4
Coordinate = Annotated[float, Meta(ge=-30, le=30)]
Degrees = Annotated[float, Meta(ge=-360, le=360)]
Share = Annotated[float, Meta(ge=0, le=1)]
Pixels = Annotated[int, Meta(ge=120, le=4096)]


class Waypoint(Section, frozen=True):
    """On its way here, and while it waits here, the rover watches the member `watch`, or else scans ahead."""

    x: Coordinate
    y: Coordinate
    wait: Annotated[float, Meta(ge=0, le=3600)] = 0.0
    watch: Name | None = None


class RoverPlan(Section, frozen=True):
    """The rover starts at the first waypoint, facing the second."""

    route: Annotated[list[Waypoint], Meta(min_length=2)]
    arm: bool = False


class TagPost(Section, frozen=True):
    """An upright tag on a post. It faces `facing` degrees anticlockwise from the x axis."""

    id: Annotated[int, Meta(ge=0, lt=TAG_FAMILIES["tag36h11"])]
    x: Coordinate
    y: Coordinate
    facing: Degrees = 0.0
    size: Annotated[float, Meta(ge=0.02, le=1)] = 0.24
    surveyed: bool = False


class Patch(Section, frozen=True):
    x: Coordinate
    y: Coordinate
    radius: Annotated[float, Meta(gt=0, le=60)]


class Scenario(Section, frozen=True):
    """The lander stands at the origin. Each `day` finds the same site, with other scatter in driving and sensors."""

    seconds: Annotated[float, Meta(ge=1, le=3600)]
    rovers: Annotated[dict[Name, RoverPlan], Meta(min_length=1, max_length=64)]
    width: Pixels = 640
    height: Pixels = 480
    rate: Annotated[int, Meta(ge=1, le=50)] = 5
    speed: Annotated[float, Meta(gt=0, le=2)] = 0.5
    sun_elevation: Annotated[float, Meta(ge=5, le=90)] = 20.0
    sun_bearing: Degrees | None = None
    day: Annotated[int, Meta(ge=1)] = 1
    tags: tuple[TagPost, ...] = ()
    lander: bool = True
    glare: Share = GLARE
    lens_dust: Share = 0.0
    bare_ground: Patch | None = None

    def __post_init__(self) -> None:
        taken = LANDER_TAGS + ROVER_TAGS * len(self.rovers)
        for tag in self.tags:
            if tag.id < taken or [other.id for other in self.tags].count(tag.id) > 1:
                raise ValueError(f"tag id {tag.id} is used twice; the members carry 0 to {taken - 1}")
        if "lander" in self.rovers or "truth" in self.rovers:
            raise ValueError("no rover may be named lander or truth")
        for name, plan in self.rovers.items():
            for waypoint in plan.route:
                if waypoint.watch not in {None, *self.members} - {name}:
                    raise ValueError(f"{name} is to watch {waypoint.watch}, which is no other member")

    @property
    def members(self) -> list[str]:
        return ["lander"] * self.lander + list(self.rovers)

    @classmethod
    def load(cls, name_or_file: str) -> "Scenario":
        built_in = {path.stem: path for path in BUILT_IN.glob("*.yaml")}
        path = built_in.get(name_or_file, Path(name_or_file))
        if not path.exists():
            raise InputError(f"{name_or_file}: neither a file nor a built-in scenario ({', '.join(sorted(built_in))})")
        return read_yaml(path, cls)
