"""The calibration files that lie beside the bags, and which of them are a robot's."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.preparation.robots import Robot
from markerless_slam.recordings.calibration import SUFFIXES, Rig, read_calibration
from markerless_slam.recordings.sensors import is_rectified_name

LOOKS_LIKE_ONE = re.compile(r"cam|calib|left|right|imu|sensor", re.I)


class Shelf:
    def __init__(self, paths: Iterable[Path], named: Sequence[Path]) -> None:
        """A file that the user `named` must be readable. Another that seems meant as a calibration is a `fault`."""
        self.rigs: dict[Path, Rig] = {}
        self.faults: list[str] = []
        self._named = named
        for path in paths:
            is_likely = LOOKS_LIKE_ONE.search(path.name) and (path.suffix != ".txt" or "calib" in path.name)
            if path.suffix.lower() in SUFFIXES and (path.suffix != ".txt" or is_likely or path in named):
                try:
                    self.rigs[path] = read_calibration([path])
                except InputError as error:
                    if path in named:
                        raise
                    self.faults += [f"{error}; the file is left out"] if is_likely else []

    @property
    def topics(self) -> list[tuple[str | None, ...]]:
        """Return each chain's left and right topics. Kalibr's cam0 need not be the left camera."""
        chains = [(rig.lenses[:2], rig.right_T_left) for rig in self.rigs.values() if rig.right_T_left]
        return [tuple(lens.topic for lens in lenses[:: 1 if pose.x() < 0 else -1]) for lenses, pose in chains]

    def cameras_of(self, robot: Robot, robots: Sequence[Robot]) -> tuple[list[Path], str]:
        """Return the files that describe a robot's cameras, if they are called for, and any doubt."""
        pair, own = robot.pairs[0], self.near(self.rigs, robot, robots)
        topics, has_info = {pair.left.topic, pair.right.topic}, bool(pair.left.lens and pair.right.lens)
        chains = [path for path in self.rigs if len(self.rigs[path].lenses) > 1 or self.rigs[path].projections]
        chains.sort(key=lambda path: (path not in self._named, self.rigs[path].imu_T_left is None))
        named = [path for path in chains if topics <= {lens.topic for lens in self.rigs[path].lenses}]
        if named := self.near(named, robot, robots):
            rivals = [
                path for path in named if bool(self.rigs[path].imu_T_left) == bool(self.rigs[named[0]].imu_T_left)
            ]
            is_shared = any(each.pairs[0] == pair for each in robots if each is not robot)
            if len(rivals) > 1:
                return named[:1], f"{rivals[1].name} describes these cameras too"
            is_own = not is_shared or self._owners(named[0], robots) == [robot]
            return named[:1], "" if is_own else "all robots with these topics are given this one calibration"
        # Kalibr's topics are the raw ones, and its IMU is of use where a driver has rectified them.
        raw = {topic.rpartition("/")[0] for topic in topics if is_rectified_name(topic)}
        for path in (path for path in chains if path in own):
            folders = {(lens.topic or "").rpartition("/")[0] for lens in self.rigs[path].lenses}
            if not has_info or path in self._named or (raw and raw <= folders):
                return [path], "it does not name these topics"
        singles = [path for path in own if len(self.rigs[path].lenses) == 1]
        if len(singles) > 1 and (not has_info or singles[0] in self._named):
            is_clear = len(singles) == 2 and re.search(r"left|cam_?0", str(singles[0])[-40:], re.I)
            return singles[:2], "" if is_clear else "the first file is taken for the left camera"
        return [], ""

    def others_of(self, robot: Robot, robots: Sequence[Robot], suffix: str) -> list[Path]:
        """Return a robot's IMU files, or its URDFs."""
        found = [path for path, rig in self.rigs.items() if (rig.links if suffix == ".urdf" else rig.describes_imu)]
        return self.near(found, robot, robots)

    def near(self, paths: Iterable[Path], robot: Robot, robots: Sequence[Robot]) -> list[Path]:
        """Return the paths that are this robot's alone, or failing those, that are everybody's."""
        owners = {path: self._owners(path, robots) for path in paths}
        return [path for path in owners if owners[path] == [robot]] or [
            path for path in owners if robot in owners[path]
        ]

    def _owners(self, path: Path, robots: Sequence[Robot]) -> list[Robot]:
        """A file is the robot's whose name it bears, or else theirs whose bags lie nearest."""
        path = path.absolute()
        shared = {
            robot.name: max(len(Path(os.path.commonpath([path, file.path.absolute()])).parts) for file in robot.files)
            for robot in robots
        }
        rest = "/".join(path.parts[min(shared.values()) :])
        named = [robot for robot in robots if re.search(f"(?<![a-z]){robot.name}(?![a-z0-9])", rest, re.I)]
        return named or [robot for robot in robots if shared[robot.name] == max(shared.values())]
