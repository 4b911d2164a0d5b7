"""How far tracks lie from the truth."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from gtsam import Pose3
from scipy.spatial.transform import Rotation

from markerless_slam.core.geometry import Array, align_points, transform
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome

NEAR_SECONDS, LONGEST_BRIDGE, BEYOND_ENDS = 0.1, 1.05, 0.01
SPARSER = 1.5


@dataclass(frozen=True)
class Pairs:
    """Estimated and true positions of the same point, at the same instants."""

    stamps: Array
    estimated: Array
    true: Array
    weights: Array


@dataclass(frozen=True)
class Errors:
    stamps: Array
    metres: Array
    weights: Array
    truth_T_team: Pose3
    frame: str

    def shared_with(self, other: "Errors") -> "Errors":
        both = np.isin(self.stamps, other.stamps)
        return replace(self, stamps=self.stamps[both], metres=self.metres[both], weights=self.weights[both])

    @property
    def rmse(self) -> float | None:
        return root_mean_square(self.metres, self.weights)


def root_mean_square(values: Array, weights: Array | None = None) -> float | None:
    return float(np.sqrt(np.average(np.square(values), weights=weights))) if len(values) else None


def pooled_rmse(errors: dict[str, Errors]) -> float | None:
    metres = np.concatenate([[], *(each.metres for each in errors.values())])
    return root_mean_square(metres, np.concatenate([[], *(each.weights for each in errors.values())]))


def score(outcome: Outcome, truth: Truth, kind: str) -> dict[str, Errors]:
    """Return the errors of each robot's `kind` of track. One rigid transform serves all whose truth shares a frame."""
    frames: dict[str, dict[str, Pairs]] = defaultdict(dict)
    for name, tracks in outcome.tracks.items():
        if name in truth.tracks and kind in tracks:
            true = TrueTrack.like(truth.tracks[name])
            frames[true.frame][name] = paired(tracks[kind], true)
    errors: dict[str, Errors] = {}
    for frame, pairs in frames.items():
        errors |= errors_of(pairs, frame, needs_alignment(outcome, truth, frame))
    return errors


def errors_of(pairs: dict[str, Pairs], frame: str = "", align: bool = True) -> dict[str, Errors]:
    """Weights come out with a mean of 1. Fewer than three pairs can be aligned to almost no error, so give none."""
    estimated, true, weights = (
        np.concatenate([getattr(each, part) for each in pairs.values()]) for part in ("estimated", "true", "weights")
    )
    if len(weights) < (3 if align else 1):
        return {name: Errors(weights[:0], weights[:0], weights[:0], Pose3(), frame) for name in pairs}
    truth_T_team = align_points(true, estimated, weights) if align else Pose3()
    return {
        name: Errors(
            each.stamps,
            np.linalg.norm(transform(truth_T_team, each.estimated) - each.true, axis=1),
            each.weights / weights.mean(),
            truth_T_team,
            frame,
        )
        for name, each in pairs.items()
    }


def needs_alignment(outcome: Outcome, truth: Truth, frame: str) -> bool:
    """A simulation's truth is in the frame of today's reference member, which a saved map's need not be."""
    graph = outcome.graph
    if frame or not truth.in_team_frame:
        return True
    node = graph.fixed.get(graph.team.reference or "")
    is_origin = node is not None and graph.is_placed(node) and graph.origin(node).node == node
    return graph.missions.has_map and not is_origin


def paired(track: Trajectory, truth: TrueTrack) -> Pairs:
    """The sparser of the two gives the instants, and the other is interpolated."""
    point = followed_point(track, truth)
    sparse, dense = (truth, point) if _interval(truth) > SPARSER * _interval(track) > 0 else (point, truth)
    stamps = sparse.stamps[covers(dense, sparse.stamps)]
    if not len(stamps):
        return Pairs(stamps, np.zeros((0, 3)), np.zeros((0, 3)), stamps)
    sigmas = np.ones(len(stamps)) if truth.sigmas is None else np.interp(stamps, truth.stamps, truth.sigmas)
    return Pairs(stamps, point.positions_at(stamps), truth.positions_at(stamps), sigmas**-2)


def followed_point(track: Trajectory, truth: TrueTrack) -> Trajectory:
    """Return the track of the antenna or marker that the truth follows."""
    if not len(track) or not any(truth.lever_arm):
        return track
    rows = track.rows.copy()
    rows[:, 1:4] += Rotation.from_quat(rows[:, 4:]).apply(np.array(truth.lever_arm))
    return Trajectory(rows)


def covers(track: Trajectory, stamps: Array) -> Array:
    """Tell at which instants the track is known: near one of its rows, or between two that follow at its usual pace."""
    if not len(track):
        return np.zeros(len(stamps), bool)
    index = np.searchsorted(track.stamps, stamps)
    before, after = (np.abs(track.stamps[np.clip(each, 0, len(track) - 1)] - stamps) for each in (index - 1, index))
    is_bridged = before + after <= min(SPARSER * _interval(track), LONGEST_BRIDGE)
    is_within = (track.stamps[0] - BEYOND_ENDS <= stamps) & (stamps <= track.stamps[-1] + BEYOND_ENDS)
    return is_within & (is_bridged | (np.minimum(before, after) <= NEAR_SECONDS))


def _interval(track: Trajectory) -> float:
    return float(np.median(np.diff(track.stamps))) if len(track) > 1 else 0.0
