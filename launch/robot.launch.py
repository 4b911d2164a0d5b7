"""One robot's nodes: ros2 launch markerless_slam robot.launch.py robot:=NAME team:=FILE"""

from markerless_slam.ros import launching
from markerless_slam.ros.launch_description import describe


def generate_launch_description():
    return describe(launching.ROBOT, launching.robot)
