import csv
import json
import shutil
from itertools import pairwise

import cv2
import gtsam
import numpy as np
import pytest
from gtsam import Pose3, Rot3
from helpers import ROOT, close, command, random_pose, real_data

from markerless_slam.cli.main import guarded, main
from markerless_slam.core.camera import look_at
from markerless_slam.recordings.photos import list_photos

TEAM = ROOT / "config" / "team.yaml"
READERS = {
    "in.bag": ["replay", "--team", TEAM],
    "in.mcap": ["replay", "--team", TEAM],
    "in.db3": ["replay", "--team", TEAM],
    "team.yaml": ["run", "scout", "--team"],
    "scenario.yaml": ["simulate"],
    "in.g2o": ["solve"],
    "journal.db": ["solve"],
    "in.urdf": ["train"],
    "in.stl": ["train"],
    "in.png": ["detect", "--model", "rover", "--camera", "camera.json"],
    "camera.yaml": ["detect", "photo.png", "--model", "rover", "--camera"],
    "model": ["detect", "photo.png", "--camera", "camera.json", "--model"],
}


def refusal(capfd, *arguments):
    assert main([*map(str, arguments)]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("state", ["missing", "empty", "noise", "folder"])
@pytest.mark.parametrize("name", READERS)
def test_bad_input_is_one_line_that_names_it_and_nothing_is_written(tmp_path, monkeypatch, capfd, name, state):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.png", np.zeros((48, 64), np.uint8))
    (tmp_path / "camera.json").write_text('{"fx": 50, "fy": 50, "cx": 32, "cy": 24, "width": 64, "height": 48}')
    if state == "folder":
        (tmp_path / name).mkdir()
    elif state != "missing":
        (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(3000 * (state == "noise")))
    assert name in refusal(capfd, *READERS[name], name)
    assert not (tmp_path / "out").exists()


def test_mistaken_arguments_are_one_line(mission, tmp_path, capfd):
    assert "tagz is none of" in refusal(capfd, "replay", mission, "--without", "tagz")
    assert "--start 99" in refusal(capfd, "replay", mission, "--start", 99, "--out", tmp_path / "out")
    assert "--team" in refusal(capfd, "replay", mission / "scout")
    assert "'lander' is none of its mobile members" in refusal(capfd, "run", "lander", "--team", TEAM)
    team = (mission / "team.yaml").read_text().replace("type: rover", "type: rover\n    body_frame: chassis")
    (tmp_path / "team.yaml").write_text(team)
    line = refusal(capfd, "replay", mission, "--team", tmp_path / "team.yaml", "--out", tmp_path / "out")
    assert "TF does not connect chassis to scout/left_optical" in line
    (tmp_path / "team.yaml").write_text(team.replace("body_frame: chassis", "topics: {imu: imu/data}"))
    line = refusal(capfd, "replay", mission, "--team", tmp_path / "team.yaml", "--out", tmp_path / "out")
    assert "no messages on /scout/imu/data" in line


def test_no_command_writes_over_results_unasked(mission, replayed, tmp_path, capfd):
    earlier = shutil.copytree(replayed, tmp_path / "earlier")
    cv2.imwrite(str(photo := tmp_path / "photo.png"), np.zeros((48, 64), np.uint8))
    (camera := tmp_path / "camera.json").write_text(
        '{"fx": 50, "fy": 50, "cx": 32, "cy": 24, "width": 64, "height": 48}'
    )

    def contents():
        return {path: path.read_bytes() for path in earlier.rglob("*") if path.is_file()}

    before, detect = contents(), ["detect", photo, "--model", "rover", "--camera", camera]
    others = ["demo"], ["simulate", "demo"], ["replay", mission], ["solve", replayed], ["train", "rover"]
    for arguments in (*others, detect, ["run", "scout", "--team", TEAM]):
        assert "--force" in refusal(capfd, *arguments, "--out", earlier)
    assert contents() == before
    command("solve", replayed, "--out", earlier, "--force")
    assert contents()[earlier / "report.html"] != before[earlier / "report.html"]


def test_force_leaves_nothing_of_the_earlier_run_and_all_of_the_users_files(mission, replayed, tmp_path):
    folder = shutil.copytree(replayed, tmp_path / "result")
    (folder / "porter" / "notes.txt").write_text("dusty")
    command("replay", mission / "scout", "--team", mission / "team.yaml", "--duration", 1, "--out", folder, "--force")
    assert [path.name for path in (folder / "porter").iterdir()] == ["notes.txt"]


def test_run_deletes_nothing_before_its_models_have_loaded(replayed, tmp_path, capfd):
    folder = shutil.copytree(replayed, tmp_path / "result")
    (shutil.copytree(ROOT / "models" / "rover", tmp_path / "mine") / "pose.onnx").write_bytes(b"")
    (team := tmp_path / "team.yaml").write_text(TEAM.read_text().replace("model: rover", "model: ./mine"))
    assert "pose.onnx" in refusal(capfd, "run", "scout", "--team", team, "--out", folder, "--force")
    assert (folder / "scout" / "journal.db").read_bytes() == (replayed / "scout" / "journal.db").read_bytes()


def test_numbered_photos_keep_their_order_and_never_share_an_id(tmp_path):
    (camera := tmp_path / "camera.json").write_text('{"fx": 5, "fy": 5, "cx": 3, "cy": 2, "width": 6, "height": 4}')
    for name in ("10", "2", "002"):
        (tmp_path / f"{name}.png").touch()
    photos = list_photos(tmp_path, camera)
    assert [(photo.path.stem, photo.image_id) for photo in photos] == [("002", 0), ("2", 1), ("10", 2)]


def optimum(graph, values):
    graph = gtsam.NonlinearFactorGraph(graph)
    first = min(values.keys())
    graph.addPriorPose3(first, values.atPose3(first), gtsam.noiseModel.Isotropic.Sigma(6, 1e-3))
    return graph.error(gtsam.LevenbergMarquardtOptimizer(graph, values).optimize())


def test_a_g2o_file_keeps_its_ids_and_means_what_gtsam_takes_it_to(tmp_path):
    rng, graph, values = np.random.default_rng(0), gtsam.NonlinearFactorGraph(), gtsam.Values()
    for vertex in range(20):
        values.insert(100 + 5 * vertex, random_pose(rng))
    ids = list(values.keys())
    for first, second in [*pairwise(ids), *(rng.choice(ids, 2, replace=False) for _ in range(15))]:
        root = np.diag([0.01, 0.02, 0.005, 0.1, 0.05, 0.2]) @ (np.eye(6) + rng.normal(0, 0.1, (6, 6)))
        measured = values.atPose3(first).between(values.atPose3(second)) * Pose3.Expmap(root @ rng.normal(size=6))
        graph.add(
            gtsam.BetweenFactorPose3(first, second, measured, gtsam.noiseModel.Gaussian.Covariance(root @ root.T))
        )
    gtsam.writeG2o(graph, values, str(tmp_path / "in.g2o"))
    command("solve", tmp_path / "in.g2o", "--out", tmp_path / "out")
    written, solution = gtsam.readG2o(str(tmp_path / "out" / "graph.g2o"), True)
    assert list(solution.keys()) == ids
    assert graph.error(solution) == pytest.approx(optimum(graph, values), rel=0.01)
    assert written.error(solution) == pytest.approx(graph.error(solution), rel=0.01)


def test_a_real_pose_graph_reaches_gtsams_optimum(tmp_path):
    path = real_data("pose_graphs/parking-garage.g2o")
    command("solve", path, "--out", tmp_path)
    graph, start = gtsam.readG2o(str(path), True)
    assert graph.error(gtsam.readG2o(str(tmp_path / "graph.g2o"), True)[1]) < 1.01 * optimum(graph, start)


def test_detect_writes_bop_results_in_millimetres(world, photograph, tmp_path):
    camera = look_at(np.array([-8.0, -5, 1.3]), np.array([1.0, -1, 1]))
    frame, scene = photograph(camera), tmp_path / "000004"
    (scene / "rgb").mkdir(parents=True)
    cv2.imwrite(str(scene / "rgb" / "000017.png"), frame.left)
    (scene / "scene_camera.json").write_text(json.dumps({"17": {"cam_K": frame.camera.matrix.ravel().tolist()}}))
    command("detect", scene, "--model", "lander", "--out", tmp_path / "out")
    with (tmp_path / "out" / "poses.csv").open() as file:
        (row,) = csv.DictReader(file)
    pose = Pose3(Rot3(np.array(row["R"].split(), float).reshape(3, 3)), np.array(row["t"].split(), float) / 1000)
    assert (row["scene_id"], row["im_id"]) == ("4", "17")
    assert close(pose, camera.between(world.world_T_lander), 0.08, 0.02)
    assert cv2.imread(str(tmp_path / "out" / "overlays" / "000017.jpg")).shape == (480, 640, 3)


def test_an_interrupt_inside_compiled_code_ends_like_any_other(capsys):
    def wrapped(inner):
        try:
            raise inner
        except BaseException as error:
            raise SystemError("returned a result with an exception set") from error

    assert guarded(lambda: wrapped(KeyboardInterrupt())) == 130
    assert capsys.readouterr().err == "markerless-slam: interrupted\n"
    with pytest.raises(SystemError):
        guarded(lambda: wrapped(ValueError()))
