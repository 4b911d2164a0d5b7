"""TF, without tf2_ros."""

from bisect import bisect_left
from collections import deque
from typing import Any

from gtsam import Pose3

from markerless_slam.core.geometry import from_row, interpolate

HISTORY = 2000


def stamp_of(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9)


def frame_of(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


class TransformTree:
    def __init__(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Pose3] = {}
        self._moving: dict[str, deque[tuple[float, Pose3]]] = {}

    def add(self, message: Any, static: bool) -> None:
        for link in message.transforms:
            child, shift, turn = link.child_frame_id.lstrip("/"), link.transform.translation, link.transform.rotation
            try:
                pose = from_row([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
            except ValueError:  # tf2 passes over such transforms too, and they may be none of ours
                continue
            self._parents[child] = frame_of(link)
            if static:
                self._static[child] = pose
            else:
                history = self._moving.setdefault(child, deque(maxlen=HISTORY))
                if not history or stamp_of(link) > history[-1][0]:
                    history.append((stamp_of(link), pose))

    def connects(self, first: str, second: str) -> bool:
        return self._ancestry(first)[-1] == self._ancestry(second)[-1]

    def known_until(self, first: str, second: str) -> float:
        moving = (
            self._moving[link] for side in self._sides(first, second) for link in side if link not in self._static
        )
        return min((history[-1][0] for history in moving), default=float("inf"))

    def lookup(self, first: str, second: str, stamp: float) -> Pose3:
        """Return first_T_second of connected frames; beyond a link's history, its nearest pose is held."""
        ends = [Pose3(), Pose3()]
        for index, side in enumerate(self._sides(first, second)):
            for link in side:
                ends[index] = self._parent_T_child(link, stamp) * ends[index]
        return ends[0].between(ends[1])

    def _sides(self, first: str, second: str) -> tuple[list[str], list[str]]:
        up, down = self._ancestry(first), self._ancestry(second)
        return [link for link in up if link not in down], [link for link in down if link not in up]

    def _ancestry(self, frame: str) -> list[str]:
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
