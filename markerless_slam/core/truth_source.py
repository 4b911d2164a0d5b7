"""Where a member's true track comes from. It reaches scoring only."""

from markerless_slam.core.sections import Section


class TruthSource(Section, frozen=True):
    topic: str | None = None
