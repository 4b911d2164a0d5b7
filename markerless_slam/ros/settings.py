"""The nodes' parameters, which are also the launch files' arguments. This needs none of our libraries."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from markerless_slam.core.errors import InputError


def _setting(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Settings:
    robot: str = _setting("", "this robot's name in the team file; the namespace if empty")
    team: str = _setting("team.yaml", "the team file")
    out: str = _setting("", "a new folder for the journal and results; out/run-ROBOT-DATE-TIME if empty")
    map: str = _setting("", "an earlier run's folder, to start in its map")
    session: str = _setting("", "the same for all nodes of one start, so that a respawned one may go on in `out`")
    odometry_topic: str = _setting("", "the robot's own nav_msgs/Odometry, to use in place of ours")
    tf_topic: str = _setting("", "where to broadcast; if empty, /tf or /ROBOT/tf, whichever has the robot's frames")
    team_frame: str = _setting("", "if empty, map; or team if the robot's frames have no prefix")
    map_frame: str = _setting("", "if empty, ROBOT/map; or map if the robot's frames have no prefix")
    odom_frame: str = _setting("", "if empty, ROBOT/odom; or odom if the robot's frames have no prefix")
    teammate_frame: str = _setting("", "{} stands for a teammate's name; if empty, ROBOT/teammates/{} or teammates/{}")
    publish_odom_tf: bool = _setting(True, "broadcast odom to the body, unless another node does")
    publish_map_tf: bool = _setting(True, "broadcast map to odom")
    publish_team_tf: bool = _setting(True, "broadcast the team frame to map")
    publish_teammate_tf: bool = _setting(True, "broadcast map to each teammate")
    tf_rate: float = _setting(20.0, "broadcasts a second, of all but odom to the body")
    tf_tolerance: float = _setting(0.5, "seconds by which those broadcasts are dated ahead")
    grid_resolution: float = _setting(0.1, "the side of a cell of the occupancy grid, in metres")
    grid_max_slope: float = _setting(25.0, "the slope that blocks a cell, in degrees")
    grid_max_step: float = _setting(0.2, "the step that blocks a cell, in metres")
    view: str = _setting("", "`window` to open the Rerun viewer, or a .rrd file to record for it")


DESCRIPTIONS: dict[str, str] = {each.name: each.metadata["description"] for each in fields(Settings)}


def parsed(name: str, value: object) -> Any:
    """Return a setting in its own type, from a launch argument's text or a parameter's value."""
    if name not in DESCRIPTIONS:
        raise InputError(f"{name} is none of the settings {', '.join(DESCRIPTIONS)}")
    default, text = getattr(Settings, name), str(value)
    if isinstance(default, bool):
        return flag(name, text)
    if isinstance(default, str):
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not (0 < number < math.inf or (number == 0 and name == "tf_tolerance")):
        raise InputError(f"{name} must be a positive number, not {text!r}")
    return number


def flag(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, not {text!r}")
    return text.lower() in ("true", "1")
