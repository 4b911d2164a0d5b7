"""What all our nodes share: settings, diagnostics, and threads for what must not wait for the work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from markerless_slam.core.team_file import Team
from markerless_slam.ros.diagnostics import Diagnostics
from markerless_slam.ros.settings import DESCRIPTIONS, Settings, parsed

REPORT_SECONDS = 1.0


class StageNode(Node):
    """`work` runs in the caller's thread. Services and reports have their own, so they go on while it is busy."""

    def __init__(self, name: str, drives: bool = True, **options: Any) -> None:
        super().__init__(name, **options)
        given = Settings(**{name: self._declared(name) for name in DESCRIPTIONS})
        self.settings = replace(given, robot=given.robot or self.get_namespace().strip("/"))
        self.robot, path = self.settings.robot, Path(given.team)
        self.team = Team.load_for(self.robot, path) if drives else Team.load(path)
        # Measurements and records are in the team's time, and what we publish is in the robot's own.
        self.clock_offset = self.team.members[self.robot].clock_offset if drives else 0.0
        self.diagnostics = Diagnostics(self, self.robot)
        self.chores: list[tuple[float, Callable[[], None]]] = [(REPORT_SECONDS, self.report)]
        self.began = time.monotonic()
        self._failure: BaseException | None = None

    def work(self, is_stopping: Callable[[], bool]) -> None:
        raise NotImplementedError

    def end_for_good(self) -> None:
        """Drop what only a respawned node would need. After a failure in the process, this is not called."""

    def report(self) -> None:
        raise NotImplementedError

    def serve(self, stopping: threading.Event) -> None:
        with self._background():
            self.work(lambda: stopping.is_set() or self._failure is not None)
        if self._failure:
            raise self._failure

    def _declared(self, name: str) -> Any:
        # Of any type, since YAML reads 20 as an integer.
        descriptor = ParameterDescriptor(description=DESCRIPTIONS[name], read_only=True, dynamic_typing=True)
        return parsed(name, self.declare_parameter(name, getattr(Settings, name), descriptor).value)

    @contextmanager
    def _background(self) -> Iterator[None]:
        executor, done = SingleThreadedExecutor(context=self.context), threading.Event()
        executor.add_node(self)

        def repeat(seconds: float, chore: Callable[[], None]) -> None:
            due = time.monotonic()
            try:
                while not done.wait(due - time.monotonic()):
                    chore()
                    due = max(due + seconds, time.monotonic())
            except Exception as error:  # a node that has lost a thread must be respawned, not limp on
                self._failure = error

        chores = [*self.chores, (0.0, lambda: executor.spin_once(timeout_sec=0.5))]
        threads = [threading.Thread(target=repeat, args=chore, daemon=True) for chore in chores]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            executor.wake()
            for thread in threads:
                thread.join(2.0)
            executor.shutdown(0.0)
