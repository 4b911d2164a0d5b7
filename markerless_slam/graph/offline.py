"""The back end alone, on records that are all at hand."""

from collections import defaultdict
from collections.abc import Iterable

from gtsam import Pose3

from markerless_slam.core.geometry import from_row
from markerless_slam.core.records import Record, Run, Step
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.judge import Judge
from markerless_slam.graph.missions import TODAY
from markerless_slam.graph.team_graph import TeamGraph


def solve(team: Team, records: Iterable[Record], judged: bool) -> tuple[TeamGraph, dict[str, Trajectory]]:
    """Return the converged graph, and each of today's robots' pose as it was believed when its step arrived.

    Unless the records are `judged` already, the owners' verdicts are made here.
    """
    graph = TeamGraph(team)
    judge = Judge(graph)
    online: dict[Run, list[tuple[float, Pose3]]] = defaultdict(list)
    for record in records:
        if isinstance(record.fact, Step):
            _settle(graph, judge)
        graph.add(record)
        if not judged:
            judge.submit(record)
        if isinstance(record.fact, Step):
            online[record.run] += _believed(graph, record.run, record.fact)
    _settle(graph, judge)
    graph.converge()
    today: dict[str, list[tuple[float, Pose3]]] = defaultdict(list)
    for run, poses in online.items():
        if graph.missions.of(run) == TODAY:
            today[run.robot] += poses
    return graph, {robot: Trajectory.of(poses) for robot, poses in today.items()}


def _settle(graph: TeamGraph, judge: Judge) -> None:
    graph.update()
    while decided := judge.next_decision():
        for fact in decided[1]:
            graph.add(Record(decided[0], -1, fact))
        graph.update()


def _believed(graph: TeamGraph, run: Run, step: Step) -> list[tuple[float, Pose3]]:
    node = graph.tracks[run].nodes[-1]
    if not graph.is_placed(node):
        return []
    team_T_end = graph.team_T_node(node)
    team_T_start = team_T_end * step.motion.pose.inverse()
    path = [(step.start + row[0], team_T_start * from_row(row[1:])) for row in step.path.astype(float)]
    return [*path, (step.stamp, team_T_end)]
