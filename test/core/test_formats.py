import numpy as np
import pytest
from helpers import ROOT, close, random_pose, records_of, steps_along

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.records import Record
from markerless_slam.core.team_file import Team
from markerless_slam.sim.world import TYPES

EXAMPLE = ROOT / "config" / "team.yaml"


def test_records_survive_encoding():
    rng = np.random.default_rng(0)
    for record in records_of("scout", steps_along([random_pose(rng) for _ in range(20)])):
        back = codec.decode(codec.encode(record), Record)
        assert (back.run, back.sequence, back.fact.stamp) == (record.run, record.sequence, record.fact.stamp)
        assert close(back.fact.motion.pose, record.fact.motion.pose, 1e-12, 1e-12)
        assert np.array_equal(back.fact.motion.covariance, record.fact.motion.covariance)


def test_a_cut_record_is_a_value_error():
    data = codec.encode(records_of("scout", steps_along([random_pose(np.random.default_rng(0))]))[0])
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            codec.decode(data[:length], Record)


def test_the_example_team_file_describes_the_simulated_rover():
    team = Team.load(EXAMPLE)
    assert team.robots == ["scout", "porter"]
    for written, built in zip(team.types["rover"].tags, TYPES["rover"].tags, strict=True):
        assert close(written.body_T_tag, built.body_T_tag, 1e-4, 1e-4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_team_file_from_windows_reads_the_same(tmp_path, encoding):
    text = EXAMPLE.read_text().replace("\n", "\r\n").replace("size: 0.09", "size: 9e-2")
    (tmp_path / "team.yaml").write_bytes(text.encode(encoding))
    assert Team.load(tmp_path / "team.yaml") == Team.load(EXAMPLE)


def test_a_model_folder_is_found_beside_the_team_file(tmp_path):
    (tmp_path / "team.yaml").write_text(EXAMPLE.read_text().replace("model: rover", "model: ./mine"))
    assert Team.load(tmp_path / "team.yaml").types["rover"].model == str(tmp_path / "mine")


def test_a_key_left_empty_has_its_default(tmp_path):
    (tmp_path / "team.yaml").write_text(
        "types:\n  robot:\nmembers:\n  a:\n    type: robot\n    topics:\n      # imu: x\n"
    )
    assert Team.load(tmp_path / "team.yaml") == Team.of_robots(["a"])


def test_a_tilde_that_names_nobody_is_part_of_the_path(tmp_path):
    (tmp_path / "team.yaml").write_text(EXAMPLE.read_text().replace("model: rover", "model: ~models/mine"))
    assert Team.load(tmp_path / "team.yaml").types["rover"].model == str(tmp_path / "~models" / "mine")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("reference: lander", "reference: base", "base, is not a member"),
        ("tag_ids: [12,", "tag_ids: [11,", "tag id 11 is used twice"),
        ("tag_ids: [0, 1]", "tag_ids: [0]", "lander has 1 tag_ids"),
        ("static: true", "statik: true", "statik"),
        ("  scout:", "  ../scout:", "../scout: a name is"),
        ("tag_ids: [12,", "tag_ids: [600,", "porter: .*586"),
        ("type: rover", "type: lander\n    topcs: {}", "scout: .*topcs"),
        ("  porter:", "  scout:", "scout.* twice"),
        ("size: 0.24", "size: -0.24", "size"),
        ("members:", "members: [", "line"),
    ],
)
def test_a_wrong_team_file_is_named_with_its_fault(tmp_path, old, new, cause):
    (tmp_path / "team.yaml").write_text(EXAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"(?s)team.yaml: .*{cause}"):
        Team.load(tmp_path / "team.yaml")
