"""The six units of a robot, and which messages go to which. A unit takes a message and returns new ones."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from gtsam import Pose3

from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.messages import (
    Blob,
    BlobWanted,
    End,
    GivenPose,
    LocalPose,
    Message,
    Outlook,
    Overlap,
    Packet,
    Picture,
    Tick,
)
from markerless_slam.core.overlay import outlined
from markerless_slam.core.records import Fact, Place, Record, Sighting
from markerless_slam.core.team_file import Team
from markerless_slam.markerless.markerless import Markerless
from markerless_slam.markerless.model import Model
from markerless_slam.odometry.given import GivenOdometry
from markerless_slam.odometry.odometry import Odometry
from markerless_slam.places.features import Features
from markerless_slam.places.places import Places
from markerless_slam.robot.memory import Memory, Result
from markerless_slam.robot.pictures import Photographer
from markerless_slam.submaps.submaps import Submaps
from markerless_slam.tags.tags import Tags

INPUTS: dict[str, tuple[type, ...]] = {
    "odometry": (StereoFrame, Imu, Wheels, Outlook, End),
    "submaps": (StereoFrame, LocalPose, Overlap, Blob, End),
    "places": (StereoFrame, LocalPose, Record, Blob),
    "tags": (StereoFrame,),
    "markerless": (StereoFrame, LocalPose, Outlook),
    "graph": (Fact, LocalPose, Blob, BlobWanted, Picture, Packet, Tick),
}
FRAMES_AWAITING_POSE = 30


class Unit(Protocol):
    def handle(self, message: Message | Measurement) -> Sequence[Message]: ...


def receivers(message: Message | Measurement, sender: str | None) -> list[str]:
    """What a unit sends is for the graph alone, but for odometry's poses; so a blob goes up, or comes down."""
    wanting = [name for name, kinds in INPUTS.items() if isinstance(message, kinds) and name != sender]
    return wanting if sender in (None, "graph") or isinstance(message, LocalPose) else ["graph"]


def front_units(team: Team, robot: str, without: Collection[str] = (), memory: Memory | None = None) -> dict[str, Unit]:
    return {name: front_unit(name, team, robot, memory) for name in INPUTS if name != "graph" and name not in without}


def front_unit(name: str, team: Team, robot: str, memory: Memory | None = None) -> Unit:
    def remembered(work: Callable[[StereoFrame], Result]) -> Callable[[StereoFrame], Result]:
        return memory.around(robot, name, work) if memory else work

    if name == "odometry":
        return odometry_unit(team, robot, Pose3())
    if name == "submaps":
        return SubmapsUnit()
    if name == "places":
        return PlacesUnit(Places(robot, remembered(Features.of)))
    models = load_models(team, robot)
    shapes = {kind: model.shape for kind, model in models.items()}
    if name == "tags":
        return SightingUnit(remembered(Tags(team, robot).observe), shapes)
    static_counts = Counter(member.type for each, member in team.members.items() if team.type_of(each).static)
    return MarkerlessUnit(Markerless(models, static_counts), shapes)


def odometry_unit(team: Team, robot: str, odom_T_start: Pose3) -> Unit:
    stage = Odometry(team.members[robot].imu_noise)
    stage.start_at(odom_T_start)
    return OdometryUnit(stage, {team.members[name].type for name in team.robots})


def load_models(team: Team, robot: str) -> dict[str, Model]:
    """Return the models, by type, of the members that a robot may see."""
    kinds = {member.type: team.type_of(name).model for name, member in team.members.items() if name != robot}
    return {kind: Model.load(model) for kind, model in kinds.items() if model}


class OdometryUnit:
    def __init__(self, stage: Odometry, mobile_types: Collection[str]) -> None:
        self._stage, self._mobile_types = stage, mobile_types

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        match message:
            case Imu():
                self._stage.add_imu(message)
            case Wheels():
                self._stage.add_wheels(message)
            case Outlook():
                self._stage.expect([pose for kind, pose in message.odom_T_members if kind in self._mobile_types])
            case StereoFrame():
                return self._stage.track(message)
            case End():
                return self._stage.finish()
        return []


class GivenOdometryUnit:
    def __init__(self) -> None:
        self._stage = GivenOdometry()

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        if isinstance(message, GivenPose | StereoFrame):
            return self._stage.add(message)
        return self._stage.finish() if isinstance(message, End) else []


class PosedFrames:
    """Pairs frames with odometry's poses for them, whichever comes first."""

    def __init__(self) -> None:
        self._frames: deque[StereoFrame] = deque(maxlen=FRAMES_AWAITING_POSE)
        self._poses: deque[LocalPose] = deque(maxlen=FRAMES_AWAITING_POSE)

    def add(self, message: StereoFrame | LocalPose) -> tuple[StereoFrame, LocalPose] | None:
        if isinstance(message, StereoFrame):
            self._frames.append(message)
        else:
            self._poses.append(message)
        while self._frames and self._poses:
            if (lead := self._frames[0].stamp - self._poses[0].stamp) == 0:
                return self._frames.popleft(), self._poses.popleft()
            (self._poses if lead > 0 else self._frames).popleft()
        return None


class SubmapsUnit:
    def __init__(self) -> None:
        self._stage, self._posed = Submaps(), PosedFrames()

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        match message:
            case StereoFrame() | LocalPose() if pair := self._posed.add(message):
                return self._stage.observe(*pair)
            case Overlap():
                return self._stage.consider(message)
            case Blob():
                return self._stage.close_loops(message)
            case End():
                return self._stage.finish()
        return []


class PlacesUnit:
    def __init__(self, stage: Places) -> None:
        self._stage, self._posed = stage, PosedFrames()

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        match message:
            case StereoFrame() | LocalPose() if pair := self._posed.add(message):
                return self._stage.observe(*pair)
            case Record(fact=Place() as place):
                return self._stage.recognise(message.run, place)
            case Blob():
                return self._stage.close_loop(message)
        return []


class SightingUnit:
    """Also pictures sightings for the report."""

    def __init__(self, observe: Callable[[StereoFrame], list[Sighting]], shapes: dict[str, Mesh]) -> None:
        self._observe, self._shapes = observe, shapes
        self._photographer = Photographer(shapes)

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        if not isinstance(message, StereoFrame):
            return []
        sightings = self._observe(message)
        return [*sightings, *self._photographer.pictures(message, sightings)]

    def draw(self, frame: StereoFrame, sightings: list[Sighting]) -> Array:
        known = [sighting for sighting in sightings if sighting.oriented and sighting.type in self._shapes]
        bodies = [(self._shapes[each.type], frame.body_T_camera.between(each.body_T_target.pose)) for each in known]
        return outlined(frame.left, frame.camera, bodies)


class MarkerlessUnit(SightingUnit):
    def __init__(self, stage: Markerless, shapes: dict[str, Mesh]) -> None:
        super().__init__(stage.observe, shapes)
        self._stage = stage

    def handle(self, message: Message | Measurement) -> Sequence[Message]:
        match message:
            case LocalPose():
                self._stage.move(message.stamp, message.odom_T_body.pose, message.twist)
            case Outlook():
                self._stage.expect(message.odom_T_members)
        return super().handle(message)
