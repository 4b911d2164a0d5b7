"""Whole missions, simulated and real, through the commands."""

import json
from pathlib import Path
from typing import Any

import numpy as np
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
    for verb, name in ("replay", "kitti_raw"), ("replay", "euroc_mh01"):
        if present(name):
            summary, seconds = command(out, verb, DATA / name)
            metres = sum(robot["path_length_m"] for robot in summary["robots"].values())
            print(f"{verb} {name}: RMSE {summary['team_rmse_m']:.4f} m over {metres:.1f} m, {seconds:.1f} s")
            for stage, spent in summary.get("seconds_per_stage", {}).get("robot", {}).items():
                print(f"  {stage}: {spent:.1f} s")
