"""A keyframe's features with their stereo depth: upright AKAZE features, and the ground's marks."""

import cv2
import numpy as np
from gtsam import Pose3
from msgspec import Struct

from markerless_slam.core.camera import Camera
from markerless_slam.core.geometry import Array
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.stereo import Rig, flatten_light, match_stereo, search_disparities
from markerless_slam.places.overhead import Marks, ground_marks
from markerless_slam.places.signature import words_of
from markerless_slam.places.vocabulary import CODE_BYTES

MOST_FEATURES, REGIONS = 600, 100
MOST_PIXELS = 600_000
UPRIGHT_BYTES = 61


class Features(Struct, frozen=True, array_like=True):
    """The best come first. Journals store these, and older ones have no `ground`."""

    camera: Camera
    baseline: float
    body_T_camera: Pose3
    observations: Array
    descriptors: Array
    ground: Marks | None = None

    @classmethod
    def of(cls, frame: StereoFrame) -> "Features":
        camera, left, right = frame.camera, frame.left_grey, frame.right_grey
        while camera.width * camera.height > MOST_PIXELS:
            camera = camera.window(0, 0, camera.width & ~1, camera.height & ~1).scaled(0.5)
            left, right = (_halved(image[: 2 * camera.height, : 2 * camera.width]) for image in (left, right))
        left, right = flatten_light(left), flatten_light(right)
        ground = ground_marks(Rig(camera, frame.baseline), left, right)
        pixels, descriptors = upright_features(left)
        observations, matched = match_stereo(left, right, pixels, search_disparities(left, right, pixels))
        kept = observations[matched].astype(np.float32), descriptors[matched]
        return cls(camera, frame.baseline, frame.body_T_camera, *kept, ground)

    @property
    def rig(self) -> Rig:
        return Rig(self.camera, self.baseline)

    @property
    def words(self) -> Array:
        marks = self.ground.descriptors if self.ground else np.zeros((0, CODE_BYTES), np.uint8)
        return words_of(self.descriptors, marks)


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def upright_features(image: Array) -> tuple[Array, Array]:
    """Return pixels and descriptors: each region's strongest, then each one's second, and so on.

    The strongest of all would crowd on one chequerboard, or along the horizon.
    """
    akaze = cv2.AKAZE.create(cv2.AKAZE_DESCRIPTOR_MLDB_UPRIGHT, threshold=3e-4, nOctaves=3, nOctaveLayers=3)
    points, descriptors = akaze.detectAndCompute(image, None)  # type: ignore[call-overload]
    if not points:
        return np.zeros((0, 2)), np.zeros((0, UPRIGHT_BYTES), np.uint8)
    pixels, weakness = np.array([point.pt for point in points]), np.array([-point.response for point in points])
    regions = (pixels // np.sqrt(image.size / REGIONS)) @ (1, REGIONS)
    order = np.lexsort((weakness, regions))
    ranks = np.arange(len(order)) - np.searchsorted(regions[order], regions[order])
    chosen = order[np.lexsort((weakness[order], ranks))[:MOST_FEATURES]]
    return pixels[chosen], descriptors[chosen]
