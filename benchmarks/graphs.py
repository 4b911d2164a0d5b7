"""Real pose graphs, clean and with false loops, beside plain GTSAM."""

import time
from collections.abc import Iterator
from pathlib import Path

import gtsam
import numpy as np
from common import DATA, aligned_rmse, cpu_timed, present
from gtsam import Pose3, Rot3
from scipy.spatial import KDTree

from markerless_slam.core.geometry import Array, UncertainPose, to_row
from markerless_slam.core.records import Loop, Step
from markerless_slam.recordings.pose_graphs import G2O_ORDER, read_g2o, read_robot_graphs

NAMES = "parking-garage.g2o", "sphere2500.g2o", "tunnels", "kitti_00.g2o"
UNTUNED_SEED = 101
NEARBY_METRES, GROUP = 10.0, 5
Edge = tuple[int, int, UncertainPose]


def read_edges(name: str) -> tuple[list[Edge], list[Edge]]:
    """Return the steps and the loops."""
    path = DATA / "pose_graphs" / name
    given = read_robot_graphs(sorted(path.glob("*/measurements.csv"))) if path.is_dir() else read_g2o(path)
    steps, loops, number = [], [], given.vertex_id
    for record in given.records:
        own = number(record.run, (fact := record.fact).stamp)
        if isinstance(fact, Loop):
            loops.append((own, number(fact.other, fact.other_stamp), fact.body_T_other))
        elif isinstance(fact, Step) and fact.start != fact.stamp:
            steps.append((number(record.run, fact.start), own, fact.motion))
    return steps, loops


def optimum(edges: list[Edge]) -> tuple[gtsam.NonlinearFactorGraph, gtsam.Values]:
    graph = gtsam.NonlinearFactorGraph()
    for first, second, measured in edges:
        noise = gtsam.noiseModel.Gaussian.Covariance(measured.covariance)
        graph.add(gtsam.BetweenFactorPose3(first, second, measured.pose, noise))
    held, settings = graph.clone(), gtsam.LevenbergMarquardtParams()
    held.addPriorPose3(edges[0][0], Pose3(), gtsam.noiseModel.Isotropic.Sigma(6, 1e-3))
    settings.setRelativeErrorTol(1e-8)
    settings.setAbsoluteErrorTol(1e-10)
    return graph, gtsam.LevenbergMarquardtOptimizer(held, gtsam.InitializePose3.initialize(held), settings).optimize()


def false_loops(kind: str, loops: list[Edge], values: gtsam.Values, rng: np.random.Generator) -> Iterator[Edge]:
    """Each states a true loop's covariance.

    A random one joins any two poses, by a true loop's length and any turn. A nearby one joins poses within 10 m, and
    claims that they lie as some true loop's do. A group does either for five poses in a row, all with one mistake.
    """
    keys = sorted(values.keys())
    places = KDTree(positions(values, keys))
    while True:
        first, like = int(rng.integers(len(keys) - GROUP)), loops[rng.integers(len(loops))][2]
        is_near = kind == "nearby" or (kind == "grouped" and rng.random() < 0.5)
        second = int(rng.choice(places.query_ball_point(places.data[first], NEARBY_METRES) if is_near else len(keys)))
        turn = like.pose.rotation() if is_near else Rot3.Quaternion(*_unit(rng.normal(size=4)))
        claim, poses = Pose3(turn, like.pose.translation()), [values.atPose3(keys[at]) for at in (first, second)]
        mistake = poses[0] * claim * poses[1].inverse()
        if abs(first - second) > GROUP and second + GROUP < len(keys):
            for ahead in range(GROUP if kind == "grouped" else 1):
                ends = keys[first + ahead], keys[second + ahead]
                claim = values.atPose3(ends[0]).between(mistake * values.atPose3(ends[1]))
                yield *ends, UncertainPose(claim, like.covariance)


def positions(values: gtsam.Values, keys: list[int]) -> Array:
    return np.array([values.atPose3(key).translation() for key in keys])


def write_edges(path: Path, edges: list[Edge]) -> None:
    with path.open("w") as file:
        for first, second, measured in edges:
            information = np.linalg.inv(measured.covariance)[G2O_ORDER][np.triu_indices(6)]
            print("EDGE_SE3:QUAT", first, second, *to_row(measured.pose), *information, file=file)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def _solved(out: Path, path: Path) -> tuple[gtsam.Values, float]:
    seconds = cpu_timed("solve", path, "--out", out / "solved", "--force")
    return gtsam.readG2o(str(out / "solved" / "graph.g2o"), True)[1], seconds


def graphs(out: Path) -> None:
    for name in (name for name in NAMES if present(f"pose_graphs/{name}")):
        steps, loops = read_edges(name)
        began = time.process_time()
        graph, best = optimum(steps + loops)
        batch = f"GTSAM in batch {graph.error(best):.5g} in {time.process_time() - began:.1f} s"
        values, seconds = _solved(out, DATA / "pose_graphs" / name)
        print(f"{name}: cost {graph.error(values):.5g} in {seconds:.1f} s; {batch}", flush=True)


def false_loop_graphs(out: Path) -> None:
    """A share is that of false loops among all."""
    for name in (name for name in NAMES[:3] if present(f"pose_graphs/{name}")):
        steps, loops = read_edges(name)
        best, rng = optimum(steps + loops)[1], np.random.default_rng(UNTUNED_SEED)
        for kind, share in ((kind, share) for kind in ("random", "nearby", "grouped") for share in (0.1, 0.5)):
            false = false_loops(kind, loops, best, rng)
            edges = loops + [next(false) for _ in range(round(len(loops) * share / (1 - share)))]
            write_edges(out / "spoilt.g2o", steps + [edges[index] for index in rng.permutation(len(edges))])
            values, seconds = _solved(out, out / "spoilt.g2o")
            metres = aligned_rmse(*(positions(each, sorted(best.keys())) for each in (values, best)))
            print(f"{name}, {share:.0%} {kind}: {metres:.3f} m off, {seconds:.1f} s", flush=True)
