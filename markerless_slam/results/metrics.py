"""The figures of summary.json."""

from collections import Counter
from typing import Any

import numpy as np

from markerless_slam.core.geometry import length, to_row
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.scoring import Errors, needs_alignment, pooled_rmse, root_mean_square, score
from markerless_slam.results.warnings import find_warnings, tied_robots


def summarise(outcome: Outcome, truth: Truth, scored_with: Outcome | None = None) -> dict[str, Any]:
    """Return summary.json. Online errors count only at stamps that `scored_with` has too."""
    online, final = score(outcome, truth, "online"), score(outcome, truth, "final")
    if scored_with:
        others = score(scored_with, truth, "online")
        online = {name: errors.shared_with(others[name]) for name, errors in online.items()}
    robots: dict[str, dict[str, Any]] = {}
    tied = tied_robots(outcome.graph)
    for name, tracks in outcome.tracks.items():
        robots[name] = {"in_team_frame": name in tied, "path_length_m": tracks["final"].path_length}
        robots[name] |= _sighting_figures(outcome, name)
        for kind, errors in (("online", online), ("final", final)):
            robots[name][f"{kind}_rmse_m"] = errors[name].rmse if name in errors else None
    scored = {name: errors for name, errors in final.items() if len(errors.stamps)}
    loops = outcome.loops()
    return {
        "robots": robots,
        "team_rmse_m": pooled_rmse(scored),
        "alignment": _alignment(outcome, truth, {errors.frame for errors in scored.values()}),
        "truth": {name: _truth_figures(TrueTrack.like(truth.tracks[name]), errors) for name, errors in scored.items()},
        "loops": dict(Counter(loop.source for _, loop, accepted in loops if accepted)),
        "loops_refused": sum(not accepted for _, _, accepted in loops),
        "landmarks": _landmarks(outcome.graph),
        "earlier_missions": len(outcome.graph.missions.numbers) - 1,
        "warnings": find_warnings(outcome, truth),
    }


def _alignment(outcome: Outcome, truth: Truth, frames: set[str]) -> str | None:
    if len(frames) != 1:
        return f"one rigid transform for each of the truth's {len(frames)} frames" if frames else None
    return "one rigid transform for the team" if needs_alignment(outcome, truth, *frames) else "none"


def _truth_figures(truth: TrueTrack, errors: Errors) -> dict[str, Any]:
    return {
        "source": truth.source or "the recording's own",
        "pairs": len(errors.stamps),
        "unweighted_rmse_m": root_mean_square(errors.metres),
        "largest_error_m": float(errors.metres.max()),
        "median_sigma_m": None if truth.sigmas is None else float(np.median(truth.sigmas)),
        "lever_arm": truth.lever_arm,
        "enu_origin": truth.origin,
        "truth_T_team": to_row(errors.truth_T_team).tolist(),
    }


def _landmarks(graph: TeamGraph) -> dict[str, Any]:
    rows = {name: to_row(graph.team_T_node(node)).tolist() for name, node in sorted(graph.fixed.items())}
    return {
        name: {
            "xyz": row[:3],
            "quaternion": None if name in graph.unoriented else row[3:],
            "surveyed": name in graph.surveyed,
            "in_team_frame": graph.is_placed(graph.fixed[name]),
        }
        for name, row in rows.items()
        if name not in graph.team.members
    }


def _sighting_figures(outcome: Outcome, robot: str) -> dict[str, Any]:
    own = [each for each in outcome.sightings if each.observer == robot]
    accepted = [each for each in own if each.accepted]
    ranges = [(each.target, length(each.sighting.body_T_target.pose)) for each in accepted]
    ends = outcome.tracks[robot]["final"].stamps
    stamps = np.sort([*ends[:1], *(each.sighting.stamp for each in accepted), *ends[-1:]])
    return {
        "sightings": len(accepted),
        "sightings_not_accepted": len(own) - len(accepted),
        "longest_range_m": max((metres for _, metres in ranges), default=None),
        "longest_robot_range_m": max(
            (metres for target, metres in ranges if not outcome.graph.is_fixed(target)), default=None
        ),
        "longest_gap_s": float(np.diff(stamps).max(initial=0.0)),
    }
