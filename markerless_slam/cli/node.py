"""ROS nodes in one process: `python -m markerless_slam.cli.node NAME[,NAME...] --ros-args ...`."""

import signal
import sys
import threading
from collections.abc import Sequence

from markerless_slam.cli.main import guarded
from markerless_slam.ros.processes import give_way


def live(name: str, ros_arguments: Sequence[str]) -> int:
    def work() -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        give_way(names := name.split(","))
        from markerless_slam.ros.serve import serve  # slow, so after the handlers

        serve(names, ros_arguments, stopping)

    return guarded(work)


if __name__ == "__main__":
    raise SystemExit(live("".join(sys.argv[1:2]), sys.argv[2:]))
