"""Sightings and loops, once both of their ends are tied to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import UNKNOWN_SIGMA, UncertainPose, isotropic
from markerless_slam.graph.solver import Solver
from markerless_slam.graph.tracks import Anchor

GATE = 30.0  # squared Mahalanobis distance; an honest pose exceeds it once in 25,000
# A prediction's covariance leaves out errors that persist, so a gate doubles its standard deviations.
PREDICTION_INFLATION = 4.0
LEAST_POINTS, LEAST_SPREAD, WORST_FIT = 4, 0.4, 0.25


@dataclass(frozen=True)
class Link:
    stamp: float
    observer: Anchor
    target: Anchor
    observer_T_target: UncertainPose
    oriented: bool = True

    def position_only(self) -> "Link":
        if not self.oriented:
            return self
        seen = self.observer_T_target.widened(isotropic(UNKNOWN_SIGMA, 0.0))
        unturned = seen.between_frames(Pose3(), Pose3(seen.pose.rotation().inverse(), np.zeros(3)))
        return replace(self, observer_T_target=unturned, oriented=False)

    def between_nodes(self, solver: Solver) -> UncertainPose:
        """Return the factor's measurement. Where only a position was seen, the graph lends its own rotation."""
        seen = self.observer_T_target
        if not self.oriented:
            rotation = _in_world(solver, self.observer).between(_in_world(solver, self.target)).rotation()
            seen = seen.between_frames(Pose3(), Pose3(rotation, np.zeros(3)))
        return self.observer.node_T_body * seen * self.target.node_T_body.inverse()

    def surprise(self, solver: Solver) -> float:
        """Return the squared Mahalanobis distance from what the graph predicts; both ends must be connected."""
        predicted = solver.relative(self.observer.node, self.target.node)
        return (
            self.between_nodes(solver)
            .widened(PREDICTION_INFLATION * predicted.covariance)
            .mahalanobis_squared(predicted.pose)
        )

    def observer_world_T_target_world(self, solver: Solver) -> Pose3:
        return _in_world(solver, self.observer) * self.observer_T_target.pose * _in_world(solver, self.target).inverse()


def align_parts(links: Sequence[Link], first: int, solver: Solver) -> Pose3 | None:
    """Return the frame of the other part in that of the node `first`, if positions seen between the two fix it."""
    pairs = []
    for link in links:
        seen = _in_world(solver, link.observer).transformFrom(link.observer_T_target.pose.translation())
        pair = seen, _in_world(solver, link.target).translation()
        pairs.append(pair if solver.connected(link.observer.node, first) else pair[::-1])
    here, there = np.array(pairs).transpose(1, 0, 2)
    if len(pairs) < LEAST_POINTS or np.linalg.norm(there[:, :2].std(0)) < LEAST_SPREAD:
        return None
    # Both frames have z up, which leaves a turn about z and a shift.
    flat_here, flat_there = ((points - points.mean(0)) @ (1, 1j, 0) for points in (here, there))
    rotation = Rot3.Yaw(float(np.angle(np.vdot(flat_there, flat_here))))
    if np.abs(flat_here - flat_there * np.exp(1j * rotation.yaw())).mean() > WORST_FIT:
        return None
    return Pose3(rotation, here.mean(0) - rotation.rotate(there.mean(0)))


def _in_world(solver: Solver, anchor: Anchor) -> Pose3:
    return solver.pose(anchor.node) * anchor.node_T_body.pose
