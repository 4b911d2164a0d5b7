"""How long it takes to score a run and write its result folder."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, present

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import UP
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.core.true_track import TrueTrack
from markerless_slam.graph.offline import solve
from markerless_slam.recordings.pose_graphs import read_g2o
from markerless_slam.recordings.recording import Truth
from markerless_slam.results.outcome import Outcome
from markerless_slam.results.publish import publish
from markerless_slam.sim.records import KNOT_SECONDS, Fleet

AT_ONCE = 10**6  # steps for each update, since only the solved graph matters here
FRAME_RATE, POINTS_PER_METRE = 10, 200


def _timed(label: str, folder: Path, outcome: Outcome, truth: Truth) -> None:
    began = time.process_time()
    publish(folder, label, outcome, truth)
    seconds, megabytes = time.process_time() - began, (folder / "report.html").stat().st_size / 1e6
    print(f"{label}, {outcome.graph.solver.size} poses: {seconds:.1f} s of CPU; report {megabytes:.1f} MB", flush=True)


def _mission(hours: float) -> tuple[Outcome, Truth]:
    """A simulated graph, filled out with a row for each frame, a cloud along the tracks and fixes for truth."""
    fleet, rng = Fleet.of(2, hours, 0), np.random.default_rng(0)
    outcome = Outcome.of_graph(*solve(fleet.team, fleet.records(), True, AT_ONCE))
    tracks, truth = {}, {}
    for name, true in zip(fleet.team.robots, fleet.tracks, strict=True):
        knots = outcome.tracks[name]["final"]
        stamps = np.arange(0, knots.stamps[-1], 1 / FRAME_RATE)
        turns = knots.rows[np.searchsorted(knots.stamps, stamps), 4:]
        frames = Trajectory(np.column_stack([stamps, knots.positions_at(stamps), turns]))
        tracks[name] = dict.fromkeys(("odometry", "online", "final"), frames)
        fixes = KNOT_SECONDS * np.arange(len(true)), true * (1, 1, 0), "earth", np.full(len(true), 0.02)
        truth[name] = replace(TrueTrack.ordered(*fixes), source="fixes", lever_arm=(0.0, 0.0, 1.0))
    points = np.repeat(fleet.tracks.reshape(-1, 3) * (1, 1, 0), POINTS_PER_METRE, axis=0)
    points = (points + rng.normal(0, (2, 2, 0.1), points.shape)).astype(np.float32)
    cloud = Cloud(points, rng.integers(90, 130, points.shape, np.uint8), 0.1, UP)
    return replace(outcome, tracks=tracks, clouds=[cloud]), Truth(truth)


def publishing(out: Path) -> None:
    if present(name := "pose_graphs/sphere2500.g2o"):
        given = read_g2o(DATA / name)
        _timed(
            "sphere2500",
            out / "sphere",
            Outcome.of_graph(*solve(given.team, given.records, given.judged, AT_ONCE)),
            Truth(),
        )
    for hours in 0.3, 3:
        _timed(f"simulated, 2 rovers for {hours} h", out / f"{hours} h", *_mission(hours))
