"""Puts a topic's messages in the order of their header stamps."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from markerless_slam.recordings.transforms import stamp_of

PATIENCE = 0.5  # seconds by which a message may be overtaken


def in_order(messages: Iterable[Any], most_held: int, on_late: Callable[[], object]) -> Iterator[tuple[float, Any]]:
    """Yield each stamp once, with its message. One stamped far ahead is held, and keeps no other waiting."""
    held: list[tuple[float, int, Any]] = []
    last = -math.inf

    def release() -> Iterator[tuple[float, Any]]:
        nonlocal last
        stamp, _, message = heapq.heappop(held)
        if stamp > last:
            last = stamp
            yield stamp, message

    for index, message in enumerate(messages):
        if (stamp := stamp_of(message)) < last:
            on_late()
            continue
        heapq.heappush(held, (stamp, index, message))
        while len(held) > most_held or held[0][0] < stamp - PATIENCE:
            yield from release()
    while held:
        yield from release()
