"""Prints the figures in docs/. Give parts by name to run only those."""

import os
import sys
import tempfile
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

PARTS_BY_MODULE = {
    "missions": "table3 variants",
    "real_runs": "recordings",
    "graphs": "graphs false_loop_graphs",
    "fleets": "scale team_consistency identities",
    "traffic": "demo_traffic traffic_curve partitions late_joiner",
    "live": "real_time real_time_large live_accuracy",
    "live_radio": "lossy_radio",
    "speed": "speed",
    "publishing": "publishing",
    "picture": "picture",
    "mrclam": "mrclam mrclam_errors mrclam_damaged",
    "recordings": "bags reading",
    "tag_arrays": "tag_ranges tag_survey",
    "odometry": "odometry drift",
    "consistency": "consistency",
    "loops": "revisits relocalisation look_alikes query_time opposite_revisits stage_times",
    "maps": "relocalising recovery landmarks ghosts",
    "sighting": "accuracy regressor rates false_poses linemod jackal",
    "training_sets": "table2",
    "against_tags": "fig6",
}


def _run(module: str, part: str, folder: Path) -> None:
    getattr(import_module(module), part)(folder)


def run_parts(chosen: list[str], parts_by_module: dict[str, str]) -> str | None:
    """Return what went wrong, if anything.

    Each part has an empty folder and a process of its own, so that its crash, memory and threads touch no other.
    """
    modules = {part: module for module, parts in parts_by_module.items() for part in parts.split()}
    if unknown := set(chosen) - set(modules):
        return f"{min(unknown)} is none of {', '.join(modules)}"
    failed = []
    for part in chosen or modules:
        print(f"\n== {part}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            process = get_context("spawn").Process(target=_run, args=(modules[part], part, Path(folder)), name=part)
            process.start()
            process.join()
        if process.exitcode:
            failed.append(part)
    return f"these parts failed: {' '.join(failed)}" if failed else None


if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the commands do; spinning threads would count as CPU time
    sys.exit(run_parts(sys.argv[1:], PARTS_BY_MODULE))
