"""One ROS node: `python -m markerless_slam.cli.node NAME --ros-args ...`."""

import signal
import sys
import threading

from markerless_slam.cli.main import guarded


def _serve() -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    from markerless_slam.ros.serve import serve  # slow, so after the handlers

    serve(sys.argv[1], stopping)


if __name__ == "__main__":
    raise SystemExit(guarded(_serve))
