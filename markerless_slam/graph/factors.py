"""The graph's measurements, and the GTSAM factors that they become."""

from collections.abc import Iterable
from typing import NamedTuple

import gtsam
import numpy as np
from gtsam import Pose3, Unit3, noiseModel

from markerless_slam.core.geometry import UP, Array, UncertainPose

# A part's first node fixes its position and heading, and leaves roll and pitch to gravity.
GAUGE_SIGMA, GAUGE_TILT_SIGMA = 1e-4, 0.1
# For Python 3.10, and so Humble, the newest GTSAM is 4.3a1, which has another name for this.
AttitudeFactor = getattr(gtsam, "Pose3AttitudeFactor", None) or gtsam.AttitudeFactorPose3


class Edge(NamedTuple):
    first: int
    second: int
    first_T_second: UncertainPose


class Gravity(NamedTuple):
    node: int
    up_in_body: Array
    sigma: float

    def factor(self) -> gtsam.NonlinearFactor:
        noise = noiseModel.Isotropic.Sigma(2, self.sigma)
        return AttitudeFactor(self.node, Unit3(UP), noise, Unit3(self.up_in_body))  # type: ignore[no-any-return]


def gauge(pose: Pose3) -> UncertainPose:
    body_R_world, covariance = pose.rotation().transpose(), GAUGE_SIGMA**2 * np.eye(6)
    covariance[:3, :3] = body_R_world @ np.diag([GAUGE_TILT_SIGMA, GAUGE_TILT_SIGMA, GAUGE_SIGMA]) ** 2 @ body_R_world.T
    return UncertainPose(pose, covariance)


def between(edge: Edge, huber: float | None) -> gtsam.NonlinearFactor:
    measured = edge.first_T_second
    return gtsam.BetweenFactorPose3(edge.first, edge.second, measured.pose, _noise(measured, huber))


def prior(node: int, world_T_node: UncertainPose, huber: float | None = None) -> gtsam.NonlinearFactor:
    return gtsam.PriorFactorPose3(node, world_T_node.pose, _noise(world_T_node, huber))


def graph_of(factors: Iterable[gtsam.NonlinearFactor]) -> gtsam.NonlinearFactorGraph:
    graph = gtsam.NonlinearFactorGraph()
    for factor in factors:
        graph.add(factor)
    return graph


def _noise(measured: UncertainPose, huber: float | None) -> noiseModel.Base:
    noise = noiseModel.Gaussian.Covariance(measured.covariance, smart=False)  # or small correlations are dropped
    return noiseModel.Robust.Create(noiseModel.mEstimator.Huber.Create(huber), noise) if huber else noise
