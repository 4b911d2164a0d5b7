import json
import re
import shutil
from itertools import islice

import cv2
import numpy as np
import pytest
from helpers import ROOT, close

from markerless_slam import Camera, InputError, Pipeline, PoseEstimator, StereoRig
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.recordings.inputs import open_recording


def frames_of(stream):
    readings = []
    for each in stream:
        if isinstance(each, StereoFrame):
            yield each, readings
            readings = []
        elif isinstance(each, Imu):
            readings.append(each)


def test_the_documented_examples_find_a_rover_and_place_a_robot(mission, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(mission / "team.yaml", tmp_path)
    recording = open_recording([mission], None)
    truth, seen = recording.truth.tracks, list(islice(frames_of(recording.streams["scout"]()), 36))
    photo, start = seen[-1][0], seen[:5]

    def reusing_buffers():
        left, right = np.empty_like(photo.left), np.empty_like(photo.right_grey)
        for frame, readings in start:
            left[:], right[:] = frame.left, frame.right_grey
            yield frame.stamp, left, right, readings

    names = {
        "image": photo.left,
        "focal": photo.camera.fx,
        "frames": reusing_buffers(),
        "baseline": photo.baseline,
        "body_T_camera": start[0][0].body_T_camera,
        "body_T_imu": seen[1][1][0].body_T_imu,
    }
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(example, names)

    camera_T_porter = (truth["scout"].at(photo.stamp) * photo.body_T_camera).between(truth["porter"].at(photo.stamp))
    rig = StereoRig(photo.camera, photo.baseline)
    for (fit,) in names["fits"], names["estimator"].find_in_pair(photo.left, photo.right_grey, rig):
        assert close(fit.camera_T_target.pose, camera_T_porter, 0.1, 0.05)
    assert 100 < (cv2.imread("outlined.png") != photo.left).any(2).sum() < 5000

    last = names["estimate"]
    assert close(last.team_T_body, truth["scout"].at(last.stamp), 0.3, 0.06)
    assert close(names["scout"].teammates()["lander"], truth["lander"].at(0), 0.1, 0.06)
    assert names["heard"].rows == pytest.approx(names["scout"].trajectory().rows, abs=2e-3, rel=0)
    assert np.loadtxt("result/scout/final.tum") == pytest.approx(names["heard"].rows, abs=2e-3, rel=0)
    assert json.loads((tmp_path / "result" / "summary.json").read_text())["robots"]["scout"]["sightings"] > 0


def test_what_would_be_misread_is_refused(tmp_path):
    rig, image = StereoRig(Camera.centred(160, 120, 100.0), 0.1), np.zeros((120, 160), np.uint8)
    (tmp_path / "notes.txt").touch()
    with Pipeline(without=["places", "submaps"]) as alone:
        alone.add_stereo(5.0, image, image, rig)
        for cause, call in [
            ("not later", lambda: alone.add_stereo(5.0, image, image, rig)),
            ("not in seconds", lambda: alone.add_stereo(1.7e18, image, image, rig)),
            ("float64", lambda: alone.add_stereo(6.0, image / 255, image, rig)),
            (r"\(160, 120\)", lambda: alone.add_stereo(6.0, image, image.T, rig)),
            ("finite", lambda: alone.add_imu(6.0, [0, 0, np.nan], [0, 0, 9.8])),
            ("in metres", lambda: StereoRig(rig.camera, 120)),
            ("no robot's name", lambda: Pipeline("../up", out=tmp_path / "out")),
            ("not empty", lambda: Pipeline(out=tmp_path)),
            ("no stage", lambda: Pipeline(without=["odometry"])),
            ("neither a model", lambda: PoseEstimator("no such model")),
        ]:
            with pytest.raises(InputError, match=cause):
                call()
    with pytest.raises(InputError, match="closed"):
        alone.add_stereo(6.0, image, image, rig)
