import cv2
import numpy as np
import pytest
import yaml
from helpers import real_data

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy, transform
from markerless_slam.recordings.calibration import read_calibration
from markerless_slam.recordings.lenses import StereoCamera

RIGHT_T_LEFT = from_xyz_rpy((-0.1, 0.002, 0.001), (0.01, -0.02, 0.015))
MODELS = {
    "PINHOLE": {"k1": -0.28, "k2": 0.07, "p1": 0.001, "p2": -0.002},
    "PINHOLE_FULL": {"k1": 0.4, "k2": -0.1, "p1": 0.001, "p2": 0.0, "k3": 0.0, "k4": 0.7, "k5": -0.05, "k6": 0.01},
    "KANNALA_BRANDT": {"k2": -0.01, "k3": 0.02, "k4": -0.01, "k5": 0.002},
}
VINS = """%YAML:1.0
cam0_calib: cam.yaml
cam1_calib: cam.yaml
td: 0.009
body_T_cam0: !!opencv-matrix {{rows: 4, cols: 4, dt: d, data: {}}}
body_T_cam1: !!opencv-matrix {{rows: 4, cols: 4, dt: d, data: {}}}
"""


def seen_at(view, lens, point):
    """Return where a dot that the raw lens shows at `point` lies in the rectified image."""
    project = cv2.fisheye.projectPoints if lens.is_fisheye else cv2.projectPoints
    u, v = project(point[None, None], np.zeros(3), np.zeros(3), lens.camera.matrix, lens.distortion)[0].ravel()
    rows, columns = np.mgrid[: lens.camera.height, : lens.camera.width]
    moments = cv2.moments(view((255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 8)).astype(np.uint8)))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


def assert_triangulates(rig):
    stereo, point = StereoCamera(*rig.lenses, rig.right_T_left), np.array([0.5, -0.3, 1.2])
    left = seen_at(stereo.left, rig.lenses[0], point)
    right = seen_at(stereo.right, rig.lenses[1], transform(rig.right_T_left, point))
    assert left[1] == pytest.approx(right[1], abs=0.1)
    found = stereo.camera.rays(left) * stereo.camera.fx * stereo.baseline / (left[0] - right[0])
    assert transform(stereo.lens_T_camera, found) == pytest.approx(point, abs=0.008)


@pytest.mark.parametrize("model", MODELS)
def test_each_lens_model_triangulates_a_point(model, tmp_path):
    names = ("mu", "mv", "u0", "v0") if model == "KANNALA_BRANDT" else ("fx", "fy", "cx", "cy")
    parameters = dict(zip(names, (200, 201, 158, 121), strict=True)) | MODELS[model]
    camera = {"model_type": model, "image_width": 320, "image_height": 240, "projection_parameters": parameters}
    (tmp_path / "cam.yaml").write_text(yaml.safe_dump(camera))
    poses = np.eye(4), RIGHT_T_LEFT.inverse().matrix()
    (tmp_path / "vins.yaml").write_text(VINS.format(*(pose.ravel().tolist() for pose in poses)))
    rig = read_calibration([tmp_path / "vins.yaml"])
    assert (rig.imu_lead, rig.right_T_left.equals(RIGHT_T_LEFT, 1e-8)) == (0.009, True)
    assert_triangulates(rig)


@pytest.mark.parametrize(("name", "baseline"), [("euroc", 0.1101), ("uzhfpv_equidistant", 0.0796)])
def test_real_kalibr_chains_triangulate_a_point(name, baseline):
    rig = read_calibration([real_data(f"calibration/{name}/kalibr_imucam_chain.yaml")])
    assert rig.right_T_left.x() == pytest.approx(-baseline, abs=1e-4)
    assert_triangulates(rig)


def test_real_files_of_ros_euroc_and_kitti_give_their_rigs():
    ros = read_calibration([real_data(f"calibration/ros_stereo/{side}.yaml") for side in ("left", "right")])
    assert StereoCamera(*ros.lenses).baseline == pytest.approx(0.11184, abs=1e-5)
    kitti = read_calibration([real_data("kitti_raw/calib.txt")])
    assert StereoCamera(*kitti.sized_lenses(1242, 375)).baseline == pytest.approx(0.53715, abs=1e-5)
    euroc = read_calibration([real_data(f"euroc_mh01/mav0/{name}/sensor.yaml") for name in ("cam0", "cam1", "imu0")])
    chain = read_calibration([real_data("calibration/euroc/kalibr_imucam_chain.yaml")])
    assert euroc.imu_T_left.matrix().tolist() == chain.imu_T_left.matrix().tolist()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pinhole", "omni", "omni is not supported"),
        ("[200, 200,", "[200,5, 200,", "intrinsics must be 4"),
        ("[[1, 0, 0, 0]", "[[2, 0, 0, 0]", "no rotation"),
        ("[320, 240]", "[32000, 24000]", "8192"),
    ],
)
def test_a_wrong_chain_is_named_with_its_fault(old, new, cause, tmp_path):
    chain = """cam0: {camera_model: pinhole, intrinsics: [200, 200, 160, 120], resolution: [320, 240],
        distortion_model: radtan, distortion_coeffs: [0, 0, 0, 0],
        T_cam_imu: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]}"""
    (tmp_path / "chain.yaml").write_text(chain.replace(old, new))
    with pytest.raises(InputError, match=f"chain.yaml: .*{cause}"):
        read_calibration([tmp_path / "chain.yaml"])
