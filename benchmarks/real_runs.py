"""Real recordings, through the whole system."""

import json
from pathlib import Path

from common import DATA, present, timed


def recordings(out: Path) -> None:
    for name in filter(present, ("kitti_raw", "euroc_mh01")):
        seconds = timed("replay", DATA / name, "--out", out, "--force")
        summary = json.loads((out / "summary.json").read_text())
        metres = sum(robot["path_length_m"] for robot in summary["robots"].values())
        print(f"replay {name}: RMSE {summary['team_rmse_m']:.4f} m over {metres:.1f} m, {seconds:.1f} s")
        for stage, spent in summary["seconds_per_stage"]["robot"].items():
            print(f"  {stage}: {spent:.1f} s")
