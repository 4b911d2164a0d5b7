"""One robot's stages, fed by the caller in place of ROS."""

import math
import re
import secrets
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from gtsam import Pose3
from numpy.typing import ArrayLike

from markerless_slam.api.rig import StereoRig, own_copy
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.messages import End, LocalPose, Message, Packet, TeamPose, Tick
from markerless_slam.core.output import choose_output
from markerless_slam.core.records import Run, Sighting
from markerless_slam.core.team_file import NAME_PATTERN, Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.placing import members_at
from markerless_slam.robot.replay import Robot
from markerless_slam.robot.units import INPUTS, front_units
from markerless_slam.team.journal import FILE_NAME, Journal
from markerless_slam.team.saved_map import SavedMap

LATEST_STAMP = 1e11  # later ones are in smaller units than seconds


@dataclass(frozen=True)
class Estimate:
    """What one frame gave. `team_T_body` is None until the robot is tied to the team frame."""

    stamp: float
    odom_T_body: Pose3
    team_T_body: Pose3 | None
    sightings: tuple[Sighting, ...]


class Pipeline:
    """Give it measurements in order of time, from one thread. `send` gets the packets for all teammates.

    With `out`, the journal grows there, and closing writes the results that `replay` writes.
    """

    def __init__(
        self,
        robot: str = "robot",
        team: str | Path | None = None,
        *,
        out: str | Path | None = None,
        saved_map: str | Path | None = None,
        without: Collection[str] = (),
        send: Callable[[bytes], object] | None = None,
    ) -> None:
        if not re.match(NAME_PATTERN, robot):
            raise InputError(f"{robot!r} is no robot's name: that is a letter, then letters, digits or _")
        if unknown := set(without) - (INPUTS.keys() - {"odometry", "graph"}):
            raise InputError(f"without: {min(unknown)!r} is no stage that can be left out")
        members = Team.load_for(robot, Path(team)) if team else Team.of_robots([robot])
        self._folder = choose_output(Path(out), "pipeline") if out else None
        saved = SavedMap.load(Path(saved_map), self._folder) if saved_map else None
        units = front_units(members, robot, without)
        with ExitStack() as stack:
            journal = stack.enter_context(closing(Journal(self._folder and self._folder / robot / FILE_NAME, members)))
            self._back_end = BackEnd(members, Run(robot, secrets.token_hex(6)), journal, saved)
            self._robot = stack.enter_context(closing(Robot(units, self._back_end, self._hear)))
            self._resources = stack.pop_all()
        self._send, self._outbox = send, deque[bytes]()
        self._heard: list[Message] = []
        self._last_frame = self._next_tick = -math.inf
        self._is_closed = False
        for record in saved.places if saved else ():
            self._give(record)

    def add_imu(
        self, stamp: float, angular_velocity: ArrayLike, acceleration: ArrayLike, body_T_imu: Pose3 | None = None
    ) -> None:
        """In rad/s and m/s², in the IMU's frame, which by default is the body's. At rest it reads +g upwards."""
        self._give(Imu(_seconds(stamp), _vector(angular_velocity), _vector(acceleration), body_T_imu or Pose3()))

    def add_wheels(self, stamp: float, angular_velocity: ArrayLike, velocity: ArrayLike) -> None:
        """In rad/s and m/s, in the body's frame."""
        self._give(Wheels(_seconds(stamp), _vector(angular_velocity), _vector(velocity)))

    def add_stereo(self, stamp: float, left: Array, right: Array, rig: StereoRig) -> Estimate:
        """Run every stage on a rectified pair of grey or BGR images."""
        if (stamp := _seconds(stamp)) <= self._last_frame:
            raise InputError(f"the frame at {stamp:.6f} s is not later than the one before")
        left, right = own_copy(left, rig.camera), own_copy(right, rig.camera)
        frame = StereoFrame(stamp, rig.camera, rig.baseline, rig.body_T_camera, lambda: left, lambda: right)
        if stamp >= self._next_tick:
            self._next_tick = stamp + 1.0
            self.tick()
        self._last_frame = stamp
        heard = self._give(frame)
        return Estimate(
            stamp,
            next(each.odom_T_body.pose for each in heard if isinstance(each, LocalPose)),
            next((each.team_T_body for each in heard if isinstance(each, TeamPose)), None),
            tuple(each for each in heard if isinstance(each, Sighting)),
        )

    def receive(self, packet: bytes) -> None:
        """Take in what a teammate's `send` was given. Packets may be lost, repeated or late."""
        self._give(Packet(bytes(packet)))

    def tick(self) -> None:
        """Keep up with teammates. Frames do this; call it once a second while none come."""
        self._give(Tick())

    def teammates(self) -> dict[str, Pose3]:
        """Return team_T_body of each other member that is tied to this robot, where it was last heard of."""
        graph, own = self._back_end.graph, self._back_end.run.robot
        if (here := graph.latest(own)) is None or not graph.is_placed(here.node):
            return {}
        return {name: pose for name, pose in members_at(graph, here.node).items() if name != own}

    def trajectory(self, robot: str | None = None) -> Trajectory:
        """Return the smoothed track of this robot, or of a teammate."""
        self._back_end.graph.converge()
        return self._back_end.graph.trajectory(robot or self._back_end.run.robot)

    def close(self) -> None:
        """End the track, and write the results if there is an `out`. Poses can still be asked for."""
        if self._is_closed:
            return
        with self._resources:
            try:
                self._give(End())
            finally:
                self._is_closed = True
            if self._folder:
                name = self._back_end.run.robot
                costs = {"seconds_per_stage": {name: self._robot.seconds}, "bytes_sent": {name: self._robot.bytes_sent}}
                publish(self._folder, f"Run of {name}", Outcome.of_robots([self._back_end]), Truth(), costs=costs)

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _give(self, message: Message | Measurement) -> list[Message]:
        """Return what the units made of it. Packets leave last, since `send` may well call `receive`."""
        if self._is_closed and isinstance(message, Packet):
            return []  # teammates may go on for longer
        if self._is_closed:
            raise InputError("the pipeline is closed")
        heard = self._heard = []
        if isinstance(message, Measurement):
            self._robot.prepare(message)
        self._outbox.extend(self._robot.handle(message))
        while self._outbox:
            packet = self._outbox.popleft()
            if self._send:
                self._send(packet)
        return heard

    def _hear(self, _unit: str, _given: Message | Measurement, results: Sequence[Message]) -> None:
        self._heard += results


def _seconds(stamp: float) -> float:
    if not abs(stamp) < LATEST_STAMP:
        raise InputError(f"the stamp {stamp} is not in seconds")
    return float(stamp)


def _vector(values: ArrayLike) -> Array:
    vector = np.array(values, float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise InputError(f"{values!r} is not three finite numbers")
    return vector
