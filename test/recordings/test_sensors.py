from types import SimpleNamespace as Fields

import cv2
import numpy as np
import pytest
from helpers import close

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy, to_row
from markerless_slam.core.team_file import Team
from markerless_slam.recordings.sensors import SensorDecoder

MATRIX = np.array([[100.0, 0, 32], [0, 100, 24], [0, 0, 1]])
BGR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def header(stamp, frame="camera"):
    return Fields(stamp=Fields(sec=int(stamp), nanosec=round(stamp % 1 * 1e9)), frame_id=frame)


def tf(stamp, parent, child, pose):
    x, y, z, qx, qy, qz, qw = to_row(pose)
    moved = Fields(translation=Fields(x=x, y=y, z=z), rotation=Fields(x=qx, y=qy, z=qz, w=qw))
    return Fields(transforms=[Fields(header=header(stamp, parent), child_frame_id=child, transform=moved)])


def info(offset, distortion=(0, 0, 0, 0, 0)):
    projection = np.column_stack([MATRIX, [-100 * offset, 0, 0]]).ravel()
    lens = {"d": distortion, "k": MATRIX.ravel(), "r": np.eye(3).ravel(), "p": projection}
    return Fields(header=header(0), width=64, height=48, distortion_model="plumb_bob", **lens)


def image(stamp, pixels=BGR, encoding="bgr8", padding=0):
    rows = np.pad(pixels.reshape(48, -1), ((0, 0), (0, padding)))
    return Fields(header=header(stamp), height=48, width=64, encoding=encoding, step=rows.shape[1], data=rows.tobytes())


def inertial(**covariances):
    still, unknown = Fields(x=0, y=0, z=0), np.zeros(9)
    covariances = {"angular_velocity_covariance": unknown, "linear_acceleration_covariance": unknown} | covariances
    return Fields(header=header(0, "head"), angular_velocity=still, linear_acceleration=still, **covariances)


def decoder(**lens):
    made = SensorDecoder(Team.of_robots(["r"]), "r")
    made.add("/tf_static", tf(0, "head", "camera", from_xyz_rpy((0.1, 0, 0))))
    made.add("/r/tf", tf(0, "base_link", "head", from_xyz_rpy((0, 0, 1))))
    made.add("/r/left/camera_info", info(0, **lens))
    made.add("/r/right/camera_info", info(0.2, **lens))
    return made


def pair(made, message):
    return made.add("/r/left/image_raw", message) + made.add("/r/right/image_raw", message)


def test_a_frame_waits_for_the_heads_pose_and_skips_an_unpaired_image():
    made = decoder()
    assert made.add("/r/left/image_raw", image(0.05)) + pair(made, image(0.1)) == []
    (frame,) = made.add("/r/tf", tf(0.2, "base_link", "head", from_xyz_rpy((0, 0, 1), (0, 0, 0.4))))
    assert (frame.stamp, frame.baseline) == (pytest.approx(0.1), pytest.approx(0.2))
    assert close(frame.body_T_camera, from_xyz_rpy((0.1 * np.cos(0.2), 0.1 * np.sin(0.2), 1), (0, 0, 0.2)), 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("encoding", "pixels"), [("bgr8", BGR), ("rgb8", BGR[..., ::-1]), ("rgba8", BGR[..., [2, 1, 0, 0]])]
)
def test_encodings_with_padded_rows_give_the_same_image(encoding, pixels):
    (frame,) = pair(decoder(), image(0, pixels, encoding, padding=5))
    assert np.array_equal(frame.left, BGR)


@pytest.mark.parametrize(
    ("form", "packed", "wanted"),
    [
        ("rgb8; png compressed bgr8", BGR, BGR),
        ("bgr8; png compressed rgb8", BGR[..., ::-1], BGR),
        ("rgb8; tiff compressed ", BGR[..., ::-1], BGR),
        ("mono16; tiff compressed ", BGR[..., 0] * np.uint16(256), BGR[..., 0]),
        ("bayer_rggb8; png compressed mono8", BGR[..., 0], BGR[..., 0]),
        ("bayer_rggb8; png compressed ", BGR[..., 0], cv2.cvtColor(BGR[..., 0], cv2.COLOR_BayerBG2BGR)),
    ],
)
def test_a_compressed_image_is_unpacked_as_its_format_says(form, packed, wanted):
    data = cv2.imencode(f".{form.split()[1]}", packed)[1].tobytes()
    (frame,) = pair(decoder(), Fields(header=header(0), format=form, data=data))
    assert np.array_equal(frame.left, wanted)


def test_a_raw_image_is_undistorted():
    distortion, raw = np.array([-0.9, 0, 0, 0, 0]), np.zeros((48, 64), np.uint8)
    u, v = cv2.projectPoints(np.array([[0.28, 0.2, 1]]), np.zeros(3), np.zeros(3), MATRIX, distortion)[0].ravel()
    raw[round(v), round(u)] = 255
    (frame,) = pair(decoder(distortion=distortion), image(0, raw, "mono8"))
    assert cv2.minMaxLoc(frame.left)[3] == (60, 44)


def test_faults_name_their_topic():
    with pytest.raises(InputError, match=r"/r/left/image_raw.*'32FC1'"):
        _ = pair(decoder(), image(0, encoding="32FC1"))[0].left
    assert SensorDecoder(Team.of_robots(["r"]), "r").lacking() == "no messages on /r/left/image_raw"
    made = decoder()
    made.add("/r/right/camera_info", info(0))
    assert pair(made, image(0)) == []
    assert "nothing gives the baseline" in made.lacking()


@pytest.mark.parametrize(("offset", "cause"), [(200, "millimetres"), (-0.2, "swapped"), (0.002, "-fx times")])
def test_an_impossible_baseline_is_refused(offset, cause):
    made = decoder()
    made.add("/r/right/camera_info", info(offset))
    with pytest.raises(InputError, match=f"/r/right/camera_info: .*{cause}"):
        pair(made, image(0))


def test_tf_gives_the_baseline_of_cameras_calibrated_one_by_one():
    made, right = decoder(), info(0)
    right.header = header(0, "right")
    made.add("/r/right/camera_info", right)
    made.add("/tf_static", tf(0, "camera", "right", from_xyz_rpy((0.07, 0, 0))))
    assert pair(made, image(0))[0].baseline == pytest.approx(0.07)


def binned_frame(width, height, region):
    made = decoder()
    for side, offset in ("left", 0), ("right", 0.2):
        sensor = Fields(**vars(info(offset)) | {"width": width, "height": height}, roi=region, binning_x=2, binning_y=2)
        made.add(f"/r/{side}/camera_info", sensor)
    (frame,) = pair(made, image(0))
    return frame


def test_a_binned_image_scales_its_camera():
    frame = binned_frame(128, 96, Fields(x_offset=0, y_offset=0, width=0, height=0))
    assert (frame.camera.intrinsics, frame.baseline) == ((50, 50, 15.75, 11.75), pytest.approx(0.2))


def test_a_region_of_interest_keeps_each_ray_where_the_sensor_has_it():
    frame = binned_frame(200, 150, Fields(x_offset=20, y_offset=10, width=128, height=96))
    # The first bin holds the sensor's columns 20 and 21, and its rows 10 and 11.
    assert MATRIX @ frame.camera.rays(np.zeros(2)) == pytest.approx([20.5, 10.5, 1])


def test_wheels_are_turned_into_the_bodys_frame():
    made, ahead = decoder(), Fields(linear=Fields(x=1, y=0, z=0), angular=Fields(x=0, y=0, z=0.5))
    made.add("/tf_static", tf(0, "base_link", "axle", from_xyz_rpy((2, 0, 0), (0, 0, np.pi))))
    (wheels,) = made.add("/r/wheel_odom", Fields(header=header(0), child_frame_id="axle", twist=Fields(twist=ahead)))
    assert wheels.velocity == pytest.approx([-1, -1, 0])


def test_an_imu_that_turns_with_the_head_is_left_out():
    made, imu = decoder(), inertial()
    assert made.add("/r/imu", imu)
    made.add("/r/tf", tf(1, "base_link", "head", from_xyz_rpy((0, 0, 1), (0, 0, 0.4))))
    pair(made, image(1))
    assert not made.add("/r/imu", imu)
    assert "turns against the body" in made.warnings()[0]


@pytest.mark.parametrize("part", ["angular_velocity", "linear_acceleration"])
def test_an_imu_that_marks_a_reading_as_absent_is_left_out(part):
    made = decoder()
    assert not made.add("/r/imu", inertial(**{f"{part}_covariance": [-1.0] + [0.0] * 8}))
    assert made.warnings() == ["/r/imu is not used: a covariance of -1 says that it lacks rates or forces"]


def test_pairs_that_wait_for_tf_are_not_called_unpaired():
    made = decoder()
    made.add("/tf_static", tf(0, "mast", "camera", from_xyz_rpy((0, 0, 0))))
    assert [frame for stamp in range(5) for frame in pair(made, image(stamp))] == []
    assert made.warnings() == ["TF does not connect r/base_link or base_link to camera"]
