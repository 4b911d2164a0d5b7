"""The files of a result folder."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.geometry import to_row
from markerless_slam.core.records import Run
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.pose_graphs import G2O_ORDER
from markerless_slam.results.outcome import JudgedSighting, Outcome
from markerless_slam.team.journal import FILE_NAME, remove_journal

REPORT = "report.html"


def remove_results(folder: Path) -> None:
    """Delete an earlier run's files, and no others, lest they pass for part of the next run."""
    for journal in list(folder.glob(f"*/{FILE_NAME}")):
        for name in "online.tum", "final.tum", "odometry.tum":
            journal.with_name(name).unlink(missing_ok=True)
        remove_journal(journal)
    for name in REPORT, "summary.json", "sightings.csv", "graph.g2o", "map.ply":
        (folder / name).unlink(missing_ok=True)


def write_files(
    folder: Path, outcome: Outcome, summary: dict[str, Any], vertex_id: Callable[[Run, float], int] | None = None
) -> None:
    for robot, tracks in outcome.tracks.items():
        (folder / robot).mkdir(exist_ok=True)
        for kind, track in tracks.items():
            track.save(folder / robot / f"{kind}.tum")
    _write_sightings(folder / "sightings.csv", outcome.sightings)
    _write_g2o(folder / "graph.g2o", outcome.graph, vertex_id)
    if outcome.clouds is not None:
        _write_ply(folder / "map.ply", outcome.clouds)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


def _write_sightings(path: Path, sightings: list[JudgedSighting]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["stamp", "observer", "target", "source", "accepted", "x", "y", "z", "qx", "qy", "qz", "qw"])
        for each in sightings:
            sighting = each.sighting
            pose = [f"{value:.6f}" for value in to_row(sighting.body_T_target.pose)]
            pose = pose if sighting.oriented else pose[:3] + [""] * 4
            writer.writerow(
                [f"{sighting.stamp:.6f}", each.observer, each.target, sighting.source, int(each.accepted), *pose]
            )


def _write_g2o(path: Path, graph: TeamGraph, vertex_id: Callable[[Run, float], int] | None) -> None:
    """gtsam.writeG2o would round to six digits, and takes no robust factors."""
    ids = list(range(graph.solver.size))
    if vertex_id:
        for run, track in graph.tracks.items():
            for stamp, node in zip(track.stamps, track.nodes, strict=True):
                ids[node] = vertex_id(run, stamp)
    with path.open("w") as file:
        for node, name in enumerate(ids):
            print("VERTEX_SE3:QUAT", name, *(f"{value:.12g}" for value in to_row(graph.team_T_node(node))), file=file)
        for first, second, measured in graph.solver.edges:
            information = np.linalg.inv(measured.covariance)[G2O_ORDER][np.triu_indices(6)]
            numbers = (f"{value:.15g}" for value in (*to_row(measured.pose), *information))
            print("EDGE_SE3:QUAT", ids[first], ids[second], *numbers, file=file)


def _write_ply(path: Path, clouds: list[Cloud]) -> None:
    properties = [*(f"float {axis}" for axis in "xyz"), *(f"uchar {colour}" for colour in ("red", "green", "blue"))]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {sum(len(cloud.points) for cloud in clouds)}"]
    with path.open("wb") as file:
        file.write("\n".join([*header, *(f"property {each}" for each in properties), "end_header\n"]).encode())
        for cloud in clouds:
            file.write(
                np.hstack([np.ascontiguousarray(cloud.points, "<f4").view(np.uint8), cloud.colours[:, ::-1]]).tobytes()
            )
