"""How noisy steps and bursts are. A variance is a sum of causes, each with a level that the misses reveal."""

import numpy as np
from scipy.linalg import block_diag

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.log import Log
from markerless_slam.recordings.planar.network import Network

# Standard deviations to begin with, per root of a second, a metre, a radian, and a change of turn rate by 1 rad/s.
AHEAD, SIDEWAYS, TURN = (0.002, 0.04, 0.01, 0.01), (0.001, 0.02, 0.005, 0.005), (0.004, 0.06, 0.06, 0.03)
# For a burst: in any case, for one reading, at a range of 1 m and falling with it, and for a robot as the target.
RANGE_SHARE, BEARING = (0.03, 0.01, 0.03, 0.03), (0.015, 0.01, 0.01, 0.01)
TURNING = 0.01  # of bearing, per root of a change of turn rate by 1 rad/s about then
FREEDOM = 4.0  # of Student's t distribution, whose tails take misread barcodes and slips
TRUST = 2.0  # in the levels above, counted in measurements


class Noise:
    """Misses come in the order that the calibration gives them."""

    def __init__(self, network: Network) -> None:
        self._network = network
        efforts = np.vstack([log.efforts(log.knots[:-1], log.knots[1:]) for log in network.logs])
        self._sights = np.vstack([_causes(log) for log in network.logs])
        used = self._sights[network.used]
        self._causes = block_diag(efforts, efforts, efforts, used[:, :-1], used)
        self._first = self.levels = np.square([*AHEAD, *SIDEWAYS, *TURN, *RANGE_SHARE, *BEARING, TURNING])

    def scales(self, misses: Array) -> Array:
        """Return what to multiply each miss by, to give it its weight in a least-squares fit."""
        return np.sqrt(self._weights(misses) / (self._causes @ self.levels))

    def learn(self, misses: Array, redundancy: Array) -> None:
        """Take a step of restricted maximum likelihood. `redundancy` is the share of its variance left in a miss."""
        shares = self._causes * self.levels / (self._causes @ self.levels)[:, None]
        found, expected = np.square(self.scales(misses) * misses) @ shares, redundancy @ shares
        self.levels = (self.levels * found + TRUST * self._first) / (expected + TRUST)

    def of_robot(self, robot: int, misses: Array) -> tuple[Array, Array]:
        """Return the variances of the robot's steps and of all its bursts, with or without a known target."""
        network, tails = self._network, FREEDOM / (FREEDOM - 2)
        steps = (self._causes @ self.levels / np.minimum(self._weights(misses), 1 / tails))[: 3 * len(network.drivers)]
        own = _causes(network.logs[robot])
        bursts = np.column_stack([own[:, :-1] @ self.levels[12:16], own @ self.levels[16:]])
        return steps.reshape(3, -1).T[network.drivers == robot], tails * bursts

    def _weights(self, misses: Array) -> Array:
        squares = misses**2 / (self._causes @ self.levels)
        steps, bursts = np.split(squares, [3 * len(self._network.drivers)])
        return np.concatenate(
            [
                np.tile((FREEDOM + size) / (FREEDOM + part.reshape(size, -1).sum(0)), size)
                for part, size in ((steps, 3), (bursts, 2))
            ]
        )


def _causes(log: Log) -> Array:
    changes = log.efforts(log.stamps - 1, log.stamps + 1)[:, -1]
    return np.column_stack([np.ones(len(log.bursts)), 1 / log.sizes, log.ranges**-2, log.shows_robot, changes])
