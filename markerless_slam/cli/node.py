"""ROS nodes in one process: `python -m markerless_slam.cli.node NAME[,NAME...] --ros-args ...`."""

import signal
import sys
import threading

from markerless_slam.cli.main import guarded
from markerless_slam.ros.processes import give_way


def _serve() -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    give_way(names := "".join(sys.argv[1:2]).split(","))
    from markerless_slam.ros.serve import serve  # slow, so after the handlers

    serve(names, stopping)


if __name__ == "__main__":
    raise SystemExit(guarded(_serve))
