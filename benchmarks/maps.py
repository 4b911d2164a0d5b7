"""Saved maps, recovery, landmarks and ghosts, over three simulated days at one site."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import in_process
from gtsam import Pose3
from scipy.spatial import KDTree

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.geometry import Array, align_points, transform
from markerless_slam.core.measurements import Imu, Measurement, StereoFrame, Wheels
from markerless_slam.core.records import Run
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Recording, read_tum
from markerless_slam.robot import joint_map
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.team.journal import Journal
from markerless_slam.team.saved_map import SavedMap

SITE = """
seconds: 50
rovers:
  scout:
    route: [{x: 4.5, y: -3, wait: 1, watch: lander}, {x: 5, y: 6}, {x: 11, y: 8}, {x: 13, y: -2}]
  porter:
    arm: true
    route: [{x: 3.2, y: 6, wait: 1, watch: lander}, {x: 3.4, y: -5, watch: scout}, {x: 9, y: -5}, {x: 11, y: 5}]
tags:
  - {id: 100, x: 6.8, y: 3, facing: -120}
  - {id: 101, x: 6.5, y: 4.5, facing: -150}
  - {id: 102, x: 13, y: 4, facing: 170}
  - {id: 103, x: 11, y: -4, facing: 140}
"""
SEED, ROVERS = 5, ("scout", "porter")
SUNS = {1: (40, 20), 2: (130, 35), 3: (220, 20)}  # bearing and elevation, by day
STARTS = range(0, 48, 3)
PICKED_UP, COVERED, PUT_DOWN = 30.0, 4.0, 6.0


def _day(out: Path, day: int) -> Path:
    if not (folder := out / f"day{day}").exists():
        bearing, elevation = SUNS[day]
        (out / "site.yaml").write_text(f"{SITE}day: {day}\nsun_bearing: {bearing}\nsun_elevation: {elevation}")
        in_process("simulate", out / "site.yaml", "--seed", SEED, "--out", folder)
    return folder


def _first_map(out: Path) -> tuple[Path, Pose3]:
    """Return the first day's result, and the rigid transform that fits its tracks to the truth."""
    if not (folder := out / "map").exists():
        in_process("replay", _day(out, 1), "--out", folder)
    tracks = {name: read_tum(folder / name / "final.tum") for name in ROVERS}
    true = [_truth(out, 1, name).positions_at(track.stamps) for name, track in tracks.items()]
    return folder, align_points(np.vstack(true), np.vstack([track.positions for track in tracks.values()]))


def _truth(out: Path, day: int, name: str) -> Trajectory:
    return read_tum(_day(out, day) / "truth" / f"{name}.tum")


def _errors(track: Trajectory, truth: Trajectory, truth_T_team: Pose3) -> Array:
    return np.linalg.norm(transform(truth_T_team, track.positions) - truth.positions_at(track.stamps), axis=1)


def relocalising(out: Path) -> None:
    """A lone rover, by its surroundings alone. A start counts if it has a pose within 3 s, and all are within 0.1 m."""
    saved, truth_T_team = _first_map(out)
    for day in 2, 3:
        waits, errors, unaligned = [], [], []
        for name, start in ((name, start) for name in ROVERS for start in STARTS):
            given = _day(out, day) / name, "--team", _day(out, day) / "team.yaml", "--without", "markerless,tags"
            in_process("replay", *given, "--map", saved, "--start", start, "--duration", 3, "--out", out / "start")
            if (path := out / "start" / name / "online.tum").stat().st_size:
                online, truth = read_tum(path), _truth(out, day, name)
                waits.append(online.stamps[0] - truth.stamps[0] - start)
                errors.append(_errors(online, truth, truth_T_team).max())
                unaligned.append(_errors(online, truth, Pose3()).max())
        print(
            f"simulated, sun {SUNS[1]} -> {SUNS[day]}: of {len(ROVERS) * len(STARTS)} starts, {len(waits)} placed, "
            f"{np.less(errors, 0.1).sum()} within 0.1 m ({np.less(unaligned, 0.1).sum()} with the map unaligned); "
            f"median wait {np.median(waits):.1f} s; error median {np.median(errors):.3f} m, worst {max(errors):.3f} m",
            flush=True,
        )


def _carried(recording: Recording, name: str, sensors: tuple[type, ...]) -> Iterator[Measurement]:
    """Drive, stand with covered lenses, and go on from an earlier point of the route."""
    zero = recording.truth.tracks[name].stamps[0]
    for each in recording.streams[name]():
        if each.stamp >= zero + PICKED_UP + COVERED:
            break
        if each.stamp > zero + PICKED_UP and isinstance(each, StereoFrame):
            dark = partial(np.zeros, (each.camera.height, each.camera.width), np.uint8)
            each = replace(each, load_left=dark, load_right=dark)
        elif each.stamp > zero + PICKED_UP and isinstance(each, Wheels):
            each = replace(each, angular_velocity=np.zeros(3), velocity=np.zeros(3))
        if isinstance(each, sensors):
            yield each
    for each in recording.streams[name]():
        if each.stamp >= zero + PUT_DOWN and isinstance(each, sensors):
            yield replace(each, stamp=each.stamp + PICKED_UP + COVERED - PUT_DOWN)


def recovery(out: Path) -> None:
    """The second day's recording, spliced, in the first day's map."""
    (saved, truth_T_team), recording = _first_map(out), open_recording([_day(out, 2)], None)
    for name in ROVERS:
        truth = Trajectory(_truth(out, 2, name).rows + np.eye(8)[0] * (PICKED_UP + COVERED - PUT_DOWN))
        uncovered = truth.stamps[0] + PUT_DOWN
        for sensors in (StereoFrame,), (StereoFrame, Wheels), (StereoFrame, Wheels, Imu):
            spliced = replace(recording, streams={name: partial(_carried, recording, name, sensors)})
            with redirect_stderr(io.StringIO()):
                arguments = ["markerless", "tags"], 0.0, PICKED_UP + COVERED + 20, SavedMap.load(saved)
                rows = replay_into(None, spliced, *arguments)[0].tracks[name]["online"].rows
            online = Trajectory(rows[rows[:, 0] >= uncovered])
            errors = _errors(online, truth, truth_T_team)
            back = online.stamps[errors < 0.1] - uncovered
            print(
                f"simulated, {name} with {', '.join(kind.__name__ for kind in sensors)}: {errors[0]:.1f} m off; "
                f"within 0.1 m after {f'{back[0]:.1f} s' if len(back) else 'never'}; {errors[-1]:.3f} m after 20 s",
                flush=True,
            )


def landmarks(out: Path) -> None:
    saved, truth_T_team = _first_map(out)
    for name, found in json.loads((saved / "summary.json").read_text())["landmarks"].items():
        error = truth_T_team.transformFrom(found["xyz"]) - _truth(out, 1, name).positions[0]
        print(f"simulated, {name}: {np.linalg.norm(error):.3f} m off")


def ghosts(out: Path) -> None:
    """A ghost is a point over 0.15 m above a rover's true path and within 0.6 m of it, where no rock is."""
    folder, truth_T_team = _first_map(out)
    saved = SavedMap.load(folder)
    back_end = BackEnd(saved.team, Run("scout", "benchmark"), Journal(None, saved.team), saved)
    path = np.vstack([_truth(out, 1, name).positions for name in ROVERS])

    def count(label: str) -> None:
        (cloud,) = joint_map.JointMap(back_end.graph, back_end.submaps, back_end.blob).clouds()
        points = transform(truth_T_team, cloud.points)
        distances, nearest = KDTree(path[:, :2]).query(points[:, :2])
        is_ghost = (distances < 0.6) & (points[:, 2] > path[nearest, 2] + 0.15)
        print(f"simulated, {label}: {is_ghost.sum()} ghosts among {len(points)} points")

    with patch.object(joint_map, "_swept", lambda points, *_: np.zeros(len(points), bool)):
        count("teammates kept")
    count("teammates removed")
