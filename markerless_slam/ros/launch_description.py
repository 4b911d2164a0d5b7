"""From `launching`'s plain commands to launch's actions. Only the launch files import this."""

import shutil
from collections.abc import Callable, Mapping
from typing import Any

from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown

from launch import LaunchDescription  # type: ignore[attr-defined]  # mypy finds our folder launch/
from markerless_slam.ros.launching import Arguments, Commands

SAVING_SECONDS = "120"  # that the graph node gets to write its results, before launch resorts to SIGKILL
# `ros2 launch` passes on SIGINT, but leaves its processes running when it gets SIGTERM.
ENDING_WITH_LAUNCH = "setpriv", "--pdeathsig", "TERM"


def describe(arguments: Arguments, commands: Callable[[Mapping[str, str]], Commands]) -> LaunchDescription:
    def start(context: Any) -> list[Any]:
        given = {name: context.launch_configurations[name] for name in arguments}
        return [_action(name, command) for name, command in commands(given).items()]

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _action(name: str, command: list[str]) -> Any:
    def stop_if_failed(event: Any, _: Any) -> list[Any]:
        return [Shutdown(reason=f"{name} failed")] if event.returncode and name != "rviz2" else []

    if name == "rviz2" and not shutil.which(name):
        return LogInfo(msg="rviz2 is not installed, so nothing is shown")
    patience = {"sigterm_timeout": SAVING_SECONDS, "sigkill_timeout": SAVING_SECONDS}
    return ExecuteProcess(
        cmd=[*ENDING_WITH_LAUNCH, *command], name=name, output="screen", on_exit=stop_if_failed, **patience
    )
