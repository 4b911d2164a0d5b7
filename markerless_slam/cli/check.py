import importlib
from argparse import Namespace
from dataclasses import replace

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team
from markerless_slam.preparation.checks import examine
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Recording
from markerless_slam.recordings.truth import with_truth

SENSOR_NAMES = {"StereoFrame": "stereo", "Imu": "IMU", "Wheels": "wheels"}


def run(arguments: Namespace) -> int:
    problems = _check_recording(arguments) if arguments.inputs else _check_live(arguments)
    for problem in problems:
        print("problem:", " ".join(problem.split()))
    if not problems:
        print("no problems found")
    return 1 if problems else 0


def narrowed(recording: Recording, robot: str | None) -> Recording:
    if robot and robot not in recording.streams:
        found = f"the recording has images of {', '.join(recording.streams)}"
        raise InputError(
            "; ".join([f"--robot {robot}: {found}", *(each for each in recording.warnings if robot in each)])
        )
    return replace(recording, streams={robot: recording.streams[robot]}) if robot else recording


def _check_recording(arguments: Namespace) -> list[str]:
    recording = narrowed(open_recording(arguments.inputs, arguments.team), arguments.robot)
    findings = examine(recording, arguments.duration)
    for robot, (start, end) in findings.spans.items():
        sensors = ", ".join(name for kind, name in SENSOR_NAMES.items() if kind in findings.sensors[robot])
        tags = ", ".join(str(tag_id) for tag_id, seen in sorted(findings.tags.observers.items()) if seen[robot])
        print(
            f"{robot}: looked at {end - start:.0f} s of {sensors}; " + (f"saw tags {tags}" if tags else "saw no tags")
        )
    notes: list[str] = []
    problems = [*recording.warnings, *map(str, findings.problems)]
    with_truth(replace(recording, warnings=notes), (arguments.team or arguments.inputs[0] / "team.yaml").parent)
    for note in notes:
        print("note:", note)
    return problems


def _check_live(arguments: Namespace) -> list[str]:
    if arguments.team is None:
        raise InputError("check needs recordings, or --team to look at the live topics")
    try:
        preflight = importlib.import_module("markerless_slam.ros.preflight")
    except ModuleNotFoundError as error:
        raise InputError(f"a live check needs the module {error.name}: source ROS 2, or give recordings") from error
    team = Team.load(arguments.team)
    robots = [arguments.robot] if arguments.robot else team.robots
    return [f"{robot}: {problem}" for robot in robots for problem in preflight.check_live(arguments.team, robot)]
