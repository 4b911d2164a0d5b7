"""What the sensors deliver. Stamps are seconds; images are rectified, 8-bit, grey or BGR."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gtsam import Pose3

from markerless_slam.core.camera import Camera, to_grey
from markerless_slam.core.geometry import Array


@dataclass(frozen=True)
class StereoFrame:
    """Images are decoded when first used, since most stages skip most frames."""

    stamp: float
    camera: Camera
    baseline: float
    body_T_camera: Pose3
    load_left: Callable[[], Array]
    load_right: Callable[[], Array]

    @cached_property
    def left(self) -> Array:
        return self.load_left()

    @cached_property
    def left_grey(self) -> Array:
        return to_grey(self.left)

    @cached_property
    def right_grey(self) -> Array:
        return to_grey(self.load_right())


@dataclass(frozen=True)
class Imu:
    stamp: float
    angular_velocity: Array
    acceleration: Array
    body_T_imu: Pose3


@dataclass(frozen=True)
class Wheels:
    """The body's velocity in its own frame, as the wheels count it."""

    stamp: float
    angular_velocity: Array
    velocity: Array


Measurement = StereoFrame | Imu | Wheels
