"""A base station, which only listens and shows: ros2 launch markerless_slam base.launch.py team:=FILE"""

from markerless_slam.ros import launching
from markerless_slam.ros.launch_description import describe


def generate_launch_description():
    return describe(launching.BASE_STATION, launching.base_station)
