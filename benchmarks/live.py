"""One robot's nodes in real time, and the live result against the replay's. The figures are in docs/ros.md."""

import json
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import timed
from geometry_msgs.msg import PoseWithCovarianceStamped
from live_drive import rendered
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CompressedImage, Image, Imu
from tf2_msgs.msg import TFMessage

from markerless_slam.core.team_file import Team
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.recordings.transforms import stamp_of
from markerless_slam.ros import conversion
from markerless_slam.ros.onlooker import onlooker
from markerless_slam.ros.player import Bags, Entry, Player

MINUTES = float(os.environ.get("MINUTES", "10"))
SIZES = {"small": (640, 480, 15), "large": (1280, 960, 10)}
PROGRAM = [sys.executable, "-m", "markerless_slam"]


@contextmanager
def running(robot: str, team: Path, out: Path, *options: str) -> Iterator[psutil.Process]:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with subprocess.Popen(
        [*PROGRAM, "run", robot, "--team", team, "--out", out, *options], stdout=subprocess.DEVNULL
    ) as run:
        try:
            yield psutil.Process(run.pid)
        finally:
            run.send_signal(signal.SIGINT)
    if run.returncode:
        raise RuntimeError(f"{robot} ended with status {run.returncode}")


def _there_and_back(bags: Bags) -> tuple[list[Entry], float]:
    """Return the drive and then its mirror in time, from time 0 and with raw images, and how long both take."""
    entries = list(bags)
    frames = [entry.time for entry in entries if entry.topic.endswith("left/image_raw/compressed")]
    seconds = frames[-1] - frames[0] + (frames[1] - frames[0]) / 2
    resting = [deserialize_message(each.data, Imu).angular_velocity for each in entries if each.topic.endswith("imu")][
        :150
    ]
    bias = np.mean([[rate.x, rate.y, rate.z] for rate in resting], axis=0)
    both = []
    for at, topic, data in entries:
        message, at = deserialize_message(data, bags.kinds[topic]), at - frames[0]
        if isinstance(message, CompressedImage):
            pixels = cv2.imdecode(np.asarray(message.data), cv2.IMREAD_COLOR)
            topic, data = topic.removesuffix("/compressed"), serialize_message(conversion.image(message.header, pixels))
        mirrored = data
        if isinstance(message, Imu):
            rate = message.angular_velocity
            message.angular_velocity = conversion.vector(2 * bias - [rate.x, rate.y, rate.z])
            mirrored = serialize_message(message)
        elif isinstance(message, Odometry):
            twist = message.twist.twist
            twist.linear.x, twist.angular.z = -twist.linear.x, -twist.angular.z
            mirrored = serialize_message(message)
        both += Entry(at, topic, data), Entry(2 * seconds - at, topic, mirrored)
    return sorted(both, key=lambda entry: (round(entry.time, 4), "image" in entry.topic)), 2 * seconds


def _restamped(lap: list[Entry], seconds: float, start: float, sent: list[float]) -> Iterator[Entry]:
    """Go round until the time is up. Each stamp is the instant at which its message is due."""
    for laps in count():
        for at, topic, data in lap:
            if (stamp := start + laps * seconds + at) > start + 60 * MINUTES:
                return
            place = 8 if topic.startswith("/tf") else 4  # CDR's own header comes first, and then a TFMessage's length
            sent += [stamp] * topic.endswith("left/image_raw")
            packed = struct.pack("<iI", int(stamp), int(stamp % 1 * 1e9))
            yield Entry(stamp, topic, b"".join([data[:place], packed, memoryview(data)[place + 8 :]]))


def _real_time(out: Path, width: int, height: int, rate: int) -> None:
    folder = rendered(width, height, rate)
    sent, latencies, broadcasts, memory = list[float](), list[float](), list[float](), list[float]()
    with ExitStack() as stack:
        bags = Bags([folder / "scout"], Team.load(folder / "team.yaml"), stack)
        lap, seconds = _there_and_back(bags)
        robot = stack.enter_context(running("scout", folder / "team.yaml", out, *os.environ.get("OPTIONS", "").split()))
        node = stack.enter_context(onlooker("bench"))
        kinds = {topic.removesuffix("/compressed"): kind for topic, kind in bags.kinds.items()}
        player = Player(node, {topic: Image if kind is CompressedImage else kind for topic, kind in kinds.items()})
        # What Nav2 would listen to.
        node.create_subscription(Odometry, "/scout/odom", lambda m: latencies.append(time.time() - stamp_of(m)), 50)
        node.create_subscription(
            TFMessage, "/tf", lambda m: broadcasts.extend([time.time()] * (b"scout/map" in m)), 50, raw=True
        )
        node.create_subscription(OccupancyGrid, "/scout/map", lambda _: None, 1, raw=True)
        node.create_subscription(PoseWithCovarianceStamped, "/scout/pose", lambda _: None, 1, raw=True)
        player.wait_for(bags.robots)
        time.sleep(5)
        executor, done = SingleThreadedExecutor(context=node.context), threading.Event()
        executor.add_node(node)
        processes = [robot, *robot.children(), psutil.Process()]

        def listen() -> None:
            while not done.is_set():
                executor.spin_once(timeout_sec=0.1)

        def weigh() -> None:
            while not done.wait(6 * MINUTES - 0.1):
                memory.append(sum(process.memory_full_info().pss for process in processes[:-1]) / 1e6)

        threads = [threading.Thread(target=each) for each in (listen, weigh)]
        for thread in threads:
            thread.start()
        before, start, _ = [sum(each.cpu_times()[:2]) for each in processes], time.time(), psutil.cpu_percent()
        player.play(_restamped(lap, seconds, start, sent))
        shares = [
            (sum(each.cpu_times()[:2]) - then) / (time.time() - start)
            for each, then in zip(processes, before, strict=True)
        ]
        machine, names = psutil.cpu_percent(), ["run", *(each.name() for each in processes[1:-1]), "driver"]
        each_memory = [each.memory_full_info().pss / 1e6 for each in processes]
        time.sleep(1)
        done.set()
        for thread in threads:
            thread.join()
    gaps, summary = np.diff([at for at in broadcasts if at > start + 1]), json.loads((out / "summary.json").read_text())
    print(f"simulated {width}x{height} at {len(sent) / 60 / MINUTES:.1f} Hz for {MINUTES:g} min:")
    print(f"  lost {len(sent) - len(latencies)} of {len(sent)} frames")
    print("  latency p50, p95, p99, most:", *np.round(1000 * np.percentile(latencies, [50, 95, 99, 100]), 1), "ms")
    print("  memory (PSS) at each tenth:", *np.rint(memory).astype(int), "MB")
    print(f"  map to odom: {1 / gaps.mean():.1f} Hz, longest gap {1000 * gaps.max():.0f} ms")
    print(
        "  of a core:",
        *(f"{n} {share:.0%} ({mb:.0f} MB);" for n, share, mb in zip(names, shares, each_memory, strict=True)),
    )
    print(
        f"  machine {machine:.0f}% busy; {summary['robots']['scout']['path_length_m']:.0f} m, loops {summary['loops']}"
    )
    print(f"  journal {(out / 'scout' / 'journal.db').stat().st_size / 1e6:.0f} MB", flush=True)


def real_time(out: Path) -> None:
    _real_time(out, *SIZES["small"])


def real_time_large(out: Path) -> None:
    _real_time(out, *SIZES["large"])


def live_accuracy(out: Path) -> None:
    """Both rovers of the demo mission run on this one computer."""
    mission = Path(os.environ.get("MISSION") or out / "mission")
    if not mission.exists():
        timed("simulate", "demo", "--out", mission)
    if not (out / "replay").exists():
        timed("replay", mission, "--out", out / "replay")
    team = mission / "team.yaml"
    robots = Team.load(team).robots
    with ExitStack() as stack:
        for robot in robots:
            stack.enter_context(running(robot, team, out / robot, "--use-sim-time"))
        timed("play", *(mission / robot for robot in robots), "--team", team, "--rate", os.environ.get("RATE", "1"))
        time.sleep(3)
    for kind in "online", "final":
        for robot in robots:
            truth = Trajectory(np.loadtxt(mission / "truth" / f"{robot}.tum"))
            tracks = [Trajectory(np.loadtxt(out / run / robot / f"{kind}.tum")) for run in ("replay", robot)]
            errors = [each.positions - truth.positions_at(each.stamps) for each in tracks]
            replay, live = (np.sqrt(np.square(error).sum(1).mean()) for error in errors)
            poses = " and ".join(str(len(track)) for track in tracks)
            figures = f"replay {replay:.4f} m, live {live:.4f} m ({live / replay - 1:+.0%})"
            print(f"simulated {robot} {kind} RMSE: {figures}; {poses} poses")


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
