"""The graph as arrays, for what GTSAM has no quick way to: very large solves, and many covariances at once.

Errors of poses follow GTSAM: a turn, then a shift, in the pose's own frame.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gtsam import Pose3
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse import bsr_matrix
from scipy.sparse.linalg import LinearOperator, cg, splu
from scipy.spatial.transform import Rotation

from markerless_slam.core.geometry import Array, UncertainPose, skew
from markerless_slam.graph.factors import Edge, Gravity

MOST_STEPS, ITERATIONS_PER_STEP = 12, 400
SETTLED_METRES = 1e-3


def matrices(poses: Iterable[Pose3]) -> Array:
    return np.fromiter((pose.matrix() for pose in poses), np.dtype((float, (4, 4))))


def inverted(poses: Array) -> Array:
    inverse = poses.copy()
    inverse[:, :3, :3] = poses[:, :3, :3].swapaxes(1, 2)
    inverse[:, :3, 3:] = -inverse[:, :3, :3] @ poses[:, :3, 3:]
    return inverse


def adjoints(poses: Array) -> Array:
    adjoint = np.zeros((len(poses), 6, 6))
    adjoint[:, :3, :3] = adjoint[:, 3:, 3:] = poses[:, :3, :3]
    adjoint[:, 3:, :3] = skew(poses[:, :3, 3]) @ poses[:, :3, :3]
    return adjoint


def deviations(poses: Array) -> Array:
    """Return each pose's turn and shift from the identity."""
    return np.hstack([Rotation.from_matrix(poses[:, :3, :3]).as_rotvec(), poses[:, :3, 3]])


def squared_distances(errors: Array, covariances: Array) -> Array:
    return (errors * np.linalg.solve(covariances, errors[..., None])[..., 0]).sum(1)  # type: ignore[no-any-return]


class Edges:
    def __init__(self, edges: Sequence[Edge]) -> None:
        self.firsts, self.seconds = np.array([edge[:2] for edge in edges], int).reshape(-1, 2).T
        self.measured = matrices(edge.first_T_second.pose for edge in edges)
        self.covariances = np.array([edge.first_T_second.covariance for edge in edges]).reshape(-1, 6, 6)

    def errors(self, poses: Array) -> tuple[Array, Array]:
        """Return how far the poses are from each measurement, and the derivative by the first. The second's is 1."""
        relative = inverted(poses[self.firsts]) @ poses[self.seconds]
        return deviations(inverted(self.measured) @ relative), -adjoints(inverted(relative))


class Network:
    def __init__(
        self, poses: Sequence[Pose3], edges: Sequence[Edge], hubers: Sequence[float | None], gravity: Sequence[Gravity],
        gauges: Mapping[int, UncertainPose],
    ) -> None:  # fmt: skip
        self.poses, self._edges, self._gauges = matrices(poses), Edges(edges), gauges
        self._hubers = np.array([huber or np.inf for huber in hubers])
        self._levelled = np.array([each.node for each in gravity], int)
        self._ups = np.array([each.up_in_body for each in gravity]).reshape(-1, 3)
        self._tilt_weights = np.array([each.sigma**-2 for each in gravity])

    def samples(self, count: int) -> Array:
        """Return errors (nodes, 6, count) of the poses, drawn from their joint Gaussian."""
        rng, edges = np.random.default_rng(0), self._edges
        hessian, _, by_first, information = self._linearise()
        # Gravity and the gauges are taken as exact in the draw, which relative poses hardly feel.
        pulls = np.linalg.cholesky(information) @ rng.standard_normal((len(information), 6, count))
        total = np.zeros((len(self.poses), 6, count))
        np.add.at(total, edges.seconds, pulls)
        np.add.at(total, edges.firsts, by_first.swapaxes(1, 2) @ pulls)
        factors = splu(hessian.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        return factors.solve(total.reshape(-1, count)).reshape(total.shape)  # type: ignore[no-any-return]

    def improved(self, effort: float) -> list[Pose3]:
        """Take Gauss-Newton steps by conjugate gradients, with each robot's chain of steps solved exactly in them."""
        for _ in range(max(round(MOST_STEPS * effort**2), 1)):
            hessian, gradient = self._linearise()[:2]
            iterations = round(ITERATIONS_PER_STEP * effort)
            step = cg(hessian, -gradient.ravel(), M=self._chains(hessian), maxiter=iterations)[0].reshape(-1, 6)
            del hessian
            self.poses[:, :3, 3:] += self.poses[:, :3, :3] @ step[:, 3:, None]
            self.poses[:, :3, :3] = self.poses[:, :3, :3] @ Rotation.from_rotvec(step[:, :3]).as_matrix()
            if np.abs(step).max() < SETTLED_METRES:
                break
        return [Pose3(pose) for pose in self.poses]

    def _linearise(self) -> tuple[Any, Array, Array, Array]:
        edges, count = self._edges, len(self.poses)
        errors, by_first = edges.errors(self.poses)
        information = np.linalg.inv(edges.covariances)
        pulls = (information @ errors[..., None])[..., 0]
        sigmas = np.sqrt(np.abs((errors * pulls).sum(1)))
        weights = 1 / np.maximum(sigmas / self._hubers, 1.0)[:, None]
        information *= weights[..., None]
        across = by_first.swapaxes(1, 2) @ information
        diagonal, gradient = np.zeros((count, 6, 6)), np.zeros((count, 6))
        np.add.at(diagonal, edges.seconds, information)
        np.add.at(diagonal, edges.firsts, across @ by_first)
        np.add.at(gradient, edges.seconds, weights * pulls)
        np.add.at(gradient, edges.firsts, (across @ errors[..., None])[..., 0])

        ups, weights = self.poses[self._levelled, 2, :3], self._tilt_weights[:, None]
        diagonal[self._levelled, :3, :3] += weights[..., None] * (np.eye(3) - ups[:, :, None] * ups[:, None])
        gradient[self._levelled, :3] += weights * np.cross(ups, self._ups)
        for node, held in self._gauges.items():
            diagonal[node] += (stiffness := np.linalg.inv(held.covariance))
            gradient[node] += stiffness @ Pose3.Logmap(held.pose.between(Pose3(self.poses[node])))

        rows = np.concatenate([np.arange(count), edges.firsts, edges.seconds])
        columns, order = (
            np.concatenate([np.arange(count), edges.seconds, edges.firsts]),
            np.argsort(rows, kind="stable"),
        )
        blocks, places = np.empty((len(rows), 6, 6)), np.split(np.argsort(order), [count, count + len(across)])
        blocks[places[0]], blocks[places[1]], blocks[places[2]] = diagonal, across, across.swapaxes(1, 2)
        starts = np.searchsorted(rows[order], np.arange(count + 1))
        return bsr_matrix((blocks, columns[order], starts), (6 * count,) * 2), gradient, by_first, information

    def _chains(self, hessian: Any) -> LinearOperator:
        """Return the inverse of the Hessian without what links put off its diagonal: in the chains' order, a band."""
        count, steps = len(self.poses), np.isinf(self._hubers)
        chain, before = np.arange(count), np.full(count, -1)
        before[self._edges.seconds[steps]] = self._edges.firsts[steps]
        for node in np.flatnonzero(before >= 0):
            chain[node] = chain[before[node]]
        order = np.argsort(chain, kind="stable")
        place, rows = np.argsort(order), np.repeat(np.arange(count), np.diff(hessian.indptr))
        # Surveyed tags share one parent, and are no chain.
        is_below = (before[rows] == hessian.indices) & (place[rows] == place[hessian.indices] + 1)
        band = np.zeros((12, count, 6))
        for lead, kept in enumerate([rows == hessian.indices, is_below]):
            for row, column in np.ndindex(6, 6):
                if (offset := 6 * lead + row - column) >= 0:
                    np.add.at(band[offset, :, column], place[hessian.indices[kept]], hessian.data[kept, row, column])
        root = cholesky_banded(band.reshape(12, -1), lower=True, check_finite=False)

        def solve(vector: Array) -> Array:
            solved = cho_solve_banded((root, True), vector.reshape(-1, 6)[order].ravel(), check_finite=False)
            return solved.reshape(-1, 6)[place].ravel()  # type: ignore[no-any-return]

        return LinearOperator(hessian.shape, solve, dtype=float)
