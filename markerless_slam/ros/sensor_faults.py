"""Why a robot's sensors give no frames, or poor ones."""

import time
from collections.abc import Iterator
from difflib import SequenceMatcher

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy

from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import STEREO_TOLERANCE, is_optional
from markerless_slam.ros.sensors import GIVEN, ROLES, Sensors, Source, type_name

SILENCE_SECONDS = 2.0
SENSOR_CLOCKS_SECONDS = 1.0
MOST_SIMILAR = 3


def sensor_faults(node: Node, sensors: Sensors, team: Team, robot: str) -> dict[str, str]:
    """Return a line for each fault, under a key that stays the same for as long as the fault does."""
    now, faults = time.monotonic(), {}
    by_role = {source.role: source for source in sorted(sensors.sources, key=_promise)}
    for role, source in sorted(by_role.items()):
        is_needed = not role.startswith("tf") and not (role.endswith("info") and team.members[robot].calibration.files)
        if is_needed and _is_silent(source, now):
            similar = _similar(node, source, [name for name in team.members if name != robot])
            has_traces = source.offers or source.heard_at or (role == "imu" and similar)
            if has_traces or not is_optional(team.members[robot].topics, role):
                faults[role] = _silence(source, similar)
    has_frames, left = now - sensors.framed_at < SILENCE_SECONDS, by_role["left_image"]
    if now - sensors.error[0] < SILENCE_SECONDS:
        faults["input"] = sensors.error[1]
    elif not has_frames and not any(role.startswith(("left", "right")) for role in faults):
        faults["frames"] = _no_frames(sensors, left, by_role["right_image"])
    for role in {"imu", GIVEN}.intersection(by_role).difference(faults):
        source = by_role[role]
        if source.stamps and left.stamps and has_frames:
            lead = source.stamps[-1] - left.stamps[-1] - ((source.heard_at or 0) - (left.heard_at or 0))
            if abs(lead) > SENSOR_CLOCKS_SECONDS:
                faults[role] = f"the stamps of {source.topic} and {left.topic} are {abs(lead):.1f} s apart"
    faults |= {line: line for line in sensors.decoder.setup_faults()}
    if node.get_parameter("use_sim_time").value and has_frames and not node.get_clock().now().nanoseconds:
        faults["clock"] = "use_sim_time is set, but there are no messages on /clock"
    return faults | dict(_unlatched(sensors)) if faults else faults


def _promise(source: Source) -> tuple[float, bool, int]:
    return source.heard_at or 0.0, bool(source.offers), -len(source.topic)


def _is_silent(source: Source, now: float) -> bool:
    """A CameraInfo may come only once."""
    return source.heard_at is None or (now - source.heard_at > SILENCE_SECONDS and not source.role.endswith("info"))


def _silence(source: Source, similar: list[str]) -> str:
    kinds = [type_name(kind) for kind in ROLES[source.role][0]]
    head = f"no {'CameraInfo' if source.role.endswith('info') else 'messages'} on {source.topic}"
    if source.offers and not source.readers:
        return f"{head}: its type is {source.offers[0].topic_type}, not {' or '.join(kinds)}"
    if source.offers:
        return f"{head}{' any more' if source.heard_at else ''}, although it has a publisher"
    return f"{head}: nothing publishes it" + (f"; similar topics: {', '.join(similar)}" if similar else "")


def _similar(node: Node, source: Source, teammates: list[str]) -> list[str]:
    kinds = {type_name(kind) for kind in ROLES[source.role][0]}
    topics = [
        topic
        for topic, types in node.get_topic_names_and_types()
        if kinds.intersection(types) and topic.split("/")[1] not in teammates and node.count_publishers(topic)
        if topic != source.topic and not topic.endswith("/sightings/image")
    ]
    return sorted(topics, key=lambda topic: -SequenceMatcher(None, topic, source.topic).ratio())[:MOST_SIMILAR]


def _no_frames(sensors: Sensors, left: Source, right: Source) -> str:
    apart = min((abs(one - other) for one in left.stamps for other in right.stamps), default=0.0)
    if apart > STEREO_TOLERANCE:
        return (
            f"unsynchronised stereo: the stamps of {left.topic} and {right.topic} are {1000 * apart:.0f} ms apart, "
            f"and must be within {1000 * STEREO_TOLERANCE:.0f} ms"
        )
    return sensors.decoder.lacking()


def _unlatched(sensors: Sensors) -> Iterator[tuple[str, str]]:
    for source in sensors.sources:
        volatile = (each for each in source.offers if each.qos_profile.durability != DurabilityPolicy.TRANSIENT_LOCAL)
        if source.role == "tf_static" and any(volatile):
            cause = "is published as volatile, so what was sent before this node started is lost"
            yield source.topic, f"incompatible QoS: {source.topic} {cause}; make it transient local"
