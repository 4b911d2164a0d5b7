"""Decides on many loops at once, of which half may be false, some of those in groups that agree among themselves.

Loops whose ends lie close on both tracks are checked against each other, and form clusters. The largest clusters enter
a trial graph first. Smaller ones must then fit what that graph predicts, and each round all are judged anew.
"""

from collections.abc import Sequence

import numpy as np
from gtsam import Pose3
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from markerless_slam.core.geometry import Array
from markerless_slam.graph.factors import Edge
from markerless_slam.graph.links import GATE
from markerless_slam.graph.solver import Solver
from markerless_slam.graph.sparse import Edges, adjoints, deviations, inverted, squared_distances

NEIGHBOURS, NEIGHBOUR_KNOTS = 8, 12
LARGE = 12
CLUSTER_SIZES = 40, LARGE, 7, 7, 3, 1, 1, 1
DRIFT_MEDIANS, CROWD = 15.0, 20
HUBER_SHARE = 0.3  # of the gate's radius
SAMPLES, SAMPLE_INFLATION = 32, 2.0
# With this many loops, their own errors show how far off the stated covariances are.
ENOUGH_TO_SCALE, MOST_WIDENING = 50, 1e4


def true_loops(solver: Solver, loops: Sequence[Edge], places: Array, lone_joins: bool) -> tuple[Array, Array]:
    """Return which loops to accept, and which to leave undecided as nothing confirms that they join two parts.

    `places` numbers the nodes along their tracks, with a wide gap between two tracks.
    """
    loops = [each if places[each.first] <= places[each.second] else _reversed(each) for each in loops]
    edges, trial = Edges(loops), solver.fork()
    labels, gate = _clusters(trial, edges, places)
    sizes, accepted = np.bincount(labels)[labels], np.zeros(len(loops), bool)
    drift_gate, widest, crowded = gate, max(gate, GATE), np.inf
    for least in CLUSTER_SIZES:
        errors, predicted, connected = _predictions(trial, edges)
        residuals = squared_distances(errors, edges.covariances)
        if accepted.sum() >= LARGE:
            gate, drift_gate = _gates(residuals[accepted], widest)
        if least == 1 and accepted.any():
            crowded = min(crowded, _crowded_from(residuals[accepted]))
            gate = min(gate, crowded)
        allowed = gate * edges.covariances + drift_gate * predicted * ~accepted[:, None, None]
        fits = connected & (squared_distances(errors, allowed) < 1)
        # A wide prediction lets a few of any cluster through.
        wanted = fits & (sizes >= least) & (np.bincount(labels, fits)[labels] >= np.minimum(sizes / 2, 20))
        wanted = np.where(accepted | (least == 1), fits, wanted)
        joins = ~connected & (sizes >= max(least, 1 if lone_joins else 2))
        wanted |= _joining(trial, loops, labels, np.flatnonzero(joins)[np.argsort(-sizes[joins], kind="stable")])
        if (wanted != accepted).any():
            accepted, trial = wanted, _tried(solver, trial, [loops[index] for index in np.flatnonzero(wanted)], gate)
        elif least == 1:
            break
    # Those that the last round let in have yet to be judged by their own errors.
    accepted &= squared_distances(edges.errors(trial.network().poses)[0], edges.covariances) < gate
    return accepted, np.array([not trial.connected(*each[:2]) for each in loops])


def _reversed(edge: Edge) -> Edge:
    return Edge(edge.second, edge.first, edge.first_T_second.inverse())


def _clusters(solver: Solver, loops: Edges, places: Array) -> tuple[Array, float]:
    """Label the loops that close small cycles with each other; also return the gate that those cycles suggest."""
    ends = np.column_stack([places[loops.firsts], places[loops.seconds]])
    gaps, nearest = KDTree(ends).query(ends, np.arange(1, NEIGHBOURS + 2), distance_upper_bound=NEIGHBOUR_KNOTS)
    these, others = np.nonzero(np.isfinite(gaps))[0], nearest[np.isfinite(gaps)]
    these, others = these[these != others], others[these != others]
    if len(these) == 0:
        return np.arange(len(ends)), GATE
    network = solver.network()
    poses, samples = network.poses, network.samples(SAMPLES)
    near, far = (_relative(poses, samples, nodes[these], nodes[others]) for nodes in (loops.firsts, loops.seconds))
    own, other = loops.measured[these], loops.measured[others]
    # Both ways lead from this loop's first end to the other's second.
    errors = deviations(inverted(own @ far[0]) @ near[0] @ other)
    covariances = _moved(loops.covariances[these], far[0]) + far[1] + _moved(near[1], other) + loops.covariances[others]
    distances = squared_distances(errors, covariances)

    def labels(gate: float) -> Array:
        agree = distances < gate
        pairs = coo_matrix((np.ones(agree.sum()), (these[agree], others[agree])), (len(ends),) * 2)
        return connected_components(pairs, directed=False)[1]  # type: ignore[no-any-return]

    closest = np.full(len(ends), np.inf)
    np.minimum.at(closest, these, distances)
    closest = closest[np.isfinite(closest)]
    # If few loops agree well with any neighbour, the stated covariances are far too narrow.
    if len(closest) >= ENOUGH_TO_SCALE and (quarter := float(np.percentile(closest, 25))) > GATE / 4:
        gate = GATE * min(quarter, MOST_WIDENING)
        return labels(gate / 2), gate
    # They may also be far too wide. The true scale is that at which large clusters all but stop growing.
    gates = GATE / 2 * 10.0 ** np.arange(-7, 0.1, 0.5)
    masses = np.array([(sizes := np.bincount(labels(gate)))[sizes >= LARGE].sum() for gate in gates])
    grown = np.flatnonzero((masses[:-1] >= ENOUGH_TO_SCALE) & (masses[:-1] > 0.75 * masses[1:]))
    gate = gates[grown[0] + 1] if len(grown) else gates[-1]
    return labels(gate), 2 * float(gate)


def _gates(residuals: Array, widest: float) -> tuple[float, float]:
    """Return the gates for a loop's own error, whose tail may be long, and for the sum of many in a prediction."""
    half, most = np.percentile(residuals, [50, 90]) + 1e-9
    doubt = 1 + 1000 / len(residuals)  # few loops say little of their tail
    own, drift = doubt * most * np.clip(most / half, 2.0, 6.0) ** 2.6, doubt * DRIFT_MEDIANS * half
    # Loops hardly show the steps' errors, so those are taken as stated unless all is stated far too wide.
    return min(own, widest), drift if drift < GATE / 10 else widest


def _crowded_from(residuals: Array) -> float:
    """Return where false loops come to outnumber true ones, whose count falls from each octave of error to the next."""
    edges = (np.percentile(residuals, 75) + 1e-12) * 2.0 ** np.arange(0, 12, 0.5)
    counts = np.histogram(residuals, edges)[0]
    octaves = counts[:-1] + counts[1:]
    is_flat = (octaves[:-4] < 2 * octaves[4:]) & (octaves[4:] >= CROWD)
    return float(edges[is_flat.argmax()]) if is_flat.any() else np.inf


def _relative(poses: Array, samples: Array, firsts: Array, seconds: Array) -> tuple[Array, Array]:
    """Return the poses between nodes, and their covariances."""
    relative = inverted(poses[firsts]) @ poses[seconds]
    errors = samples[seconds] - adjoints(inverted(relative)) @ samples[firsts]
    return relative, SAMPLE_INFLATION * errors @ errors.swapaxes(1, 2) / SAMPLES


def _moved(covariances: Array, onward: Array) -> Array:
    """Return the covariances of poses once each is followed by an exact one."""
    adjoint = adjoints(inverted(onward))
    return adjoint @ covariances @ adjoint.swapaxes(1, 2)  # type: ignore[no-any-return]


def _predictions(solver: Solver, loops: Edges) -> tuple[Array, Array, Array]:
    network, parts = solver.network(), np.array([solver.part(node) for node in range(solver.size)])
    covariances = _relative(network.poses, network.samples(SAMPLES), loops.firsts, loops.seconds)[1]
    return loops.errors(network.poses)[0], covariances, parts[loops.firsts] == parts[loops.seconds]


def _joining(solver: Solver, loops: Sequence[Edge], labels: Array, order: Array) -> Array:
    """Join the parts, each two by the first cluster that can; return the loops of those clusters."""
    used = []
    for index in order:
        if _join(solver, loops[index]):
            used.append(labels[index])
    return np.isin(labels, used)


def _join(solver: Solver, loop: Edge) -> bool:
    if is_apart := not solver.connected(loop.first, loop.second):
        seen = solver.pose(loop.first) * loop.first_T_second.pose
        solver.merge(loop.first, loop.second, seen * solver.pose(loop.second).inverse())
    return is_apart


def _tried(solver: Solver, last: Solver, loops: Sequence[Edge], gate: float) -> Solver:
    """Return the graph with these loops, solved from where the last trial ended."""
    trial = solver.fork()
    for loop in loops:
        if not trial.connected(loop.first, loop.second):
            trial.merge(loop.first, loop.second, Pose3())
        trial.add_between(*loop, huber=HUBER_SHARE * gate**0.5)
    trial.start_from(last.poses())
    trial.converge(effort=0.2)
    return trial
