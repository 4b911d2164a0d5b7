"""What the launch files start, and where colcon puts them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

from markerless_slam.cli.main import _parser
from markerless_slam.core.errors import InputError
from markerless_slam.robot.units import INPUTS
from markerless_slam.ros import launching
from markerless_slam.ros.processes import VENV, hide_from_other_computers, node_names, use_dds_profile
from markerless_slam.ros.settings import DESCRIPTIONS, parsed

SUPERVISE = """
import signal, sys
from markerless_slam.ros import supervisor
supervisor.LAST_WORDS_SECONDS = 0.2
name, statuses, starts = sys.argv[1], sys.argv[2:], supervisor.FORK.Value("i", 0)
def life():
    print("started")
    starts.value += 1
    return int(statuses[starts.value - 1])
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.exit(supervisor.supervise({"tags": signal.pause, name: life}))
"""
WHAT_LAUNCH_DOES = """
from markerless_slam.ros import launching
given = {name: default for name, (default, _) in launching.ROBOT.items()} | dict(robot="scout", team="t", rviz="true")
commands = launching.robot(given)
print(commands["scout"][0], commands["rviz2"][2], sep="\\n")
"""


def started(function, arguments, **given):
    """Return our commands as the command line reads them, and RViz's as it is."""
    commands = function({name: default for name, (default, _) in arguments.items()} | given)
    return {name: words if name == "rviz2" else _parser().parse_args(words[3:]) for name, words in commands.items()}


def test_launch_arguments_reach_the_nodes():
    given = {"without": "tags,places", "one_process": "True", "use_sim_time": "true", "remap": "imu:=/a odom:=vo"}
    given |= {"robot": "scout", "team": "~/a b.yaml", "tf_rate": "30", "local_only": "true"}
    (run,) = started(launching.robot, launching.ROBOT, **given).values()
    assert (run.robot, run.team, run.use_sim_time, run.local_only) == ("scout", Path.home() / "a b.yaml", True, True)
    assert (run.set, run.remap) == ([("tf_rate", "30")], [("imu", "/a"), ("odom", "vo")])
    assert node_names(run.without, run.one_process) == ["odometry,markerless,submaps,graph"]
    assert sorted(node_names()) == sorted(INPUTS)


def test_a_base_station_and_a_replay_open_rviz(mission, tmp_path):
    base = started(launching.base_station, launching.BASE_STATION, team="team.yaml")
    assert base["base"].base
    assert "__ns:=/base" in base["rviz2"]
    replay = started(launching.replay, launching.REPLAY, bags=str(mission), out=str(tmp_path))
    assert replay["bag-player"].bags == [mission / "porter", mission / "scout"]
    assert (replay["scout"].out, replay["scout"].team) == (tmp_path / "scout", mission / "team.yaml")
    assert "use_sim_time:=true" in replay["rviz2"]


@pytest.mark.parametrize(
    ("name", "value"), [("tf_rate", "0"), ("tf_rate", "nan"), ("publish_map_tf", "no!"), ("x", "")]
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        parsed(name, value)


@pytest.mark.parametrize(
    ("name", "statuses", "result"),
    [("odometry", "11111", 1), ("graph", "2", 2), ("places", "2", 2), ("places", "120", 0)],
)
def test_a_crash_is_retried_and_bad_input_only_in_an_optional_stage_under_way(name, statuses, result):
    """Another optional stage never ends, and must not be waited for."""
    supervisor = subprocess.run(
        [sys.executable, "-c", SUPERVISE, name, *statuses], capture_output=True, cwd=ROOT, timeout=60
    )
    assert (supervisor.returncode, supervisor.stdout.count(b"started")) == (result, len(statuses))


@pytest.mark.parametrize(
    ("distribution", "variable", "element"),
    [
        ("humble", "FASTRTPS", "heartbeatPeriod"),
        ("jazzy", "FASTRTPS", "heartbeatPeriod"),
        ("kilted", "FASTDDS", "heartbeat_period"),
    ],
)
def test_each_fast_dds_gets_the_radio_profile_in_its_own_words(distribution, variable, element, monkeypatch):
    """One element that it does not know makes it drop the whole file."""
    monkeypatch.setattr(os, "environ", {"ROS_DISTRO": distribution})
    use_dds_profile(for_radio=True)
    profile = Path(os.environ[f"{variable}_DEFAULT_PROFILES_FILE"]).read_text()
    assert f"<{element}>" in profile
    assert profile.replace(element, "heartbeatPeriod") == (ROOT / "config" / "fastdds_radio.xml").read_text()


def test_a_hidden_node_greets_no_static_peers(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ROS_STATIC_PEERS": "porter.invalid"})
    hide_from_other_computers()
    assert os.environ == {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}


def test_colcon_installs_everything_where_ros_looks(tmp_path):
    pytest.importorskip("colcon_ros", reason="colcon is not installed; `make test` installs it")
    source = tmp_path / "src" / "markerless_slam"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "test", "out", "build", "__pycache__"))
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=tmp_path, check=True, capture_output=True)
    prefix = tmp_path / "install" / "markerless_slam"
    share = prefix / "share" / "markerless_slam"
    assert (prefix / "share/ament_index/resource_index/packages/markerless_slam").exists()
    for folder in "launch", "config", "models":
        ours = [path.relative_to(source) for path in (source / folder).rglob("*.*")]
        assert ours
        assert [path for path in ours if not (share / path).exists()] == []

    # Nothing is activated, and this Python has none of our libraries, like the one that runs ros2.
    (python := tmp_path / VENV / "bin" / "python").parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    (packages,) = prefix.glob("**/*-packages")
    found = {
        "env": os.environ | {"PYTHONPATH": str(packages), "AMENT_PREFIX_PATH": str(prefix)},
        "cwd": prefix,
        "text": True,
    }
    launched = subprocess.check_output([sys.executable, "-S", "-c", WHAT_LAUNCH_DOES], **found)
    assert launched.splitlines() == [str(python), str(share / "config" / "team.rviz")]
    node = subprocess.check_output([prefix / "lib" / "markerless_slam" / "markerless-slam-node", "graph"], **found)
    assert node == "-m markerless_slam.cli.node graph\n"


def test_the_manual_names_every_parameter_and_launch_argument():
    page = (ROOT / "docs" / "ros.md").read_text()
    names = {*DESCRIPTIONS, *launching.ROBOT, *launching.BASE_STATION, *launching.REPLAY}
    assert [name for name in sorted(names) if f"`{name}`" not in page and f"`{name}:=" not in page] == []
