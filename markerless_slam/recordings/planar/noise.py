"""How noisy steps and bursts are. A variance is a sum over causes, each with a level that the misses reveal."""

import numpy as np
from scipy.linalg import block_diag

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.log import Log
from markerless_slam.recordings.planar.network import Network

# Standard deviations to begin with, loose enough for a robot that is not calibrated. A row for each cause.
STEP_SIGMAS = np.array(
    [  # ahead, sideways, turn
        [0.002, 0.001, 0.004],  # a second
        [0.04, 0.02, 0.06],  # a metre
        [0.01, 0.005, 0.06],  # a radian
        [0.01, 0.005, 0.03],  # a change of the turn rate by 1 rad/s
        [0.1, 0.01, 0.1],  # a metre with no fresh command
    ]
)
BURST_SIGMAS = np.array(
    [  # range as a share, bearing
        [0.03, 0.015],  # any burst
        [0.01, 0.01],  # one reading; more average out
        [0.03, 0.01],  # a range of 1 m; falls with the range
        [0.03, 0.01],  # a robot as the target
        [0.003, 0.01],  # a change of the turn rate by 1 rad/s, about then
    ]
)
TRUST = 2.0  # in those values, counted in measurements
FREEDOM = 4.0  # of Student's t distribution, whose tails take slips and poor readings
TAILS = FREEDOM / (FREEDOM - 2)  # its variance over the square of its scale
MISREAD_DENSITY = 0.1  # of misread barcodes, whose misses spread over about a whole range and a radian


class Noise:
    """Misses come axis by axis: the steps' three, then the bursts' two."""

    def __init__(self, network: Network) -> None:
        self._network = network
        steps = np.vstack([_step_causes(log) for log in network.logs])
        bursts = np.vstack([_burst_causes(log) for log in network.logs])[network.used]
        self._causes = block_diag(steps, steps, steps, bursts, bursts)
        self._first = self._levels = np.square([*STEP_SIGMAS.T.flat, *BURST_SIGMAS.T.flat])
        self._belief = np.concatenate([np.ones(3 * len(steps)), network.confirmed, network.confirmed])

    def scales(self, misses: Array) -> Array:
        """Return what to multiply each miss by, to give it its weight in a least-squares fit."""
        return np.sqrt(self._belief * self._weights(misses) / self._variances())

    def learn(self, misses: Array, redundancy: Array) -> None:
        """Take a step of restricted maximum likelihood. `redundancy` is the share of its variance left in a miss."""
        shares = self._causes * self._levels / self._variances()[:, None]
        found, expected = np.square(self.scales(misses) * misses) @ shares, (self._belief * redundancy) @ shares
        self._levels = (self._levels * found + TRUST * self._first) / (expected + TRUST)

    def sift(self, misses: Array) -> None:
        """Believe each burst by the chance that it was read rightly. Until now, the confirmed ones were believed."""
        self._belief[3 * len(self._network.drivers) :] = np.tile(self._chances(misses), 2)

    def of_steps(self, robot: int, misses: Array) -> Array:
        """Return the variances of a robot's steps. The back end takes them for Gaussian, so a slip's are wider."""
        drivers = self._network.drivers
        variances = self._variances() * np.maximum(TAILS, 1 / self._weights(misses))
        return variances[: 3 * len(drivers)].reshape(3, -1).T[drivers == robot]

    def of_bursts(self, robot: int) -> Array:
        """Return the variances of all of a robot's bursts, with or without a known target."""
        return TAILS * _burst_causes(self._network.logs[robot]) @ self._levels[STEP_SIGMAS.size :].reshape(2, -1).T

    def misreads(self, robot: int, misses: Array) -> Array:
        """Tell, for all of a robot's bursts, whether the barcode was more likely misread than not."""
        network = self._network
        is_misread = np.zeros(len(network.used), bool)
        is_misread[network.used] = self._chances(misses) < 0.5
        return is_misread[network.owners == robot]

    def _chances(self, misses: Array) -> Array:
        first = 3 * len(self._network.drivers)
        variances = self._variances()[first:].reshape(2, -1)
        squares = (misses[first:].reshape(2, -1) ** 2 / variances).sum(0)
        density = (1 + squares / FREEDOM) ** (-1 - FREEDOM / 2) / (2 * np.pi * np.sqrt(variances.prod(0)))
        return density / (density + MISREAD_DENSITY)

    def _variances(self) -> Array:
        return self._causes @ self._levels

    def _weights(self, misses: Array) -> Array:
        steps, bursts = np.split(misses**2 / self._variances(), [3 * len(self._network.drivers)])
        return np.concatenate(
            [
                np.tile((FREEDOM + axes) / (FREEDOM + squares.reshape(axes, -1).sum(0)), axes)
                for squares, axes in ((steps, 3), (bursts, 2))
            ]
        )


def _step_causes(log: Log) -> Array:
    told = log.commands.between(log.knots[:-1], log.knots[1:])
    return np.column_stack(
        [np.diff(log.knots), told.absolute_metres, told.absolute_radians, told.turn_changes, np.abs(told.silent_metres)]
    )


def _burst_causes(log: Log) -> Array:
    changes = log.commands.between(log.stamps - 1, log.stamps + 1).turn_changes
    return np.column_stack([np.ones(len(log.bursts)), 1 / log.sizes, log.ranges**-2, log.shows_robot, changes])
