"""The back end alone, on records that are all at hand."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gtsam import Pose3

from markerless_slam.core.geometry import from_row
from markerless_slam.core.records import Record, Run, Step, Veto
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.judge import Judge
from markerless_slam.graph.missions import TODAY
from markerless_slam.graph.team_graph import TeamGraph


def solve(
    team: Team, records: Iterable[Record], judged: bool, steps_per_update: int = 1
) -> tuple[TeamGraph, dict[str, Trajectory]]:
    """Return the converged graph, and each of today's robots' pose as it was believed when its step arrived.

    Unless the records are `judged` already, the owners' verdicts are made here.
    """
    graph = TeamGraph(team)
    judge, steps = Judge(graph), 0
    online: dict[Run, list[tuple[float, Pose3]]] = defaultdict(list)
    for record in records:
        if isinstance(record.fact, Step) and (steps := steps + 1) % steps_per_update == 0:
            settle(graph, judge)
        graph.add(record)
        if not judged:
            judge.submit(record)
        if isinstance(record.fact, Step):
            online[record.run] += _believed(graph, record.run, record.fact)
    settle(graph, judge, final=True)
    graph.converge()
    today: dict[str, list[tuple[float, Pose3]]] = defaultdict(list)
    for run, poses in online.items():
        if graph.missions.of(run) == TODAY:
            today[run.robot] += poses
    return graph, {robot: Trajectory.of(poses) for robot, poses in today.items()}


def with_verdicts(team: Team, records: Sequence[Record]) -> list[Record]:
    """Judge a finished graph's loops all together; return the records, each loop followed by its verdict."""
    graph = TeamGraph(team)
    judge, vetoes = Judge(graph), []
    for record in records:
        graph.add(record)
        judge.submit(record)
    for findings in judge.decisions(final=True):
        for run, fact in findings:
            graph.add(Record(run, 0, fact))
            vetoes += [Record(run, 0, fact)] * isinstance(fact, Veto)
        if graph.undecided_loops:
            graph.update()
    judged = []
    for record in records:
        verdict = graph.verdicts.get((record.run, record.sequence))
        judged += [record, Record(record.run, 0, verdict)] if verdict else [record]
    return judged + vetoes


def settle(graph: TeamGraph, judge: Judge, final: bool = False) -> None:
    """Bring the graph up to date, with all verdicts that can be given."""
    graph.update()
    for findings in judge.decisions(final):
        for run, fact in findings:
            graph.add(Record(run, 0, fact))
        graph.update()


def _believed(graph: TeamGraph, run: Run, step: Step) -> list[tuple[float, Pose3]]:
    if (at := graph.anchor(run, step.stamp)) is None or not graph.is_placed(node := at.node):
        return []
    team_T_end = graph.team_T_node(node)
    team_T_start = team_T_end * step.motion.pose.inverse()
    path = [(step.start + row[0], team_T_start * from_row(row[1:])) for row in step.path.astype(float)]
    return [*path, (step.stamp, team_T_end)]
