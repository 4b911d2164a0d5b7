"""The team graph on simulated records: its time and memory at scale, its honesty, and its identities."""

import resource
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import DATA, present

from markerless_slam.graph.judge import Judge
from markerless_slam.graph.offline import settle, solve
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.mrclam import read_mrclam, true_targets
from markerless_slam.sim.records import Fleet

UNTUNED_SEED = 100
SIZES = (2, 8), (4, 8), (16, 8), (64, 2)  # robots, hours


def _errors(graph: TeamGraph, fleet: Fleet) -> float:
    found = [[graph.team_T_node(node).translation()[:2] for node in graph.tracks[run].nodes] for run in fleet.runs]
    return float(np.sqrt(np.square(found - fleet.tracks[..., :2]).sum(2).mean()))


def _drive(robots: int, hours: float, seed: int) -> str:
    """The first rover's graph takes each record as it is made, and a tick each second. It judges its own."""
    fleet = Fleet.of(robots, hours, seed)
    graph, seconds, ticks = TeamGraph(fleet.team), [], []
    judge = Judge(graph)
    for record in fleet.records(judged=range(1, robots)):
        while len(ticks) < record.fact.stamp:
            began = time.process_time()
            graph.tick()
            ticks.append(time.process_time() - began)
        began = time.process_time()
        graph.add(record)
        if record.run == fleet.runs[0]:
            judge.submit(record)
        settle(graph, judge)
        seconds.append(time.process_time() - began)
    refused, before = sum(not each.accepted for each in graph.verdicts.values()), _errors(graph, fleet)
    began = time.process_time()
    graph.converge()
    return (
        "simulated, {} robots, {} h: {} records; update median {:.1f} ms, p99 {:.1f} ms, longest {:.0f} ms; ".format(
            robots, hours, len(seconds), *1000 * np.percentile(seconds, [50, 99]), 1000 * max(seconds + ticks)
        )
        + f"{sum(seconds + ticks):.0f} s in all; RMSE {before:.3f} m, and {_errors(graph, fleet):.3f} m after a last "
        + f"solve of {time.process_time() - began:.0f} s; {refused} refused; "
        + f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


def scale(_: Path, sizes: Sequence[tuple[int, float]] = SIZES, seed: int = UNTUNED_SEED) -> None:
    for size in sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:  # so that each has its own peak of memory
            print(fresh.submit(_drive, *size, seed).result(), flush=True)


def team_consistency(_: Path, seeds: range = range(UNTUNED_SEED, UNTUNED_SEED + 20)) -> None:
    """Score each rover's pose against the lander, and against a teammate, every minute of four rovers' quarter hour."""
    scores, gaps = [], []
    for seed in seeds:
        fleet = Fleet.of(4, 0.25, seed)
        graph, _ = solve(fleet.team, list(fleet.records(judged=range(0))), judged=False, steps_per_update=4)
        for robot, knot in np.ndindex(4, 15):
            own, other = (graph.anchor(fleet.runs[each % 4], 60.0 * knot + 55) for each in (robot, robot + 1))
            true, others = (fleet.truth(each % 4, 12 * knot + 11) for each in (robot, robot + 1))
            in_team = graph.relative(graph.latest("lander"), own).mahalanobis_squared(true)
            scores.append((in_team, graph.relative(other, own).mahalanobis_squared(others.between(true))))
        gaps.append(_disagreement(fleet, np.random.default_rng(seed)))
    print("simulated: NEES in the team frame {:.2f}, against a teammate {:.2f}".format(*np.mean(scores, 0) / 6))
    print(f"simulated: maps from records in order and shuffled differ by at most {1000 * max(gaps):.2f} mm")


def _disagreement(fleet: Fleet, rng: np.random.Generator) -> float:
    records, maps = list(fleet.records()), []
    for order in range(len(records)), rng.permutation(len(records)):
        graph = TeamGraph(fleet.team)
        for count, index in enumerate(order):
            graph.add(records[index])
            if count % 50 == 0:
                graph.tick()
        for _ in range(5):
            graph.tick()
        maps.append([graph.trajectory(run.robot).positions for run in fleet.runs])
    return float(np.linalg.norm(np.subtract(*maps), axis=2).max())


def identities(_: Path) -> None:
    for landmarks in (True, False) if present("mrclam6") else ():
        given = read_mrclam(DATA / "mrclam6", landmarks, identities=False)
        graph, truth = solve(given.team, given.records, given.judged)[0], true_targets(DATA / "mrclam6", landmarks)
        right = [graph.verdicts[key].target == name for key, name in truth.items() if graph.is_accepted(key)]
        print(
            f"mrclam6 {'with' if landmarks else 'without'} landmarks: of {len(truth)} sightings of robots,"
            f" {len(right)} are assigned, {right.count(False)} wrongly",
            flush=True,
        )
