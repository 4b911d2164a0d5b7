"""One robot's entry in a team file, from its bags and the calibration files beside them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.team_file import Topics
from markerless_slam.preparation.pairs import Pair, nearest
from markerless_slam.preparation.robots import GNSS, Robot, body_above, camera_frame, read_tree
from markerless_slam.preparation.shelf import Shelf
from markerless_slam.recordings.bags import KINDS, first_message
from markerless_slam.recordings.calibration import Rig, read_calibration
from markerless_slam.recordings.lenses import BASELINES
from markerless_slam.recordings.transforms import TransformTree, child_of, frame_of

# Odometry that a filter, a camera or GNSS made would be counted twice, or let the truth into the estimate.
NOT_WHEELS = re.compile(
    r"filter|ekf|ukf|fus|gps|gnss|rtk|truth|(?<![a-z])(gt|vo|vio|lio)(?![a-z])|visual|vins|slam|lidar|laser|zed|t265|"
    r"camera|mocap|vicon|estimat|p3d",
    re.I,
)
WHEELS = re.compile(r"wheel|encoder|drive|controller|platform", re.I)


@dataclass
class Entry:
    """Values by their dotted keys. `notes` are comments, which for a key without a value stand alone."""

    values: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)

    def put(self, key: str, value: Any, doubt: str = "") -> None:
        self.values[key] = value
        if doubt:
            self.notes[key] = f"GUESS: {doubt}"


def draft_member(robot: Robot, robots: Sequence[Robot], shelf: Shelf, truth_files: Sequence[Path]) -> Entry:
    entry, pair = Entry(), robot.pairs[0]
    entry.put("type", "rover", robot.doubt)
    if robot.bags:
        entry.put("bags", robot.bags)
    files, doubt = shelf.cameras_of(robot, robots)
    imu_files = shelf.others_of(robot, robots, ".yaml")[:1]
    rig = read_calibration(files + imu_files)
    tree, camera = read_tree(robot.files, robot.namespace), camera_frame(robot.files, pair)
    if not body_above(tree, camera):
        files += _urdf_that_places(shelf.others_of(robot, robots, ".urdf"), shelf, tree, camera)
    imu, imu_frame = _choose_imu(robot, entry, tree, camera, rig)
    _place_cameras(robot, entry, tree, camera, imu_frame if rig.imu_T_left else None)
    _name_cameras(entry, robot.pairs)
    if imu:
        files += imu_files
    if files:
        entry.put("calibration.files", files, doubt)
    _find_baseline(entry, robot, rig, tree, camera)
    _choose_wheels(robot, entry, tree, imu_frame if "calibration.imu_frame" in entry.values else camera)
    _choose_truth(robot, entry, shelf.near(truth_files, robot, robots), is_alone=len(robots) == 1)
    _drop_defaults(entry, robot.name)
    return entry


def _name_cameras(entry: Entry, pairs: Sequence[Pair]) -> None:
    pair = pairs[0]
    rival = f"there is also {pairs[1].left.topic}" if len(pairs) > 1 else ""
    for side, eye in ("left", pair.left), ("right", pair.right):
        entry.put(f"topics.{side}_image", eye.topic, (pair.doubt or rival) if side == "left" else "")
        if eye.info:
            entry.put(f"topics.{side}_info", eye.info)


def _urdf_that_places(urdfs: Sequence[Path], shelf: Shelf, tree: TransformTree, camera: str) -> list[Path]:
    for path in urdfs:
        if set(tree.ancestry(camera)) & {link.child for link in shelf.rigs[path].links}:
            for link in shelf.rigs[path].links:
                tree.pin(link.parent, link.child, from_xyz_rpy(link.xyz, link.rpy))
            return [path]
    return []


def _choose_imu(robot: Robot, entry: Entry, tree: TransformTree, camera: str, rig: Rig) -> tuple[str, str | None]:
    frames = {
        topic: frame_of(message) or "imu"
        for topic in nearest(robot.pairs[0].left.topic, robot.topics(*KINDS["imu"]))
        # RealSense publishes its two halves apart as well, and marks the absent one with -1.
        if (message := first_message(robot.files, topic))
        and -1 not in (message.angular_velocity_covariance[0], message.linear_acceleration_covariance[0])
    }
    usable = [topic for topic, frame in frames.items() if rig.imu_T_left or tree.connects(frame, camera)]
    if not usable:
        if frames:
            entry.notes["topics.imu"] = f"{min(frames)} is left out: neither TF nor a Kalibr file says where it is"
            entry.put("topics.imu", "")
        return "", None
    usable.sort(key=lambda topic: (topic != rig.imu_topic, bool(tree.moving_links(frames[topic], camera))))
    entry.put("topics.imu", usable[0], f"there is also {usable[1]}" if len(usable) > 1 else "")
    return usable[0], frames[usable[0]]


def _place_cameras(robot: Robot, entry: Entry, tree: TransformTree, camera: str, imu_frame: str | None) -> None:
    """`imu_frame` is given if a file places the camera against the IMU."""
    body = body_above(tree, camera)
    if body is None and imu_frame:
        entry.put("calibration.imu_frame", imu_frame if imu_frame != camera else "imu")
        body = body_above(tree, imu_frame) or entry.values["calibration.imu_frame"]
    if body is None:
        body = camera
        while (above := tree.ancestry(body)[1:2]) and not re.search("odom|map|world|earth", above[0]):
            if (body := above[0]) == tree.ancestry(camera)[-1]:
                break
    if body_above(tree, body):
        entry.put("body_frame", body)
    elif body in (camera, imu_frame, "imu"):
        entry.put("body_frame", body)
        entry.notes["body_frame"] = f"TF names no body, so the track is the {'camera' if body == camera else 'IMU'}'s"
    else:
        entry.put("body_frame", body, "TF has no base_link, and this frame carries the camera")
    if entry.values["body_frame"] in ("base_link", f"{robot.name}/base_link"):
        del entry.values["body_frame"]


def _find_baseline(entry: Entry, robot: Robot, rig: Rig, tree: TransformTree, camera: str) -> None:
    pair = robot.pairs[0]
    lenses = rig.lenses or [lens for lens in (pair.left.lens, pair.right.lens) if lens]
    if rig.right_T_left or rig.projections:
        return
    if len(lenses) < 2:
        entry.values.setdefault("calibration.files", [])
        entry.notes["calibration.files"] = "FILL IN: neither CameraInfo nor a file beside the bags has a calibration"
    elif (baseline := lenses[1].offset - lenses[0].offset) > BASELINES[1]:
        entry.put("calibration.baseline", round(baseline / 1000, 9), f"{baseline:.4g} must be in millimetres")
    elif baseline == 0:
        right = camera_frame(robot.files, Pair(pair.right, pair.left))
        if right == camera or not tree.connects(right, camera):
            entry.put("calibration.baseline", None)
            entry.notes["calibration.baseline"] = "FILL IN: the metres between the cameras, which nothing here gives"


def _choose_wheels(robot: Robot, entry: Entry, tree: TransformTree, carrier: str | None) -> None:
    topics = sorted(robot.topics(*KINDS["wheels"]), key=lambda topic: not WHEELS.search(topic))
    body = entry.values.get("body_frame")
    for topic in topics:
        name = topic.removeprefix(robot.namespace)
        if ("wheel" in name or not NOT_WHEELS.search(name)) and (message := first_message(robot.files, topic)):
            if body is None or body != carrier or tree.connects(child_of(message), body):
                entry.put("topics.wheels", topic, "" if WHEELS.search(name) else "is this from the wheels alone?")
                return
            entry.notes["topics.wheels"] = f"{topic} is left out: TF does not connect {child_of(message)} to the body"
            entry.put("topics.wheels", "")
            return
    if topics:
        entry.notes["topics.wheels"] = f"{topics[0]} is left out: by its name it is not from wheels"


def _choose_truth(robot: Robot, entry: Entry, files: Sequence[Path], is_alone: bool) -> None:
    fixes = sorted(robot.topics(GNSS), key=lambda topic: not re.search("rtk|dgps|dgnss", topic, re.I))
    stems = [robot.name, *(file.path.name.partition(".")[0] for file in robot.files)]
    named = [path for path in files if any(stem.lower() in str(path.absolute().parts[-2:]).lower() for stem in stems)]
    if files := named or (files if is_alone else []):
        entry.put("truth.file", files[0], f"there is also {files[1].name}" if len(files) > 1 else "")
    elif fixes:
        entry.put("truth.topic", fixes[0], f"there is also {fixes[1]}" if len(fixes) > 1 else "")


def _drop_defaults(entry: Entry, name: str) -> None:
    for role in Topics.__struct_fields__:
        key = f"topics.{role}"
        if entry.values.get(key) == f"/{name}/{getattr(Topics(), role)}" and key not in entry.notes:
            del entry.values[key]
