"""The results that other tools open: TUM, CSV, g2o, PLY and GeoTIFF."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import to_row
from markerless_slam.core.records import Run
from markerless_slam.core.team_file import NAME_PATTERN
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.recordings.pose_graphs import G2O_ORDER
from markerless_slam.results.outcome import JudgedSighting, Outcome
from markerless_slam.results.top_view import TopView

ELEVATION_PIXELS = 4096
SIGHTING_COLUMNS = "stamp,observer,target,source,accepted,x,y,z,qx,qy,qz,qw,reason"


def write_exports(folder: Path, outcome: Outcome, vertex_id: Callable[[Run, float], int] | None = None) -> None:
    for robot, tracks in outcome.tracks.items():
        if not re.match(NAME_PATTERN, robot):
            raise InputError(f"{robot[:80]!r} is no robot's name: that is a letter, then letters, digits or _")
        (folder / robot).mkdir()
        for kind, track in tracks.items():
            track.save(folder / robot / f"{kind}.tum")
    _write_sightings(folder / "sightings.csv", outcome.sightings)
    _write_g2o(folder / "graph.g2o", outcome.graph, vertex_id)
    if outcome.clouds is not None:
        _write_ply(folder / "map.ply", outcome.clouds)
    if outcome.clouds:
        _write_geotiff(folder / "elevation.tif", TopView.of(outcome.clouds, ELEVATION_PIXELS))


def _write_sightings(path: Path, sightings: list[JudgedSighting]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(SIGHTING_COLUMNS.split(","))
        for each in sightings:
            sighting = each.sighting
            pose = [f"{value:.6f}" for value in to_row(sighting.body_T_target.pose).tolist()]
            pose = pose if sighting.oriented else pose[:3] + [""] * 4
            names = map(_as_text, (each.observer, each.target, sighting.source))
            writer.writerow([f"{sighting.stamp:.6f}", *names, int(each.accepted), *pose, _as_text(each.reason)])


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking it for a formula, even one that parts cells at semicolons or tabs."""
    cell = re.sub(r"[\x00-\x1f]", " ", cell)
    return re.sub(r'(^|;)(?=[\s"]*[=+\-@])', r"\1'", cell)


def _write_g2o(path: Path, graph: TeamGraph, vertex_id: Callable[[Run, float], int] | None) -> None:
    """gtsam.writeG2o would round to six digits, and takes no robust factors."""
    ids, edges = list(range(graph.solver.size)), list(graph.solver.edges)
    if vertex_id:
        for run, track in graph.tracks.items():
            for stamp, node in zip(track.stamps, track.nodes, strict=True):
                ids[node] = vertex_id(run, stamp)
    informations = np.linalg.inv(np.array([measured.covariance for _, _, measured in edges]).reshape(-1, 6, 6))
    triangle = np.arange(36).reshape(6, 6)[G2O_ORDER][np.triu_indices(6)]
    vertex, edge = "VERTEX_SE3:QUAT %d" + " %.12g" * 7 + "\n", "EDGE_SE3:QUAT %d %d" + " %.15g" * 28 + "\n"
    with path.open("w") as file:
        for node, name in enumerate(ids):
            file.write(vertex % (name, *to_row(graph.team_T_node(node)).tolist()))
        for (first, second, measured), numbers in zip(edges, informations.reshape(-1, 36)[:, triangle], strict=True):
            file.write(edge % (ids[first], ids[second], *to_row(measured.pose).tolist(), *numbers.tolist()))


def _write_geotiff(path: Path, view: TopView) -> None:
    """In the team frame, which GeoTIFF calls a user-defined system, in metres."""
    (left, bottom), citation = view.corner, "team frame|"
    # Each key, the tag that holds its value (0 if it is given here), a count and the value or its offset.
    model, pixel_is_area, metres = (1024, 0, 1, 32767), (1025, 0, 1, 1), (3076, 0, 1, 9001)
    keys = (1, 1, 0, 4, *model, *pixel_is_area, *(1026, 34737, len(citation), 0), *metres)
    tags = [
        (33550, "d", 3, (view.cell, view.cell, 0.0), True),  # ModelPixelScale
        (33922, "d", 6, (0.0, 0.0, 0.0, left, bottom + view.size[1], 0.0), True),  # ModelTiepoint
        (34735, "H", len(keys), keys, True),  # GeoKeyDirectory
        (34737, "s", 0, citation, True),  # GeoAsciiParams
        (42113, "s", 0, "nan", True),  # GDAL_NODATA
    ]
    tifffile.imwrite(path, view.heights, compression="zlib", metadata=None, extratags=tags)


def _write_ply(path: Path, clouds: list[Cloud]) -> None:
    properties = [*(f"float {axis}" for axis in "xyz"), *(f"uchar {colour}" for colour in ("red", "green", "blue"))]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {sum(len(cloud.points) for cloud in clouds)}"]
    with path.open("wb") as file:
        file.write("\n".join([*header, *(f"property {each}" for each in properties), "end_header\n"]).encode())
        for cloud in clouds:
            file.write(
                np.hstack([np.ascontiguousarray(cloud.points, "<f4").view(np.uint8), cloud.colours[:, ::-1]]).tobytes()
            )
