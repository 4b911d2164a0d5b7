"""What the launch files start. `ros2 launch` imports this in a Python that may have none of our libraries."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import choose_output
from markerless_slam.ros.processes import BASE, OPTIONAL_STAGES, find_python, shared_file
from markerless_slam.ros.settings import DESCRIPTIONS, Settings, flag

# An argument's default, which is None if it must be given, and its description.
Arguments = dict[str, tuple[str | None, str]]
Commands = dict[str, list[str]]

_TUNING = [name for name in DESCRIPTIONS if name not in ("robot", "team", "out", "map", "session")]
_COMMON: Arguments = {
    "team": (None, DESCRIPTIONS["team"]),
    "out": ("", DESCRIPTIONS["out"]),
    "map": ("", DESCRIPTIONS["map"]),
    "use_sim_time": ("false", "take the time from /clock"),
    "params": ("", "a file of ROS parameters"),
    "remap": ("", "topics to remap, as FROM:=TO between spaces"),
    "rviz": ("false", "open RViz"),
    # Left empty, so that a parameter file can set them.
    **{name: ("", f"{DESCRIPTIONS[name]} ({getattr(Settings, name)})".removesuffix(" ()")) for name in _TUNING},
}
_STAGES: Arguments = {
    "without": ("", f"stages to leave out, of {','.join(OPTIONAL_STAGES)}"),
    "local_only": ("false", "hide all nodes but graph from other computers, which spares the radio their discovery"),
    "one_process": ("false", "run all of a robot's nodes in one process, for a computer with little memory"),
}
ROBOT: Arguments = {"robot": (None, "this robot's name in the team file"), **_COMMON, **_STAGES}
BASE_STATION: Arguments = {
    "name": (BASE, "the base station's namespace"),
    **{name: each for name, each in _COMMON.items() if not name.endswith(("odom_tf", "map_tf", "team_tf", "y_topic"))},
    "rviz": ("true", "open RViz"),
}
REPLAY: Arguments = {
    "bags": (None, "a folder with a bag named after each robot, as `simulate` writes"),
    "rate": ("1", "the speed of playback"),
    **_COMMON,
    **_STAGES,
    "team": ("", "the team file; team.yaml among the bags if empty"),
    "use_sim_time": ("true", "take the time from the bags"),
    "rviz": ("true", "open RViz, on the first robot's topics"),
}


def robot(given: Mapping[str, str]) -> Commands:
    return {given["robot"]: _run(given["robot"], given)} | _rviz(given["robot"], given)


def base_station(given: Mapping[str, str]) -> Commands:
    return {given["name"]: [*_run(given["name"], given), "--base"]} | _rviz(given["name"], given)


def replay(given: Mapping[str, str]) -> Commands:
    folder = Path(given["bags"]).expanduser()
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    bags = [path for path in found if (path / "metadata.yaml").exists() or path.suffix in (".bag", ".mcap")]
    if not bags:
        raise InputError(f"{folder}: is no folder with a bag named after each robot")
    team = str(Path(given["team"] or folder / "team.yaml").expanduser())
    out = choose_output(Path(given["out"]).expanduser() if given["out"] else None, "replay")
    commands = {}
    for bag in bags:
        own = {"team": team, "out": str(out / bag.stem), "view": given["view"] if bag is bags[0] else ""}
        commands[bag.stem] = _run(bag.stem, {**given, **own})
    commands["bag-player"] = [*_program(), "play", *map(str, bags), f"--team={team}", f"--rate={given['rate']}"]
    return commands | _rviz(bags[0].stem, given)


def _program() -> list[str]:
    return [find_python(), "-m", "markerless_slam"]


def _run(name: str, given: Mapping[str, str]) -> list[str]:
    def options() -> Iterator[str]:
        for option in "team", "out", "map", "params":  # no shell expands a ~ after :=
            yield from [f"--{option}={Path(given[option]).expanduser()}"] if given[option] else []
        yield from [f"--without={given['without']}"] if given.get("without") else []
        for switch in "one_process", "local_only", "use_sim_time":
            yield from [f"--{switch.replace('_', '-')}"] if flag(switch, given.get(switch, "false")) else []
        yield from (f"--remap={each}" for each in given["remap"].split())
        yield from (f"--set={setting}:={given[setting]}" for setting in _TUNING if given.get(setting))

    return [*_program(), "run", name, *options()]


def _rviz(namespace: str, given: Mapping[str, str]) -> Commands:
    if not flag("rviz", given["rviz"]):
        return {}
    frame = ["-f", given["team_frame"]] if given["team_frame"] else []
    arguments = ["-r", f"__ns:=/{namespace}", "-p", f"use_sim_time:={str(flag('', given['use_sim_time'])).lower()}"]
    if topic := given["tf_topic"]:
        arguments += "-r", f"/tf:={topic}", "-r", f"/tf_static:={topic}_static"
    return {"rviz2": ["rviz2", "-d", str(shared_file("config", "team.rviz")), *frame, "--ros-args", *arguments]}
