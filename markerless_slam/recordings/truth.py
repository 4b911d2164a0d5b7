"""Gives a recording the truth that its team file names."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pymap3d

from markerless_slam.core.errors import reading
from markerless_slam.core.true_track import EARTH, TrueTrack
from markerless_slam.core.truth_source import TruthSource
from markerless_slam.recordings.recording import Recording
from markerless_slam.recordings.sensors import SensorDecoder, topic_roles
from markerless_slam.recordings.truth_files import read_truth_file
from markerless_slam.recordings.truth_topics import track_of

TF_MESSAGES_SEARCHED = 5000


def with_truth(recording: Recording, folder: Path) -> Recording:
    """Files are relative to `folder`. What the team file names takes the place of truth that came with the data."""
    sources = {name: member.truth for name, member in recording.team.members.items() if member.truth}
    tracks = _made_local({name: _read(recording, name, source, folder) for name, source in sources.items()})
    return replace(recording, truth=replace(recording.truth, tracks=recording.truth.tracks | tracks))


def _read(recording: Recording, name: str, source: TruthSource, folder: Path) -> TrueTrack:
    offset, lever_arm, followed = source.time_offset, source.lever_arm, None
    if source.topic:
        label = source.topic if source.topic.startswith("/") else f"/{name}/{source.topic}"
        with reading(f"{name}'s truth topic {label}"):
            track, followed = track_of(message for _, message in recording.messages(name, [label]))
        offset += recording.team.members[name].clock_offset
    else:
        path = folder / Path(source.file or "").expanduser()
        track, label = read_truth_file(path), path.name
    if lever_arm is None and followed:
        lever_arm = _lever_arm(recording, name, followed)
    if lever_arm is None and track.sigmas is not None:
        recording.warnings.append(
            f"{name} is scored as if its antenna were at the body's origin: give lever_arm under its truth"
        )
    frame = track.frame if track.frame == EARTH else source.frame or track.frame or "files"
    rows = track.rows + np.eye(8)[0] * offset
    return replace(track, rows=rows, source=label, frame=frame, lever_arm=lever_arm or (0.0, 0.0, 0.0))


def _lever_arm(recording: Recording, name: str, frame: str) -> tuple[float, float, float] | None:
    """Look in the calibration files and then in TF, where a frame that is bolted on shows early."""
    mounting, roles = SensorDecoder(recording.team, name).mounting, topic_roles(recording.team, name)
    topics = [topic for topic, role in roles.items() if role in ("tf", "tf_static")]
    messages = islice(recording.messages(name, topics), TF_MESSAGES_SEARCHED)
    while (body_T_frame := mounting.body_T_frame(frame, 0.0)) is None:
        if (entry := next(messages, None)) is None:
            return None
        mounting.tree.add(entry[1], roles[entry[0]] == "tf_static")
    x, y, z = body_T_frame.translation().tolist()
    return x, y, z


def _made_local(tracks: dict[str, TrueTrack]) -> dict[str, TrueTrack]:
    """Put all tracks in ECEF into one east-north-up frame, at the first of their best fixes."""
    earthly = {name: track for name, track in tracks.items() if track.frame == EARTH}
    if not earthly:
        return tracks
    first = next(iter(earthly.values()))
    best = 0 if first.sigmas is None else np.argmin(first.sigmas)
    latitude, longitude, height = map(float, pymap3d.ecef2geodetic(*first.positions[best]))
    for name, track in earthly.items():
        rows = track.rows.copy()
        rows[:, 1:4] = np.column_stack(pymap3d.ecef2enu(*track.positions.T, latitude, longitude, height))
        earthly[name] = replace(track, rows=rows, origin=(latitude, longitude, height))
    return tracks | earthly
