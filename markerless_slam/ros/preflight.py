"""The nodes' own tests of sensors and teammates, before a mission."""

import logging
import time
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor

from markerless_slam.core.errors import InputError
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.ros.onlooker import onlooker
from markerless_slam.ros.sensor_faults import sensor_faults
from markerless_slam.ros.sensors import Sensors
from markerless_slam.ros.settings import Settings
from markerless_slam.ros.teammates import Teammates

LISTEN_SECONDS = 4.0


def check_live(team_file: Path, robot: str) -> list[str]:
    """Listen for a few seconds, and return the faults. A silent teammate is only logged, as one must start first."""
    team, unreadable = Team.load_for(robot, team_file), list[str]()
    with onlooker("check", robot) as node:
        sensors, teammates = Sensors(node, Settings(robot=robot), team, True), Teammates(node, team, robot, False)
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        deadline, next_greeting = time.monotonic() + LISTEN_SECONDS, 0.0
        while (now := time.monotonic()) < deadline:
            if now >= next_greeting:
                next_greeting = now + 0.5
                teammates.greet()
            executor.spin_once(timeout_sec=0.02)
            for frame in sensors.take():
                if isinstance(frame, StereoFrame):
                    try:
                        _ = frame.left_grey, frame.right_grey
                    except InputError as error:
                        unreadable = [str(error)]
        for line in teammates.silent(patience=LISTEN_SECONDS - 1).values():
            logging.getLogger(__name__).warning(line)
        faults = sensor_faults(node, sensors, team, robot) | teammates.mismatches()
        executor.shutdown()
        return [*faults.values(), *unreadable]
