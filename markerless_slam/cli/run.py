import signal
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.core.team_file import Team
from markerless_slam.results.files import remove_results
from markerless_slam.robot.units import front_units
from markerless_slam.ros.processes import node_commands
from markerless_slam.team.saved_map import SavedMap


def run(arguments: Namespace) -> int:
    # A fault is then said once, not by six nodes, and before anything is deleted.
    if arguments.map:
        SavedMap.load(arguments.map, arguments.out)
    folder = choose_output(arguments.out, f"run-{arguments.robot}", arguments.force)
    front_units(Team.load_for(arguments.robot, arguments.team), arguments.robot, arguments.without)
    commands = node_commands(sys.executable, arguments.robot, arguments.team, folder, arguments.without, arguments.map)
    if find_spec("rclpy") is None:
        raise InputError("run needs ROS 2, but rclpy cannot be imported: source its setup.bash first")
    remove_results(folder)  # there are some only with --force
    nodes = [subprocess.Popen(command) for command in commands.values()]
    with suppress(KeyboardInterrupt):
        while all(node.poll() is None for node in nodes):
            time.sleep(0.2)
    for number in (signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not cut the saving short
        signal.signal(number, signal.SIG_IGN)
    for node in nodes:
        node.terminate()
    return max(abs(node.wait()) for node in nodes)
