"""What several test modules share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gtsam import Pose3

from markerless_slam.core.camera import look_at
from markerless_slam.core.geometry import UP, UncertainPose, from_xyz_rpy, isotropic
from markerless_slam.core.records import Record, Run, Step

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "markerless_slam"]


def real_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the real data set {name} is not in ../shared/data")
    return path


def command(*arguments, status=0):
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def random_pose(rng, radians=1.0, metres=3.0):
    return Pose3.Expmap(rng.normal(size=6) * np.repeat([radians, metres], 3))


def close(first, second, metres, radians):
    error = Pose3.Logmap(first.between(second))
    return np.linalg.norm(error[:3]) < radians and np.linalg.norm(error[3:]) < metres


def view_of(world_T_body, metres, bearing):
    """Return the pose of a camera that sees the body off its axis."""
    position = world_T_body.translation() + np.array([metres * np.cos(bearing), metres * np.sin(bearing), 1.4])
    return look_at(position, world_T_body.translation()) * from_xyz_rpy((0, 0, 0), (0, 0.2, 0))


def steps_along(poses, sigmas=(0.001, 0.01)):
    """Return exact steps through the poses, which are a second apart."""
    steps = []
    for index, pose in enumerate(poses):
        start = max(index - 1, 0)
        motion = UncertainPose(poses[start].between(pose), isotropic(*sigmas))
        steps.append(
            Step(float(index), float(start), motion, pose.rotation().unrotate(UP), 0.002, np.zeros((0, 8), "f4"))
        )
    return steps


def records_of(robot, facts):
    return [Record(Run(robot, "test"), index, fact) for index, fact in enumerate(facts)]
