"""How far sightings were off, by the best reference that a run has."""

from dataclasses import dataclass

import numpy as np

from markerless_slam.core.geometry import Array, angle, length
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import JudgedSighting, Outcome
from markerless_slam.results.scoring import covers

MOST_PER_SOURCE = 1000
POOR_FIX = 3.0  # times the sigma of the best
POSES_COMPARED, WORST_AXES = 20, 0.3


@dataclass(frozen=True)
class SightingError:
    judged: JudgedSighting
    range: float
    metres: float


def sighting_errors(outcome: Outcome, truth: Truth) -> tuple[str, list[SightingError]]:
    """Return what was measured against, and the errors of an even sample of the sightings."""
    sample = []
    for source in sorted({each.sighting.source for each in outcome.sightings}):
        own = [each for each in outcome.sightings if each.target and each.sighting.source == source]
        sample += own[:: len(own) // MOST_PER_SOURCE + 1]
    tracks = {name: TrueTrack.like(track) for name, track in truth.tracks.items() if len(track)}
    stamps = np.array([each.sighting.stamp for each in sample])
    known = {name: _is_sure(track, stamps, outcome.graph.is_fixed(name)) for name, track in tracks.items()}
    seen = [
        each
        for index, each in enumerate(sample)
        if each.observer in outcome.tracks
        and all(name in tracks and known[name][index] for name in (each.observer, each.target))
        and tracks[each.observer].frame == tracks[each.target].frame
    ]
    if not seen:
        errors = [(each, _against_map(outcome, each)) for each in sample]
        basis = "position, against the final map"
    elif all(_has_body_axes(outcome.tracks[name]["final"], tracks[name]) for name in {each.observer for each in seen}):
        errors = [(each, float(np.linalg.norm(np.subtract(*_offsets(each, tracks))))) for each in seen]
        basis = "position, against the truth"
    else:
        errors = [(each, float(np.ptp(np.linalg.norm(_offsets(each, tracks), axis=1)))) for each in seen]
        basis = "distance alone, against the truth"
    return basis, [
        SightingError(each, length(each.sighting.body_T_target.pose), metres)
        for each, metres in errors
        if metres is not None
    ]


def _is_sure(track: TrueTrack, stamps: Array, stands_still: bool) -> Array:
    """Tell when the truth is known, and not by a poor fix, whose error would pass for the sighting's."""
    covered = covers(track, stamps) | stands_still
    if track.sigmas is None:
        return covered
    return covered & (np.interp(stamps, track.stamps, track.sigmas) <= POOR_FIX * track.sigmas.min())


def _offsets(each: JudgedSighting, tracks: dict[str, TrueTrack]) -> Array:
    """Return the sighted and the true vector between the two points that the truth follows, in the observer's axes."""
    observer, target, sighting = tracks[each.observer], tracks[each.target], each.sighting
    sighted = sighting.body_T_target.pose.transformFrom(np.array(target.lever_arm)) - np.array(observer.lever_arm)
    return np.array([sighted, observer.at(sighting.stamp).transformTo(target.at(sighting.stamp).translation())])


def _has_body_axes(track: Trajectory, truth: TrueTrack) -> bool:
    """Tell whether both move the same way by their own axes; fixes have none, and a marker's may be turned."""
    stamps = track.stamps[covers(truth, track.stamps)]
    if truth.sigmas is not None or len(stamps) < 2 or (truth.rows[:, 7] == 1).all():
        return False
    ours, theirs = (
        [each.at(stamps[0]).between(each.at(stamp)) for stamp in stamps[:: len(stamps) // POSES_COMPARED + 1]]
        for each in (track, truth)
    )
    reach = max(1.0, *map(length, theirs))
    gaps = [first.between(second) for first, second in zip(ours, theirs, strict=True)]
    return bool(np.median([angle(gap) + length(gap) / reach for gap in gaps]) < WORST_AXES)


def _against_map(outcome: Outcome, each: JudgedSighting) -> float | None:
    graph, stamp = outcome.graph, each.sighting.stamp
    observer, target = graph.locate(each.observer, stamp), graph.locate(each.target, stamp)
    if not (observer and target and graph.solver.connected(observer.node, target.node)):
        return None
    sighted = graph.team_T_body(observer) * each.sighting.body_T_target.pose
    return length(sighted.between(graph.team_T_body(target)))
