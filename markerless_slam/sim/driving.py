"""How a rover moves over the terrain, and what its IMU and wheels make of that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from gtsam import Pose3
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from markerless_slam.core.geometry import GRAVITY, UP, Array, from_row
from markerless_slam.sim.scenario import RoverPlan, Scenario
from markerless_slam.sim.terrain import Terrain

RATE = 200
TURN_RATE, PAN_RATE = 0.45, 0.6
SCAN_AMPLITUDE, SCAN_METRES = 0.6, 8.0  # a rover that is driven faster scans faster too
HEAD_TILT = 0.2
WAYPOINT_SCATTER = 0.15
WHEELBASE, TRACK = 0.82, 0.66

# Xsens MTi-1's data sheet: noise densities and in-run bias stability. Turn-on biases are assumed.
GYROSCOPE_DENSITY, GYROSCOPE_STABILITY, GYROSCOPE_TURN_ON = np.radians([0.007, 10 / 3600, 0.2])
ACCELEROMETER_DENSITY, ACCELEROMETER_STABILITY, ACCELEROMETER_TURN_ON = 120e-6 * GRAVITY, 30e-6 * GRAVITY, 0.03
STABILITY_SECONDS = 100.0


@dataclass(frozen=True)
class Drive:
    """The true motion of a rover's body, at RATE samples a second."""

    positions: Array
    rotations: Rotation
    watched: list[str | None]

    def world_T_body(self, index: int) -> Pose3:
        return from_row(np.concatenate([self.positions[index], self.rotations[index].as_quat()]))

    @property
    def angular_velocities(self) -> Array:
        rates = (self.rotations[:-2].inv() * self.rotations[2:]).as_rotvec() * RATE / 2
        return np.pad(rates, ((1, 1), (0, 0)), "edge")


def drive(plan: RoverPlan, scenario: Scenario, terrain: Terrain, rng: np.random.Generator) -> Drive:
    commands, watched, (x, y, heading) = _steer(plan, scenario, rng)
    speeds, turns = gaussian_filter1d(commands, 0.25 * RATE, axis=0, mode="nearest").T
    headings = heading + np.cumsum(turns) / RATE
    ahead, left = (
        np.column_stack([np.cos(headings), np.sin(headings)]),
        np.column_stack([-np.sin(headings), np.cos(headings)]),
    )
    xy = (x, y) + np.cumsum(speeds[:, None] * ahead, 0) / RATE

    # Pebbles under the wheels rock the body by a few tenths of a degree.
    bumps = gaussian_filter1d(rng.normal(size=(len(xy), 2)), 0.12 * RATE, axis=0)
    bumps *= 0.005 / bumps.std() * speeds[:, None] / scenario.speed
    pitch = (terrain.height(xy - ahead * WHEELBASE / 2) - terrain.height(xy + ahead * WHEELBASE / 2)) / WHEELBASE
    roll = (terrain.height(xy + left * TRACK / 2) - terrain.height(xy - left * TRACK / 2)) / TRACK
    angles = np.column_stack([headings, np.arctan(pitch) + bumps[:, 0], np.arctan(roll) + bumps[:, 1]])
    return Drive(np.column_stack([xy, terrain.height(xy)]), Rotation.from_euler("ZYX", angles), watched)


def _steer(plan: RoverPlan, scenario: Scenario, rng: np.random.Generator) -> tuple[Array, list[str | None], Array]:
    """Return speed and turn rate at each sample, whom the rover watches then, and its start."""
    goals = np.array([(point.x, point.y) for point in plan.route]) + rng.normal(
        0, WAYPOINT_SCATTER, (len(plan.route), 2)
    )
    start = np.array([*goals[0], math.atan2(*(goals[1] - goals[0])[::-1])])
    (x, y, heading), goal, waited = start.tolist(), 0, 0.0
    commands, watched = [], []
    for _ in range(round(scenario.seconds * RATE) + 1):
        dx, dy = (goals[goal] - (x, y)).tolist()
        speed = turn = 0.0
        if math.hypot(dx, dy) > 0.4:
            error = math.remainder(math.atan2(dy, dx) - heading, math.tau)
            speed, turn = scenario.speed * max(math.cos(error), 0.0), min(max(1.2 * error, -TURN_RATE), TURN_RATE)
        elif waited < plan.route[goal].wait:
            waited += 1 / RATE
        elif goal + 1 < len(goals):
            goal, waited = goal + 1, 0.0
        heading += turn / RATE
        x, y = x + speed * math.cos(heading) / RATE, y + speed * math.sin(heading) / RATE
        commands.append((speed, turn))
        watched.append(plan.route[goal].watch)
    return np.array(commands), watched, start


def pan_angles(own: Drive, positions: Mapping[str, Array], speed: float, rng: np.random.Generator) -> Array:
    """Return the head's pan at each sample, given where every member is at each sample."""
    count = len(own.positions)
    wanted = SCAN_AMPLITUDE * np.sin(math.tau * (np.arange(count) / RATE * speed / SCAN_METRES + rng.random()))
    for name in sorted(filter(None, set(own.watched))):
        towards = own.rotations.inv().apply(positions[name] - own.positions)
        bearing = np.arctan2(towards[:, 1], towards[:, 0])
        watching = (np.array(own.watched) == name) & (np.abs(bearing) < 2.0)
        wanted[watching] = bearing[watching]
    for index in range(1, count):
        wanted[index] = wanted[index - 1] + min(
            max(wanted[index] - wanted[index - 1], -PAN_RATE / RATE), PAN_RATE / RATE
        )
    return gaussian_filter1d(wanted, 0.2 * RATE, mode="nearest")


def imu_readings(own: Drive, imu_position: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return angular velocity and specific force at each sample, for an IMU with the body's axes."""
    positions = own.positions + own.rotations.apply(imu_position.copy())  # SciPy refuses read-only arrays
    accelerations = np.pad(np.diff(positions, 2, axis=0) * RATE**2, ((1, 1), (0, 0)), "edge")
    force = own.rotations.inv().apply(accelerations + GRAVITY * UP)

    def errors(density: float, stability: float, turn_on: float) -> Array:
        walk = np.cumsum(rng.normal(0, stability / math.sqrt(STABILITY_SECONDS * RATE), force.shape), 0)
        return rng.normal(0, turn_on, 3) + walk + rng.normal(0, density * math.sqrt(RATE), force.shape)

    return (
        own.angular_velocities + errors(GYROSCOPE_DENSITY, GYROSCOPE_STABILITY, GYROSCOPE_TURN_ON),
        force + errors(ACCELEROMETER_DENSITY, ACCELEROMETER_STABILITY, ACCELEROMETER_TURN_ON),
    )


def wheel_readings(own: Drive, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return forward speed and turn rate. Wheels on ash slip a few percent, more uphill, and badly in soft patches."""
    speed = own.rotations.inv().apply(np.gradient(own.positions, axis=0) * RATE)[:, 0]
    softness = gaussian_filter1d(rng.normal(size=len(speed)), RATE)
    climb = own.rotations.apply([1.0, 0.0, 0.0])[:, 2]
    slip = 0.03 + 0.5 * climb + 0.3 * np.maximum(softness / softness.std() - 1.3, 0.0)
    skid = 1.08 + 0.03 * softness / softness.std()
    turn = own.angular_velocities[:, 2] * skid + speed * rng.normal(0, 0.01)
    return speed * (1 + slip) * rng.normal(1, 0.01, len(speed)), turn
