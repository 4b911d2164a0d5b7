"""One robot's commands and readings, cut into steps and bursts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.commands import Commands, Path
from markerless_slam.recordings.planar.errors import NOMINAL, Errors, locate

FRAME_SECONDS, FRAMES_PER_STEP = 0.1, 20
# How far a reading may lie from the last of its burst: metres, and metres per metre of range.
NAMED_REACH, UNNAMED_REACH = (0.3, 0.1), (0.15, 0.03)
RECENT_SECONDS, FAR_JUMP = 10.0, 0.5


@dataclass(frozen=True)
class Corrected:
    """A step is in the frame of its first knot. A burst's `point` and `ray` are in that of its nearest knot."""

    path: Path
    moves: Array
    turns: Array
    points: Array
    rays: Array  # to the point, from where the body was


class Log:
    """`commands` has rows of time, speed and turn rate, and `readings` of time, range and bearing, both in order.

    `names` says what each reading shows, with None for a robot that is not known. `robots` are the names that move.
    """

    def __init__(self, commands: Array, readings: Array, names: Sequence[str | None], robots: Sequence[str]) -> None:
        # All robots share the instants of their knots, so that a burst lies close to a knot of its target's too.
        ticks = np.arange(np.ceil(commands[0, 0] / FRAME_SECONDS), np.floor(commands[-1, 0] / FRAME_SECONDS) + 1)
        self.frames = ticks * FRAME_SECONDS
        self.commands = Commands(commands, self.frames)
        self.knot_frames = np.union1d([0, len(ticks) - 1], np.flatnonzero(ticks % FRAMES_PER_STEP == 0))
        self.knots = self.frames[self.knot_frames]
        self._readings, self._is_robot = readings, np.array([name is None or name in robots for name in names], bool)
        self.bursts = self._find_bursts(names)
        self.targets = [names[burst[0]] for burst in self.bursts]
        self.sizes = np.array([len(burst) for burst in self.bursts], int)
        self._members = np.concatenate([np.zeros(0, int), *self.bursts])
        self.stamps = self._mean(readings[:, 0] - self.frames[0]) + self.frames[0]
        self.burst_knots = self.knots[self.nearest_knots(self.stamps)]
        # A burst's variance covers odometry's error since the knot, which the back end would add again at any other
        # instant. Only a target that is known can be moved to the knot's.
        self.sighting_stamps = np.where([target is None for target in self.targets], self.stamps, self.burst_knots)
        self.ranges, self.shows_robot = self._mean(readings[:, 1]), self._is_robot[[burst[0] for burst in self.bursts]]

    def covers(self, stamps: Array) -> Array:
        return (self.frames[0] <= stamps) & (stamps <= self.frames[-1])

    def nearest_knots(self, stamps: Array) -> Array:
        return np.searchsorted((self.knots[1:] + self.knots[:-1]) / 2, stamps)

    def from_knots(self, path: Path, stamps: Array, points: Array) -> Array:
        """Bring points of the path's frame into those of the knots nearest to the stamps."""
        frames = self.knot_frames[self.nearest_knots(stamps)]
        return (points - path.positions[frames]) * np.exp(-1j * path.headings[frames])

    def corrected(self, errors: Errors) -> Corrected:
        path = self.commands.drive(errors)
        positions, headings = path.positions[self.knot_frames], path.headings[self.knot_frames]
        points = self.from_knots(path, self.stamps, self._mean(self._points(path, errors)))
        rays = points - self.from_knots(path, self.stamps, path.at(self.stamps)[0])
        return Corrected(path, np.diff(positions) * np.exp(-1j * headings[:-1]), np.diff(headings), points, rays)

    def unsteadiness(self, errors: Errors) -> float:
        """Sum how far, in radians, each named target seems to jump between its bursts; it needs no map."""
        points = self._mean(self._points(self.commands.drive(errors), errors))
        names = np.array([target or "" for target in self.targets], str)
        order = np.argsort(names, kind="stable")
        before, after = order[:-1], order[1:]
        is_pair = (names[before] == names[after]) & (names[after] != "")
        is_pair &= self.stamps[after] - self.stamps[before] < RECENT_SECONDS
        return float(np.minimum(np.abs(points[after] - points[before]) / self.ranges[after], FAR_JUMP)[is_pair].sum())

    def _points(self, path: Path, errors: Errors) -> Array:
        stamps, ranges, bearings = self._readings.T
        positions, headings = path.at(stamps)
        return positions + np.exp(1j * headings) * locate(ranges, bearings, self._is_robot, errors)

    def _mean(self, values: Array) -> Array:
        return np.add.reduceat(values[self._members], np.cumsum(self.sizes) - self.sizes) / self.sizes

    def _find_bursts(self, names: Sequence[str | None]) -> list[list[int]]:
        """Group the readings about one knot that show one thing at one place: they share most of their error."""
        stamps, ranges, _ = self._readings.T
        points = self._points(self.commands.drive(NOMINAL), NOMINAL).tolist()
        knots = self.nearest_knots(stamps).tolist()
        groups: dict[tuple[int, str | None], list[list[int]]] = defaultdict(list)
        for index in np.flatnonzero(self.covers(stamps)).tolist():
            bursts = groups[knots[index], names[index]]
            metres, share = UNNAMED_REACH if names[index] is None else NAMED_REACH
            gaps = [abs(points[index] - points[burst[-1]]) for burst in bursts]
            if gaps and min(gaps) < metres + share * ranges[index]:
                bursts[gaps.index(min(gaps))].append(index)
            else:
                bursts.append([index])
        # Landmarks fill most frames, and two seconds on they tell little that is new, so each skips a knot.
        for (knot, name), bursts in list(groups.items()):
            if not self._is_robot[bursts[0][0]] and (knot - 1, name) in groups:
                del groups[knot, name]
        return sorted(burst for bursts in groups.values() for burst in bursts)
