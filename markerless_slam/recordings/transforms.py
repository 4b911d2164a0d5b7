"""TF, without tf2_ros."""

from bisect import bisect_left
from typing import Any

from gtsam import Pose3

from markerless_slam.core.geometry import from_row, interpolate

HISTORY = 2000
STILL = 1e-3  # metres and radians
STALE_SECONDS = 0.25


def stamp_of(message: Any) -> float:
    return (int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)) / 10**9


def frame_of(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


def child_of(message: Any) -> str:
    return str(message.child_frame_id).lstrip("/")


class TransformTree:
    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Pose3] = {}
        self._moving: dict[str, list[tuple[float, Pose3]]] = {}
        self._pinned: set[str] = set()
        self._changed: set[str] = set()

    def pin(self, parent: str, child: str, parent_T_child: Pose3) -> None:
        """Fix a link, whatever messages say of it."""
        self._parents[child], self._static[child] = parent, parent_T_child
        self._pinned.add(child)

    def add(self, message: Any, static: bool) -> None:
        for link in message.transforms:
            child, shift, turn = child_of(link), link.transform.translation, link.transform.rotation
            if child in self._pinned:
                continue
            try:
                pose = from_row([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
            except ValueError:  # tf2 passes over such transforms too, and they may be none of ours
                continue
            self._parents[child] = frame_of(link)
            if static:
                self._static[child] = pose
                continue
            history, stamp = self._moving.setdefault(child, []), stamp_of(link)
            if history and child not in self._changed and not pose.equals(history[0][1], STILL):
                self._changed.add(child)
            place = bisect_left(history, stamp, key=lambda entry: entry[0])
            if place == len(history) or history[place][0] != stamp:
                history.insert(place, (stamp, pose))
                del history[:-HISTORY]

    def connects(self, first: str, second: str) -> bool:
        return self.ancestry(first)[-1] == self.ancestry(second)[-1]

    def moving_links(self, first: str, second: str) -> list[str]:
        """Return the children of the links between connected frames that are not static."""
        return [link for side in self._sides(first, second) for link in side if link not in self._static]

    def known_until(self, first: str, second: str) -> float:
        return min((self._moving[link][-1][0] for link in self.moving_links(first, second)), default=float("inf"))

    def is_stale(self, first: str, second: str, stamp: float) -> bool:
        """Tell whether a link that is known to move has no pose near the stamp."""
        for link in self._changed.intersection(self.moving_links(first, second)):
            history = self._moving[link]
            after = bisect_left(history, stamp, key=lambda entry: entry[0])
            if all(abs(each - stamp) > STALE_SECONDS for each, _ in history[max(after - 1, 0) : after + 1]):
                return True
        return False

    def lookup(self, first: str, second: str, stamp: float) -> Pose3:
        """Return first_T_second of connected frames; beyond a link's history, its nearest pose is held."""
        ends = [Pose3(), Pose3()]
        for index, side in enumerate(self._sides(first, second)):
            for link in side:
                ends[index] = self._parent_T_child(link, stamp) * ends[index]
        return ends[0].between(ends[1])

    def _sides(self, first: str, second: str) -> tuple[list[str], list[str]]:
        up, down = self.ancestry(first), self.ancestry(second)
        return [link for link in up if link not in down], [link for link in down if link not in up]

    def ancestry(self, frame: str) -> list[str]:
        chain = [frame]
        while (parent := self._parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    def _parent_T_child(self, child: str, stamp: float) -> Pose3:
        if child in self._static:
            return self._static[child]
        history = self._moving[child]
        after = bisect_left(history, stamp, key=lambda entry: entry[0])
        if after in (0, len(history)):
            return history[min(after, len(history) - 1)][1]
        (start, first), (end, second) = history[after - 1], history[after]
        return interpolate(first, second, (stamp - start) / (end - start))
