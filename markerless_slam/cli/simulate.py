import shutil
from argparse import Namespace

from markerless_slam.core.output import choose_output
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario


def run(arguments: Namespace) -> None:
    scenario, folder = Scenario.load(arguments.scenario), choose_output(arguments.out, "simulate", arguments.force)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copytree(simulate(scenario, arguments.seed), folder, dirs_exist_ok=True)
    print(f"mission: {folder}")
