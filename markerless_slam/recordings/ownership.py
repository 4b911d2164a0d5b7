"""Which bag files are whose, where robots may use the same topic names."""

from collections.abc import Collection, Sequence
from itertools import combinations
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import topic_roles
from markerless_slam.recordings.storage.base import BagFile
from markerless_slam.recordings.storage.files import DEEPEST_FOLDER

# The files of a split bag overlap a little where a recorder's threads race.
SPLIT_OVERLAP = 2.0


def share_out(files: Sequence[BagFile], team: Team) -> dict[str, list[BagFile]]:
    """Return each robot's files: those with its sensors, and beside them those with nobody's, which may hold TF."""
    sensors = {robot: _topics(team, robot, "left", "right", "imu", "wheels") for robot in team.robots}
    owned = {robot: files_with(files, team, robot, sensors[robot]) for robot in team.robots}
    users: dict[tuple[Path, str], str] = {}
    for robot, own in owned.items():
        for topic in _topics(team, robot, "left_image"):
            holders = [file for file in own if file.counts[topic]]
            for file in holders:
                if (other := users.setdefault((file.path, topic), robot)) != robot:
                    raise InputError(f"{file.path}: {other} and {robot} both read {topic}; give each its own `bags`")
            for first, second in combinations(holders, 2):
                if are_simultaneous(first, second):
                    raise InputError(
                        f"{first.path} and {second.path} both hold {topic} at the same time; "
                        f"say which are {robot}'s with `bags` in the team file"
                    )
    spare = [file for file in files if not any(file in own for own in owned.values())]
    spare = [file for file in spare if not any("Image" in kind for kind in file.types.values())]
    for robot, own in owned.items():
        folders = {file.path.parent for file in own}
        extra = [
            file for file in _allowed(spare, team, robot) if team.members[robot].bags or file.path.parent in folders
        ]
        owned[robot] = sorted(own + extra, key=lambda file: file.start)
    return owned


def files_with(files: Sequence[BagFile], team: Team, member: str, topics: Collection[str]) -> list[BagFile]:
    """Return those of a member's files that hold any of the topics."""
    return [file for file in _allowed(files, team, member) if any(file.counts[topic] for topic in topics)]


def are_simultaneous(first: BagFile, second: BagFile) -> bool:
    shortest = min(first.end - first.start, second.end - second.start)
    return min(first.end, second.end) - max(first.start, second.start) > min(SPLIT_OVERLAP, shortest / 2)


def _claimants(path: Path, team: Team) -> list[str]:
    """Return the members whose `bags` match the end of the path, or else of the nearest of its folders."""
    for place in (path := path.absolute()), *path.parents[: DEEPEST_FOLDER + 1]:
        patterns = ((name, each) for name, member in team.members.items() for each in member.bags if each.strip("./"))
        if names := [name for name, pattern in patterns if place.match(pattern)]:
            return names
    return []


def _allowed(files: Sequence[BagFile], team: Team, member: str) -> list[BagFile]:
    """A member that names no bags may use all that no other member names."""
    if team.members[member].bags:
        return [file for file in files if member in _claimants(file.path, team)]
    return [file for file in files if not _claimants(file.path, team)]


def _topics(team: Team, robot: str, *roles: str) -> list[str]:
    return [topic for topic, role in topic_roles(team, robot).items() if role.startswith(roles)]
