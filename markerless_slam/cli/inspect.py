import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import UncertainPose, angle
from markerless_slam.core.output import printable
from markerless_slam.core.records import (
    AnyFact,
    Blind,
    Join,
    Loop,
    Place,
    Record,
    Run,
    Sequel,
    Sighting,
    Step,
    Submap,
    Verdict,
    Veto,
)
from markerless_slam.core.team_file import Team
from markerless_slam.team.journal import find_journals, read_journals


def run(arguments: Namespace) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `| head` ends it quietly
    if (arguments.input is None) == (arguments.team is None):
        raise InputError("inspect takes a journal or a result folder, or else --team FILE for live records")
    records = _live(arguments) if arguments.team else _stored(arguments.input, arguments.robot)
    kinds: dict[Run, Counter[str]] = {}
    for record in records:
        if arguments.robot in (None, record.run.robot) and (not arguments.kind or _kind(record.fact) in arguments.kind):
            kinds.setdefault(record.run, Counter())[_kind(record.fact)] += 1
            if arguments.kind or arguments.all or arguments.team:
                head = f"{record.fact.stamp:.3f} {_name(record.run)} #{record.sequence} {_kind(record.fact)}"
                print(printable(f"{head}: {_describe(record.fact)}"), flush=bool(arguments.team))
    for each, counts in sorted(kinds.items()):
        print(printable(f"{_name(each)}: " + ", ".join(f"{kind} {count}" for kind, count in counts.most_common())))


def _stored(path: Path, robot: str | None) -> list[Record]:
    if not (journals := find_journals(path) if path.is_dir() else [path] * path.exists()):
        raise InputError(f"{path}: is neither a journal nor a folder that holds one")
    team, records = read_journals(journals)
    if robot and not any(record.run.robot == robot for record in records):
        raise InputError(f"{path}: holds no records of {robot}; its team has {', '.join(team.robots)}")
    return records


def _live(arguments: Namespace) -> Iterator[Record]:
    team = Team.load_for(arguments.robot, arguments.team) if arguments.robot else Team.load(arguments.team)
    if find_spec("rclpy") is None:
        raise InputError("live records need ROS 2, but rclpy cannot be imported: source its setup.bash first")
    from markerless_slam.ros.listener import live_records

    print("listening for the team's records; Ctrl-C ends", file=sys.stderr)
    with suppress(KeyboardInterrupt):
        yield from live_records(team, arguments.duration)


def _describe(fact: AnyFact) -> str:
    match fact:
        case Step():
            return f"{_pose(fact.motion)} in {fact.stamp - fact.start:.1f} s"
        case Sighting():
            return f"{fact.target or 'a ' + fact.type} by {fact.source} at {_pose(fact.body_T_target, fact.oriented)}"
        case Loop():
            return f"{_name(fact.other)} of {fact.other_stamp:.3f} by {fact.source} at {_pose(fact.body_T_other)}"
        case Verdict():
            return f"#{fact.sequence} is {'accepted' if fact.accepted else 'refused'}" + _as(fact.target)
        case Place():
            return f"{len(fact.signature)} words"
        case Submap():
            return f"{fact.radius:.1f} m in radius"
        case Blind():
            return f"no vision for {fact.stamp - fact.start:.1f} s"
        case Veto():
            return _name(fact.run) + (" breaks here" if fact.sequence is None else f" #{fact.sequence} is false")
        case Sequel():
            return f"starts in the map of {', '.join(map(_name, fact.runs))}"
        case Join():
            return f"{fact.robot} is a {fact.type} of this team"
    return f"dropped, as {fact.cause}"


def _pose(uncertain: UncertainPose, oriented: bool = True) -> str:
    (x, y, z), sigma = uncertain.pose.translation(), uncertain.covariance[3:, 3:].trace() ** 0.5
    return f"({x:.2f}, {y:.2f}, {z:.2f}) ± {sigma:.3f} m" + oriented * f", turned {angle(uncertain.pose):.2f} rad"


def _as(target: str | None) -> str:
    return f" as {target}" if target else ""


def _kind(fact: AnyFact) -> str:
    return type(fact).__name__.lower()


def _name(run: Run) -> str:
    return f"{run.robot}/{run.id}"
