"""The systematic errors of a robot's wheels and camera."""

from typing import NamedTuple

import numpy as np

from markerless_slam.core.geometry import Array


class Errors(NamedTuple):
    """All zero for a robot that does as it is told and reads true ranges. Scales are logarithms."""

    speed_scale: float
    arc_speed: float  # share of the speed that is gained on any arc, which a base drives in another mode than a line
    turn_drag: float  # share of the speed that is lost, per rad/s
    silence_drag: float  # share of the speed that is lost while no command comes
    turn_scale: float
    left_turn_excess: float
    least_turn: float  # rad/s added to any turn, however slight
    spin_up_loss: float  # share of a rise in the turn rate that is lost at first
    turn_lag: float  # share of any change in the turn rate that comes late
    veer: float  # radians per metre
    arc_veer: float  # and what is added to it on an arc
    delay: float  # seconds from a command to the motion
    range_scale: float
    range_offset: float
    range_slope: float  # of the scale, per radian of bearing
    depth: float  # 0 if the range is the distance, 1 if it is the depth along the camera's axis
    bearing_offset: float
    bearing_scale: float
    bearing_curve: float
    camera_ahead: float
    camera_left: float
    robot_offset: float  # added to the range when the target is a robot


# Range may be distance or depth, so the guess lies halfway.
NOMINAL = Errors._make([0.0] * len(Errors._fields))._replace(depth=0.5)
# Standard deviations about that: of what the team has in common, and of each robot's own part.
SPREADS = {
    "speed_scale": (0.1, 0.02),
    "arc_speed": (0.1, 0.01),
    "turn_drag": (1.0, 0.1),
    "silence_drag": (0.3, 0.05),
    "turn_scale": (0.2, 0.02),
    "left_turn_excess": (0.02, 0.01),
    "least_turn": (0.02, 0.002),
    "spin_up_loss": (0.5, 0.05),
    "turn_lag": (0.5, 0.05),
    "veer": (0.05, 0.03),
    "arc_veer": (0.1, 0.01),
    "delay": (0.3, 0.05),
    "range_scale": (0.1, 0.02),
    "range_offset": (0.1, 0.02),
    "range_slope": (0.02, 0.03),
    "depth": (0.5, 0.1),
    "bearing_offset": (0.01, 0.02),
    "bearing_scale": (0.03, 0.02),
    "bearing_curve": (0.03, 0.02),
    "camera_ahead": (0.1, 0.01),
    "camera_left": (0.01, 0.01),
    "robot_offset": (0.05, 0.005),
}
COMMON, OWN = np.array([SPREADS[name] for name in Errors._fields]).T


def locate(ranges: Array, bearings: Array, is_robot: Array, errors: Errors) -> Array:
    """Return what the readings show, in the body's frame."""
    # Depth means nothing towards the side, where no camera that gives it can see.
    slant = np.maximum(np.cos(bearings), 0.5) ** -errors.depth
    scale = np.exp(errors.range_scale + errors.range_slope * bearings) * slant
    distances = ranges * scale + errors.range_offset + errors.robot_offset * is_robot
    angles = errors.bearing_offset + bearings * np.exp(errors.bearing_scale) + errors.bearing_curve * bearings**2
    return errors.camera_ahead + 1j * errors.camera_left + distances * np.exp(1j * angles)
