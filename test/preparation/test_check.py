import json
from dataclasses import replace
from datetime import datetime, timezone

import cv2
import msgspec
import numpy as np
import pymap3d
import pytest
from bag_maker import writing
from gtsam import Pose3
from helpers import close

from markerless_slam.cli.main import main
from markerless_slam.core.camera import Camera
from markerless_slam.core.measurements import Imu, StereoFrame, Wheels
from markerless_slam.core.team_file import Member, MemberType, Team
from markerless_slam.preparation.checks import examine, first_seconds
from markerless_slam.preparation.tag_check import TagCheck
from markerless_slam.preparation.tag_survey import survey_tags
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.recording import Recording, Truth
from markerless_slam.tags.detector import TagDetector

CAMODOCAL = """%YAML:1.0
---
model_type: PINHOLE
image_width: 688
image_height: 512
distortion_parameters: {{k1: 0, k2: 0, p1: 0, p2: 0}}
projection_parameters: {{fx: {}, fy: {}, cx: {}, cy: {}}}
"""


@pytest.fixture(scope="module")
def recording(mission):
    return open_recording([mission], None)


@pytest.fixture(scope="module")
def scout(recording):
    return list(first_seconds(recording.streams["scout"](), 4.5))


def changed(measurements, kind, change):
    return [replace(each, **change(each)) if isinstance(each, kind) else each for each in measurements]


def problems(measurements, recording):
    plain = replace(recording, team=Team.of_robots(["scout"]), streams={"scout": lambda: iter(measurements)})
    return [str(problem) for problem in examine(replace(plain, seconds={"scout": 9}), 9).problems]


def swapped(frame):
    return {"load_left": frame.load_right, "load_right": frame.load_left}


def in_g_and_degrees(imu):
    return {"acceleration": imu.acceleration / 9.81, "angular_velocity": np.degrees(imu.angular_velocity)}


def test_a_sound_robot_passes(scout, recording):
    assert problems(scout, recording) == []


@pytest.mark.parametrize(
    ("kind", "change", "finding"),
    [
        (StereoFrame, lambda frame: {"load_right": lambda: np.roll(frame.right_grey, 2, 0)}, "2.0 px apart in height"),
        (Wheels, lambda wheels: {"velocity": 0 * wheels.velocity}, "the wheels go 0 times as far"),
    ],
)
def test_a_fault_is_named(kind, change, finding, scout, recording):
    (found,) = problems(changed(scout, kind, change), recording)
    assert finding in found


def test_a_static_member_that_nobody_can_see_is_found():
    types = {"rover": MemberType(), "lander": MemberType(static=True)}
    team = Team({"scout": Member("rover"), "base": Member("lander")}, types, reference="base")
    (problem,) = examine(Recording(team, {}, 0, Truth()), 1).problems
    assert str(problem).startswith("base: has neither tag_ids nor a type with a model")
    assert "no robot would be placed" in problem.text


def test_check_finds_and_init_mends_swapped_cameras_and_an_imus_units(scout, tmp_path, capsys):
    with writing(tmp_path / "scout", "bag") as bag:
        faulty = changed(changed(scout, StereoFrame, swapped), Imu, in_g_and_degrees)
        bag.measurements(first_seconds(iter(faulty), 1.5))
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "setup")]) == 0
    assert "problem" not in capsys.readouterr().out
    text = (team := tmp_path / "setup" / "team.yaml").read_text()
    for line in "left_image: /stereo/right/image_rect", "acceleration_unit: g", "rate_unit: deg/s":
        assert f"{line}  # GUESS" in text
    team.write_text(text.replace("rate_unit: deg/s", ""))
    assert main(["check", str(tmp_path), "--team", str(team)]) == 1
    assert "so it is in degrees; set calibration.rate_unit to deg/s" in capsys.readouterr().out


def test_init_finds_the_family_and_size_of_tags_in_view(tmp_path):
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_25h9)
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 60), np.uint8), (360, 240))
    scene[60:150, 100:190] = np.pad(cv2.aruco.generateImageMarker(dictionary, 7, 70), 10, constant_values=255)
    views = scene[:, :320].copy, scene[:, 35:355].copy
    with writing(tmp_path / "run") as bag:
        bag.measurements(StereoFrame(n, Camera.centred(320, 240, 300), 0.1, Pose3(), *views) for n in (1, 2, 3))
    assert main(["init", str(tmp_path), "--out", str(tmp_path / "setup")]) == 0
    text = (tmp_path / "setup" / "team.yaml").read_text()
    assert "\ntag_family: tag25h9\n" in text
    assert "{ids: [7], size: 0.200}" in text


def looked_at(team, measurements):
    check = TagCheck(team)
    for frame in [each for each in measurements if isinstance(each, StereoFrame)][:3]:
        check.look("scout", frame)
    return [str(problem) for problem in check.problems()]


def with_lander(team, **changes):
    lander = msgspec.structs.replace(team.types["lander"], **changes)
    return msgspec.structs.replace(team, types=team.types | {"lander": lander})


def test_a_tag_measured_with_its_white_border_is_found(scout, recording):
    tags = tuple(msgspec.structs.replace(tag, size=0.3) for tag in recording.team.types["lander"].tags)
    (found,) = looked_at(with_lander(recording.team, tags=tags, model=None), scout)
    assert "is given as 0.3 m, and stereo measures 0.2" in found


def test_tags_and_a_model_with_different_origins_are_found(scout, recording):
    assert looked_at(recording.team, scout) == []
    mounts = recording.team.types["lander"].tags
    tags = tuple(msgspec.structs.replace(tag, xyz=(*tag.xyz[:2], tag.xyz[2] - 0.4)) for tag in mounts)
    (found,) = looked_at(with_lander(recording.team, tags=tags), scout)
    assert found.startswith("lander: its model's origin lies at")
    assert json.loads(found[found.index("[") : found.index("]") + 1]) == pytest.approx([0, 0, -0.4], abs=0.06)


def test_a_pass_by_the_lander_measures_its_tags(scout, recording):
    mounts = recording.team.types["lander"].tags
    survey = survey_tags(scout, TagDetector(), [2, 3], mounts[2].body_T_tag)
    assert close(survey.mounts[3].body_T_tag, mounts[3].body_T_tag, 0.04, 0.06)
    assert survey.mounts[3].size == pytest.approx(0.24, abs=0.005)


def write_like_s3li(folder, scout, truth):
    """DLR's Etna release: a ROS 1 bag with no TF, camodocal files, and RTKLIB's positions in GPS time."""
    frames = [each for each in scout if isinstance(each, StereoFrame)]
    camera = frames[0].camera.scaled(688 / 640)
    with writing(folder / "Bagfiles" / "s3li_crater", "bag") as bag:
        for frame in frames:
            bag.imu("/imu/data", frame.stamp, np.zeros(3), (0, 0, 9.8))
            for side, image in ("left", frame.left_grey), ("right", frame.right_grey):
                bag.image(f"/stereo/{side}/image_rect", frame.stamp, cv2.resize(image, (688, 516))[:512])
    for name in "cam0", "cam1":
        (folder / f"{name}_pinhole.yaml").write_text(CAMODOCAL.format(*camera.intrinsics))
    lines = ["%  GPST                  latitude(deg) longitude(deg)  height(m)   Q  ns   sdn(m)   sde(m)   sdu(m)"]
    for frame in frames:
        place = pymap3d.enu2geodetic(*(truth.at(frame.stamp) * frame.body_T_camera).translation(), 37.7, 15.0, 2600)
        time = datetime.fromtimestamp(frame.stamp + 18, timezone.utc)
        lines.append(f"{time:%Y/%m/%d %H:%M:%S.%f} {place[0]:.9f} {place[1]:.9f} {place[2]:.4f} 1 9 0.01 0.01 0.02")
    (folder / "GT").mkdir()
    (folder / "GT" / "s3li_crater.pos").write_text("\n".join(lines))
    return frames[0].baseline


def test_a_recording_like_dlrs_needs_only_its_baseline(scout, recording, tmp_path, capsys):
    baseline = write_like_s3li(etna := tmp_path / "Etna é", scout, recording.truth.tracks["scout"])
    assert main(["init", str(etna), "--out", str(tmp_path / "setup")]) == 0
    assert "/imu/data is left out" in capsys.readouterr().out
    team, out = tmp_path / "setup" / "team.yaml", tmp_path / "result"
    replay = ["replay", str(etna), "--team", str(team), "--out", str(out), "--without", "places,submaps"]
    assert main(replay) == 2
    assert "nothing gives the baseline" in capsys.readouterr().err
    team.write_text(team.read_text().replace("baseline:  # FILL IN", f"baseline: {baseline}  #"))
    assert main(replay) == 0
    summary = json.loads((out / "summary.json").read_text())
    assert summary["robots"]["s3li_crater"]["final_rmse_m"] < 0.03
