from argparse import Namespace

from markerless_slam.cli.replay import replay_and_publish
from markerless_slam.core.output import choose_output, writing
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario


def run(arguments: Namespace) -> None:
    folder = choose_output(arguments.out, "demo", arguments.force)
    with writing("the cache of simulated missions"):
        mission = simulate(Scenario.load("demo"), arguments.seed)
    recording = open_recording([mission], None)
    title = f"Two rovers and a lander (simulated, seed {arguments.seed})"
    print(replay_and_publish(folder, title, recording, compare=True))
