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
from markerless_slam.robot.units import load_models
from markerless_slam.ros.processes import node_commands
from markerless_slam.team.journal import FILE_NAME


def run(arguments: Namespace) -> int:
    folder = choose_output(arguments.out, f"run-{arguments.robot}", arguments.force)
    load_models(Team.load_for(arguments.robot, arguments.team), arguments.robot)  # to say it once, not six times
    commands = node_commands(sys.executable, arguments.robot, arguments.team, folder, arguments.without)
    if find_spec("rclpy") is None:
        raise InputError("run needs ROS 2, but rclpy cannot be imported: source its setup.bash first")
    (folder / arguments.robot / FILE_NAME).unlink(missing_ok=True)  # there is one only with --force
    nodes = [subprocess.Popen(command) for command in commands.values()]
    with suppress(KeyboardInterrupt):
        while all(node.poll() is None for node in nodes):
            time.sleep(0.2)
    for number in (signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not cut the saving short
        signal.signal(number, signal.SIG_IGN)
    for node in nodes:
        node.terminate()
    return max(abs(node.wait()) for node in nodes)
