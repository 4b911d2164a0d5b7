import secrets
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from markerless_slam.cli.node import live
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.output import choose_output
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import SensorDecoder
from markerless_slam.results.files import remove_results
from markerless_slam.robot.units import front_units
from markerless_slam.ros.processes import BASE, hide_from_other_computers, node_names, ros_arguments
from markerless_slam.ros.settings import parsed
from markerless_slam.ros.supervisor import FORK, supervise
from markerless_slam.team.saved_map import SavedMap


def run(arguments: Namespace) -> int:
    # A fault is then said once, not by six nodes, and before anything is deleted.
    if arguments.map:
        SavedMap.load(arguments.map, arguments.out)
    folder = choose_output(arguments.out, f"run-{arguments.robot}", arguments.force)
    if not arguments.base:
        SensorDecoder(team := Team.load_for(arguments.robot, arguments.team), arguments.robot)
        with ProcessPoolExecutor(1, FORK) as elsewhere:  # once CUDA has started here, it would fail in the nodes
            elsewhere.submit(_try_units, team, arguments.robot, arguments.without).result()
    elif arguments.robot in Team.load(arguments.team).members:
        raise InputError(f"{arguments.team}: {arguments.robot} is a member; give the base station another name")
    words = ros_arguments(arguments.robot, _parameters(arguments, folder), _ros_arguments(arguments))
    if find_spec("rclpy") is None:
        raise InputError("run needs ROS 2, but rclpy cannot be imported: source its setup.bash first")
    import_module("markerless_slam.ros.serve")  # once, for all nodes
    remove_results(folder)  # there are some only with --force
    names = [BASE] if arguments.base else node_names(arguments.without, arguments.one_process)
    return supervise({name: partial(_live, name, words, arguments.local_only) for name in names})


def _try_units(team: Team, robot: str, without: list[str]) -> None:
    front_units(team, robot, without)


def _live(name: str, words: list[str], local_only: bool) -> int:
    if local_only and "graph" not in name and name != BASE:
        hide_from_other_computers()
    return live(name, words)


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
