"""The map in Rerun's viewer, as it grows."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from gtsam import Pose3

from markerless_slam.core.cloud import Cloud
from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.geometry import to_row
from markerless_slam.core.output import cache_folder
from markerless_slam.graph.team_graph import TeamGraph
from markerless_slam.robot import scene
from markerless_slam.robot.back_end import BackEnd
from markerless_slam.robot.joint_map import JointMap
from markerless_slam.robot.placing import main_node

WINDOW = "window"
SECONDS = 1.0  # of the robots' time between two pictures


class Viewer:
    """`target` is `window`, or a new .rrd file for `rerun FILE`."""

    def __init__(self, target: str) -> None:
        self._rerun = rerun = _import_rerun()
        self._stream = rerun.RecordingStream("markerless_slam")
        if target != WINDOW:
            if Path(target).suffix != ".rrd" or Path(target).exists():
                raise InputError(f"{target}: --view takes no file, or a new one that ends in .rrd")
            with reading(target, RuntimeError):
                self._stream.save(target)
        elif sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("--view: there is no screen; record with --view FILE.rrd, and open that elsewhere")
        else:
            os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
            with reading("--view", RuntimeError):
                self._stream.spawn(hide_welcome_screen=True)
        self._stream.log("team", rerun.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
        self._shown_at = -np.inf
        self._picture: object = None
        self._entities: set[str] = set()
        self._joint_map: tuple[BackEnd, JointMap] | None = None

    def show(self, back_end: BackEnd, is_last: bool = False) -> None:
        """Call this as often as convenient; it draws only when the tracks have grown."""
        graph, rerun = back_end.graph, self._rerun
        stamp = max((track.stamps[-1] for name in graph.team.robots for track in graph.tracks_of(name)), default=0.0)
        if (abs(stamp - self._shown_at) < SECONDS and not is_last) or (node := main_node(graph)) is None:
            return
        self._shown_at, before, self._entities = stamp, self._entities, set()
        self._stream.set_time("stamp", timestamp=stamp)
        for kind, ends in scene.edges(graph, node).items():
            colour = scene.COLOURS.get(kind, scene.OTHER_COLOUR)
            self._log(["team", "edges", kind], rerun.LineStrips3D(ends, colors=np.array(colour), radii=0.015))
        for name, at in scene.bodies(graph, node).items():
            self._member(graph, name, at, before)
        self._clouds(back_end, node, before)
        for entity in before - self._entities:
            self._stream.log(entity, rerun.Clear(recursive=True))
        if (picture := next(reversed(list(back_end.history.pictures)), None)) and picture is not self._picture:
            self._picture = picture
            self._stream.log("sightings", rerun.EncodedImage(contents=picture.jpeg, media_type="image/jpeg"))
        if is_last:
            self._stream.flush()

    def _member(self, graph: TeamGraph, name: str, node: int, before: set[str]) -> None:
        rerun, pose = self._rerun, graph.team_T_node(node)
        if (entity := self._log(["team", "members", name], self._transform(pose))) not in before:
            self._stream.log(f"{entity}/name", rerun.Points3D([[0, 0, 0]], labels=[name], radii=0.05))
            if name in graph.team.members and (shape := scene.shape_of(graph.team.type_of(name).model)):
                corners, normals = shape.triangles.reshape(-1, 3), shape.normals.reshape(-1, 3)
                colours = scene.corner_colours(shape)
                mesh = rerun.Mesh3D(vertex_positions=corners, vertex_normals=normals, vertex_colors=colours)
                self._stream.log(f"{entity}/mesh", mesh)
        axes, half_sizes = scene.ellipsoid(graph, node)
        frame = rerun.Transform3D(translation=pose.translation(), mat3x3=axes)
        self._log(["team", "uncertainty", name], frame, rerun.Ellipsoids3D(half_sizes=[half_sizes]))

    def _clouds(self, back_end: BackEnd, node: int, before: set[str]) -> None:
        """Each submap's points are sent once; after that only its pose is."""
        if not self._joint_map or self._joint_map[0] is not back_end:
            self._joint_map = back_end, JointMap(back_end.graph, back_end.submaps, back_end.blob)
        for piece in self._joint_map[1].pieces(node):
            entity = self._log(["team", "map", piece.digest.hex()], self._transform(piece.team_T_submap))
            if entity not in before and (blob := back_end.blob(piece.digest)) and (cloud := Cloud.read(blob.data)):
                points = self._rerun.Points3D(cloud.points, colors=cloud.colours[:, ::-1], radii=cloud.spacing / 2)
                self._stream.log(entity, points)

    def _log(self, parts: list[str], *things: Any) -> str:
        entity = str(self._rerun.new_entity_path(parts))
        self._entities.add(entity)
        self._stream.log(entity, *things)
        return entity

    def _transform(self, pose: Pose3) -> Any:
        row = to_row(pose)
        return self._rerun.Transform3D(translation=row[:3], quaternion=self._rerun.Quaternion(xyzw=row[3:]))


def _import_rerun() -> Any:
    """Rerun sends analytics unless its settings forbid it, so it gets settings of ours, beside the user's."""
    home = cache_folder() / "viewer"
    (settings := home / "rerun" / "analytics.json").parent.mkdir(parents=True, exist_ok=True)
    paths = {"config_file_path": str(settings), "data_dir_path": str(home / "analytics")}
    settings.write_text(json.dumps({"analytics_enabled": False, "analytics_id": "0" * 32, "metadata": {}, **paths}))
    os.environ["XDG_CONFIG_HOME"] = str(home)
    try:
        import rerun
    except ImportError:
        raise InputError("--view needs rerun-sdk: pip install '.[view]' in markerless_slam's folder") from None
    return rerun
