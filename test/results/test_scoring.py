from datetime import datetime, timezone
from types import SimpleNamespace as Message

import numpy as np
import pytest
from gtsam import Pose3
from helpers import real_data, records_of, steps_along

from markerless_slam.core.errors import InputError
from markerless_slam.core.geometry import from_xyz_rpy
from markerless_slam.core.team_file import Member, MemberType, Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.core.truth_source import TruthSource
from markerless_slam.graph.offline import solve
from markerless_slam.recordings.recording import Recording, Truth
from markerless_slam.recordings.storage.files import messages_on, open_bags
from markerless_slam.recordings.truth import with_truth
from markerless_slam.recordings.truth_files import read_truth_file, read_tum
from markerless_slam.recordings.truth_topics import track_of
from markerless_slam.results.metrics import summarise
from markerless_slam.results.outcome import Outcome

NOON = datetime(2021, 7, 1, 12, tzinfo=timezone.utc).timestamp()  # second 388818 of GPS week 2164
ETNA = np.array([37.7, 15.0, 2600.0])
METRES_PER_DEGREE = 111036.1, 88224.3  # north and east there, by WGS 84's radii of curvature
ARM = (0.4, -0.2, 1.1)
STAMPS = NOON + np.arange(0, 60, 0.1)


def body(stamp):
    """A drive whose pace and turns vary, so that no shift in time can pass for a shift in place."""
    t = stamp - NOON
    return from_xyz_rpy((12 * np.sin(t / 9), 7 * np.sin(t / 5), np.sin(t / 7)), (0.1 * np.sin(t), 0.1, t / 4))


def antenna(stamp):
    """Return its latitude, longitude and height; the team frame is turned against north."""
    east, north, up = from_xyz_rpy((3, 4, 0), (0, 0, 2.0)).transformFrom(body(stamp).transformFrom(np.array(ARM)))
    return ETNA + np.array([north / METRES_PER_DEGREE[0], east / METRES_PER_DEGREE[1], up])


def scored(folder, source, messages=(), track=None, clock_offset=0.0):
    team = Team({"a": Member("rover", truth=source, clock_offset=clock_offset)}, {"rover": MemberType()})
    held = Recording(team, {}, 0, Truth(), messages=lambda _, topics: (m for m in messages if m[0] in topics))
    recording, track = with_truth(held, folder), track or Trajectory.of((stamp, body(stamp)) for stamp in STAMPS)
    graph, _ = solve(team, records_of("a", steps_along([Pose3()] * 2)), False)
    summary = summarise(Outcome(graph, {"a": {"final": track}}, []), recording.truth)
    return summary | {"warnings": " ".join(summary["warnings"] + recording.warnings)}


def header(stamp, frame):
    return Message(stamp=Message(sec=int(stamp), nanosec=round(stamp % 1 * 1e9)), frame_id=frame)


def fix(stamp, status=2, north=0.0, late=0.0):
    latitude, longitude, altitude = antenna(stamp)
    position = {"latitude": latitude + north / METRES_PER_DEGREE[0], "longitude": longitude, "altitude": altitude}
    return "/a/fix", Message(
        header=header(stamp + late, "gps"), status=Message(status=status), position_covariance_type=0, **position
    )


FIX_STAMPS = NOON + 0.25 + np.arange(59)
MOUNT = Message(translation=Message(**dict(zip("xyz", ARM, strict=True))), rotation=Message(x=0, y=0, z=0, w=1))
TF = "/tf_static", Message(transforms=[Message(header=header(0, "base_link"), child_frame_id="gps", transform=MOUNT)])


def test_fixes_are_compared_at_the_antenna_which_tf_or_the_team_file_places(tmp_path):
    fixes = list(map(fix, FIX_STAMPS))
    for source, messages in (TruthSource("fix"), [TF, *fixes]), (TruthSource("/a/fix", lever_arm=ARM), fixes):
        summary = scored(tmp_path, source, messages)
        assert (summary["team_rmse_m"], summary["warnings"]) == (pytest.approx(0, abs=1e-3), "")
        assert summary["truth"]["a"]["pairs"] == 59
        assert summary["truth"]["a"]["enu_origin"] == pytest.approx(antenna(FIX_STAMPS[0]), abs=1e-6)
    unplaced = scored(tmp_path, TruthSource("fix"), fixes)
    assert unplaced["team_rmse_m"] > 0.3
    assert "give lever_arm" in unplaced["warnings"]


def test_poor_fixes_count_for_little_and_lost_ones_for_nothing(tmp_path):
    spoilt = [(0, 3.0)] * 10 + [(-1, 500.0)] * 5 + [(2, 0.0)] * 44
    fixes = [fix(stamp, *each) for stamp, each in zip(FIX_STAMPS, spoilt, strict=True)]
    summary = scored(tmp_path, TruthSource("fix", lever_arm=ARM), fixes)
    assert summary["team_rmse_m"] == pytest.approx(0.02 * np.sqrt(10 / 44), abs=1e-3)
    assert summary["truth"]["a"]["unweighted_rmse_m"] == pytest.approx(3 * np.sqrt(10 / 54), abs=0.01)


def test_a_wrong_clock_is_called_out_and_an_offset_mends_it(tmp_path):
    def summary(late, offset=0.0, **more):
        source = TruthSource("fix", lever_arm=ARM, time_offset=offset)
        return scored(tmp_path, source, [fix(stamp, late=late) for stamp in FIX_STAMPS], **more)

    assert "-18 s added to its truth's time_offset" in summary(18)["warnings"]
    assert "covers only" in summary(45)["warnings"]
    assert "is not scored" in summary(3600)["warnings"]
    assert summary(3600)["team_rmse_m"] is None
    assert summary(3618, -18, clock_offset=-3600)["team_rmse_m"] < 1e-3


def dms(degrees):
    return f"{int(degrees)} {int(degrees * 60 % 60)} {degrees * 3600 % 60:.6f}"


def date(stamp):
    return datetime.fromtimestamp(stamp, timezone.utc).strftime("%Y/%m/%d %H:%M:%S.%f")


def plain(place):
    return " ".join(f"{value:.10f}" for value in place)


def ecef(place):
    import rasterio.warp

    return plain(np.ravel(rasterio.warp.transform("EPSG:4979", "EPSG:4978", *place[[1, 0, 2], None].tolist())))


def baseline(place):
    return plain(((place - ETNA) * [*METRES_PER_DEGREE, 1])[[1, 0, 2]])


DEGREES = "latitude(deg) longitude(deg)  height(m)"
SOLUTIONS = {
    "GPS dates": (f"%  GPST  {DEGREES}", lambda stamp: date(stamp + 18), plain),
    "GPS weeks": (f"%  GPST  {DEGREES}", lambda stamp: f"2164 {stamp - NOON + 388818:.3f}", plain),
    "commas": (f"%  UTC  ,{DEGREES}", lambda stamp: f"{date(stamp)},", lambda place: plain(place).replace(" ", ",")),
    "ECEF": ("%  JST  x-ecef(m)  y-ecef(m)  z-ecef(m)", lambda stamp: date(stamp + 9 * 3600), ecef),
    "minutes": ("%  UTC  latitude(d'\") longitude(d'\") height(m)", date, lambda p: f"{dms(p[0])} {dms(p[1])} {p[2]}"),
    "baseline": ("% ref pos : 37.7 15.0 2600\n%  UTC  e-baseline(m) n-baseline(m) u-baseline(m)", date, baseline),
}


@pytest.mark.parametrize(("columns", "time", "position"), SOLUTIONS.values(), ids=SOLUTIONS)
def test_each_form_of_an_rtklib_solution_gives_the_same_truth(tmp_path, columns, time, position):
    rows = [f"{time(stamp)} {position(antenna(stamp))}  1  9  0.004 0.003 0.009 0 0 0 1 9" for stamp in FIX_STAMPS[:20]]
    rows[7] = f"{time(FIX_STAMPS[7])} {position(ETNA)}  5  4  2.1 2.4 6.0 0 0 0 0 0"
    text = "\n".join(["% inp file  : C:\\día 1.obs", f"{columns}  Q  ns  sdn(m)", *rows, ""])
    (tmp_path / "rover é.pos").write_text(text, "cp1252", newline="\r\n")
    summary = scored(tmp_path, TruthSource(file="rover é.pos", lever_arm=ARM))
    assert summary["team_rmse_m"] < 0.02
    assert summary["truth"]["a"]["enu_origin"] == pytest.approx(antenna(FIX_STAMPS[0]), abs=1e-5)


def test_tum_files_as_people_save_them_are_read_alike(tmp_path):
    for text in [
        "\ufeff# comment\r\n2.5 1 2 3 0 0 0 1 \r\n\r\n1.5\t4\t5\t6\t0\t0\t1\t0\r\n2.5 1 2 3 0 0 0 1",
        "timestamp,tx,ty,tz,qx,qy,qz,qw\n1.5,4,5,6,0,0,1,0\n2.5,1,2,3,0,0,0,0\n,,,,,,,\n",
        '"1,5";4;5;6;0;0;1;0\n2,5;1;2;3;0;0;0;1 # the end\n',
    ]:
        (tmp_path / "a.tum").write_text(text, "utf-8")
        assert read_tum(tmp_path / "a.tum").rows.tolist() == [[1.5, 4, 5, 6, 0, 0, 1, 0], [2.5, 1, 2, 3, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("kitti.txt", "1 0 0 0 0 1 0 0 0 0 1 0", "line 1 .* has 12 values"),
        ("euroc.csv", "1403636580838555648,4,-1,0,0,0,0,1", "not in seconds"),
        ("w first.tum", "stamp x y z qw qx qy qz\n1 0 0 0 1 0 0 0", "line 1"),
        ("turn first.tum", "1 0 0 0 1 4 5 6", "no unit quaternion"),
        ("lost.tum", "1 0 0 0 0 0 0 1\n2 nan 0 0 0 0 0 1", "line 2 .* not finite"),
        ("broken.csv", "1,0,0,0,0,0,0,1\n#N/A,0,0,0,0,0,0,1", "line 2 .* '#N/A' is not a plain number"),
        ("empty.tum", "# nothing", "holds no data"),
        ("bare.pos", "2164 388818 37.7 15 2600 1 9", "column header"),
        ("day first.pos", f"% GPST {DEGREES}\n01/07/2021 12:00:00 37.7 15 2600 1 9", "neither YYYY/MM/DD"),
        ("no fix.pos", f"% GPST {DEGREES}\n2164 388818 0 0 0 0 0", "no solution"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_truth_file(tmp_path / name)


def test_a_topic_that_is_missing_or_holds_no_pose_is_refused(tmp_path):
    with pytest.raises(InputError, match="/a/fixx: has no messages"):
        scored(tmp_path, TruthSource("fixx"), [fix(NOON)])
    with pytest.raises(InputError, match="/tf_static: carries"):
        scored(tmp_path, TruthSource("/tf_static"), [TF])


def real_messages(bag, *topics):
    files, _ = open_bags([real_data("bags") / bag])
    return [(topic, message) for topic in topics for message in messages_on(files, topic)]


def evo_rmse(evo, true, estimated, **pairing):
    true, estimated = evo.core.sync.associate_trajectories(
        *map(evo.tools.file_interface.read_tum_trajectory_file, (true, estimated)), **pairing
    )
    estimated.align(true)
    error = evo.core.metrics.APE()
    error.process_data((true, estimated))
    return error.get_statistic(evo.core.metrics.StatisticsType.rmse)


def test_our_error_is_evos_on_a_replayed_track(evo, mission, replayed, tmp_path):
    true = mission / "truth" / "scout.tum"
    for estimated in replayed / "scout" / "odometry.tum", replayed / "scout" / "online.tum":
        assert evo.tools.file_interface.read_tum_trajectory_file(estimated).check()[0]
        ours = scored(tmp_path, TruthSource(file=str(true)), track=read_tum(estimated))["team_rmse_m"]
        assert ours == pytest.approx(evo_rmse(evo, true, estimated), rel=1e-6)


def test_our_error_is_evos_on_real_fixes_but_for_its_pairing(evo, tmp_path):
    truth, odometry = "/fix", "/husky_velocity_controller/odom"
    messages = real_messages("test1.bag", truth, odometry)
    track = track_of(message for topic, message in messages if topic == odometry)[0]
    fixes = track_of(message for topic, message in messages if topic == truth)[0]
    summary = scored(tmp_path, TruthSource(truth), messages, track)
    track.save(tmp_path / "odometry.tum")
    fixes.save(tmp_path / "ecef.tum")
    # evo pairs nearest stamps, and by default would pass over most fixes.
    expected = evo_rmse(evo, tmp_path / "ecef.tum", tmp_path / "odometry.tum", max_diff=0.1)
    assert scored(tmp_path, TruthSource(file="ecef.tum"), track=track)["team_rmse_m"] == pytest.approx(
        expected, rel=1e-3
    )
    # The topic has weights, which move the alignment a little.
    assert expected < summary["truth"]["a"]["unweighted_rmse_m"] < 1.01 * expected
    assert summary["truth"]["a"]["pairs"] == 989


def test_a_real_pose_topic_scores_its_robots_odometry(tmp_path):
    messages = real_messages("nav2_turtlebot.mcap", "/amcl_pose", "/odom")
    track = track_of(message for topic, message in messages if topic == "/odom")[0]
    summary = scored(tmp_path, TruthSource("/amcl_pose"), messages, track)
    assert summary["truth"]["a"]["pairs"] > 130
    assert 0.01 < summary["team_rmse_m"] < 0.02 * track.path_length
