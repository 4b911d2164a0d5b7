"""The frames of REP 105. A robot's map frame is where it started, and stays put when maps merge."""

from gtsam import Pose3

from markerless_slam.core.geometry import levelled, normalised
from markerless_slam.core.messages import LocalPose, Placement
from markerless_slam.core.records import Run
from markerless_slam.graph.team_graph import TeamGraph

AT_START = Placement(Pose3(), Pose3(), None, ())


class Placer:
    """The map frame is fixed to one knot. While the robot is cut off from that knot, it moves to a new one."""

    def __init__(self, earlier: Placement = AT_START) -> None:
        self.placement, self.part_T_map = earlier, Pose3()  # `part` is the frame that the graph gives poses in
        self._home: tuple[Run, float, Pose3] | None = None  # a knot, and the map frame as seen from it when level

    def place(self, graph: TeamGraph, run: Run, pose: LocalPose) -> int | None:
        """Bring `placement` up to date, and return the node that the robot is at, if the graph has it yet."""
        if (knot := graph.anchor(run, pose.knot)) is None:
            return None
        team_T_knot, odom_T_body = graph.team_T_body(knot), pose.odom_T_body.pose
        team_T_odom = team_T_knot * pose.knot_T_body.pose * odom_T_body.inverse()
        home = self._home and graph.anchor(*self._home[:2])
        if not (self._home and home and graph.solver.connected(home.node, knot.node)):
            team_T_map = levelled(team_T_odom * self.placement.map_T_odom.inverse())
            home, self._home = knot, (run, pose.knot, levelled(team_T_knot).between(team_T_map))
        self.part_T_map = team_T_map = levelled(graph.team_T_body(home)) * self._home[2]
        members = members_at(graph, knot.node)
        self.placement = Placement(
            odom_T_body,
            normalised(team_T_map.between(team_T_odom)),
            team_T_map if graph.is_placed(knot.node) else None,
            tuple((name, team_T_map.between(at)) for name, at in members.items() if name != run.robot),
        )
        return knot.node


def members_at(graph: TeamGraph, node: int) -> dict[str, Pose3]:
    """Return where the members that are tied to a node were last heard of, in that part's frame."""
    latest = {name: graph.latest(name) for name in graph.team.members}
    return {name: graph.team_T_body(at) for name, at in latest.items() if at and graph.solver.connected(at.node, node)}


def main_node(graph: TeamGraph) -> int | None:
    """Return a node of the part that an onlooker should see: the team frame's, or else the first robot's."""
    nodes = [at.node for name in graph.team.robots if (at := graph.latest(name))]
    return next(filter(graph.is_placed, nodes), nodes[0] if nodes else None)
