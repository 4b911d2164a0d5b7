"""What a reader must know before trusting a result."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from markerless_slam.core.geometry import UP, Array
from markerless_slam.core.records import Sighting
from markerless_slam.core.sightings import LOOSE_TAG
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.graph.missions import TODAY
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.scoring import errors_of, paired

LOST_SHARE = 0.2
WORST_SURVEY_TILT = 0.15
LEAST_COVERED, SCORED_WITHIN = 0.5, 2.5
# Latencies, whole seconds, and GPS time and TAI against UTC.
LIKELY_OFFSETS = [sign * seconds for seconds in (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 18, 19, 37) for sign in (1, -1)]


def find_warnings(outcome: Outcome, truth: Truth) -> list[str]:
    warnings = [
        *_track_warnings(outcome.graph),
        *outcome.frame_changes,
        *_recovery_warnings(outcome.graph),
        *_loop_warnings(outcome),
        *_landmark_warnings(outcome),
        *_input_warnings(outcome),
    ]
    for name, tracks in outcome.tracks.items():
        if len(tracks["final"]) and len(truth.tracks.get(name, ())):
            warnings += _truth_warnings(name, tracks["final"], TrueTrack.like(truth.tracks[name]))
    return warnings


def _loop_warnings(outcome: Outcome) -> Iterator[str]:
    loops = [accepted for _, _, accepted in outcome.loops()]
    if (refused := loops.count(False)) > max(LOST_SHARE * len(loops), 5):
        yield f"{refused} of {len(loops)} loops were not accepted: they are false, or their covariances are too narrow"


def tied_robots(graph: TeamGraph) -> list[str]:
    """Return the robots whose whole track is in the team frame."""
    nodes = {name: [node for track in graph.tracks_of(name) for node in track.nodes] for name in graph.team.robots}
    first = next((own[0] for own in nodes.values() if own), 0)
    return [
        name
        for name, own in nodes.items()
        if own and all(graph.is_placed(n) if graph.has_given_frame else graph.solver.connected(first, n) for n in own)
    ]


def _track_warnings(graph: TeamGraph) -> Iterator[str]:
    given = "a surveyed tag" if graph.surveyed else graph.team.reference
    anchor, tied = "the saved map" if graph.missions.has_map else given or "the first robot", tied_robots(graph)
    for name in graph.team.robots:
        if not graph.tracks_of(name):
            yield f"{name} has no track: none of its frames or records came"
        elif name not in tied:
            yield (
                f"{name} was not tied to {anchor} throughout, so its final.tum is not all in the team frame, "
                "and map.ply may lack what it saw"
            )


def _truth_warnings(name: str, track: Trajectory, truth: TrueTrack) -> Iterator[str]:
    if not len(stamps := paired(track, truth).stamps):
        yield (
            f"{name} is not scored: its truth runs from {truth.stamps[0]:.1f} to {truth.stamps[-1]:.1f} s and its "
            f"track from {track.stamps[0]:.1f} to {track.stamps[-1]:.1f} s; check the truth's time_offset"
        )
        return
    if (share := _share_scored(track, stamps)) < LEAST_COVERED:
        yield f"{name}'s truth covers only {share:.0%} of its track, and the rest is not scored"
    if truth.source and (offset := _better_offset(track, truth)):
        yield f"{name}'s error would fall by over half with {offset:+g} s added to its truth's time_offset"


def _share_scored(track: Trajectory, stamps: Array) -> float:
    """Return the share of the track's rows that lie within a few seconds of one of `stamps`."""
    first, last = (np.searchsorted(stamps, track.stamps + reach) for reach in (-SCORED_WITHIN, SCORED_WITHIN))
    return float((last > first).mean())


def _better_offset(track: Trajectory, truth: TrueTrack) -> float:
    """Only a shift that leaves nearly as much to compare counts, since a short piece fits anything."""
    found = {}
    for offset in (0.0, *LIKELY_OFFSETS):
        errors = errors_of({"": paired(track, replace(truth, rows=truth.rows + offset * np.eye(8)[0]))})[""]
        found[offset] = errors.rmse or 0.0, len(errors.stamps)
    rmse, count = found[0.0]
    best = min((offset for offset in found if found[offset][1] >= 0.8 * count), key=found.__getitem__)
    return best if found[best][0] < rmse / 2 else 0.0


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
            at = graph.anchor(run, fact.stamp)
            if at and (step := graph.tracks[run].steps[bisect_left(graph.tracks[run].nodes, at.node)]).tilt_sigma:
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
