import shutil

import numpy as np
import pytest
from helpers import command, real_data

from markerless_slam.core.errors import InputError
from markerless_slam.core.records import Sighting, Step
from markerless_slam.recordings.mrclam import read_logs, read_mrclam, true_targets
from markerless_slam.recordings.planar.calibration import calibrate

LANDMARKS = 4 * np.exp(1j * np.arange(8) * np.pi / 4)
# For three simulated robots. Wheels and cameras are right on average, which the calibration has to assume.
SPEED_SCALES, RANGE_SCALES, TURN_SCALES, DELAY = (0.03, 0.0, -0.03), (-0.02, 0.03, -0.01), (-0.4, -0.37, -0.42), 0.3


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Three robots wander for 150 s. Their cameras give depth, and misread one barcode in twenty."""
    folder, random, times = tmp_path_factory.mktemp("mrclam"), np.random.default_rng(1), np.arange(3000) * 0.05
    np.savetxt(folder / "Barcodes.dat", [(subject, 50 + subject) for subject in range(1, 14)], "%d")
    poses = []
    for robot in range(3):
        told = np.repeat(random.uniform((0.1, -0.4), (0.3, 0.9), (75, 2)) * (random.random((75, 2)) > 0.2), 40, axis=0)
        np.savetxt(folder / f"Robot{robot + 1}_Odometry.dat", np.column_stack([1000 + times, told]), "%.3f")
        done = np.vstack([np.zeros((round(DELAY / 0.05) + 1, 2)), told])[: len(times)] * 0.05
        headings = 2 * robot + np.cumsum(done[:, 1]) * np.exp(TURN_SCALES[robot])
        moves = done[:, 0] * np.exp(SPEED_SCALES[robot] + 1j * headings)
        poses.append((np.cumsum(moves) - np.cumsum(moves).mean() + 0.8j * np.exp(2j * robot), headings))
    targets = np.vstack([*(positions for positions, _ in poses), np.outer(LANDMARKS, np.ones(len(times)))])
    for robot, (positions, headings) in enumerate(poses):
        seen = ((targets - positions) * np.exp(-1j * headings))[:, ::5].T
        frames, shown = np.nonzero((np.abs(np.angle(seen)) < 0.55) & (np.abs(seen) > 1))
        points, codes = seen[frames, shown], 51 + shown + 2 * (shown > 2)
        codes = np.where(random.random(len(codes)) < 0.05, random.integers(51, 64, len(codes)), codes)
        depths = points.real * np.exp(random.normal(-RANGE_SCALES[robot], 0.005, len(codes)))
        rows = np.column_stack([1000 + times[5 * frames], codes, depths, random.normal(np.angle(points), 0.005)])
        np.savetxt(folder / f"Robot{robot + 1}_Measurement.dat", rows, "%.3f")
    return folder


@pytest.fixture
def copy(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "copy")


def sightings(records):
    return {(each.run, each.sequence): each.fact for each in records.records if isinstance(each.fact, Sighting)}


def summary(folder):
    log = read_logs(folder, landmarks=True, identities=True)[0]["robot1"]
    return log.targets, log.stamps.tolist(), log.ranges.tolist(), log.knots.tolist()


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


def test_the_calibration_finds_simulated_errors(simulated):
    found = [each.errors for each in calibrate(read_logs(simulated, landmarks=True, identities=True)[0]).values()]
    assert [errors.speed_scale for errors in found] == pytest.approx(SPEED_SCALES, abs=0.01)
    assert [errors.range_scale for errors in found] == pytest.approx(RANGE_SCALES, abs=0.01)
    assert [errors.turn_scale for errors in found] == pytest.approx(TURN_SCALES, abs=0.02)
    assert [errors.delay for errors in found] == pytest.approx([DELAY] * 3, abs=0.05)
    assert [errors.depth for errors in found] == pytest.approx([1] * 3, abs=0.05)


def test_misread_barcodes_do_not_reach_the_back_end(copy, caplog):
    rows = np.loadtxt(path := copy / "Robot1_Measurement.dat")
    is_changed = (rows[:, 1] == 56) & (np.abs(rows[:, 0] - np.median(rows[rows[:, 1] == 56, 0])) < 3)
    before = sightings(read_mrclam(copy))
    rows[is_changed, 1] = 60  # the landmark opposite, for several frames on end
    np.savetxt(path, rows, "%.3f")
    after = sightings(read_mrclam(copy))

    def count(seen, target):
        return sum(fact.target == target for fact in seen.values())

    assert count(after, "landmark 6") < count(before, "landmark 6")
    assert count(after, "landmark 10") == count(before, "landmark 10") > 10
    assert "misread barcodes" in caplog.text


def test_erased_identities_have_no_effect(simulated, copy):
    for path in copy.glob("*_Measurement.dat"):
        rows = np.loadtxt(path)
        rows[rows[:, 1] <= 55, 1] = 54
        np.savetxt(path, rows, "%.3f")
    ours, relabelled = (sightings(read_mrclam(folder, identities=False)) for folder in (simulated, copy))
    assert ours.keys() == relabelled.keys()
    assert all(fact.body_T_target.pose.equals(relabelled[key].body_T_target.pose, 1e-12) for key, fact in ours.items())
    erased = {key for key, fact in ours.items() if (fact.type, fact.target) == ("robot", None)}
    assert erased == true_targets(simulated).keys() == {key for key in ours if "landmark" not in str(ours[key].target)}
    assert len(erased) > 50
    assert set(true_targets(copy).values()) == {"robot4"}


def test_a_missing_robot_is_no_landmark_and_a_blind_one_keeps_its_track(copy, caplog):
    (copy / "Robot2_Odometry.dat").unlink()
    (copy / "Robot3_Measurement.dat").unlink()
    given = read_mrclam(copy, landmarks=False)
    assert {(run.robot, fact.target) for (run, _), fact in sightings(given).items()} == {("robot1", "robot3")}
    assert {record.run.robot for record in given.records if isinstance(record.fact, Step)} == {"robot1", "robot3"}
    assert "robot 2 is left out" in caplog.text
    assert "Robot3_Measurement.dat: no such file" in caplog.text


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (", ", "."), (";", ","), ("\t", ",")])
def test_spreadsheet_exports_read_the_same(simulated, copy, separator, point):
    for path in copy.glob("*.dat"):
        lines = path.read_text().replace(".", point).replace(" ", separator).splitlines()
        path.write_text("\r\n".join(reversed(lines) if "Odometry" in path.name else lines), "utf-8-sig")
    assert summary(copy) == summary(simulated)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("Robot1_Measurement.dat", lambda rows: rows[:, [0, 2, 1, 3]], "is not a barcode"),
        ("Robot1_Measurement.dat", lambda rows: rows * (1, 1, 1000, 1), "is not a range in metres"),
        ("Robot1_Measurement.dat", lambda rows: rows * (1, 1, 1, 57.3), "is not a bearing in radians"),
        ("Robot1_Odometry.dat", lambda rows: rows * (1000, 1, 1), "must be in seconds"),
        ("Robot1_Odometry.dat", lambda rows: rows * (1, 1000, 1), "is not a speed in m/s"),
        ("Robot1_Odometry.dat", np.round, "lost their decimals"),
        ("Barcodes.dat", lambda rows: np.vstack([rows, (14, 51)]), "1 and 14 both have the barcode 51"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(copy, name, change, cause):
    np.savetxt(copy / name, change(np.loadtxt(copy / name)), "%.3f")
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_mrclam(copy)
