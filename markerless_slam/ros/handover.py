"""How the graph node goes from one of odometry's epochs to the next."""

import time
from collections.abc import Iterable

from markerless_slam.core.records import Step
from markerless_slam.ros.letters import Letter

HANDOVER_SECONDS = 1.0  # that the other nodes get to send an epoch's last step and cloud


class Handover:
    """`epoch` is 0 until the first letter."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch
        self._held: list[Letter] = []
        self._held_since = 0.0

    def current(self, letters: Iterable[Letter]) -> list[Letter]:
        """Return this epoch's letters. Those of a later one are held, and those of an earlier one dropped."""
        passed = []
        for letter in letters:
            self.epoch = self.epoch or letter.epoch
            if letter.epoch == self.epoch:
                passed.append(letter)
            elif letter.epoch > self.epoch:
                self._held_since = self._held_since if self._held else time.monotonic()
                self._held.append(letter)
        return passed

    def advance(self, at_once: bool = False) -> tuple[float, list[Letter]] | None:
        """Go on to the next epoch if it is time; return the stamp of its first step, and its letters so far."""
        if at_once or time.monotonic() - self._held_since >= HANDOVER_SECONDS:
            for letter in self._held:
                if isinstance(letter.message, Step):
                    held, self._held, self.epoch = self._held, [], letter.epoch
                    return letter.message.stamp, self.current(held)
        return None
