"""Renders a scenario into a folder of bags, a team file and the truth, through a cache."""

import hashlib
import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import msgspec
import yaml

from markerless_slam.core.errors import InputError
from markerless_slam.core.output import cache_folder, writing
from markerless_slam.core.progress import progress
from markerless_slam.core.team_file import landmark_name
from markerless_slam.core.trajectory import Trajectory
from markerless_slam.sim.bag_writer import frame_indices, stamp_of, write_bag
from markerless_slam.sim.scenario import Scenario
from markerless_slam.sim.world import World

CACHE_BYTES = 8e9


def simulate(scenario: Scenario, seed: int) -> Path:
    """Return the folder in the cache that holds the mission, rendering it first if need be."""
    cache = cache_folder() / "missions"
    folder = cache / _fingerprint(scenario, seed)
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with writing(cache), tempfile.TemporaryDirectory(dir=cache, prefix=".") as scratch:
            _render(scenario, seed, Path(scratch) / "mission")
            if not folder.is_dir():
                (Path(scratch) / "mission").rename(folder)
    os.utime(folder)
    used = 0
    for mission in sorted(cache.glob("[0-9a-f]*"), key=os.path.getmtime, reverse=True):
        used += sum(path.stat().st_size for path in mission.rglob("*"))
        if used > CACHE_BYTES and mission != folder:
            shutil.rmtree(mission)
    return folder


def _fingerprint(scenario: Scenario, seed: int) -> str:
    """Hash the simulator's source too, so that an upgrade never serves old renders."""
    sim = Path(__file__).parent
    modules = (
        path for path in sim.glob("*.py") if path.stem not in ("corners", "radio", "records")
    )  # these draw nothing
    sources = [*modules, *sim.glob("robots/*"), *(sim.parent / "core" / f"{n}.py" for n in ("raster", "mesh"))]
    parts = [msgspec.json.encode((scenario, seed)), *(path.read_bytes() for path in sorted(sources))]
    return hashlib.blake2b(b"".join(parts), digest_size=8).hexdigest()


def _render(scenario: Scenario, seed: int, folder: Path) -> None:
    world = World(scenario, seed)
    (folder / "truth").mkdir(parents=True)
    plain = msgspec.json.decode(msgspec.json.encode(world.team))
    (folder / "team.yaml").write_text(yaml.safe_dump(plain, default_flow_style=None, sort_keys=False))
    standing = {landmark_name(tag_id): pose for tag_id, pose in world.team_T_tags.items()}
    if scenario.lander:
        standing["lander"] = world.team_T_world * world.world_T_lander
    for name, pose in standing.items():
        Trajectory.of([(stamp_of(0), pose)]).save(folder / "truth" / f"{name}.tum")
    for name, rover in world.rovers.items():
        poses = [(stamp_of(i), world.team_T_world * rover.drive.world_T_body(i)) for i in frame_indices(world)]
        Trajectory.of(poses).save(folder / "truth" / f"{name}.tum")
    jobs = [(scenario, seed, name, folder / name, line) for line, name in enumerate(world.rovers)]
    _in_processes(_render_rover, jobs)


def _in_processes(work: Callable[..., None], jobs: Sequence[tuple[Any, ...]]) -> None:
    # Ctrl-C is for this process alone, which then ends the workers.
    count, deaf = min(len(jobs), os.cpu_count() or 1), (signal.SIGINT, signal.SIG_IGN)
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), signal.signal, deaf) as pool:
        try:
            for done in as_completed([pool.submit(work, *job) for job in jobs]):
                done.result()
        except BrokenProcessPool as error:
            raise InputError("a rendering process died, perhaps for lack of memory") from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _render_rover(scenario: Scenario, seed: int, name: str, folder: Path, line: int) -> None:
    cv2.setNumThreads(1)
    world = World(scenario, seed)
    total = len(frame_indices(world))
    with progress(total=total, desc=f"rendering {name}", unit="pair", position=line) as bar:
        write_bag(world, name, folder, bar.update)
