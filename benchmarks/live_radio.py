"""Three robots, each in a network namespace of its own, on a radio that drops packets. For docs/field.md.

The radio is a switch in this process between the robots' tap devices. Nothing leaves those namespaces.
"""

import fcntl
import os
import random
import select
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import combinations
from pathlib import Path

import msgspec
import numpy as np
import yaml

from markerless_slam.core.errors import InputError
from markerless_slam.core.team_file import Team
from markerless_slam.sim.bag_writer import EPOCH
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario
from markerless_slam.team.journal import read_journal

SCENARIO = """
seconds: 95
rate: 4
rovers:
  scout:
    route:
      - {x: 4.5, y: -3.0, wait: 3, watch: lander}
      - {x: 5.0, y: 3.0}
      - {x: 10.0, y: 8.0}
      - {x: 16.0, y: 5.0}
      - {x: 15.0, y: -3.0}
      - {x: 8.0, y: -6.0}
      - {x: 4.0, y: -9.0}
  porter:
    route:
      - {x: 3.2, y: 5.0, wait: 3, watch: lander}
      - {x: 3.6, y: -1.0, wait: 25, watch: lander}
      - {x: 8.0, y: 2.0}
      - {x: 12.0, y: 6.0}
      - {x: 16.0, y: 2.0}
      - {x: 12.0, y: -4.0}
  digger:
    route:
      - {x: 2.5, y: -4.5, wait: 62, watch: lander}
      - {x: 6.0, y: -2.0}
      - {x: 6.0, y: 5.0}
      - {x: 10.0, y: 9.0}
"""
LOSS, KILL, RESTART, CUT, JOIN, RETURN, GRACE = 0.2, 15, 17, 35, 40, 95, 5
TUNSETIFF, IFF_TAP_NO_PI = 0x400454CA, 0x1002
PROGRAM = [sys.executable, "-m", "markerless_slam"]


class Radio(threading.Thread):
    """Each receiver loses each frame by its own chance. `sent` counts bytes by kind, once for each transmission."""

    def __init__(self, robots: list[str]) -> None:
        super().__init__(daemon=True)
        self.taps = {os.open("/dev/net/tun", os.O_RDWR): robot for robot in robots}
        for tap, robot in self.taps.items():
            fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH", robot.encode(), IFF_TAP_NO_PI))
        self.out_of_reach: set[str] = set()
        self.sent, self.is_off = Counter[str](), False

    def run(self) -> None:
        chance, addresses = random.Random(), {}
        while not self.is_off:
            for tap in select.select(self.taps, [], [], 0.1)[0]:
                frame = os.read(tap, 65536)
                addresses[frame[6:12]] = tap
                self.sent[_kind(frame)] += len(frame)
                for other in [addresses[frame[:6]]] if frame[:6] in addresses else set(self.taps) - {tap}:
                    if chance.random() >= LOSS and not self.out_of_reach & {self.taps[tap], self.taps[other]}:
                        with suppress(OSError):  # that robot's link is not up yet
                            os.write(other, frame)


def _kind(frame: bytes) -> str:
    """RTPS sends discovery to even ports, and topics to odd ones."""
    if frame[12:14] != b"\x08\x00" or frame[23] != 17:
        return "ARP and ICMP"
    if int.from_bytes(frame[20:22], "big") & 0x1FFF:
        return "later fragments"
    return "topics" if frame[37] % 2 else "discovery"


def _namespace(robot: str, number: int, stack: ExitStack) -> list[str]:
    """Return the words that run a command there. It has its own /dev/shm, or Fast DDS would go round the radio."""
    script = "mount -t tmpfs tmpfs /dev/shm && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", script], **pipes))
    holder.stdout.readline()
    subprocess.run(["ip", "link", "set", "dev", robot, "netns", str(holder.pid)], check=True)
    inside = ["nsenter", "--target", str(holder.pid), "--net", "--mount", f"--wd={Path.cwd()}"]
    set_up = f"link set dev lo up\naddr add 10.9.0.{number}/24 dev {robot}\n"
    set_up += f"link set dev {robot} up\nroute add default dev {robot}"
    subprocess.run([*inside, "ip", "-batch", "-"], input=set_up, text=True, check=True)
    return [*inside, "env", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET"]


def _drive(mission: Path, robot: str, start: float) -> None:
    """Be one robot's drivers. Its TF goes on /ROBOT/tf, as docs/field.md advises for a radio."""
    from markerless_slam.ros.onlooker import onlooker
    from markerless_slam.ros.player import Bags, Player

    def own(topic: str) -> str:
        return f"/{robot}{topic}" if topic.startswith("/tf") else topic

    with ExitStack() as stack:
        bags = Bags([mission / robot], Team.load(mission / "team.yaml"), stack)
        player = Player(stack.enter_context(onlooker("drivers")), {own(t): kind for t, kind in bags.kinds.items()})
        for at, topic, data in bags:
            time.sleep(max(start + at - EPOCH - time.time(), 0))
            player.publishers[own(topic)].publish(data)
        time.sleep(3 * GRACE)


def _held(folders: dict[str, Path]) -> list[set[object]]:
    with suppress(InputError):
        journals = [read_journal(folder / robot / "journal.db")[1] for robot, folder in folders.items()]
        return [{(record.run, record.sequence) for record in records} for records in journals]
    return [set(), {None}]


def _mission(out: Path, mission: Path, options: list[str]) -> None:
    robots, folders, nodes = ["scout", "porter", "digger"], {}, {}
    with ExitStack() as stack:
        radio = Radio(robots)
        inside = {robot: _namespace(robot, number, stack) for number, robot in enumerate(robots, 1)}
        radio.start()
        start = time.time() + 25

        def launch(command: list[object], robot: str) -> subprocess.Popen[bytes]:
            words = [*inside[robot], *map(str, command)]
            process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL, start_new_session=True))
            stack.callback(process.terminate)
            return process

        def run(robot: str, folder: str) -> None:
            folders[robot] = out / folder
            words = "run", robot, "--team", mission / "team.yaml", "--out", out / folder, *options
            nodes[robot] = launch([*PROGRAM, *words], robot)

        def at(seconds: float) -> None:
            time.sleep(max(start + seconds - time.time(), 0))

        for robot in robots:
            launch([sys.executable, __file__, "drive", mission, robot, start], robot)
        run("scout", "scout")
        run("porter", "porter")
        at(KILL - 10)
        idle = radio.sent.copy()
        at(KILL)
        idle = {kind: count // 10 for kind, count in (radio.sent - idle).items()}
        os.killpg(nodes["porter"].pid, signal.SIGKILL)
        at(RESTART)
        run("porter", "porter-again")
        at(CUT)
        radio.out_of_reach = {"scout"}
        at(JOIN)
        run("digger", "digger")
        at(RETURN - 1)
        before = [len(each) for each in _held(folders)]
        at(RETURN)
        radio.out_of_reach, agreed, everything = set(), None, set[object]().union(*_held(folders))
        while time.time() < start + RETURN + GRACE:
            held = _held(folders)
            if agreed is None and all(each == held[0] for each in held):
                agreed = time.time() - start - RETURN
            time.sleep(0.2)
        radio.is_off, sent = True, radio.sent.copy()  # what they save is what they have by now
        held = _held(folders)
        for node in nodes.values():
            node.send_signal(signal.SIGINT)
        statuses = [node.wait() for node in nodes.values()]
    print(f"simulated: records before the link's return {before} of {len(everything)}")
    print(f"  {GRACE} s after it {[len(each) for each in held]}")
    print("  the same records after:", "never" if agreed is None else f"{agreed:.1f} s", "; exit statuses", statuses)
    print(f"  bytes in {RETURN + GRACE + 25} s: {sum(sent.values()):,}; {dict(sent)}", flush=True)
    print(f"  bytes a second between the first two robots, before the kill: {idle}")
    if agreed is not None:
        print(f"  maps differ by at most {1000 * _disagreement(folders, robots):.2f} mm")


def _disagreement(folders: dict[str, Path], robots: list[str]) -> float:
    """Compare the poses that all have; each robot's last step was made after the radio had been turned off."""
    worst = 0.0
    for robot in robots:
        for one, other in combinations([np.loadtxt(each / robot / "final.tum") for each in folders.values()], 2):
            _, here, there = np.intersect1d(one[:, 0].round(3), other[:, 0].round(3), return_indices=True)
            worst = max(worst, np.linalg.norm(one[here, 1:4] - other[there, 1:4], axis=1).max())
    return worst


def lossy_radio(out: Path) -> None:
    mission = simulate(msgspec.convert(yaml.safe_load(SCENARIO), Scenario), seed=12)
    for label, options in ("six nodes", []), ("spared", ["--local-only", "--without", "markerless"]):
        print(f"{label}:", *options, flush=True)
        words = sys.executable, __file__, "mission", out / label, mission, *options
        subprocess.run(["unshare", "--map-root-user", "--net", *words], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "drive":
        _drive(Path(sys.argv[2]), sys.argv[3], float(sys.argv[4]))
    else:
        _mission(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
