"""A pose graph on iSAM2 whose parts may each float in a frame of their own, until a factor joins them.

A large graph keeps only its newest nodes in iSAM2, so that an update takes a bounded time. The older ones are frozen,
and move when the whole graph is solved in batch.
"""

import copy
import logging
from collections.abc import Iterator

import gtsam
import numpy as np
from gtsam import Pose3
from scipy.cluster.hierarchy import DisjointSet

from markerless_slam.core.geometry import Array, UncertainPose, isotropic, normalised, relative_jacobian
from markerless_slam.graph.factors import Edge, Gravity, between, gauge, graph_of, prior
from markerless_slam.graph.paths import Paths
from markerless_slam.graph.sparse import Network

HUBER_SIGMAS = 4.0
WHOLE_NODES, WINDOW_NODES = 3000, 200
# What a link to a frozen node gains, since that node is not quite where it is held.
FROZEN = isotropic(0.002, 0.03)
# Past both, a factorisation fills in to gigabytes, and conjugate gradients take over.
DIRECT_NODES, DIRECT_LINKS = 12_000, 3000
# GTSAM 4.3a1 lacks this.
ISAM_GIVES_JOINTS = hasattr(gtsam.ISAM2, "jointMarginalCovariance")


class Solver:
    """Nodes are numbered from 0. Changes take effect at the next `update`."""

    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self.merges = self.links = 0
        self._hubers: list[float | None] = []  # where each edge's loss turns linear; a step's never does
        self._gravity: list[Gravity] = []
        self._gauges: dict[int, UncertainPose] = {}
        self._poses: list[Pose3] = []  # but for those in iSAM2
        self._parts, self._paths = DisjointSet(), Paths()
        self._with_gravity: list[int] = []  # a node from each part that has any
        self._first_free = self._first_edge = self._first_gravity = 0
        self._isam: gtsam.ISAM2 | None = None
        self._given = 0, 0, 0  # how many nodes, edges and gravities iSAM2 has had
        self._factorisation = "CHOLESKY"
        self._stale, self._is_settled = False, True  # the second, while no factor has come since a batch solve
        self._batch_marginals: gtsam.Marginals | None = None

    @property
    def size(self) -> int:
        return len(self._poses)

    @property
    def is_whole(self) -> bool:
        """Tell whether no node is frozen."""
        return self._first_free == 0

    def add_root(self, pose: Pose3) -> int:
        node = self._add_node(pose)
        self._gauges[node] = gauge(self._poses[node])
        return node

    def add_child(self, parent: int, parent_T_child: Pose3) -> int:
        """Return a new node in the part of `parent`. A factor must reach it before the next update."""
        node = self._add_node(self.pose(parent) * parent_T_child)
        self._parts.merge(parent, node)
        return node

    def add_between(self, first: int, second: int, first_T_second: UncertainPose, huber: float | None = None) -> None:
        self.edges.append(Edge(first, second, first_T_second))
        self._hubers.append(huber)
        self.links += huber is not None
        self._is_settled = False

    def add_gravity(self, node: int, up_in_body: Array, sigma: float) -> None:
        self._gravity.append(Gravity(node, up_in_body, sigma))
        if not self.knows_gravity(node):
            self._with_gravity.append(node)

    def knows_gravity(self, node: int) -> bool:
        return any(self.connected(node, other) for other in self._with_gravity)

    def connected(self, first: int, second: int) -> bool:
        return bool(self._parts.connected(first, second))

    def part(self, node: int) -> int:
        """Return a label that all connected nodes share, until the next merge."""
        return int(self._parts[node])

    def merge(self, first: int, second: int, first_world_T_second_world: Pose3) -> None:
        """Bring the two parts into one frame. A factor must join them before the next update."""
        self._leave_isam()
        if self._parts.subset_size(first) < self._parts.subset_size(second):
            first, second, first_world_T_second_world = second, first, first_world_T_second_world.inverse()
        for node in self._parts.subset(second):
            self._poses[node] = first_world_T_second_world * self._poses[node]
            self._gauges.pop(node, None)
        self._parts.merge(first, second)
        self.merges += 1
        self._stale = True

    def expect_a_leap(self) -> None:
        """Have the next update solve in batch, as the new factors will move some nodes far."""
        self._stale = True

    def fork(self) -> "Solver":
        """Return a copy to try factors on."""
        twin = copy.copy(self)
        twin._poses, twin._isam = self.poses(), None
        twin.edges, twin._hubers, twin._gravity = list(self.edges), list(self._hubers), list(self._gravity)
        twin._gauges, twin._with_gravity = dict(self._gauges), list(self._with_gravity)
        twin._parts, twin._paths = copy.deepcopy(self._parts), Paths()
        return twin

    def start_from(self, poses: list[Pose3]) -> None:
        self._poses, self._isam, self._stale = poses, None, True
        self._gauges = {node: gauge(poses[node]) for node in self._gauges}

    def update(self) -> None:
        if self._stale:
            self._solve_free()
        elif not self._is_settled:
            self._feed_isam()
        if self.size - self._first_free > (WHOLE_NODES if self.is_whole else 2 * WINDOW_NODES):
            self._freeze(self.size - WINDOW_NODES)

    def converge(self, effort: float = 1.0) -> None:
        """Solve the whole graph in batch. With less `effort`, it stops sooner."""
        self._leave_isam()
        frozen = self._first_free, self._first_edge, self._first_gravity
        if self.size <= DIRECT_NODES or self.links <= DIRECT_LINKS:
            self._first_free = self._first_edge = self._first_gravity = 0
            self._solve_free(1e-7 if effort == 1 else 1e-3)
            self._first_free, self._first_edge, self._first_gravity = frozen
        else:
            self._poses = self.network().improved(effort)
            self._stale, self._is_settled = False, True

    def network(self) -> Network:
        return Network(self.poses(), self.edges, self._hubers, self._gravity, self._gauges)

    def pose(self, node: int) -> Pose3:
        if self._isam and self._first_free <= node < self._given[0]:
            return self._isam.calculateEstimatePose3(node)
        return self._poses[node]

    def poses(self) -> list[Pose3]:
        poses = list(self._poses)
        if self._isam:
            values = self._isam.calculateEstimate()
            poses[self._first_free : self._given[0]] = map(values.atPose3, range(self._first_free, self._given[0]))
        return poses

    def relative(self, first: int, second: int) -> UncertainPose:
        """Return first_T_second of two connected nodes, with its marginal covariance or else a bound on that."""
        self.update()
        if first == second:
            return UncertainPose(Pose3(), np.zeros((6, 6)))
        if self.is_whole:
            self._feed_isam()
        pose = self.pose(first).between(self.pose(second))
        if not (self.is_whole and self._isam):
            return UncertainPose(pose, self._paths.surest(self.edges, first, second).covariance)
        joint = self._marginals(self._isam).jointMarginalCovariance([first, second])
        covariance = np.block([[joint.at(row, column) for column in (first, second)] for row in (first, second)])
        jacobian = relative_jacobian(pose)
        return UncertainPose(pose, jacobian @ covariance @ jacobian.T)

    def _marginals(self, isam: gtsam.ISAM2) -> gtsam.ISAM2 | gtsam.Marginals:
        if ISAM_GIVES_JOINTS:
            return isam
        if self._batch_marginals is None:
            self._batch_marginals = gtsam.Marginals(isam.getFactorsUnsafe(), isam.getLinearizationPoint())
        return self._batch_marginals

    def _add_node(self, pose: Pose3) -> int:
        self._parts.add(self.size)
        self._poses.append(normalised(pose))
        self._is_settled = False
        return self.size - 1

    def _feed_isam(self) -> None:
        everything = self.size, len(self.edges), len(self._gravity)
        if self._isam and self._given == everything:
            return
        node, edge, gravity = self._given if self._isam else (self._first_free, self._first_edge, self._first_gravity)
        isam, self._batch_marginals = self._isam or _new_isam(self._factorisation), None
        try:
            isam.update(graph_of(self._factors(node, edge, gravity)), self._values(node))
            isam.calculateEstimatePose3(self.size - 1)  # back-substitution can throw too
        except RuntimeError as error:
            # iSAM2 does not roll back, and only its linearisation point is still sound.
            values = isam.getLinearizationPoint()
            self._poses[self._first_free : node] = map(values.atPose3, range(self._first_free, node))
            logging.getLogger(__name__).info("iSAM2 failed, so the graph is solved afresh: %s", error)
            self._isam, self._factorisation = None, "QR"
            self._solve_free()
        else:
            self._isam, self._given = isam, everything

    def _solve_free(self, tolerance: float = 1e-7) -> None:
        self._leave_isam()
        graph = graph_of(self._factors(self._first_free, self._first_edge, self._first_gravity))
        settings, start = gtsam.LevenbergMarquardtParams(), self._values(self._first_free)
        settings.setRelativeErrorTol(tolerance)
        settings.setAbsoluteErrorTol(1e-9)
        values = gtsam.LevenbergMarquardtOptimizer(graph, start, settings).optimize()
        self._poses[self._first_free :] = map(values.atPose3, range(self._first_free, self.size))
        self._stale, self._is_settled = False, True

    def _leave_isam(self) -> None:
        self._poses, self._isam = self.poses() if self._isam else self._poses, None

    def _freeze(self, first_free: int) -> None:
        self._leave_isam()
        self._first_free = first_free
        while self._first_edge < len(self.edges) and max(self.edges[self._first_edge][:2]) < first_free:
            self._first_edge += 1
        while self._first_gravity < len(self._gravity) and self._gravity[self._first_gravity].node < first_free:
            self._first_gravity += 1

    def _values(self, first: int) -> gtsam.Values:
        values = gtsam.Values()
        for node in range(first, self.size):
            values.insert(node, self._poses[node])
        return values

    def _factors(self, node: int, edge: int, gravity: int) -> Iterator[gtsam.NonlinearFactor]:
        """Yield the factors on free nodes, from these gauges, edges and gravities on."""
        free = self._first_free
        yield from (prior(root, pose) for root, pose in self._gauges.items() if root >= node)
        yield from (each.factor() for each in self._gravity[gravity:] if each.node >= free)
        for each, huber in zip(self.edges[edge:], self._hubers[edge:], strict=True):
            first, second, measured = each
            if min(first, second) >= free:
                yield between(each, huber)
            elif max(first, second) >= free:
                frozen, other, measured = (
                    (first, second, measured) if first < free else (second, first, measured.inverse())
                )
                yield prior(other, UncertainPose(self._poses[frozen], FROZEN) * measured, huber)


def _new_isam(factorisation: str) -> gtsam.ISAM2:
    settings = gtsam.ISAM2Params()
    settings.relinearizeSkip = 1
    settings.setRelinearizeThreshold(0.05)
    settings.setFactorization(factorisation)
    return gtsam.ISAM2(settings)
