"""A team's bags through its live nodes, with RViz: ros2 launch markerless_slam replay.launch.py bags:=DIR"""

from markerless_slam.ros import launching
from markerless_slam.ros.launch_description import describe


def generate_launch_description():
    return describe(launching.REPLAY, launching.replay)
