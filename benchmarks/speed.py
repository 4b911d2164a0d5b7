"""How fast one robot replays, and how each command and node grows with its input. The figures are in docs/speed.md."""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import psutil
import yaml
from common import timed
from live import PROGRAM, running

from markerless_slam.cli.replay import replay_into
from markerless_slam.core.measurements import StereoFrame
from markerless_slam.core.team_file import Team
from markerless_slam.markerless.detector import Detector
from markerless_slam.markerless.fitting import Fitter
from markerless_slam.recordings.inputs import open_recording
from markerless_slam.robot.replay import Robot
from markerless_slam.robot.units import INPUTS
from markerless_slam.ros.onlooker import onlooker
from markerless_slam.ros.player import Bags, Player
from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario

UNTUNED_SEED, ROBOT = 101, "scout"
PHOTOS, RENDERED_SECONDS, PLAYBACK_RATE = 100, 10, 2.0


def _print_table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print("", *(f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows)), sep="\n", flush=True)


@contextmanager
def _cpu_by_stage() -> Iterator[Counter[str]]:
    """Count the CPU time of each unit's thread. The markerless stage has threads of its own besides."""
    spent, calls = Counter[str](), list[tuple[str, float]]()

    def counted(work: Callable[..., Any], stage: str | None) -> Callable[..., Any]:
        def wrapped(*arguments: Any) -> Any:
            began, results = time.thread_time(), work(*arguments)
            calls.append((stage or arguments[1], time.thread_time() - began))
            return results

        return wrapped

    with ExitStack() as stack:
        for owner, name, stage in (
            (Robot, "_work", None),
            (Detector, "look", "markerless"),
            (Fitter, "fit", "markerless"),
        ):
            stack.enter_context(patch.object(owner, name, counted(getattr(owner, name), stage)))
        yield spent
    for stage, seconds in calls:
        spent[stage] += seconds


def replay_rate(mission: Path) -> list[str]:
    whole = open_recording([mission], None)
    recording = replace(whole, streams={ROBOT: whole.streams[ROBOT]})
    replay_into(None, recording, (), duration=2.0)  # Numba compiles, or loads what it has compiled
    with _cpu_by_stage() as spent:
        began, cpu_before = time.perf_counter(), time.process_time()
        outcome = replay_into(None, recording, ())[0]
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
    frames, camera = len(outcome.tracks[ROBOT]["odometry"]), next(_frames(mission)).camera
    shares = [*(spent[stage] for stage in INPUTS), cpu - spent.total(), cpu]
    size = f"{camera.width}x{camera.height}"
    return [size, str(frames), f"{frames / seconds:.1f}", *(f"{1000 * each / frames:.1f}" for each in shares)]


def _frames(mission: Path) -> Iterator[StereoFrame]:
    return (each for each in open_recording([mission], None).streams[ROBOT]() if isinstance(each, StereoFrame))


def _weighed(arguments: Sequence[object], cache: Path | None = None) -> tuple[float, ...]:
    """Return a command's seconds, its CPU seconds, and the most megabytes that it and its workers held."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    began, cpu_before, most = time.perf_counter(), sum(os.times()[2:4]), 0
    with psutil.Popen([*PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment) as command:
        while command.poll() is None:
            with suppress(psutil.NoSuchProcess):
                most = max(most, sum(each.memory_info().rss for each in [command, *command.children()]))
            time.sleep(0.05)
    if command.returncode:
        raise RuntimeError(f"{arguments[0]} ended with status {command.returncode}")
    return time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before, most / 1e6


def _commands(out: Path, mission: Path, seconds: float, share: float) -> dict[tuple[str, str], tuple[float, ...]]:
    """Run each command on a `share` of its input."""
    (photos := out / "photos").mkdir(parents=True)
    for index, frame in enumerate(islice(_frames(mission), round(share * PHOTOS))):
        cv2.imwrite(str(photos / f"{index}.jpg"), frame.left)
    (camera := out / "camera.json").write_text(
        json.dumps({name: getattr(frame.camera, name) for name in frame.camera.__struct_fields__})
    )
    route = {ROBOT: {"route": [{"x": 5, "y": -2, "watch": "lander"}, {"x": 5, "y": 6, "watch": "lander"}]}}
    (scenario := out / "drive.yaml").write_text(yaml.safe_dump({"seconds": share * RENDERED_SECONDS, "rovers": route}))
    bags = [mission / robot for robot in Team.load(mission / "team.yaml").robots]
    part, recorded = ("--duration", share * seconds), f"{seconds:g} s of {len(bags)} rovers"
    commands = {
        ("simulate", f"{RENDERED_SECONDS} s of one rover"): (scenario, "--out", out / "simulate"),
        ("replay", recorded): (mission, *part, "--out", out / "replay"),
        ("solve", "that replay's journals"): (out / "replay", "--out", out / "solve"),
        ("inspect", "that replay's journals"): (out / "replay", "--all"),
        ("init", recorded): (*bags, *part, "--out", out / "init"),
        ("check", recorded): (mission, *part),
        ("detect", f"{PHOTOS} photos"): (photos, "--model", "rover", "--camera", camera, "--out", out / "detect"),
    }
    return {key: _weighed([key[0], *rest], out if key[0] == "simulate" else None) for key, rest in commands.items()}


def command_growth(out: Path, mission: Path, seconds: float) -> list[list[str]]:
    small, large = (_commands(out / str(share), mission, seconds, share) for share in (0.1, 1.0))
    return [[f"`{name}`", given, *_growth(small[name, given], large[name, given])] for name, given in large]


def _growth(small: Sequence[float], large: Sequence[float]) -> list[str]:
    """The last figure of each is megabytes."""
    times = [f"{first:.1f} → {second:.1f}" for first, second in zip(small[:-1], large[:-1], strict=True)]
    return [*times, f"{small[-1]:.0f} → {large[-1]:.0f}"]


def node_growth(out: Path, mission: Path) -> list[list[str]]:
    """Play the robot's bag to its nodes, and read their CPU time and peak memory after a tenth of it and at its end."""
    team, readings = mission / "team.yaml", []
    with ExitStack() as stack:
        bags = Bags([mission / ROBOT], Team.load(team), stack)
        entries = list(bags)
        run = stack.enter_context(running(ROBOT, team, out, "--use-sim-time"))
        player = Player(stack.enter_context(onlooker("bench")), bags.kinds)
        player.wait_for(bags.robots)
        nodes, tenth = {each.name(): each for each in run.children()}, len(entries) // 10
        for part in [], entries[:tenth], entries[tenth:]:
            player.play(part, PLAYBACK_RATE)
            readings.append({name: (sum(each.cpu_times()[:2]), _peak_megabytes(each)) for name, each in nodes.items()})
    played = sum(entry.topic in bags.robots[ROBOT] for entry in entries)
    print(f"\nthe nodes tracked {len(np.loadtxt(out / ROBOT / 'odometry.tum'))} of {played} frames")
    start, *later = readings
    return [
        [f"`{name}`", *_growth(*((each[name][0] - start[name][0], each[name][1]) for each in later))] for name in nodes
    ]


def _peak_megabytes(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def speed(out: Path) -> None:
    demo = Scenario.load("demo")
    small, large = (simulate(scenario, UNTUNED_SEED) for scenario in (demo, Scenario.load("etna2")))
    print(f"simulated; --help takes {min(timed('--help') for _ in range(5)):.2f} s")
    head = ["Images", "Frames", "Frames a second", *INPUTS, "Other", "CPU in all"]
    _print_table(head, [replay_rate(mission) for mission in (small, large)])
    _print_table(["Command", "Input at 10x", "Seconds", "CPU seconds", "MB"], command_growth(out, small, demo.seconds))
    _print_table(["Node", "CPU seconds", "MB"], node_growth(out / "run", small))
