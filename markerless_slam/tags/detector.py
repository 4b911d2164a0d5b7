"""AprilTags of one family in an image."""

import ctypes

import pupil_apriltags

from markerless_slam.core.geometry import Array
from markerless_slam.tags.pattern import refined_corners
from markerless_slam.tags.regions import likely_parts

# Wrong bits to correct. The small families would find tags in gravel, and the large ones need gigabytes for two.
CORRECTED_BITS = {"tag36h11": 2, "tagStandard41h12": 2, "tag16h5": 0, "tagCircle21h7": 0}


class TagDetector(pupil_apriltags.Detector):
    def __init__(self, family: str = "tag36h11") -> None:
        """The base class corrects two bits in any family, so it is given the smallest, which is then replaced."""
        super().__init__("tag16h5", quad_decimate=1.0)
        self.libc.apriltag_detector_clear_families(self.tag_detector_ptr)
        placeholder = self.tag_families.pop("tag16h5")
        self.libc.tag16h5_destroy(placeholder)
        create = getattr(self.libc, f"{family}_create")
        create.restype = ctypes.POINTER(type(placeholder.contents))
        self.tag_families[family] = codes = create()
        self._cells = codes.contents.width_at_border, codes.contents.total_width
        self._border_is_light = bool(codes.contents.reversed_border)
        self.libc.apriltag_detector_add_family_bits(self.tag_detector_ptr, codes, CORRECTED_BITS.get(family, 1))

    def __del__(self) -> None:
        """The base class frees the family before the detector that still reads it, which can crash."""
        if self.tag_detector_ptr is not None:
            self.libc.apriltag_detector_destroy(self.tag_detector_ptr)
            for family, codes in self.tag_families.items():
                getattr(self.libc, f"{family}_destroy")(codes)

    def corners(self, grey: Array) -> list[tuple[int, Array]]:
        """Return each tag's id and corners. AprilTag puts pixel centres at halves, and we at whole numbers."""
        inner, outer = self._cells
        return [
            (tag.tag_id, refined_corners(grey, tag.corners - (0.5 - columns.start, 0.5 - rows.start), inner, outer))
            for rows, columns in likely_parts(grey, self._border_is_light, (outer - inner) / 2 / inner)
            for tag in self.detect(grey[rows, columns])
        ]
