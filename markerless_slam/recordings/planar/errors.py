"""The systematic errors of a robot's wheels and camera. Points on the floor are complex numbers: x ahead, y left."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from markerless_slam.core.geometry import Array


class Errors(NamedTuple):
    """All zero for a robot that does as it is told and reads true ranges. Scales are logarithms."""

    speed_scale: float
    turn_drag: float  # share of the speed that is lost, per rad/s
    turn_scale: float
    left_turn_excess: float
    veer: float  # radians per metre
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
COMMON = Errors(0.1, 1.0, 0.2, 0.02, 0.05, 0.3, 0.1, 0.1, 0.02, 0.5, 0.01, 0.03, 0.03, 0.1, 0.01, 0.05)
OWN = Errors(0.02, 0.1, 0.05, 0.02, 0.03, 0.05, 0.02, 0.02, 0.03, 0.1, 0.02, 0.02, 0.02, 0.01, 0.01, 0.005)


@dataclass(frozen=True)
class Path:
    """Dead reckoning, from the origin."""

    stamps: Array
    positions: Array
    headings: Array

    def at(self, stamps: Array) -> tuple[Array, Array]:
        return np.interp(stamps, self.stamps, self.positions), np.interp(stamps, self.stamps, self.headings)


def totals(times: Array, rates: Array, stamps: Array) -> Array:
    """Integrate rates, each of which holds until the next, up to the stamps."""
    return np.interp(stamps, times, np.concatenate([[0.0], np.cumsum(rates[:-1] * np.diff(times))]))


def drive(commands: Array, stamps: Array, errors: Errors) -> Path:
    """Follow rows of time, speed and turn rate."""
    times, speeds, turn_rates = commands.T
    speeds = speeds * np.exp(errors.speed_scale) * (1 - errors.turn_drag * np.abs(turn_rates))
    turn_rates = turn_rates * np.exp(errors.turn_scale) + errors.left_turn_excess * np.abs(turn_rates)
    distances = totals(times, speeds, stamps - errors.delay)
    headings = totals(times, turn_rates, stamps - errors.delay) + errors.veer * distances
    moves = np.diff(distances) * np.exp(0.5j * (headings[1:] + headings[:-1]))
    return Path(stamps, np.concatenate([[0], np.cumsum(moves)]), headings)


def locate(ranges: Array, bearings: Array, is_robot: Array, errors: Errors) -> Array:
    """Return what the readings show, in the body's frame."""
    # Depth means nothing towards the side, where no camera that gives it can see.
    slant = np.maximum(np.cos(bearings), 0.5) ** -errors.depth
    scale = np.exp(errors.range_scale + errors.range_slope * bearings) * slant
    distances = ranges * scale + errors.range_offset + errors.robot_offset * is_robot
    angles = errors.bearing_offset + bearings * np.exp(errors.bearing_scale) + errors.bearing_curve * bearings**2
    return errors.camera_ahead + 1j * errors.camera_left + distances * np.exp(1j * angles)
