"""Tells from its contents what kind of input a path is."""

from collections.abc import Sequence
from pathlib import Path

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.bags import read_bags
from markerless_slam.recordings.euroc import read_euroc
from markerless_slam.recordings.kitti import read_kitti
from markerless_slam.recordings.recording import Recording, Truth, read_tum
from markerless_slam.recordings.storage.files import find_bags


def open_recording(paths: Sequence[Path], team_file: Path | None) -> Recording:
    """Several EuRoC or KITTI folders are one robot each."""
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
    team = Team.load(team_file) if team_file else None
    if all(is_data_set(path) for path in paths):
        return _read_data_sets(paths, team, team_file)

    bags: list[Path] = []
    for path in paths:
        if not (found := find_bags(path)):
            raise InputError(f"{path}: neither a bag, a folder of bags, nor a EuRoC or KITTI folder")
        bags += found
    if team is None:
        if not (paths[0] / "team.yaml").exists():
            raise InputError(
                f"{paths[0]}: bags need a team file; draft one with `markerless-slam init`, and give it with --team"
            )
        team = Team.load(paths[0] / "team.yaml")
    files = {name: paths[0] / "truth" / f"{name}.tum" for name in team.members}
    tracks: dict[str, Trajectory] = {name: read_tum(file) for name, file in files.items() if file.exists()}
    # The truth is in the frame of the member that `simulate` made the reference, which stands at its origin.
    origin = tracks.get(team.reference or "")
    return read_bags(bags, team, Truth(tracks, origin is not None and abs(origin.positions[0]).max() < 1e-4))


def is_data_set(path: Path) -> bool:
    return any((path / name).exists() for name in ("mav0/cam0/data.csv", "cam0/data.csv", "image_0")) or (
        any((path / name).exists() for name in ("mav0", "cam0")) and not find_bags(path)
    )


def _read_data_sets(paths: Sequence[Path], team: Team | None, team_file: Path | None) -> Recording:
    names = team.robots if team else ["robot"] if len(paths) == 1 else [f"robot{n + 1}" for n in range(len(paths))]
    if len(names) != len(paths):
        raise InputError(f"{team_file}: names {len(names)} robots for {len(paths)} folders")
    parts = []
    for name, path in zip(names, paths, strict=True):
        folder = path / "mav0" if (path / "mav0").exists() else path
        parts.append(read_kitti(folder, name) if (folder / "image_0").exists() else read_euroc(folder, name))
    return Recording(
        team or Team.of_robots(names),
        {name: stream for part in parts for name, stream in part.streams.items()},
        sum(part.frames for part in parts),
        Truth({name: track for part in parts for name, track in part.truth.tracks.items()}),
    )
