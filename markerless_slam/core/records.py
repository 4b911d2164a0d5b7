"""The immutable facts that robots share. Journals store them, so a change here needs a migration."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from markerless_slam.core.geometry import Array, UncertainPose
from markerless_slam.core.team_file import Member, MemberType, Name, TagId, Team


class Run(Struct, frozen=True, array_like=True, order=True):
    """One uninterrupted life of a robot's log."""

    robot: str
    id: str


class Fact(Struct, frozen=True, array_like=True, tag=str.lower, tag_field="kind"):
    """`stamp` is the instant on the owner's track that the fact is about."""

    stamp: float


class Step(Fact, frozen=True):
    """The motion from the knot at `start` to a new knot. If no knot is at `start`, a new chain begins here.

    `up` is against gravity, in the body's frame; it is only assumed where `tilt_sigma` is None.
    `path` has a row for each frame in between: seconds since `start`, then x, y, z, qx, qy, qz, qw.
    """

    start: float
    motion: UncertainPose
    up: Array
    tilt_sigma: float | None
    path: Array


class Sighting(Fact, frozen=True):
    """A body seen from the owner's. `target` is None where only its `type` is known.

    A target that is no member is a landmark. Unless `oriented`, the pose's rotation is the identity and means nothing.
    A landmark is not `unique` if the frame shows it twice. `either` holds the two poses that a flat tag allows.
    """

    source: str
    type: str
    target: str | None
    body_T_target: UncertainPose
    oriented: bool = True
    unique: bool = True
    either: tuple[UncertainPose, ...] = ()


class Place(Fact, frozen=True):
    """A keyframe: its compact signature, and the digest of the blob with its features."""

    signature: Array
    features: bytes


class Submap(Fact, frozen=True):
    """A cloud in the body's frame at `stamp`: the digest of its blob, and where most of its points lie."""

    cloud: bytes
    centre: Array
    radius: float


class Loop(Fact, frozen=True):
    source: str
    other: Run
    other_stamp: float
    body_T_other: UncertainPose


class Verdict(Fact, frozen=True):
    """The owner's decision on its record number `sequence`; a later verdict supersedes it."""

    sequence: int
    accepted: bool
    target: str | None = None
    reason: str = ""  # for a refusal


class Blind(Fact, frozen=True):
    """Vision did not follow the motion from `start` to `stamp`."""

    start: float


class Veto(Fact, frozen=True):
    """Anyone's finding that a sighting, loop or sequel of `run` is false, or else that its track breaks here."""

    run: Run
    sequence: int | None = None


class Sequel(Fact, frozen=True):
    """The owner started in a saved map, whose last mission had this number, these runs and this team."""

    mission: Annotated[int, Meta(ge=0)]
    runs: tuple[Run, ...]
    team: Team


class Join(Fact, frozen=True):
    """A mobile member that some teammate's team file lacks. `teammates` are the robots in the owner's file."""

    robot: Name
    type: Name
    tag_ids: tuple[TagId, ...]
    teammates: tuple[Name, ...]

    @classmethod
    def of(cls, team: Team, robot: str) -> "Join":
        return cls(0.0, robot, team.members[robot].type, team.members[robot].tag_ids, tuple(team.robots))

    def objection(self, team: Team) -> str | None:
        """Return why a team that lacks the robot cannot take it in."""
        if not set(self.teammates).intersection(team.robots):
            return "the two team files have no robot in common"
        if self.robot in team.members or (self.type in team.types and team.types[self.type].static):
            return "its name or type is a static member's"
        used = [*(member.tag_ids for member in team.members.values()), *(tags.ids for tags in team.loose_tags)]
        return "its tag ids are in use" if set(self.tag_ids) & set().union(*used) else None

    def added_to(self, team: Team) -> Team:
        """Return the same team if it has the robot or objects to it. The robot's tags are left out."""
        if self.robot in team.members or self.objection(team):
            return team
        types = team.types | {self.type: team.types.get(self.type, MemberType())}
        return replace(team, members=team.members | {self.robot: Member(self.type)}, types=types)


class Void(Fact, frozen=True):
    """Stands in for a fact that could not be used, so that its run goes on without a gap."""

    cause: str


AnyFact = Step | Sighting | Place | Submap | Loop | Verdict | Blind | Veto | Sequel | Join | Void


class Record(Struct, frozen=True, array_like=True, tag="record", tag_field="kind"):
    run: Run
    sequence: int
    fact: AnyFact
