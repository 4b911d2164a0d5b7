"""Looks through a recording for what would ruin its replay without a word."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import Measurement, StereoFrame
from markerless_slam.core.progress import progress
from markerless_slam.core.sightings import Pace
from markerless_slam.core.team_file import Team
from markerless_slam.markerless.model import Model
from markerless_slam.preparation.motion_check import MotionCheck
from markerless_slam.preparation.problem import Problem
from markerless_slam.preparation.stereo_check import StereoCheck
from markerless_slam.preparation.tag_check import TagCheck
from markerless_slam.recordings.recording import Recording
from markerless_slam.recordings.sensors import topic_roles

STEREO_LOOKS, BURSTS, TAG_LOOKS = 8, 15, 200


@dataclass
class Findings:
    """`spans` are the first and last stamps that were looked at, and `sensors` the kinds that each robot has."""

    tags: TagCheck
    problems: list[Problem] = field(default_factory=list)
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    sensors: dict[str, set[str]] = field(default_factory=dict)


def examine(recording: Recording, duration: float, look: Callable[[StereoFrame], object] = lambda _: None) -> Findings:
    """Examine each robot's first `duration` seconds. `look` is also given a few of the frames."""
    findings = Findings(TagCheck(recording.team))
    for kind in recording.team.types.values():
        if kind.model:
            Model.load(kind.model)
    findings.problems += _unseen_members(recording.team)
    for robot in recording.streams:
        try:
            findings.problems += _examine_robot(recording, robot, duration, findings, look)
        except InputError as error:
            findings.problems.append(Problem(robot, str(error)))
    if not any(problem.remedy.keys() & {"topics.left_image"} for problem in findings.problems):
        findings.problems += findings.tags.problems()
    return findings


def _unseen_members(team: Team) -> Iterator[Problem]:
    for name, member in team.members.items():
        if (kind := team.type_of(name)).static and not (kind.model or member.tag_ids):
            loss = ", so no robot would be placed in the team frame" if name == team.reference else ""
            yield Problem(name, f"has neither tag_ids nor a type with a model, and cannot be seen{loss}")


def _examine_robot(
    recording: Recording, robot: str, duration: float, findings: Findings, look: Callable[[StereoFrame], object]
) -> list[Problem]:
    topics = {role: topic for topic, role in reversed(topic_roles(recording.team, robot).items())}
    stereo = StereoCheck(robot, topics["left_image"], topics["right_image"])
    seconds = min(duration, recording.seconds.get(robot, 60.0))
    motion, for_stereo = MotionCheck(robot, seconds / BURSTS), Pace(seconds / STEREO_LOOKS)
    for_tags = Pace(max(seconds / TAG_LOOKS, 0.2))
    sensors = findings.sensors.setdefault(robot, set())
    with progress(total=math.ceil(seconds), desc=f"checking {robot}", unit="s") as bar:
        for measurement in first_seconds(recording.streams[robot](), duration):
            sensors.add(type(measurement).__name__)
            motion.add(measurement)
            if isinstance(frame := measurement, StereoFrame):
                findings.spans[robot] = span = findings.spans.get(robot, (frame.stamp,))[0], frame.stamp
                bar.update(min(int(span[1] - span[0]), bar.total) - bar.n)
                if for_stereo.is_due(frame.stamp):
                    stereo.look(frame)
                    look(frame)
                if for_tags.is_due(frame.stamp):
                    findings.tags.look(robot, frame)
    problems = stereo.problems()
    return problems + motion.problems(trust_vision=not problems)


def first_seconds(measurements: Iterator[Measurement], duration: float) -> Iterator[Measurement]:
    end = math.inf
    for measurement in measurements:
        if isinstance(measurement, StereoFrame):
            if measurement.stamp > end:
                return
            end = min(end, measurement.stamp + duration)
        yield measurement
