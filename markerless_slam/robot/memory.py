"""What one replay of a robot's frames leaves to the next, so that a comparison does not work it out twice."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from markerless_slam.core.measurements import StereoFrame

Result = TypeVar("Result")


class Memory:
    def __init__(self) -> None:
        self._results: dict[tuple[str, str], dict[float, Any]] = defaultdict(dict)

    def around(self, robot: str, unit: str, work: Callable[[StereoFrame], Result]) -> Callable[[StereoFrame], Result]:
        """Return `work`, skipping the frames that an earlier replay gave it. Only frames may decide its results."""
        results = self._results[robot, unit]
        earlier: dict[float, Result] = dict(results)

        def remembered(frame: StereoFrame) -> Result:
            result = earlier[frame.stamp] if frame.stamp in earlier else work(frame)
            results.setdefault(frame.stamp, result)
            return result

        return remembered
