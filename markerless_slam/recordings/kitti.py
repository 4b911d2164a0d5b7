"""A KITTI folder: calib.txt, times.txt, image_0, image_1 and perhaps poses.txt. The body is the left camera."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gtsam import Pose3

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import from_matrix
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.images import list_images, read_image
from markerless_slam.recordings.lenses import StereoCamera
from markerless_slam.recordings.recording import Recording, Truth, read_table


def read_kitti(folder: Path, robot: str) -> Recording:
    stamps = read_table(folder / "times.txt", 1)[:, 0].tolist()
    lefts, rights = list_images(folder / "image_0"), list_images(folder / "image_1")
    if not len(lefts) == len(rights) == len(stamps):
        raise InputError(f"{folder}: {len(stamps)} times, but {len(lefts)} left and {len(rights)} right images")
    height, width = read_image(lefts[0]).shape[:2]
    with reading(calibration := folder / "calib.txt"):
        left, right = read_calibration([calibration]).sized_lenses(width, height)
        stereo = StereoCamera(left, right)

    def frames() -> Iterator[StereoFrame]:
        for stamp, left, right in zip(stamps, lefts, rights, strict=True):
            loaders = partial(stereo.left.read, left), partial(stereo.right.read, right)
            yield StereoFrame(stamp, stereo.camera, stereo.baseline, Pose3(), *loaders)

    truth = {}
    if (folder / "poses.txt").exists():
        poses = map(from_matrix, read_table(folder / "poses.txt", 12).reshape(-1, 3, 4))
        truth[robot] = Trajectory.of(zip(stamps, poses, strict=False))
    return Recording(Team.of_robots([robot]), {robot: frames}, len(stamps), Truth(truth))
