"""Real lenses, and how a pair of them becomes one rectified stereo camera."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from gtsam import Pose3, Rot3

from markerless_slam.core.camera import Camera, Rectifier
from markerless_slam.core.errors import reading
from markerless_slam.core.geometry import Array, length
from markerless_slam.recordings.images import checked_size, read_image

# Whether each name of a distortion model, in ROS, Kalibr and EuRoC, means a fisheye.
IS_FISHEYE = {
    **dict.fromkeys(("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none", ""), False),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), True),
}
BASELINES = 0.005, 10.0


@dataclass(frozen=True)
class Lens:
    """`rectified` is the pinhole that a stereo calibration turned it into, `offset` metres right of the left one."""

    camera: Camera
    distortion: Array
    model: str = "plumb_bob"
    rectified: Camera | None = None
    rectified_R_raw: Array = field(default_factory=lambda: np.eye(3))
    offset: float = 0.0
    topic: str | None = None

    def __post_init__(self) -> None:
        if not np.isfinite([*self.distortion, self.offset]).all():
            raise ValueError("the calibration holds a number that is not finite")

    @classmethod
    def of_ros(cls, size: Sequence[int], model: str, d: Array, k: Array, r: Array, p: Array) -> "Lens":
        """Take CameraInfo's fields. Drivers leave at zero those that they do not know."""
        k, r, p = k.reshape(3, 3), r.reshape(3, 3), p.reshape(3, 4)
        camera = Camera.from_matrix(size[0], size[1], k if k.any() else p)
        if not p.any():
            return cls(camera, d, model)
        rectified, turn = Camera.from_matrix(size[0], size[1], p), r if r.any() else np.eye(3)
        return cls(camera, d, model, rectified, checked_rotation(turn), float(-p[0, 3] / p[0, 0]))

    @classmethod
    def of_info(cls, info: Any) -> "Lens":
        # ROS 1 has these fields in capitals.
        fields = (np.array(getattr(info, name if hasattr(info, "k") else name.upper()), float) for name in "dkrp")
        return cls.of_ros((info.width, info.height), info.distortion_model, *fields)

    @property
    def is_fisheye(self) -> bool:
        if self.model not in IS_FISHEYE:
            raise ValueError(f"the distortion model {self.model!r} is none of plumb_bob, rational and equidistant")
        return IS_FISHEYE[self.model]

    @property
    def coefficients(self) -> Array:
        """Return the distortion at a length that OpenCV takes."""
        used = np.trim_zeros(self.distortion, "b")
        if len(used) > (most := 4 if self.is_fisheye else 14):
            raise ValueError(f"{len(self.distortion)} coefficients are too many for the model {self.model}")
        return np.pad(used, (0, most - len(used)))

    def cropped(self, left: int, top: int, width: int, height: int, binning: tuple[int, int]) -> "Lens":
        """Return the lens of a region of the sensor, read out in bins."""

        def crop(camera: Camera) -> Camera:
            across, down = binning
            cx, cy = (camera.cx - left + 0.5) / across - 0.5, (camera.cy - top + 0.5) / down - 0.5
            return Camera(width // across, height // down, camera.fx / across, camera.fy / down, cx, cy)

        return replace(self, camera=crop(self.camera), rectified=self.rectified and crop(self.rectified))

    def after_rectification(self) -> "Lens":
        """Return the lens of the images that a driver has already rectified."""
        return Lens(self.rectified or self.camera, np.zeros(0), rectified=self.rectified, offset=self.offset)


class View:
    """What turns one lens's images into those of `camera`."""

    def __init__(self, lens: Lens, rectified_R_raw: Array, camera: Camera) -> None:
        self._raw, self._rectify = lens.camera, None
        is_same = np.allclose(lens.camera.matrix, camera.matrix)
        is_same &= (lens.camera.width, lens.camera.height) == (camera.width, camera.height)
        if lens.is_fisheye or lens.distortion.any() or not is_same or not np.allclose(rectified_R_raw, np.eye(3)):
            self._rectify = Rectifier(lens.camera.matrix, lens.coefficients, rectified_R_raw, camera, lens.is_fisheye)

    def __call__(self, image: Array) -> Array:
        checked_size(image, self._raw)
        return self._rectify(image) if self._rectify else image

    def read(self, path: Path) -> Array:
        with reading(path):
            return self(read_image(path))


class StereoCamera:
    """Two lenses as one rectified pair. Without `right_T_left`, they must bring their own rectification."""

    def __init__(
        self, left: Lens, right: Lens, right_T_left: Pose3 | None = None, baseline: float | None = None
    ) -> None:
        if right_T_left is None:
            self.camera, turns = left.rectified or left.camera, (left.rectified_R_raw, right.rectified_R_raw)
            self.baseline = baseline or right.offset - left.offset
        else:
            self.camera, turns = _rectification(left, right, right_T_left)
            self.baseline = baseline or length(right_T_left)
        if self.baseline < 0:
            raise ValueError("by their calibration, left and right are swapped")
        if not BASELINES[0] <= self.baseline <= BASELINES[1]:
            doubt = "is it in millimetres?" if self.baseline > 1 else "P[3] must be -fx times the metres."
            raise ValueError(f"the baseline is {self.baseline:.4g} m; {doubt} Set `calibration: {{baseline: METRES}}`")
        self.lens_T_camera = Pose3(Rot3.ClosestTo(turns[0].T), np.zeros(3))
        self.left, self.right = View(left, turns[0], self.camera), View(right, turns[1], self.camera)


def checked_rotation(matrix: Array) -> Array:
    if not (np.abs(matrix @ matrix.T - np.eye(3)).max() < 0.01 and np.linalg.det(matrix) > 0):
        raise ValueError(f"the matrix that begins {matrix[0].tolist()} is no rotation")
    return matrix


def _rectification(left: Lens, right: Lens, right_T_left: Pose3) -> tuple[Camera, tuple[Array, Array]]:
    shift, raw = right_T_left.translation(), left.camera
    if shift[0] > np.abs(shift[1:]).max():
        raise ValueError("by their calibration, left and right are swapped; swap their topics, or each `rostopic`")
    if not -shift[0] > np.abs(shift[1:]).max():
        raise ValueError("by their calibration, the cameras are not side by side")
    is_fisheye = left.is_fisheye or right.is_fisheye
    is_ideal = not (is_fisheye or left.distortion.any() or right.distortion.any()) and raw == right.camera
    if is_ideal and right_T_left.equals(Pose3(Rot3(), shift * (1, 0, 0)), 1e-9):
        return raw, (np.eye(3), np.eye(3))
    distortions = [np.zeros(4) if is_fisheye else lens.coefficients for lens in (left, right)]
    lenses = raw.matrix, distortions[0], right.camera.matrix, distortions[1]
    size, turn = (raw.width, raw.height), right_T_left.rotation().matrix()
    left_turn, right_turn, projection, *_ = cv2.stereoRectify(*lenses, size, turn, shift[:, None], alpha=0)
    # At its own focal length a lens keeps its sharpness in the middle, and loses only its rim. That also serves where
    # a model folds over in the image's corners, from which OpenCV works out nonsense.
    is_sane = (
        not is_fisheye
        and 0.4 < projection[0, 0] / raw.fx < 1.6
        and (np.abs(projection[:2, 2] / size - 0.5) < 0.4).all()
    )
    camera = Camera.from_matrix(*size, projection) if is_sane else Camera.centred(*size, raw.fx)
    return camera, (left_turn, right_turn)
