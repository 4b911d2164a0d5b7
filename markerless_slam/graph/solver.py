"""A pose graph on iSAM2 whose parts may each float in a frame of their own, until a factor joins them."""

import gtsam
import numpy as np
from gtsam import Pose3, Unit3, noiseModel
from scipy.cluster.hierarchy import DisjointSet

from markerless_slam.core.geometry import UP, Array, UncertainPose, normalised, relative_jacobian

HUBER_SIGMAS = 4.0
# A part's first node fixes its position and heading, and leaves roll and pitch to gravity.
GAUGE_SIGMA, GAUGE_TILT_SIGMA = 1e-4, 0.1
# For Python 3.10, and so Humble, the newest GTSAM is 4.3a1. It has another name for one and lacks the other.
AttitudeFactor = getattr(gtsam, "Pose3AttitudeFactor", None) or gtsam.AttitudeFactorPose3
ISAM_GIVES_JOINTS = hasattr(gtsam.ISAM2, "jointMarginalCovariance")


class Solver:
    """Nodes are numbered from 0. Changes take effect at the next `update`."""

    def __init__(self) -> None:
        self.size = 0
        self.edges: list[tuple[int, int, UncertainPose]] = []
        self._parts = DisjointSet()
        self._factors: list[gtsam.NonlinearFactor] = []
        self._gauges: dict[int, gtsam.NonlinearFactor] = {}
        self._with_gravity: list[int] = []  # a node from each part that has any
        self._factorisation = "CHOLESKY"
        self._isam = _new_isam(self._factorisation)
        self._new_factors, self._new_values = gtsam.NonlinearFactorGraph(), gtsam.Values()
        self._stale = False
        self._batch_marginals: gtsam.Marginals | None = None

    def add_root(self, pose: Pose3) -> int:
        node = self._add_node(pose)
        body_R_world, covariance = pose.rotation().transpose(), GAUGE_SIGMA**2 * np.eye(6)
        covariance[:3, :3] = (
            body_R_world @ np.diag([GAUGE_TILT_SIGMA, GAUGE_TILT_SIGMA, GAUGE_SIGMA]) ** 2 @ body_R_world.T
        )
        self._gauges[node] = gtsam.PriorFactorPose3(node, pose, noiseModel.Gaussian.Covariance(covariance))
        self._new_factors.add(self._gauges[node])
        return node

    def add_child(self, parent: int, parent_T_child: Pose3) -> int:
        """Return a new node in the part of `parent`. A factor must reach it before the next update."""
        node = self._add_node(self.pose(parent) * parent_T_child)
        self._parts.merge(parent, node)
        return node

    def add_between(self, first: int, second: int, first_T_second: UncertainPose, robust: bool) -> None:
        noise: noiseModel.Base = noiseModel.Gaussian.Covariance(first_T_second.covariance)
        if robust:
            noise = noiseModel.Robust.Create(noiseModel.mEstimator.Huber.Create(HUBER_SIGMAS), noise)
        self.edges.append((first, second, first_T_second))
        self._add_factor(gtsam.BetweenFactorPose3(first, second, first_T_second.pose, noise))

    def add_gravity(self, node: int, up_in_body: Array, sigma: float) -> None:
        self._add_factor(AttitudeFactor(node, Unit3(UP), noiseModel.Isotropic.Sigma(2, sigma), Unit3(up_in_body)))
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
        """Bring the part of `second` into the frame of `first`'s. A factor must join them before the next update."""
        values = self._values()
        for node in self._parts.subset(second):
            values.update(node, first_world_T_second_world * values.atPose3(node))
            self._gauges.pop(node, None)
        self._parts.merge(first, second)
        self._restart(values)

    def expect_a_leap(self) -> None:
        """Have the next update solve in batch, as the new factors will move some nodes far."""
        self._stale = True

    def update(self) -> None:
        if self._stale:
            self.converge()
        elif self._new_factors.size():
            self._batch_marginals = None
            try:
                self._isam.update(self._new_factors, self._new_values)
                self._isam.calculateEstimatePose3(self.size - 1)  # back-substitution can throw too
            except RuntimeError:
                if self._factorisation == "QR":
                    raise
                # iSAM2 does not roll back, and only its linearisation point is still sound.
                values = gtsam.Values(self._isam.getLinearizationPoint())
                values.insert_or_assign(self._new_values)
                self._factorisation = "QR"
                self._restart(values)
                self.converge()
            self._new_factors, self._new_values = gtsam.NonlinearFactorGraph(), gtsam.Values()

    def converge(self) -> None:
        """Solve in batch, and start iSAM2 afresh from the optimum."""
        graph = gtsam.NonlinearFactorGraph()
        for factor in [*self._gauges.values(), *self._factors]:
            graph.add(factor)
        settings = gtsam.LevenbergMarquardtParams()
        settings.setRelativeErrorTol(1e-7)
        values = gtsam.LevenbergMarquardtOptimizer(graph, self._values(), settings).optimize()
        self._restart(values)
        self._new_factors, self._stale = graph, False
        self.update()

    def pose(self, node: int) -> Pose3:
        return (
            self._new_values.atPose3(node) if self._new_values.exists(node) else self._isam.calculateEstimatePose3(node)
        )

    def relative(self, first: int, second: int) -> UncertainPose:
        """Return first_T_second of two connected nodes, with its marginal covariance."""
        self.update()
        if first == second:
            return UncertainPose(Pose3(), np.zeros((6, 6)))
        pose = self.pose(first).between(self.pose(second))
        joint = self._marginals().jointMarginalCovariance([first, second])
        covariance = np.block([[joint.at(row, column) for column in (first, second)] for row in (first, second)])
        jacobian = relative_jacobian(pose)
        return UncertainPose(pose, jacobian @ covariance @ jacobian.T)

    def _marginals(self) -> gtsam.ISAM2 | gtsam.Marginals:
        if ISAM_GIVES_JOINTS:
            return self._isam
        if self._batch_marginals is None:
            self._batch_marginals = gtsam.Marginals(self._isam.getFactorsUnsafe(), self._isam.getLinearizationPoint())
        return self._batch_marginals

    def _add_node(self, pose: Pose3) -> int:
        self._new_values.insert(self.size, normalised(pose))
        self._parts.add(self.size)
        self.size += 1
        return self.size - 1

    def _add_factor(self, factor: gtsam.NonlinearFactor) -> None:
        self._factors.append(factor)
        self._new_factors.add(factor)

    def _values(self) -> gtsam.Values:
        values = self._isam.calculateEstimate()
        values.insert(self._new_values)
        return values

    def _restart(self, values: gtsam.Values) -> None:
        self._isam, self._new_values, self._stale = _new_isam(self._factorisation), values, True


def _new_isam(factorisation: str) -> gtsam.ISAM2:
    settings = gtsam.ISAM2Params()
    settings.relinearizeSkip = 1
    settings.setRelinearizeThreshold(0.05)
    settings.setFactorization(factorisation)
    return gtsam.ISAM2(settings)
