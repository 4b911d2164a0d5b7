"""The figures of docs/mrclam.md. The solver gets a copy of the data without the truth."""

import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from common import DATA, cpu_timed, present

from markerless_slam.recordings.mrclam import read_logs
from markerless_slam.recordings.planar.calibration import calibrate
from markerless_slam.recordings.planar.errors import Errors

SET, ROBOTS = "mrclam6", (1, 2, 3, 4, 5)


def mrclam(out: Path) -> None:
    if present(SET):
        _score("with landmarks", _copy(out))
        _score("robots only", _copy(out, landmarks=False))


def mrclam_errors(out: Path) -> None:
    """Print what the calibration finds, with and without landmarks."""
    if present(SET):
        fits = []
        for landmarks in True, False:
            logs, began = read_logs(DATA / SET, landmarks, identities=True)[0], time.process_time()
            fits.append(calibrate(logs))
            print(f"{'with' if landmarks else 'without'} landmarks: {time.process_time() - began:.1f} s of CPU")
        values = np.array([[each.errors for each in fit.values()] for fit in fits])
        print("least and greatest of the five robots: with landmarks; robots only")
        for name, term in zip(Errors._fields, values.transpose(2, 0, 1), strict=True):
            print(f"{name}:", "; ".join(f"{fit.min():.3f} to {fit.max():.3f}" for fit in term))


def mrclam_damaged(out: Path) -> None:
    if present(SET):
        for landmarks, label in (False, "robots only"), (True, "with landmarks"):
            _score(f"{label}, 5% misread", _copy(out, landmarks, misread=0.05))
            _score(f"{label}, 20% misread", _copy(out, landmarks, misread=0.2))
            _score(f"{label}, robots 1, 2 and 4", _copy(out, landmarks, robots=(1, 2, 4)))
            _score(f"{label}, turn rates 60% too high", _copy(out, landmarks, turn_factor=1.6))


def _copy(
    out: Path, landmarks: bool = True, robots: Iterable[int] = ROBOTS, misread: float = 0.0, turn_factor: float = 1.0
) -> Path:
    folder, random = Path(mkdtemp(dir=out)), np.random.default_rng(101)
    barcodes = np.loadtxt(DATA / SET / "Barcodes.dat")
    np.savetxt(folder / "Barcodes.dat", barcodes if landmarks else barcodes[: len(ROBOTS)], "%d")
    for number in robots:
        commands, readings = f"Robot{number}_Odometry.dat", f"Robot{number}_Measurement.dat"
        np.savetxt(folder / commands, np.loadtxt(DATA / SET / commands) * (1, 1, turn_factor), "%.4f")
        rows = np.loadtxt(DATA / SET / readings)
        is_misread = random.random(len(rows)) < misread
        rows[is_misread, 1] = random.choice(barcodes[:, 1], is_misread.sum())
        np.savetxt(folder / readings, rows, "%.3f")
    return folder


def _score(label: str, folder: Path) -> None:
    seconds = cpu_timed("solve", folder, "--out", folder / "out")
    estimated, true = [], []
    for path in sorted(folder.glob("out/robot*/final.tum")):
        track, truth = np.loadtxt(path), np.loadtxt(DATA / SET / f"{path.parent.name.title()}_Groundtruth.dat")
        estimated.append(track[:, 1:3] @ (1, 1j))
        true.append(np.interp(track[:, 0], truth[:, 0], truth[:, 1:3] @ (1, 1j)))
    ours, theirs = (points - points.mean() for points in map(np.concatenate, (estimated, true)))
    similarity = np.vdot(ours, theirs) / np.vdot(ours, ours)
    rmse = np.sqrt(np.mean(np.abs(ours * similarity / abs(similarity) - theirs) ** 2))
    print(f"{label}: RMSE {rmse:.3f} m, map {1 / abs(similarity) - 1:+.1%} in size, {seconds:.0f} s of CPU", flush=True)
