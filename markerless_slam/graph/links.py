"""Sightings and loops, once both of their ends are tied to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.geometry import UNKNOWN_SIGMA, Array, UncertainPose, isotropic
from markerless_slam.graph.solver import Solver
from markerless_slam.graph.tracks import Anchor

GATE = 30.0  # squared Mahalanobis distance; an honest pose exceeds it once in 25,000
# A prediction's covariance leaves out errors that persist, so a gate doubles its standard deviations.
PREDICTION_INFLATION = 4.0
AGREEMENT = 22.5  # squared Mahalanobis distance; honest pairs exceed it once in 1,000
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
        """Return the factor's measurement."""
        return self.observer.node_T_body * self._turned(solver) * self.target.node_T_body.inverse()

    def reversed(self) -> "Link":
        return replace(
            self, observer=self.target, target=self.observer, observer_T_target=self.observer_T_target.inverse()
        )

    def is_predicted(self, solver: Solver) -> bool:
        return solver.connected(self.observer.node, self.target.node)

    def innovation(self, solver: Solver) -> tuple[Array, Array]:
        """Return how far the graph's prediction is from this, in the target's body, and the covariance of that."""
        predicted, measured = relative(solver, self.observer, self.target), self._turned(solver)
        error = Pose3.Logmap(measured.pose.between(predicted.pose))
        return error, measured.covariance + PREDICTION_INFLATION * predicted.covariance

    def surprise(self, solver: Solver) -> float:
        """Return the squared Mahalanobis distance from what the graph predicts."""
        error, covariance = self.innovation(solver)
        return float(error @ np.linalg.solve(covariance, error))

    def fits(self, solver: Solver) -> bool:
        """Most pass even against an exact prediction, which saves asking for its covariance."""
        solver.update()
        predicted = in_world(solver, self.observer).between(in_world(solver, self.target))
        return self._turned(solver).mahalanobis_squared(predicted) < GATE or self.surprise(solver) < GATE

    def runs_beside(self, other: "Link", solver: Solver) -> bool:
        """Tell whether the graph connects the two observers, and the two targets."""
        pairs = (self.observer, other.observer), (self.target, other.target)
        return all(solver.connected(own.node, theirs.node) for own, theirs in pairs)

    def agrees_with(self, other: "Link", solver: Solver) -> bool:
        """Tell whether the two close a cycle with the graph's paths between their observers and their targets."""
        if not self.runs_beside(other, solver):
            return False
        near, far = relative(solver, self.observer, other.observer), relative(solver, self.target, other.target)
        near, far = (each.widened((PREDICTION_INFLATION - 1) * each.covariance) for each in (near, far))
        around = self.observer_T_target * far * other.observer_T_target.inverse()
        return around.widened(near.covariance).mahalanobis_squared(near.pose) < AGREEMENT

    def observer_world_T_target_world(self, solver: Solver) -> Pose3:
        return in_world(solver, self.observer) * self.observer_T_target.pose * in_world(solver, self.target).inverse()

    def _turned(self, solver: Solver) -> UncertainPose:
        """Where only a position was seen, the graph lends its own rotation."""
        if self.oriented:
            return self.observer_T_target
        rotation = in_world(solver, self.observer).between(in_world(solver, self.target)).rotation()
        return self.observer_T_target.between_frames(Pose3(), Pose3(rotation, np.zeros(3)))


def align_parts(links: Sequence[Link], first: int, solver: Solver) -> Pose3 | None:
    """Return the frame of the other part in that of the node `first`, if positions seen between the two fix it."""
    pairs = []
    for link in links:
        seen = in_world(solver, link.observer).transformFrom(link.observer_T_target.pose.translation())
        pair = seen, in_world(solver, link.target).translation()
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


def relative(solver: Solver, first: Anchor, second: Anchor) -> UncertainPose:
    return first.node_T_body.inverse() * solver.relative(first.node, second.node) * second.node_T_body


def in_world(solver: Solver, anchor: Anchor) -> Pose3:
    return solver.pose(anchor.node) * anchor.node_T_body.pose
