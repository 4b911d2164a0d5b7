"""Keeps a robot's processes running."""

import ctypes
import logging
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress

from markerless_slam.ros.processes import OPTIONAL_STAGES

MOST_CRASHES, CRASH_MEMORY_SECONDS = 5, 60.0
LAST_WORDS_SECONDS = 8.0
BAD_INPUT = 2
PR_SET_PDEATHSIG = 1


def supervise(commands: Mapping[str, list[str]]) -> int:
    """Respawn what crashes, until Ctrl-C or until a process ends for a reason that a restart would not cure."""
    running: dict[str, subprocess.Popen[bytes]] = {}
    with suppress(KeyboardInterrupt):
        for name, command in commands.items():
            running[name] = _start(command)
        _watch(running, commands)
    for number in (signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not cut the saving short
        signal.signal(number, signal.SIG_IGN)
    for process in running.values():
        process.terminate()
    deadline = time.monotonic() + LAST_WORDS_SECONDS
    return max((_status(name, process, deadline) for name, process in running.items()), default=0)


def _status(name: str, process: subprocess.Popen[bytes], deadline: float) -> int:
    """An optional stage that is still busy has missed the saving, and is not waited for."""
    try:
        status = process.wait(max(deadline - time.monotonic(), 0) if name in OPTIONAL_STAGES else None)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return 0
    # One that the signal caught before Python was up had nothing to save.
    return 0 if -status in (signal.SIGINT, signal.SIGTERM) else abs(status)


def _watch(running: dict[str, subprocess.Popen[bytes]], commands: Mapping[str, list[str]]) -> None:
    log, crashes = logging.getLogger(__name__), {name: list[float]() for name in commands}
    while True:
        time.sleep(0.2)
        for name, process in list(running.items()):
            if (status := process.poll()) is None:
                continue
            if status in (0, BAD_INPUT):
                return
            now = time.monotonic()
            crashes[name] = [*(then for then in crashes[name] if now - then < CRASH_MEMORY_SECONDS), now]
            if len(crashes[name]) < MOST_CRASHES:
                log.warning("%s crashed with status %d, and is started again", name, status)
                running[name] = _start(commands[name])
            elif name in OPTIONAL_STAGES:
                log.error("%s crashed %d times within a minute; going on without it", name, MOST_CRASHES)
                del running[name]
            else:
                log.error("%s crashed %d times within a minute; stopping", name, MOST_CRASHES)
                return


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    """If this process is killed, its nodes save and end too, and do not go on beside those of the next start."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(command, preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM)))
