"""Tries a draft on its bags, mends what has one remedy, and notes the tags in view."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.preparation.checks import Findings, examine
from markerless_slam.preparation.draft import Draft
from markerless_slam.preparation.member import Entry
from markerless_slam.preparation.problem import Problem
from markerless_slam.preparation.tag_check import TagCheck
from markerless_slam.recordings.bags import recording_of
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.recording import Truth
from markerless_slam.tags.detector import TagDetector

# Each further family costs a detection a frame, and the others are seldom printed.
OTHER_FAMILIES = "tagStandard41h12", "tag25h9", "tag16h5"
MOST_ROUNDS = 3


def settle(draft: Draft, file: Path, duration: float) -> list[str]:
    """Write the draft to `file`, as well as its bags let it be made. Return the problems that remain."""
    for _ in range(MOST_ROUNDS):
        file.write_text(draft.text(file.parent), "utf-8")
        recording, others = recording_of(draft.bags, Team.load(file), Truth(), []), _OtherFamilies()
        findings = examine(recording, duration, others.look if not draft.tag_family else lambda _: None)
        if not (_mend(draft, findings) | _adopt_family(draft, findings, others)):
            break
    draft.tag_notes = _tag_notes(findings.tags)
    file.write_text(draft.text(file.parent), "utf-8")
    return [*draft.faults, *recording.warnings, *map(str, findings.problems)]


class _OtherFamilies:
    def __init__(self) -> None:
        self._detectors: dict[str, TagDetector] = {}
        self.seen: Counter[tuple[str, int]] = Counter()

    def look(self, frame: StereoFrame) -> None:
        """A tag counts only if both cameras see it, since small families are also found in rocks."""
        for family in OTHER_FAMILIES:
            detector = self._detectors[family] = self._detectors.get(family) or TagDetector(family)
            if ids := dict(detector.corners(frame.left_grey)).keys():
                self.seen.update((family, tag_id) for tag_id in ids & dict(detector.corners(frame.right_grey)).keys())


def _mend(draft: Draft, findings: Findings) -> bool:
    is_mended = False
    for problem in findings.problems:
        if (entry := draft.members.get(problem.member)) and _is_worth_trying(problem, entry):
            for index, (key, value) in enumerate(problem.remedy.items()):
                entry.put(key, value, "" if index else problem.text)
            is_mended = True
    return is_mended


def _is_worth_trying(problem: Problem, entry: Entry) -> bool:
    """A remedy that did not help is not tried again. Lenses that a file ties to topics would be swapped along."""
    lenses = read_calibration(entry.values.get("calibration.files", ())).lenses
    if "topics.left_image" in problem.remedy and any(lens.topic for lens in lenses):
        return False
    return bool(problem.remedy) and not any(entry.notes.get(key, "").endswith(problem.text) for key in problem.remedy)


def _adopt_family(draft: Draft, findings: Findings, others: _OtherFamilies) -> bool:
    if findings.tags.observers or not (best := others.seen.most_common(1)) or best[0][1] < 2:
        return False
    draft.tag_family = best[0][0][0]
    return True


def _tag_notes(tags: TagCheck) -> list[str]:
    """The bags do not say who carries a tag, and one that moves would ruin the map as a landmark."""
    groups: dict[float | None, list[int]] = defaultdict(list)
    for tag_id in sorted(tag_id for tag_id, seen in tags.observers.items() if seen.total() > 1):
        size = float(np.median(tags.sizes[tag_id])) if tags.sizes[tag_id] else None
        groups[next((each for each in groups if each and size and abs(size / each - 1) < 0.08), size)].append(tag_id)
    if not groups:
        return []
    lines = [
        "GUESS: these tags are in view, with sizes as stereo measures them. Keep here those that stand still in the",
        "field. Give those on a robot to it as tag_ids, and place them with `markerless-slam measure-tags`.",
        "loose_tags:",
    ]
    for size, ids in groups.items():
        observers = ", ".join(sorted({robot for tag_id in ids for robot in tags.observers[tag_id]}))
        metres = f"{np.median([each for tag_id in ids for each in tags.sizes[tag_id]]):.3f}" if size else "METRES"
        lines.append(f"  - {{ids: {ids}, size: {metres}}}  # seen by {observers}")
    return lines
