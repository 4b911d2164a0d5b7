import secrets
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.output import choose_output
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import SensorDecoder
from markerless_slam.results.files import remove_results
from markerless_slam.robot.units import front_units
from markerless_slam.ros.processes import BASE, node_commands, node_names
from markerless_slam.ros.settings import parsed
from markerless_slam.ros.supervisor import supervise
from markerless_slam.team.saved_map import SavedMap


def run(arguments: Namespace) -> int:
    # A fault is then said once, not by six nodes, and before anything is deleted.
    if arguments.map:
        SavedMap.load(arguments.map, arguments.out)
    folder = choose_output(arguments.out, f"run-{arguments.robot}", arguments.force)
    if not arguments.base:
        front_units(team := Team.load_for(arguments.robot, arguments.team), arguments.robot, arguments.without)
        SensorDecoder(team, arguments.robot)
    elif arguments.robot in Team.load(arguments.team).members:
        raise InputError(f"{arguments.team}: {arguments.robot} is a member; give the base station another name")
    names = [BASE] if arguments.base else node_names(arguments.without, arguments.one_process)
    commands = node_commands(names, arguments.robot, _parameters(arguments, folder), _ros_arguments(arguments))
    for name in names if arguments.local_only else ():
        if "graph" not in name and name != BASE:
            commands[name] = ["env", "ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST", *commands[name]]
    if find_spec("rclpy") is None:
        raise InputError("run needs ROS 2, but rclpy cannot be imported: source its setup.bash first")
    remove_results(folder)  # there are some only with --force
    return supervise(commands)


def _parameters(arguments: Namespace, folder: Path) -> dict[str, object]:
    given = {
        "team": arguments.team,
        "map": arguments.map,
        "view": arguments.view,
        "use_sim_time": arguments.use_sim_time,
    }
    parameters = {name: value for name, value in given.items() if value}
    parameters |= {name: parsed(name, value) for name, value in arguments.set}
    return parameters | {"out": folder, "session": secrets.token_hex(8)}


def _ros_arguments(arguments: Namespace) -> list[str]:
    words = [word for old, new in arguments.remap for word in ("-r", f"{old}:={new}")]
    if arguments.params:
        with reading(arguments.params):
            arguments.params.read_bytes()
        words += "--params-file", str(arguments.params.resolve())
    return words
