"""Each robot's errors and noise, from the team's own readings: poses, errors and variances are fitted in turn."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.banded import factorise, matrix_of
from markerless_slam.recordings.planar.errors import COMMON, NOMINAL, OWN, Errors
from markerless_slam.recordings.planar.log import Log
from markerless_slam.recordings.planar.network import Measured, Network
from markerless_slam.recordings.planar.noise import Noise

MOST_ROUNDS = 50
# How far a round moves the nodes, in metres, once the map is good enough to tell misreads by, and once it is done.
ROUGH, SETTLED = 0.02, 0.001
NUDGE, DAMPING, PROBES = 1e-4, 0.01, 8
TURN_SCALES, DELAYS = (0.0, -0.15, 0.15, -0.3, 0.3, -0.45, 0.45, -0.6, -0.75), (0.0, 0.2, 0.4)
TERMS = len(NOMINAL)


@dataclass(frozen=True)
class Calibration:
    """Variances are ahead, sideways and of the turn for each step, and of range (as a share) and bearing for bursts."""

    errors: Errors
    step_variances: Array
    burst_variances: Array
    misreads: Array
    travels: Array  # of each burst's target since the nearest knot


def calibrate(logs: Mapping[str, Log]) -> dict[str, Calibration]:
    network = Network(logs)
    errors = np.tile(_first_errors(network.logs), (len(logs), 1))
    measured = network.measure(errors)
    noise, prior = Noise(network), _prior(len(logs))
    positions, headings = network.first_guess(measured)
    poses = 3 * network.size
    prior_rows = sparse.hstack([sparse.csr_array((len(prior), poses)), sparse.csr_array(prior)])
    damping = np.repeat([DAMPING, 0.0], [poses, errors.size])
    misses = _misses(network, measured, positions, headings)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (len(misses), PROBES))
    is_sifting = False
    for _ in range(MOST_ROUNDS if len(network.targets) else 0):
        scales = noise.scales(misses)
        jacobian = sparse.diags(scales) @ _jacobian(network, measured, positions, headings, errors)
        solve = factorise(sparse.csr_array(sparse.vstack([jacobian, prior_rows])), damping, 3 * network.knots)
        change = -solve(jacobian.T @ (scales * misses) + prior_rows.T @ prior @ (errors - NOMINAL).ravel())
        shifts = change[0:poses:3] + 1j * change[1:poses:3]
        positions, headings = positions + shifts, headings + change[2:poses:3]
        errors = errors + change[poses:].reshape(errors.shape)
        measured = network.measure(errors)
        misses = _misses(network, measured, positions, headings)
        # The fit absorbs part of each error. Random errors, put through the same fit, show how much is left.
        noise.learn(misses, np.square(probes - jacobian @ solve(jacobian.T @ probes)).mean(1))
        moved = float(np.std(shifts))
        if is_sifting and moved < SETTLED:
            break
        if is_sifting := is_sifting or moved < ROUGH:
            noise.sift(misses)
    travels = network.travels(errors, headings)
    return {
        name: Calibration(
            Errors(*errors[robot].tolist()),
            noise.of_steps(robot, misses),
            noise.of_bursts(robot),
            noise.misreads(robot, misses),
            travels[network.owners == robot],
        )
        for robot, name in enumerate(logs)
    }


def _first_errors(logs: list[Log]) -> Errors:
    """Search for the team's turn scale and delay, as a map that starts with those far off may stay twisted."""
    trials = [NOMINAL._replace(turn_scale=scale, delay=delay) for scale in TURN_SCALES for delay in DELAYS]
    return min(trials, key=lambda errors: sum(log.unsteadiness(errors) for log in logs))


def _prior(robots: int) -> Array:
    """Return the rows that whiten the team's errors."""
    covariance = np.kron(np.ones((robots, robots)), np.diag(COMMON) ** 2) + np.kron(np.eye(robots), np.diag(OWN) ** 2)
    # No reading tells a metre: wheels and cameras can be wrong together. Take them to be right on average.
    metre = np.tile(np.isin(Errors._fields, ["speed_scale", "range_scale"]), robots)
    return np.vstack([np.linalg.inv(np.linalg.cholesky(covariance)), 1e4 * metre])


def _misses(network: Network, measured: Measured, positions: Array, headings: Array) -> Array:
    """Return the steps' misses ahead, sideways and in turn, then the bursts' in range (as a share) and in bearing."""
    facing, starts, ends = np.exp(1j * headings), network.starts, network.ends
    moves = (positions[ends] - positions[starts]) / facing[starts] - measured.moves
    turns = np.angle(facing[ends] / facing[starts] * np.exp(-1j * measured.turns))
    targets = positions[network.targets] + facing[network.targets] * measured.offsets
    sights = ((targets - positions[network.observers]) / facing[network.observers] - measured.points) / measured.rays
    return np.concatenate([moves.real, moves.imag, turns, sights.real, sights.imag])


def _jacobian(
    network: Network, measured: Measured, positions: Array, headings: Array, errors: Array
) -> sparse.csr_array:
    """Differentiate the misses by each node's x, y and heading, and then by each robot's errors."""
    steps, bursts = np.arange(len(network.starts)), np.arange(len(network.targets))
    facing = np.exp(1j * headings)
    entries = [
        (2 * len(steps) + steps, 3 * network.ends + 2, 1.0),
        (2 * len(steps) + steps, 3 * network.starts + 2, -1.0),
    ]
    for rows, origins, tips, offsets, units in (
        (steps, network.starts, network.ends, 0.0, 1.0),
        (3 * len(steps) + bursts, network.observers, network.targets, measured.offsets, measured.rays),
    ):
        shift, lever = 1 / (facing[origins] * units), facing[tips] * offsets
        reach = positions[tips] + lever - positions[origins]
        for nodes, sign, arm in ((origins, -1, reach), (tips, 1, lever)):
            for axis, slope in enumerate((shift, 1j * shift, 1j * shift * arm)):
                entries.append((rows, 3 * nodes + axis, sign * slope.real))
                entries.append((rows + len(rows), 3 * nodes + axis, sign * slope.imag))
    # A miss depends on its owner's errors alone, but for the little that a target moves from its knot.
    misses = _misses(network, measured, positions, headings)
    owners = np.concatenate([network.drivers] * 3 + [network.owners[network.used]] * 2)
    for term, nudge in enumerate(NUDGE * np.eye(TERMS)):
        slopes = (_misses(network, network.measure(errors + nudge), positions, headings) - misses) / NUDGE
        rows = np.flatnonzero(slopes)
        entries.append((rows, 3 * network.size + TERMS * owners[rows] + term, slopes[rows]))
    return matrix_of(entries, (len(misses), 3 * network.size + errors.size))
