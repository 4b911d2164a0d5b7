"""A team's measurements from its bags, in the order of their header stamps."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.team_file import Team
from markerless_slam.recordings import ownership
from markerless_slam.recordings.ordering import PATIENCE, in_order
from markerless_slam.recordings.recording import Recording, Truth
from markerless_slam.recordings.sensors import STEREO_TOLERANCE, SensorDecoder, is_optional, topic_roles
from markerless_slam.recordings.storage.base import BagFile
from markerless_slam.recordings.storage.files import messages_on, open_bags
from markerless_slam.recordings.transforms import child_of, stamp_of

KINDS = {
    "image": ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"),
    "info": ("sensor_msgs/msg/CameraInfo",),
    "imu": ("sensor_msgs/msg/Imu",),
    "wheels": ("nav_msgs/msg/Odometry",),
    "tf": ("tf2_msgs/msg/TFMessage",),
    "static": ("tf2_msgs/msg/TFMessage",),
}
IMAGES_HELD, READINGS_HELD = 8, 1000
TF_TO_CONNECT = 5000  # messages, within which every link must have come once
TF_SURPLUS = 50  # more, for the frames of the wheels and the right camera


def read_bags(paths: Sequence[Path], team: Team, truth: Truth) -> Recording:
    files, warnings = open_bags(paths)
    return recording_of(files, team, truth, warnings)


def recording_of(files: Sequence[BagFile], team: Team, truth: Truth, warnings: list[str]) -> Recording:
    """A robot of the team that has no images in any of the bags sits the replay out."""
    owned = ownership.share_out(files, team)
    robots = {name: _RobotBags(owned[name], team, name, warnings) for name in team.robots}
    absent = {name: robot.left_topic for name, robot in robots.items() if not robot.frames}
    warnings += [loss for file in files for loss in file.losses]
    if len(absent) == len(robots):
        cause = f" ({warnings[0]})" if warnings else "; `markerless-slam init` finds the topics"
        raise InputError(f"{_names(files)}: no images on {' or '.join(dict.fromkeys(absent.values()))}{cause}")
    warnings += [f"{name} sits the replay out: its bags have no images on {topic}" for name, topic in absent.items()]
    present = {name: robot for name, robot in robots.items() if robot.frames}
    for robot in present.values():
        robot.require_named_topics()

    def messages(member: str, topics: Collection[str]) -> Iterator[tuple[str, Any]]:
        own = ownership.files_with(files, team, member, topics)
        fixed_first = sorted(topics, key=lambda topic: not topic.endswith("tf_static"))
        return ((topic, message) for topic in fixed_first for message in messages_on(own, topic))

    streams = {name: robot.measurements for name, robot in present.items()}
    frames, seconds = sum(robot.frames for robot in present.values()), {name: robots[name].seconds for name in present}
    return Recording(team, dict(streams), frames, truth, warnings, messages, seconds)


def first_message(files: Sequence[BagFile], topic: str) -> Any:
    with closing(messages_on(files, topic)) as messages:
        return next(messages, None)


def _names(files: Sequence[BagFile]) -> str:
    return str(files[0].path) + (f" and {len(files) - 1} more" if len(files) > 1 else "")


class _RobotBags:
    def __init__(self, files: Sequence[BagFile], team: Team, robot: str, warnings: list[str]) -> None:
        self._files, self._team, self._robot, self._warnings = files, team, robot, warnings
        self._counts: Counter[str] = sum((file.counts for file in files), Counter())
        self._wanted = topic_roles(team, robot)
        self._roles = {topic: role for topic, role in self._wanted.items() if self._counts[topic]}
        # Where images were recorded both raw and compressed, the fuller topic serves.
        by_count = sorted(self._roles, key=lambda topic: (self._counts[topic], -len(topic)))
        self._sensors = {self._roles[topic]: topic for topic in by_count if not self._roles[topic].startswith("tf")}
        self.left_topic = next((topic for topic, role in self._wanted.items() if role == "left_image"), "")
        self.frames = self._counts[self._sensors.get("left_image", "")]
        self.seconds = sum(file.end - file.start for file in files if file.counts[self._sensors.get("left_image", "")])

    def require_named_topics(self) -> None:
        topics = self._team.members[self._robot].topics
        for topic, role in self._wanted.items():
            if role in ("imu", "wheels") and role not in self._sensors and not is_optional(topics, role):
                cause = f"no messages on {topic}, which the team file names as {self._robot}'s {role}"
                raise InputError(f"{_names(self._files)}: {cause}")
            for file in self._files:
                if file.counts[topic] and file.types[topic] not in (kinds := KINDS[role.rpartition("_")[2]]):
                    raise InputError(f"{file.path}: {topic} carries {file.types[topic]}, and not {' or '.join(kinds)}")

    def measurements(self) -> Iterator[Measurement]:
        decoder = SensorDecoder(self._team, self._robot, f"{_names(self._files)}: ")
        offset = self._team.members[self._robot].clock_offset
        late: Counter[str] = Counter()
        spans: dict[type, tuple[float, float]] = {}
        streams = [*self._transforms(decoder), *self._readings(decoder, late)]
        try:
            for measurement in self._decoded(decoder, streams):
                spans[type(measurement)] = spans.get(type(measurement), (measurement.stamp,))[0], measurement.stamp
                yield replace(measurement, stamp=measurement.stamp + offset) if offset else measurement
            if StereoFrame not in spans:
                raise InputError(f"{_names(self._files)}: {decoder.lacking()}")
            if spans[StereoFrame][0] == spans[StereoFrame][1] and self.frames > IMAGES_HELD:
                raise InputError(f"{_names(self._files)}: the header stamps on {self.left_topic} do not advance")
        finally:  # also where the replay ends before the bags do
            found = decoder.warnings() + self._on_other_clocks(spans)
            found += [f"{count} messages on {topic} were stamped too far back to use" for topic, count in late.items()]
            found = [f"{self._robot}: {text}" for text in found] + [each for f in self._files for each in f.losses]
            self._warnings += [text for text in found if text not in self._warnings]

    def _decoded(
        self, decoder: SensorDecoder, streams: list[Iterator[tuple[float, str, Any]]]
    ) -> Iterator[Measurement]:
        for _, topic, message in heapq.merge(*streams, key=lambda entry: entry[0]):
            yield from decoder.add(topic, message)
        yield from decoder.finish()

    def _readings(self, decoder: SensorDecoder, late: Counter[str]) -> Iterator[Iterator[tuple[float, str, Any]]]:
        """The leads make a frame come out at its left image's stamp, after the readings of the same instant."""

        def stream(topic: str, lead: float, most_held: int) -> Iterator[tuple[float, str, Any]]:
            ordered = in_order(messages_on(self._files, topic), most_held, partial(late.update, [topic]))
            return ((stamp - lead, topic, message) for stamp, message in ordered)

        for role, lead in (
            ("imu", decoder.imu_lead),
            ("wheels", 0),
            ("right_image", STEREO_TOLERANCE),
            ("left_image", 0),
        ):
            if role in self._sensors:
                yield stream(self._sensors[role], lead, IMAGES_HELD if role.endswith("image") else READINGS_HELD)

    def _transforms(self, decoder: SensorDecoder) -> list[Iterator[tuple[float, str, Any]]]:
        """Give the decoder all that is fixed, whenever it was recorded. Return the links that move, a little early."""
        for role, topic in self._sensors.items():
            if (message := first_message(self._files, topic)) and role.endswith("info"):
                decoder.add(topic, message)
            elif message:
                decoder.meet(role, message)
        moving = [topic for topic, role in self._roles.items() if role == "tf"]
        for topic in (topic for topic, role in self._roles.items() if role == "tf_static"):
            for message in messages_on(self._files, topic):
                decoder.add(topic, message)
        mounting = decoder.mounting
        for topic in moving:
            known, surplus = set[str](), 0
            for message in islice(messages_on(self._files, topic), TF_TO_CONNECT):
                if (children := set(map(child_of, message.transforms))) - known:
                    known |= children
                    decoder.add(topic, message)
                if (surplus := surplus + all(map(mounting.body_of, decoder.sensor_frames))) > TF_SURPLUS:
                    break
        links = {link for frame in decoder.sensor_frames for link in mounting.moving_links(frame)}

        def stream(topic: str) -> Iterator[tuple[float, str, Any]]:
            for message in messages_on(self._files, topic):
                if ours := [link for link in message.transforms if child_of(link) in links]:
                    message.transforms = ours
                    yield min(map(stamp_of, ours)) - 2 * PATIENCE, topic, message

        return [stream(topic) for topic in moving if links]

    def _on_other_clocks(self, spans: dict[type, tuple[float, float]]) -> list[str]:
        if (frames := spans.get(StereoFrame)) is None or frames[1] - frames[0] < 1:
            return []
        return [
            f"{self._sensors[role]} is not used: it is stamped {span[0] - frames[0]:+.1f} s from the images"
            for role, kind in (("imu", Imu), ("wheels", Wheels))
            if (span := spans.get(kind)) and (span[1] < frames[0] or span[0] > frames[1])
        ]
