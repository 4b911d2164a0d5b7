"""The team's logs as one planar graph."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.banded import Entries, factorise, matrix_of
from markerless_slam.recordings.planar.errors import Errors
from markerless_slam.recordings.planar.log import Log

# Loose enough for a robot that is not calibrated: a step's radians and metres, and a burst's share of its range.
ROUGH_TURN, ROUGH_MOVE, ROUGH_SIGHT = 0.05, 0.03, 0.1
START_ROUNDS, PULL_TO_UNIT = 12, 0.01
LEAST_CONFIRMED = 0.25  # share of the bursts; with fewer, the camera is too slow for a lone reading to be suspect


@dataclass(frozen=True)
class Measured:
    """As in `Corrected`, for the whole team. `offsets` lead from each burst's target node to the target."""

    moves: Array
    turns: Array
    points: Array
    rays: Array
    offsets: Array


class Network:
    """Nodes are the knots in order of time, then the landmarks. Only bursts whose target is known take part."""

    def __init__(self, logs: Mapping[str, Log]) -> None:
        self.logs = list(logs.values())
        stamps = np.concatenate([log.knots for log in self.logs])
        ends = np.cumsum([len(log.knots) for log in self.logs])
        self.nodes = np.split(np.argsort(np.argsort(stamps, kind="stable")), ends[:-1])
        self.starts = np.concatenate([nodes[:-1] for nodes in self.nodes])
        self.ends = np.concatenate([nodes[1:] for nodes in self.nodes])
        self.drivers = np.concatenate([np.full(len(nodes) - 1, robot) for robot, nodes in enumerate(self.nodes)])

        names = np.array([name or "" for log in self.logs for name in log.targets], str)
        seen_at = np.concatenate([log.stamps for log in self.logs])
        landmarks = sorted(set(names) - {"", *logs})
        self.knots, self.size = len(stamps), len(stamps) + len(landmarks)
        targets = np.full(len(names), -1)
        for node, name in enumerate(landmarks, self.knots):
            targets[names == name] = node
        shows = [(names == name) & log.covers(seen_at) for name, log in logs.items()]
        for log, nodes, shown in zip(self.logs, self.nodes, shows, strict=True):
            targets[shown] = nodes[log.nearest_knots(seen_at[shown])]
        self.used = targets >= 0
        self.targets, self._stamps = targets[self.used], seen_at[self.used]
        self._shows = [shown[self.used] for shown in shows]
        own = [nodes[log.nearest_knots(log.stamps)] for log, nodes in zip(self.logs, self.nodes, strict=True)]
        self.observers = np.concatenate(own)[self.used]
        self.owners = np.repeat(np.arange(len(logs)), [len(log.bursts) for log in self.logs])  # of all bursts
        # A barcode that is misread is seldom misread twice in the same way.
        self.confirmed = np.concatenate([log.sizes > 1 for log in self.logs])[self.used]
        if self.confirmed.sum() < LEAST_CONFIRMED * len(self.targets):
            self.confirmed[:] = True

    def measure(self, errors: Array) -> Measured:
        each = [log.corrected(Errors(*own)) for log, own in zip(self.logs, errors, strict=True)]
        offsets = np.zeros(len(self.targets), complex)
        for log, corrected, shown in zip(self.logs, each, self._shows, strict=True):
            stamps = self._stamps[shown]
            offsets[shown] = log.from_knots(corrected.path, stamps, corrected.path.at(stamps)[0])
        return Measured(
            np.concatenate([corrected.moves for corrected in each]),
            np.concatenate([corrected.turns for corrected in each]),
            np.concatenate([corrected.points for corrected in each])[self.used],
            np.concatenate([corrected.rays for corrected in each])[self.used],
            offsets,
        )

    def travels(self, errors: Array, headings: Array) -> Array:
        """Return, for all bursts, how far the target has driven since the observer's knot, in that knot's frame."""
        knots = np.concatenate([log.burst_knots for log in self.logs])[self.used]
        travels = np.zeros(len(self.used), complex)
        for log, own, shown in zip(self.logs, errors, self._shows, strict=True):
            path, stamps = log.commands.drive(Errors(*own)), self._stamps[shown]
            then, before = (log.from_knots(path, stamps, path.at(each)[0]) for each in (stamps, knots[shown]))
            turns = headings[self.targets[shown]] - headings[self.observers[shown]]
            travels[np.flatnonzero(self.used)[shown]] = (then - before) * np.exp(1j * turns)
        return travels

    def first_guess(self, measured: Measured) -> tuple[Array, Array]:
        """Return each node's position and heading, from no start poses.

        With headings as complex numbers of any length, every measurement is linear. Each round solves that, with a
        weak pull towards the last round's headings at length 1, and then weighs down the bursts that do not fit.
        """
        steps, bursts = np.arange(len(self.starts)), np.arange(len(self.targets))
        moves, sights = len(steps) + steps, 2 * len(steps) + bursts
        facing, weights = np.zeros(self.size, complex), np.ones(len(bursts))
        for nodes, robot in zip(self.nodes, range(len(self.logs)), strict=True):
            facing[nodes] = np.exp(1j * np.concatenate([[0], np.cumsum(measured.turns[self.drivers == robot])]))
        damping = np.tile([1e-6, PULL_TO_UNIT], self.size)
        for _ in range(START_ROUNDS):
            tightness = np.sqrt(weights) * self.confirmed / (ROUGH_SIGHT * (1 + np.abs(measured.rays)))
            entries: list[Entries] = [
                (steps, 2 * self.ends + 1, 1 / ROUGH_TURN),
                (steps, 2 * self.starts + 1, -np.exp(1j * measured.turns) / ROUGH_TURN),
                (moves, 2 * self.ends, 1 / ROUGH_MOVE),
                (moves, 2 * self.starts, -1 / ROUGH_MOVE),
                (moves, 2 * self.starts + 1, -measured.moves / ROUGH_MOVE),
                (sights, 2 * self.targets, tightness),
                (sights, 2 * self.targets + 1, tightness * measured.offsets),
                (sights, 2 * self.observers, -tightness),
                (sights, 2 * self.observers + 1, -tightness * measured.points),
            ]
            matrix = matrix_of(entries, (2 * len(steps) + len(bursts), 2 * self.size))
            pull = np.column_stack([np.zeros(self.size), facing]).ravel()
            solution = factorise(matrix, damping, 2 * self.knots)(damping * pull)
            misses = np.abs(matrix @ solution)[sights] / np.abs(solution[2 * self.observers + 1]) / np.sqrt(weights)
            facing, weights = np.exp(1j * np.angle(solution[1::2])), 1 / (1 + misses**2)
        # The headings have shrunk, and the map with them, so the positions are found again with the headings held.
        fixed, free = matrix[:, 1::2] @ facing, matrix[:, ::2]
        return factorise(free, damping[::2], self.knots)(-free.conj().T @ fixed), np.angle(facing)
