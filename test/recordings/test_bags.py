import shutil
import sqlite3
import tracemalloc

import cv2
import numpy as np
import pytest
from bag_maker import CONTAINERS, LOSSLESS, LOSSY, writing
from gtsam import Pose3
from helpers import close, real_data

from markerless_slam.core.camera import Camera
from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.measurements import Imu, StereoFrame
from markerless_slam.recordings.images import list_images
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.recordings.storage.files import find_bags, messages_on, open_bags

CAMERA = Camera.centred(96, 64, 100.0)
TOPICS = (
    "topics: {left_image: /stereo/left/image_rect, right_image: /stereo/right/image_rect, "
    "left_info: /stereo/left/camera_info, right_info: /stereo/right/camera_info, imu: /xsens/data}"
)


def picture(number):
    return np.random.default_rng(number).integers(0, 256, (64, 96), np.uint8)


def drive(numbers, image=picture):
    """Yield a frame every tenth of a second from a turning head, each after an IMU reading."""
    for number in numbers:
        head, loaders = from_xyz_rpy((0, 0, 1), (0, 0, number / 100)), [lambda n=number: image(n)] * 2
        yield Imu(100 + number / 10, np.array([number, 0, 0]), np.ones(3), Pose3())
        yield StereoFrame(100 + number / 10, CAMERA, 0.2, head, *loaders)


def opened(folder, **members):
    lines = [f"  {name}: {{type: t, {TOPICS}, {more}}}" for name, more in (members or {"r": ""}).items()]
    (folder / "team.yaml").write_text("\n".join(["types: {t: }", "members:", *lines]))
    return open_recording([folder], None)


def frames_of(recording, robot="r"):
    return [each for each in recording.streams[robot]() if isinstance(each, StereoFrame)]


def assert_same(recording, numbers, robot="r", shift=0.0):
    for found, sent in zip(recording.streams[robot](), drive(numbers), strict=True):
        assert (type(found), found.stamp) == (type(sent), pytest.approx(sent.stamp + shift, abs=1e-6))
        if isinstance(sent, StereoFrame):
            assert np.array_equal(found.left, sent.left)
            assert close(found.body_T_camera, sent.body_T_camera, 1e-6, 1e-6)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_reads_when_split_and_without_metadata(container, tmp_path):
    folder = tmp_path / "día 1 #2 ?100%"
    for part, numbers in ("run_10", range(10, 20)), ("run_9", range(10)):
        with writing(tmp_path / part / part, container) as bag:
            bag.measurements(drive(numbers))
        folder.mkdir(exist_ok=True)
        shutil.move(*find_bags(tmp_path / part), folder)
    recording = opened(folder)
    assert_same(recording, range(20))
    assert (recording.frames, recording.warnings) == (20, [])


@pytest.mark.parametrize("ending", ["cut", "zeros"])
@pytest.mark.parametrize("container", ["bag", "bag-lz4", "db3", "db3-file", "mcap-zstd", "mcap-unchunked"])
def test_a_power_loss_keeps_what_was_written_and_says_so(container, ending, tmp_path):
    with writing(tmp_path / "run", container) as bag:
        bag.measurements(drive(range(100)))
    (file,) = find_bags(tmp_path)
    data = file.read_bytes()
    file.write_bytes(data[: (kept := len(data) * 7 // 10)] + bytes((len(data) - kept) * (ending == "zeros")))
    recording = opened(tmp_path)
    frames = frames_of(recording)
    assert 50 <= len(frames) <= 71
    assert all(
        np.array_equal(frame.left, picture(number))
        for number, frame in enumerate(frames[: -1 if "file" in container else None])
    )
    assert any(f"{file}: is cut short" in text and "MB" in text for text in recording.warnings)


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path):
    with writing(tmp_path / "run", "mcap-lz4") as bag:
        bag.measurements(drive(range(60)))
    with open(tmp_path / "run.mcap", "r+b") as file:
        file.seek(300_000)
        file.write(bytes(100))
    recording = opened(tmp_path)
    assert 50 <= len(frames_of(recording)) < 60
    assert any("a damaged chunk" in text for text in recording.warnings)


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    with writing(tmp_path / "run") as bag:
        bag.measurements(drive(range(10)))
    recorder = sqlite3.connect(tmp_path / "run" / "run.db3")
    recorder.executescript(
        "CREATE TEMP TABLE later AS SELECT * FROM messages WHERE id > 20; DELETE FROM messages WHERE id > 20;"
        "PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM later;"
    )
    shutil.copytree(tmp_path / "run", tmp_path / "found", ignore=shutil.ignore_patterns("*-shm"))
    recorder.close()
    assert_same(opened(tmp_path / "found"), range(10))


def test_a_missing_or_empty_file_of_a_split_bag_is_named(tmp_path):
    with writing(tmp_path / "run") as bag:
        bag.measurements(drive(range(3)))
    (tmp_path / "run" / "run.db3").rename(tmp_path / "run" / "run_1.db3")
    (tmp_path / "run" / "run_2.db3").touch()
    empty, missing = opened(tmp_path).warnings
    assert "run_2.db3: is empty" in empty
    assert "run.db3: is listed in metadata.yaml" in missing


@pytest.mark.parametrize("encoding", [*LOSSLESS, *LOSSY, "bayer_bggr8", "bayer_gbrg8"])
def test_every_encoding_gives_the_image(encoding, tmp_path):
    colours = cv2.resize(np.array([[[250, 30, 90], [20, 200, 140]]], np.uint8), (96, 64))
    sent = picture(0) if encoding.startswith(("mono", "padded")) else colours
    with writing(tmp_path / "run", "bag") as bag:
        bag.measurements(drive([0], lambda _: sent), encoding=encoding)
    error = np.abs(frames_of(opened(tmp_path))[0].left.astype(int) - sent)
    assert error.max() == 0 if encoding in LOSSLESS else error.mean() < 3


def test_header_stamps_rule_whatever_the_order_of_arrival(tmp_path):
    """One topic follows the other, as converters write them; the right camera lags, and messages repeat and swap."""
    order = [0, 2, 1, 1, 3, 5, 4, 6, 7, 7, 8, 9]
    sent = list(drive(order))
    with writing(tmp_path / "run", "bag") as bag:
        for side, lag, offset in ("left", 0, 0), ("right", 0.007, 0.2):
            bag.delay += 1000
            bag.info(f"/stereo/{side}/camera_info", 200, CAMERA, offset)
            for frame in sent[1::2]:
                bag.image(f"/stereo/{side}/image_rect", frame.stamp + lag, frame.left)
        bag.image("/stereo/left/image_rect", 100.45, picture(99))
        for imu, frame in zip(sent[::2], sent[1::2], strict=True):
            bag.imu("/xsens/data", imu.stamp, imu.angular_velocity, imu.acceleration)
            bag.tf("/tf", frame.stamp, "base_link", "eye", frame.body_T_camera)
        bag.tf("/tf_static", 200, "base_link", "inertial", Pose3())
    assert_same(opened(tmp_path), range(10))


def test_robots_with_the_same_topics_are_told_apart_by_their_bags(tmp_path):
    for name, numbers, shift in ("one", range(40), 0), ("two", range(5, 45), 0.5):
        with writing(tmp_path / name, "bag") as bag:
            bag.measurements(drive(numbers), shift=shift)
    recording = opened(tmp_path, a="bags: [one.bag]", b="bags: ['t*'], clock_offset: -0.5")
    assert_same(recording, range(40), "a")
    assert_same(recording, range(5, 45), "b")
    assert next(recording.messages("b", ["/xsens/data"]))[1].angular_velocity.x == 5
    with pytest.raises(InputError, match=r"both hold /stereo/left/image_rect at the same time.*`bags`"):
        opened(tmp_path)


@pytest.mark.parametrize("kind", ["jpg", "png"])
def test_an_image_that_is_cut_short_costs_only_its_frame(kind, tmp_path):
    with writing(tmp_path / "run", "bag") as bag:
        bag.measurements(drive([0, 1, 3]), encoding="png")
        data = cv2.imencode(f".{kind}", picture(2))[1].ravel()
        for side, part in ("left", data[:1000]), ("right", data):
            fields = bag.header(100.2, "eye"), kind, part
            bag.write(f"/stereo/{side}/image_rect/compressed", 100.2, "sensor_msgs/CompressedImage", *fields)
    assert_same(recording := opened(tmp_path), [0, 1, 3])
    assert recording.warnings == ["r: 1 images were empty or cut short, so their frames were skipped"]


@pytest.mark.parametrize(("turn", "kept"), [(0.1, [*range(7), *range(28, 32)]), (0.0, list(range(32)))])
def test_frames_are_skipped_while_a_moving_heads_tf_is_silent(turn, kept, tmp_path):
    with writing(tmp_path / "run", "bag") as bag:
        bag.measurements(each for each in drive(range(32)) if isinstance(each, Imu))
        for number in range(32):
            if not 4 < number < 30:
                bag.tf("/tf", 100 + number / 10, "base_link", "eye", from_xyz_rpy((0, 0, 1), (0, 0, turn * number)))
            for side, offset in ("left", 0), ("right", 0.2):
                bag.info(f"/stereo/{side}/camera_info", 100, CAMERA, offset)
                bag.image(f"/stereo/{side}/image_rect", 100 + number / 10, picture(0))
    recording = opened(tmp_path)
    assert [round(10 * frame.stamp) - 1000 for frame in frames_of(recording)] == kept
    assert ["21 frames were skipped" in text for text in recording.warnings] == [True] * bool(turn)


def test_an_imu_on_another_clock_is_reported(tmp_path):
    with writing(tmp_path / "run", "bag") as bag:
        bag.measurements(each for each in drive(range(20)) if isinstance(each, StereoFrame))
        bag.measurements((each for each in drive(range(20)) if isinstance(each, Imu)), shift=-90)
    frames_of(recording := opened(tmp_path))
    assert recording.warnings == ["r: /xsens/data is not used: it is stamped -90.0 s from the images"]


@pytest.mark.parametrize("container", ["bag", "db3", "mcap-lz4"])
def test_memory_does_not_grow_with_the_bag(container, tmp_path):
    def peak(count):
        with writing(tmp_path / str(count) / "run", container) as bag:
            bag.measurements(drive(range(count), lambda _: np.zeros((300, 400), np.uint8)))
        tracemalloc.start()
        files, _ = open_bags(find_bags(tmp_path / str(count)))
        assert sum(1 for _ in messages_on(files, "/stereo/left/image_rect")) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        shutil.rmtree(tmp_path / str(count))
        return most

    assert peak(200) < peak(40) + 1e6  # the longer one is 38 MB larger


def test_real_bags_give_every_message():
    files, faults = open_bags(find_bags(real_data("bags")))
    assert (len(files), faults) == (3, [])
    for file in files:
        assert all(sum(1 for _ in messages_on([file], topic)) == count > 0 for topic, count in file.counts.items())
        assert not file.losses


@pytest.mark.parametrize("names", [["frame_2", "frame_10", "frame_10b"], ["2", "10"], ["9.5", "10.25", "10.3"]])
def test_images_are_listed_by_their_numbers(names, tmp_path):
    for name in names:
        (tmp_path / f"{name}.png").touch()
    assert [path.stem for path in list_images(tmp_path)] == names
