"""Scores, and the paper's Table III."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gtsam import Pose3

from markerless_slam.core.geometry import UP, Array, align_points, length, to_row, transform
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.graph.missions import TODAY
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome

TRUTH_TOLERANCE = 0.1  # seconds to the nearest true pose
LOST_SHARE = 0.2
WORST_SURVEY_TILT = 0.15


@dataclass(frozen=True)
class Errors:
    stamps: Array
    metres: Array

    def shared_with(self, other: "Errors") -> "Errors":
        both = np.isin(self.stamps, other.stamps)
        return Errors(self.stamps[both], self.metres[both])

    @property
    def rmse(self) -> float | None:
        return root_mean_square(self.metres)


def root_mean_square(values: Array) -> float | None:
    return float(np.sqrt(np.mean(np.square(values)))) if len(values) else None


def _paired(track: Trajectory, truth: Trajectory) -> tuple[Array, Array, Array]:
    after = np.searchsorted(truth.stamps, track.stamps)
    gaps = [np.abs(truth.stamps[np.clip(index, 0, len(truth) - 1)] - track.stamps) for index in (after - 1, after)]
    covered = np.minimum(*gaps) <= TRUTH_TOLERANCE
    return track.stamps[covered], track.positions[covered], truth.positions_at(track.stamps[covered])


def _shares_frame(outcome: Outcome, truth: Truth) -> bool:
    """The truth's frame is today's reference member's, which a saved map's need not be."""
    graph, reference = outcome.graph, outcome.graph.team.reference
    if not (truth.in_team_frame and graph.missions.has_map):
        return truth.in_team_frame
    node = graph.fixed.get(reference or "")
    return node is not None and graph.is_placed(node) and graph.origin(node).node == node


def score(outcome: Outcome, truth: Truth, kind: str) -> tuple[dict[str, Errors], Pose3]:
    """Return each robot's position errors on its `kind` of track, and the truth_T_team that was applied."""
    scored = [
        (name, tracks[kind]) for name, tracks in outcome.tracks.items() if name in truth.tracks and kind in tracks
    ]
    pairs = {name: _paired(track, truth.tracks[name]) for name, track in scored}
    truth_T_team = Pose3()
    if not _shares_frame(outcome, truth) and sum(len(stamps) for stamps, _, _ in pairs.values()) >= 3:
        truth_T_team = align_points(*(np.vstack([pair[column] for pair in pairs.values()]) for column in (2, 1)))
    errors = {
        name: Errors(stamps, np.linalg.norm(transform(truth_T_team, estimated) - true, axis=1))
        for name, (stamps, estimated, true) in pairs.items()
    }
    return errors, truth_T_team


def summarise(outcome: Outcome, truth: Truth, scored_with: Outcome | None = None) -> dict[str, Any]:
    """Return summary.json. Online errors count only at stamps that `scored_with` has too."""
    online, final = score(outcome, truth, "online")[0], score(outcome, truth, "final")[0]
    if scored_with:
        others = score(scored_with, truth, "online")[0]
        online = {name: errors.shared_with(others[name]) for name, errors in online.items()}
    robots = {}
    for name, tracks in outcome.tracks.items():
        robots[name] = {"path_length_m": tracks["final"].path_length} | _sighting_figures(outcome, name)
        for kind, errors in (("online", online), ("final", final)):
            robots[name][f"{kind}_rmse_m"] = errors[name].rmse if name in errors else None
    loops = outcome.loops()
    return {
        "robots": robots,
        "team_rmse_m": root_mean_square(np.concatenate([[], *(errors.metres for errors in final.values())])),
        "alignment": None
        if not final
        else "none"
        if _shares_frame(outcome, truth)
        else "one rigid transform for the team",
        "loops": dict(Counter(loop.source for _, loop, accepted in loops if accepted)),
        "loops_refused": sum(not accepted for _, _, accepted in loops),
        "landmarks": _landmarks(outcome.graph),
        "earlier_missions": len(outcome.graph.missions.numbers) - 1,
        "warnings": [
            *_track_warnings(outcome),
            *_recovery_warnings(outcome.graph),
            *_landmark_warnings(outcome),
            *_input_warnings(outcome),
        ],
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


def _track_warnings(outcome: Outcome) -> list[str]:
    graph, warnings = outcome.graph, []
    nodes = {name: [node for track in graph.tracks_of(name) for node in track.nodes] for name in graph.team.robots}
    everyone = [node for own in nodes.values() for node in own]
    given = "a surveyed tag" if graph.surveyed else graph.team.reference
    anchor = "the saved map" if graph.missions.has_map else given or "the first robot"
    for name, own in nodes.items():
        if not own:
            warnings.append(f"{name} has no track: none of its frames or records came")
        elif not all(
            graph.is_placed(n) if graph.has_given_frame else graph.solver.connected(everyone[0], n) for n in own
        ):
            warnings.append(
                f"{name} was not tied to {anchor} throughout, so its final.tum is not all in the team frame, "
                "and map.ply may lack what it saw"
            )
    return warnings


def _recovery_warnings(graph: TeamGraph) -> Iterator[str]:
    for run, track in sorted(graph.tracks.items()):
        for stamp in sorted(graph.cuts[run]) if graph.missions.of(run) == TODAY else ():
            yield f"{run.robot} moved more than odometry told, so its track is cut {stamp - track.stamps[0]:.1f} s in"
    for name in sorted(graph.repeated):
        yield f"{name} is not used, since one frame showed two of it"


def _landmark_warnings(outcome: Outcome) -> Iterator[str]:
    graph, tilts = outcome.graph, defaultdict[str, list[float]](list)
    for (run, _), fact in graph.measurements.items():
        if isinstance(fact, Sighting) and fact.oriented and fact.target in graph.surveyed:
            track = graph.tracks.get(run)
            if (
                track
                and (at := track.anchor(fact.stamp))
                and (step := track.steps[track.nodes.index(at.node)]).tilt_sigma
            ):
                felt = (at.node_T_body.pose * fact.body_T_target.pose).rotation().unrotate(step.up)
                stated = graph.surveyed[fact.target].rotation().unrotate(UP)
                tilts[fact.target].append(float(np.arccos(np.clip(felt @ stated, -1, 1))))
    for name in sorted(tilts):
        if (tilt := np.median(tilts[name])) > WORST_SURVEY_TILT:
            yield f"by gravity, {name} leans {np.degrees(tilt):.0f}° from its rpy, so the team frame is wrong"
    verdicts = Counter((each.target, each.accepted) for each in outcome.sightings if each.sighting.type == LOOSE_TAG)
    for name in sorted({name for name, _ in verdicts} - graph.repeated):
        refused, seen = verdicts[name, False], verdicts[name, False] + verdicts[name, True]
        if refused > max(LOST_SHARE * seen, 2):
            yield f"{refused} of {seen} sightings of {name} were refused: check its size, and that it stood still"


def _input_warnings(outcome: Outcome) -> Iterator[str]:
    for name, dropped in outcome.dropped.items():
        yield from (f"{name} dropped {what}: {count}" for what, count in dropped.items())
    for name, frames_with in outcome.frames_with.items():
        frames = len(outcome.tracks[name]["odometry"]) - 1
        if (lost := frames - frames_with["vision"]) > LOST_SHARE * frames > 0:
            yield f"{name} lost vision in {lost} of {frames} frames: check left and right, calibration and exposure"
        if frames > 0 and not frames_with["imu"]:
            yield f"{name} ran without an IMU, so it did not measure which way is up"
        elif (silent := frames - frames_with["imu"]) > LOST_SHARE * frames > 0:
            yield f"{name} had no IMU readings in {silent} of {frames} frames"
        if frames_with["doubt"]:
            yield f"{name}'s IMU or wheels disagreed with vision: check their units, axes and stamps"


TABLE_ROWS = (
    ("sightings", "sightings", "{:.0f}"),
    ("longest range [m]", "longest_range_m", "{:.2f}"),
    ("longest range to a rover [m]", "longest_robot_range_m", "{:.2f}"),
    ("longest time without one [s]", "longest_gap_s", "{:.1f}"),
    ("online RMSE [m]", "online_rmse_m", "{:.3f}"),
    ("final RMSE [m]", "final_rmse_m", "{:.3f}"),
)


def table(summaries: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Return a header and rows, with a column for each summary; two are also compared."""
    compared = len(summaries) == 2
    rows = [["robot", "", *summaries, *["change"] * compared]]
    for robot in next(iter(summaries.values()))["robots"]:
        named = [robot]
        for label, key, layout in TABLE_ROWS:
            values = [summary["robots"][robot][key] for summary in summaries.values()]
            cells = ["-" if value is None else layout.format(value) for value in values]
            if compared:
                cells.append(f"{values[1] / values[0] - 1:+.0%}" if values[0] and values[1] is not None else "-")
            if any(value is not None for value in values):
                rows.append([named.pop() if named else "", label, *cells])
    return rows


def as_text(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = (
        [cell.ljust(widths[i]) if i < 2 else cell.rjust(widths[i]) for i, cell in enumerate(row)] for row in rows
    )
    return "\n".join("  ".join(cells) for cells in aligned)
