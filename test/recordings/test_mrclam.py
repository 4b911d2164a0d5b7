import numpy as np
import pytest
from helpers import command, real_data


def aligned_rmse(estimated, true):
    """Both hold points of the floor as complex numbers."""
    estimated, true = estimated - estimated.mean(), true - true.mean()
    return np.sqrt(np.mean(np.abs(estimated * np.exp(1j * np.angle(np.vdot(estimated, true))) - true) ** 2))


@pytest.mark.parametrize(("subjects", "seconds", "limit"), [(20, 150, 0.05), (5, 300, 0.15)])
def test_five_real_robots_share_a_map_with_and_without_landmarks(tmp_path, subjects, seconds, limit):
    folder, excerpt, estimated, true = real_data("mrclam6"), tmp_path / "excerpt", [], []
    excerpt.mkdir()
    np.savetxt(excerpt / "Barcodes.dat", np.loadtxt(folder / "Barcodes.dat")[:subjects], "%d")
    end = np.loadtxt(folder / "Robot1_Odometry.dat")[0, 0] + seconds
    for path in [*folder.glob("*_Odometry.dat"), *folder.glob("*_Measurement.dat")]:
        rows = np.loadtxt(path)
        np.savetxt(excerpt / path.name, rows[rows[:, 0] < end], "%.3f")
    command("solve", excerpt, "--out", tmp_path / "out")
    for number in range(1, 6):
        truth = np.loadtxt(folder / f"Robot{number}_Groundtruth.dat")
        track = np.loadtxt(tmp_path / "out" / f"robot{number}" / "final.tum")
        assert np.ptp(track[:, 0]) > seconds - 10
        estimated.append(track[:, 1:3] @ (1, 1j))
        true.append(np.interp(track[:, 0], truth[:, 0], truth[:, 1:3] @ (1, 1j)))
    assert aligned_rmse(np.concatenate(estimated), np.concatenate(true)) < limit
