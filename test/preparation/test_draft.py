import json
import shutil

import numpy as np
import pytest
from bag_maker import writing
from gtsam import Pose3
from helpers import real_data

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.preparation.draft import draft_team
from markerless_slam.recordings.inputs import open_recording

CAMERA, BLANK, ZERO = Camera.centred(32, 24, 30.0), np.zeros((24, 32), np.uint8), np.zeros(3)


def cameras(bag, left, right, start=100, baseline=0.2, frame="eye", blank=BLANK):
    for stamp in range(start, start + 6):
        for topic, offset in (left, 0), (right, baseline):
            bag.image(topic, stamp, blank, frame=frame)
            if baseline is not None:
                bag.info(f"{topic.rpartition('/')[0]}/camera_info", stamp, CAMERA, offset, frame)


def rover(bag, space="", start=100, frames="", baseline=0.2):
    cameras(bag, f"{space}/stereo/left/image_raw", f"{space}/stereo/right/image_raw", start, baseline, f"{frames}eye")
    for sensor in "eye", "inertial":
        bag.tf("/tf_static", start, f"{frames}base_link", frames + sensor, Pose3())
    bag.imu(f"{space}/imu/data", start, ZERO, ZERO, f"{frames}inertial")
    bag.wheels(f"{space}/odometry/filtered", start, ZERO, ZERO, f"{frames}base_link")
    bag.wheels(f"{space}/drive_controller/odom", start, ZERO, ZERO, f"{frames}base_link")
    bag.fix(f"{space}/gps/fix", start, 37.7, 15.0, 2600.0)


def drafted(folder):
    """Return the text of the draft, and each robot's measurements as read through it."""
    (file := folder / "set up" / "team.yaml").parent.mkdir()
    file.write_text(text := draft_team([folder]).text(file.parent), "utf-8")
    recording = open_recording([folder], file)
    return text, recording.team, {name: list(stream()) for name, stream in recording.streams.items()}


def frames(measurements):
    return [each for each in measurements if isinstance(each, StereoFrame)]


def test_robots_in_one_bag_get_their_own_sensors_with_no_guess(tmp_path):
    with writing(tmp_path / "all") as bag:
        rover(bag, "/lru1", frames="lru1/")
        rover(bag, "/lru2", frames="lru2/")
    text, team, read = drafted(tmp_path)
    assert "GUESS:" not in text
    assert [len(read[name]) for name in ("lru1", "lru2")] == [8, 8]
    second = team.members["lru2"]
    assert (second.topics.wheels, second.truth.topic) == ("/lru2/drive_controller/odom", "/lru2/gps/fix")


@pytest.mark.parametrize(
    ("layout", "names"),
    [
        ({"rover_1": 100, "rover_2": 100}, ["rover_1", "rover_2"]),
        ({"ana/run_0": 100, "ana/run_1": 106, "bo/run_0": 100, "bo/run_1": 106}, ["ana", "bo"]),
        ({"a_2022-07-01-10-00-00_0": 100, "a_2022-07-01-10-00-06_1": 106, "b_2022-07-01-10-00-01_0": 101}, ["a", "b"]),
        ({"=cmd|<b>é [1]": 100, "..#: no\n": 100, "null": 100}, ["cmd_b_e_1", "null"]),
    ],
)
def test_robots_with_the_same_topics_are_named_after_their_bags(layout, names, tmp_path):
    for index, (name, start) in enumerate(layout.items()):
        with writing(tmp_path / name, "bag") as bag:
            rover(bag, start=start, baseline=0.1 + index)
    _, _, read = drafted(tmp_path)
    assert sorted(read) == names
    assert sum(len(frames(each)) for each in read.values()) == 6 * sum(name[0] != "." for name in layout)
    assert len({frames(each)[0].baseline for each in read.values()}) == len(names)


def test_a_topics_name_stays_text(tmp_path):
    with writing(tmp_path / "run", "bag") as bag:
        rover(bag, space := '/=1+1 <img src="x">\nreference: x #/../..')
    _, team, read = drafted(tmp_path)
    assert list(read) == ["robot_1_1_img_src_x_reference_x"]
    assert (team.reference, next(iter(team.members.values())).topics.imu) == (None, f"{space}/imu/data")


def test_two_rigs_on_one_body_are_one_robot(tmp_path):
    with writing(tmp_path / "run") as bag:
        for end in "rear", "front":
            cameras(bag, f"/{end}/left/image_raw", f"/{end}/right/image_raw", frame=end)
            bag.imu(f"/{end}/imu", 100, ZERO, ZERO, end)
            bag.tf("/tf_static", 100, "base_link", end, Pose3())
    text, team, _ = drafted(tmp_path)
    assert team.members["run"].topics.imu == "/front/imu"
    assert "left_image: /front/left/image_raw  # GUESS: there is also /rear/left/image_raw" in text


def test_camera_info_tells_left_from_right_and_millimetres_from_metres(tmp_path):
    with writing(tmp_path / "run") as bag:
        cameras(bag, "/cam1/image", "/cam0/image", baseline=120)
    text, team, read = drafted(tmp_path)
    assert (team.members["run"].topics.left_image, read["run"][0].baseline) == ("/cam1/image", 0.12)
    assert "GUESS: 120 must be in millimetres" in text


def test_a_robot_on_another_clock_in_a_shared_bag_is_brought_near(tmp_path):
    with writing(tmp_path / "all") as bag:
        rover(bag, "/a", 1000, "a/")
        bag.delay = 900
        rover(bag, "/b", 100, "b/")
    text, _, read = drafted(tmp_path)
    assert "clock_offset: 900.0  # GUESS" in text
    assert read["b"][-1].stamp == read["a"][-1].stamp


def test_a_urdf_places_what_tf_does_not(tmp_path):
    with writing(tmp_path / "run") as bag:
        cameras(bag, "/left/image", "/right/image")
    joint = '<joint type="fixed"><parent link="base_link"/><child link="eye"/><origin xyz="1 2 3"/></joint>'
    (tmp_path / "rover.urdf").write_text(f"<robot>{joint}</robot>")
    assert drafted(tmp_path)[2]["run"][0].body_T_camera.equals(from_xyz_rpy((1, 2, 3)), 1e-9)


def test_kalibr_files_give_lenses_imu_time_offset_and_noise(tmp_path):
    shutil.copy(real_data("calibration/uzhfpv_equidistant/kalibr_imucam_chain.yaml"), tmp_path)
    shutil.copy(real_data("calibration/euroc/kalibr_imu_chain.yaml"), tmp_path)
    with writing(tmp_path / "run", "bag") as bag:
        topics = "/snappy_cam/stereo_l", "/snappy_cam/stereo_r"
        cameras(bag, *topics, baseline=None, frame="", blank=np.zeros((480, 640), np.uint8))
        bag.imu("/snappy_imu", 100, ZERO, ZERO, "")
    text, team, read = drafted(tmp_path)
    (imu,), frame = (each for each in read["run"] if isinstance(each, Imu)), frames(read["run"])[0]
    assert "GUESS:" not in text
    assert (imu.stamp, frame.baseline) == pytest.approx((100.016685, 0.07962), abs=1e-5)
    assert frame.body_T_camera.translation() == pytest.approx([0.0011, 0.0217, -0.0001], abs=1e-4)
    assert team.members["run"].imu_noise.gyroscope_noise_density == 1.6968e-4


def test_a_chain_that_begins_with_the_right_camera_is_turned_round(tmp_path):
    lens = {"intrinsics": [30, 30, 16, 12], "resolution": [32, 24], "distortion_model": "none", "distortion_coeffs": []}
    second = {"rostopic": "/cam1/image", "T_cn_cnm1": from_xyz_rpy((0.3, 0, 0)).matrix().tolist()}
    (tmp_path / "chain.yaml").write_text(
        json.dumps({"cam0": lens | {"rostopic": "/cam0/image"}, "cam1": lens | second})
    )
    with writing(tmp_path / "run") as bag:
        cameras(bag, "/cam0/image", "/cam1/image", baseline=None)
    _, team, read = drafted(tmp_path)
    assert (team.members["run"].topics.left_image, read["run"][0].baseline) == ("/cam1/image", 0.3)


def test_bags_without_a_stereo_pair_are_refused_with_their_topics(tmp_path):
    with writing(tmp_path / "run") as bag:
        cameras(bag, "/camera/color/image_raw", "/camera/depth/image_rect_raw")
    with pytest.raises(InputError, match="no two of /camera/color/image_raw, /camera/depth"):
        draft_team([tmp_path])
