"""A KITTI folder: calib.txt, times.txt, image_0, image_1 and perhaps poses.txt. The body is the left camera."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from gtsam import Pose3

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import from_matrix
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.images import list_images, read_image, read_sized
from markerless_slam.recordings.recording import Recording, Truth, read_rows, read_table, to_numbers


def read_kitti(folder: Path, robot: str) -> Recording:
    stamps = read_table(folder / "times.txt", 1)[:, 0].tolist()
    lefts, rights = list_images(folder / "image_0"), list_images(folder / "image_1")
    if not len(lefts) == len(rights) == len(stamps):
        raise InputError(f"{folder}: {len(stamps)} times, but {len(lefts)} left and {len(rights)} right images")
    height, width = read_image(lefts[0]).shape[:2]
    with reading(calibration := folder / "calib.txt"):
        entries = {row[0].rstrip(":"): row[1:] for row in read_rows(calibration)}
        left, right = to_numbers(calibration, [entries["P0"], entries["P1"]], 12).reshape(2, 3, 4)
        camera = Camera.from_matrix(width, height, left)
        if (baseline := (left[0, 3] - right[0, 3]) / camera.fx) <= 0:
            raise ValueError("P1 is not to the right of P0")

    def frames() -> Iterator[StereoFrame]:
        for stamp, *paths in zip(stamps, lefts, rights, strict=True):
            yield StereoFrame(stamp, camera, baseline, Pose3(), *(partial(read_sized, path, camera) for path in paths))

    truth = {}
    if (folder / "poses.txt").exists():
        poses = map(from_matrix, read_table(folder / "poses.txt", 12).reshape(-1, 3, 4))
        truth[robot] = Trajectory.of(zip(stamps, poses, strict=False))
    return Recording(Team.of_robots([robot]), {robot: frames}, len(stamps), Truth(truth))
