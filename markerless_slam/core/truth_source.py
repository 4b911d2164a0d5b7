"""Where a member's true track comes from. It reaches scoring only."""

from typing import Annotated

from msgspec import Meta

from markerless_slam.core.sections import Section, Triple


class TruthSource(Section, frozen=True):
    topic: str | None = None  # NavSatFix, or a stamped pose
    file: str | None = None  # RTKLIB's .pos or TUM, relative to the team file
    time_offset: Annotated[float, Meta(gt=-1e10, lt=1e10)] = 0.0  # seconds to add to its stamps
    lever_arm: Triple | None = None  # the antenna or marker, in the body's frame
    frame: str | None = None  # members whose truth has the same frame are aligned together

    def __post_init__(self) -> None:
        if bool(self.topic) == bool(self.file):
            raise ValueError("truth needs either a topic or a file")
