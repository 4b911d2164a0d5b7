"""Prints the figures in docs/. Give parts by name to run only those."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

PARTS_BY_MODULE = {
    "missions": "recordings missions",
    "graphs": "graphs false_loop_graphs",
    "fleets": "scale team_consistency identities",
    "traffic": "demo_traffic traffic_curve partitions late_joiner",
    "live": "real_time real_time_large live_accuracy",
    "live_radio": "lossy_radio",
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
}

if __name__ == "__main__":
    modules = {part: module for module, parts in PARTS_BY_MODULE.items() for part in parts.split()}
    if unknown := set(sys.argv[1:]) - set(modules):
        sys.exit(f"{min(unknown)} is none of {', '.join(modules)}")
    for chosen in sys.argv[1:] or modules:
        with tempfile.TemporaryDirectory() as folder:
            getattr(import_module(modules[chosen]), chosen)(Path(folder))
