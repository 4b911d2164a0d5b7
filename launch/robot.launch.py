"""One robot's six nodes: ros2 launch markerless_slam robot.launch.py robot:=NAME team:=FILE"""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction

from launch import LaunchDescription
from markerless_slam.core.output import choose_output
from markerless_slam.ros.processes import node_commands


def nodes(context):
    robot, team, out, saved = (context.launch_configurations[name] for name in ("robot", "team", "out", "map"))
    folder = choose_output(Path(out) if out else None, f"run-{robot}")
    # ros2 itself runs on the system's Python, and our libraries are in the active environment's.
    commands = node_commands("python3", robot, Path(team), folder, saved_map=Path(saved) if saved else None)
    # The graph node needs time to write its results before launch resorts to SIGKILL.
    return [
        ExecuteProcess(cmd=cmd, name=name, output="screen", sigkill_timeout="120") for name, cmd in commands.items()
    ]


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("robot", description="this robot's name in the team file"),
            DeclareLaunchArgument("team", description="the team file"),
            DeclareLaunchArgument("out", default_value="", description="a new folder for the journal and results"),
            DeclareLaunchArgument("map", default_value="", description="an earlier run's folder, to start in its map"),
            OpaqueFunction(function=nodes),
        ]
    )
