import os

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from helpers import command

# Two rovers glance at the lander, and then drive towards each other.
MEETING = """
seconds: 12
rovers:
  scout:
    route:
      - {x: 4.5, y: -3.0, wait: 1, watch: lander}
      - {x: 5.0, y: 6.0, watch: porter}
  porter:
    arm: true
    route:
      - {x: 3.2, y: 6.0, wait: 1, watch: lander}
      - {x: 3.6, y: -6.0, watch: scout}
"""


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros"))


@pytest.fixture(scope="session")
def mission(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a mission é")
    (folder / "meeting.yaml").write_text(MEETING)
    command("simulate", folder / "meeting.yaml", "--seed", 7, "--out", folder / "mission")
    return folder / "mission"


@pytest.fixture(scope="session")
def replayed(mission, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replayed")
    command("replay", mission, "--out", folder)
    return folder


@pytest.fixture(scope="session")
def world():
    from markerless_slam.sim.scenario import Scenario
    from markerless_slam.sim.world import World

    return World(Scenario.load("demo"), seed=8)


@pytest.fixture(scope="session")
def photograph(world):
    """Return a function that gives the stereo frame of a camera anywhere in the world. The camera is the body."""
    import numpy as np
    from gtsam import Pose3

    from markerless_slam.core.geometry import from_xyz_rpy
    from markerless_slam.core.measurements import StereoFrame
    from markerless_slam.sim.imaging import Imager, metered_gain

    scene, imager = world.scene(0), Imager(np.random.default_rng(0))

    def frame(world_T_camera, stamp=0.0, camera=world.nominal_camera):
        def image(pose):
            radiance = scene.render(camera, pose)[0]
            return imager.develop(radiance, metered_gain(radiance))

        right = world_T_camera * from_xyz_rpy((0.2, 0, 0))
        return StereoFrame(stamp, camera, 0.2, Pose3(), lambda: image(world_T_camera), lambda: image(right))

    return frame
