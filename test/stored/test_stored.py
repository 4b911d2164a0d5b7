"""Files as released versions wrote them, from a simulated mission. Never write them anew."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import close, command, view_of

from markerless_slam.core.records import Step
from markerless_slam.markerless.estimator import Estimator
from markerless_slam.markerless.eye import Eye
from markerless_slam.markerless.model import Model
from markerless_slam.team.journal import read_journal, read_journals

JOURNAL = Path(__file__).parent / "journal-1.db"
TRUE_ENDS = {"scout": (-5.398, 1.480, 0.050), "porter": (-2.996, 1.866, 0.121)}


def test_a_journal_of_format_1_opens_whole_and_solves(tmp_path):
    team, records = read_journal(JOURNAL)
    assert (team.reference, team.robots) == ("lander", ["scout", "porter"])
    kinds = Counter(type(record.fact).__name__ for record in records)
    assert kinds == {"Step": 16, "Sighting": 30, "Place": 15, "Submap": 2, "Loop": 1, "Verdict": 31}
    command("solve", JOURNAL, "--out", tmp_path)
    for rover, end in TRUE_ENDS.items():
        assert np.loadtxt(tmp_path / rover / "final.tum")[-1, 1:4] == pytest.approx(end, abs=0.05)


def test_a_journal_of_format_2_opens_whole_and_solves_in_its_maps_frame(tmp_path):
    path = JOURNAL.with_name("journal-2.db")
    kinds = Counter(type(record.fact).__name__ for record in read_journal(path)[1])
    assert kinds == {"Step": 6, "Sighting": 3, "Place": 4, "Submap": 1, "Loop": 4, "Verdict": 7, "Sequel": 1}
    command("solve", path, "--out", tmp_path)
    assert np.loadtxt(tmp_path / "scout" / "final.tum")[-1, 1:4] == pytest.approx((4.772, -2.311, 0.146), abs=0.2)


def test_a_journal_of_format_3_opens_whole_with_its_rounded_steps_and_its_joiner():
    team, records = read_journals([JOURNAL.with_name("journal-3.db")])
    assert team.robots == ["scout", "porter", "late"]
    assert Counter(type(record.fact).__name__ for record in records) == {
        "Step": 6,
        "Sighting": 2,
        "Verdict": 2,
        "Place": 5,
        "Join": 1,
    }
    step = [record.fact for record in records if isinstance(record.fact, Step)][-1]
    assert step.path[-1] == pytest.approx([1.4, 0.5855, -0.0004, 0.0026, 0.00576, -0.00396, 0.00012, 0.99998], abs=1e-5)
    assert step.motion.covariance[5, 1] == pytest.approx(-2.617e-09, rel=1e-3)


def test_inspect_counts_and_lists_a_journals_records():
    assert "sighting 15, verdict 15, step 8" in command("inspect", JOURNAL).stdout
    listed, total = command("inspect", JOURNAL, "--robot", "scout", "--kind", "loop").stdout.splitlines()
    assert " loop: porter/" in listed
    assert total.endswith(": loop 1")
    assert "its team has scout, porter" in command("inspect", JOURNAL, "--robot", "nobody", status=2).stderr


def test_a_model_folder_of_format_1_opens_whole_and_finds_its_robot(world, photograph):
    model, body = Model.load(Path(__file__).parent / "model-1"), world.rovers["scout"].drive.world_T_body(0)
    assert (model.card.format, model.card.pose_samples, model.card.accuracy[2].detection_rate) == (1, 81048, 0.89)
    for bearing in 0.5, 2.0, 5.0:
        frame = photograph(camera := view_of(body, 4.0, bearing))
        fits = Estimator(model).find([Eye(frame.left, frame.camera)])
        assert any(close(fit.camera_T_target.pose, camera.between(body), 0.03, 0.02) for fit in fits)
