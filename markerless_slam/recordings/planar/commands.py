"""Where a robot goes, given what it was told to do and its errors."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from markerless_slam.core.geometry import Array
from markerless_slam.recordings.planar.errors import Errors

TICK, RESPONSE_SECONDS, SILENT_AFTER = 0.01, 0.2, 0.1


@dataclass(frozen=True)
class Path:
    """Dead reckoning, from the origin."""

    stamps: Array
    positions: Array
    headings: Array

    def at(self, stamps: Array) -> tuple[Array, Array]:
        return np.interp(stamps, self.stamps, self.positions), np.interp(stamps, self.stamps, self.headings)


class Totals(NamedTuple):
    """Integrals over time. Metres and radians have a sign unless they are `absolute`."""

    metres: Array
    absolute_metres: Array
    arc_metres: Array
    dragged_metres: Array  # weighted by the turn rate
    silent_metres: Array
    radians: Array
    absolute_radians: Array
    turning_seconds: Array  # negative to the right
    lagging_radians: Array  # by which a smooth response would trail the commands
    rising_radians: Array  # the part of those where the turn gets faster
    turn_changes: Array  # in rad/s, absolute


class Commands:
    """`rows` of time, speed and turn rate are in order, and each holds until the next. Paths have the `frames`."""

    def __init__(self, rows: Array, frames: Array) -> None:
        self._start, self._frames = rows[0, 0], frames
        middles = self._start + TICK * (0.5 + np.arange(round(np.ptp(rows[:, 0]) / TICK)))
        given, speed, turn = rows[np.searchsorted(rows[:, 0], middles) - 1].T
        share = TICK / RESPONSE_SECONDS
        lag = turn - lfilter([share], [1, share - 1], turn)
        rates = Totals(
            metres=speed,
            absolute_metres=np.abs(speed),
            arc_metres=speed * (turn != 0),
            dragged_metres=speed * np.abs(turn),
            silent_metres=speed * (middles - given > SILENT_AFTER),
            radians=turn,
            absolute_radians=np.abs(turn),
            turning_seconds=np.sign(turn),
            lagging_radians=lag,
            rising_radians=lag * (lag * turn > 0),
            turn_changes=np.abs(lag) / RESPONSE_SECONDS,
        )
        self._totals = np.pad(np.cumsum(rates, axis=1) * TICK, ((0, 0), (1, 0)))
        # The calibration nudges one error at a time, and only the delay changes these.
        self._delayed = lru_cache(maxsize=2)(lambda delay: self._until(frames - delay))

    def drive(self, errors: Errors) -> Path:
        told = self._delayed(errors.delay)
        distances = (
            told.metres
            + errors.arc_speed * told.arc_metres
            - errors.turn_drag * told.dragged_metres
            - errors.silence_drag * told.silent_metres
        )
        headings = (
            np.exp(errors.turn_scale) * told.radians
            + errors.left_turn_excess * told.absolute_radians
            + errors.least_turn * told.turning_seconds
            - errors.spin_up_loss * told.rising_radians
            - errors.turn_lag * told.lagging_radians
            + errors.veer * told.metres
            + errors.arc_veer * told.arc_metres
        )
        moves = np.diff(distances) * np.exp(errors.speed_scale + 0.5j * (headings[1:] + headings[:-1]))
        return Path(self._frames, np.concatenate([[0], np.cumsum(moves)]), headings)

    def between(self, starts: Array, ends: Array) -> Totals:
        return Totals(*np.subtract(self._until(ends), self._until(starts)))

    def _until(self, stamps: Array) -> Totals:
        ticks = np.arange(self._totals.shape[1], dtype=float)
        return Totals(*(np.interp((stamps - self._start) / TICK, ticks, total) for total in self._totals))
