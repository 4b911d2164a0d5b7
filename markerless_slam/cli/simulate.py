import shutil
from argparse import Namespace

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario


def run(arguments: Namespace) -> None:
    scenario, folder = Scenario.load(arguments.scenario), choose_output(arguments.out, "simulate", arguments.force)
    if strays := {path.parent.name for path in folder.glob("*/metadata.yaml")} - set(scenario.rovers):
        raise InputError(f"{folder / min(strays)}: is a bag that a replay would take for part of the mission; move it")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copytree(simulate(scenario, arguments.seed), folder, dirs_exist_ok=True)
    print(f"mission: {folder}")
