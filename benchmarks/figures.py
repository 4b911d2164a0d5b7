"""Prints the figures of docs/benchmarks.md. Give parts by name to run only those."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import consistency
import gtsam
import loops
import maps
import numpy as np
import odometry
import sighting
from common import DATA, present, timed

UNTUNED_SEEDS = 101, 102, 103


def command(out: Path, *arguments: object) -> tuple[dict[str, Any], float]:
    seconds = timed(*arguments, "--out", out, "--force")
    return json.loads((out / "summary.json").read_text()), seconds


def missions(out: Path) -> None:
    keys = "sightings", "longest_range_m", "longest_robot_range_m", "longest_gap_s", "online_rmse_m", "final_rmse_m"
    print("simulated; tags -> tags + markerless:", ", ".join(keys))
    figures: dict[str, list[Any]] = {}
    for seed in UNTUNED_SEEDS:
        summary, seconds = command(out, "demo", "--seed", seed)
        for robot in summary["robots"]:
            arms = [[arm["robots"][robot][key] for key in keys] for arm in (summary["without_markerless"], summary)]
            figures.setdefault(robot, []).append(np.array(arms, float))
            print(f"seed {seed} {robot}:", *(f"{a:.4g} -> {b:.4g};" for a, b in figures[robot][-1].T))
        print(f"seed {seed}: {seconds:.0f} s, loops {summary['loops']}", flush=True)
    for robot, runs in figures.items():
        print(f"mean {robot}:", *(f"{a:.4g} -> {b:.4g};" for a, b in np.nanmean(runs, 0).T))


def recordings(out: Path) -> None:
    for verb, name in ("replay", "kitti_raw"), ("replay", "euroc_mh01"), ("solve", "mrclam6"):
        if present(name):
            summary, seconds = command(out, verb, DATA / name)
            metres = sum(robot["path_length_m"] for robot in summary["robots"].values())
            print(f"{verb} {name}: RMSE {summary['team_rmse_m']:.4f} m over {metres:.1f} m, {seconds:.1f} s")
            for stage, spent in summary.get("seconds_per_stage", {}).get("robot", {}).items():
                print(f"  {stage}: {spent:.1f} s")


def graphs(out: Path) -> None:
    for name in filter(present, ["pose_graphs/parking-garage.g2o", "pose_graphs/sphere2500.g2o"]):
        _, seconds = command(out, "solve", DATA / name)
        graph, start = gtsam.readG2o(str(DATA / name), True)
        ours = graph.error(gtsam.readG2o(str(out / "graph.g2o"), True)[1])
        graph.addPriorPose3(0, start.atPose3(0), gtsam.noiseModel.Isotropic.Sigma(6, 1e-3))
        began = time.perf_counter()
        batch = graph.error(gtsam.LevenbergMarquardtOptimizer(graph, start).optimize())
        batch_seconds = time.perf_counter() - began
        print(f"{name}: cost {ours:.5g} in {seconds:.1f} s; GTSAM in batch {batch:.5g} in {batch_seconds:.1f} s")


if __name__ == "__main__":
    of_sighting = sighting.accuracy, sighting.regressor, sighting.rates, sighting.false_poses
    of_odometry = odometry.odometry, odometry.drift, consistency.consistency
    of_models = sighting.linemod, sighting.jackal
    of_maps = maps.relocalising, maps.recovery, maps.landmarks, maps.ghosts
    of_places = loops.revisits, loops.relocalisation, loops.look_alikes, loops.query_time
    of_loops = *of_places, loops.opposite_revisits, loops.stage_times
    every = recordings, graphs, missions, *of_odometry, *of_loops, *of_maps, *of_sighting, *of_models
    parts = {part.__name__: part for part in every}
    for chosen in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[chosen](Path(folder))
