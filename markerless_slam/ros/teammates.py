"""A hello each second, by which robots notice that a teammate is silent or set up differently."""

import hashlib
import os
import secrets
import threading
import time
from collections import deque
from pathlib import PurePath
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import String

from markerless_slam import __version__
from markerless_slam.core.team_file import Name, Team

TOPIC = "/markerless_slam/hello"
QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)  # a repeat would be late, and say little
SILENCE_SECONDS = 5.0
CLOCK_SECONDS, CLOCK_SAMPLES = 0.05, 3
MOST_HEARD = 100
Word = Annotated[str, Meta(pattern=r"^[\w.+-]{0,64}\Z")]


class Hello(Struct, frozen=True):
    """`sender` tells two computers with one name apart. Only one that `drives` runs a robot's nodes."""

    team: Name
    robot: Name
    sender: Word
    drives: bool
    clock: float
    team_file: Word
    distribution: Word
    version: Word


def digest(team: Team) -> str:
    """Ignores comments, the order of keys, and where a model's folder lies."""
    plain = msgspec.to_builtins(team)
    for kind in plain["types"].values():
        kind["model"] = PurePath(kind.get("model") or "").name
    for member in plain["members"].values():
        for key in "truth", "bags", "calibration", "imu_noise":  # these depend on each computer's files
            member.pop(key, None)
    return hashlib.blake2b(msgspec.json.encode(plain, order="sorted"), digest_size=4).hexdigest()


class Teammates:
    def __init__(self, node: Node, team: Team, robot: str, drives: bool) -> None:
        distribution = os.environ.get("ROS_DISTRO", "")
        self._own = Hello(team.name, robot, secrets.token_hex(4), drives, 0.0, digest(team), distribution, __version__)
        self._offset = team.members[robot].clock_offset if robot in team.members else 0.0
        self._expected = [name for name in team.robots if name != robot]
        self._heard: dict[str, deque[tuple[float, float, Hello]]] = {}  # each with when it came, and how late
        self._began, self._lock = time.monotonic(), threading.Lock()
        self._publisher = node.create_publisher(String, TOPIC, QOS)
        node.create_subscription(String, TOPIC, self._hear, QOS)

    def greet(self) -> None:
        hello = msgspec.structs.replace(self._own, clock=time.time() + self._offset)
        self._publisher.publish(String(data=msgspec.json.encode(hello).decode()))

    def silent(self, patience: float = SILENCE_SECONDS) -> dict[str, str]:
        now, lines = time.monotonic(), {}
        with self._lock:
            for name in self._expected:
                if name not in self._heard and now - self._began > patience:
                    lines[name] = f"{name} is silent: not heard from yet (is it running, with this ROS_DOMAIN_ID?)"
                elif name in self._heard and (seconds := now - self._heard[name][-1][0]) > patience:
                    lines[name] = f"{name} is silent: last heard {seconds:.0f} s ago"
        return lines

    def mismatches(self) -> dict[str, str]:
        own, now, faults = self._own, time.monotonic(), {}
        with self._lock:
            heard = {name: list(each) for name, each in self._heard.items() if now - each[-1][0] < SILENCE_SECONDS}
        for name, hellos in heard.items():
            hello, lags = hellos[-1][2], sorted(late for _, late, _ in hellos)
            if hello.team != own.team:
                faults[f"{name} team"] = f"{name}'s team file names the team {hello.team}, and ours {own.team}"
            elif name == own.robot and own.drives and hello.drives:
                faults[f"{name} twice"] = f"another computer also runs as {name}"
            elif hello.team_file != own.team_file:
                faults[f"{name} team"] = f"{name}'s team file differs from ours; copy one file to every robot"
            if hello.distribution != own.distribution and hello.distribution and own.distribution:
                faults[f"{name} ROS"] = (
                    f"{name} runs the ROS distribution {hello.distribution}, and we run {own.distribution}; "
                    "mixing them can exhaust a robot's memory"
                )
            if hello.version != own.version:
                faults[f"{name} version"] = f"{name} runs markerless_slam {hello.version}, and we run {own.version}"
            # The quickest hellos say most of its clock. If they disagree, they were only held up on the way.
            if len(lags) >= CLOCK_SAMPLES and abs(lag := lags[0]) > CLOCK_SECONDS + 10 * (lags[1] - lags[0]):
                side = "behind" if lag > 0 else "ahead of"
                faults[f"{name} clock"] = (
                    f"{name}'s clock is {abs(lag):.2f} s {side} ours; synchronise them with chrony"
                )
        return faults

    def _hear(self, message: String) -> None:
        try:
            hello = msgspec.json.decode(message.data, type=Hello)
        except ValueError:
            return
        # Another team may share the network; it matters only if one of its robots was meant to be ours.
        if hello.sender == self._own.sender or (hello.team != self._own.team and hello.robot not in self._expected):
            return
        with self._lock:
            if hello.robot in self._heard or len(self._heard) < MOST_HEARD:
                hellos = self._heard.setdefault(hello.robot, deque(maxlen=10))
                hellos.append((time.monotonic(), time.time() + self._offset - hello.clock, hello))
