"""Keeps a robot's processes running. They are forked, so they start at once and share the libraries' memory."""

import ctypes
import gc
import logging
import multiprocessing
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.process import BaseProcess

from markerless_slam.ros.processes import OPTIONAL_STAGES

MOST_CRASHES, CRASH_MEMORY_SECONDS = 5, 60.0
LAST_WORDS_SECONDS = 8.0
BAD_INPUT = 2
PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15
FORK = multiprocessing.get_context("fork")

Life = Callable[[], int]


def supervise(lives: Mapping[str, Life]) -> int:
    """Respawn what crashes, until Ctrl-C or until a process ends for a reason that a restart would not cure."""
    running: dict[str, BaseProcess] = {}
    gc.freeze()  # or each collector would write to, and so copy, the shared pages
    with suppress(KeyboardInterrupt):
        for name, life in lives.items():
            running[name] = _start(name, life)
        _watch(running, lives)
    for number in (signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not cut the saving short
        signal.signal(number, signal.SIG_IGN)
    for process in running.values():
        process.terminate()
    deadline = time.monotonic() + LAST_WORDS_SECONDS
    return max((_status(name, process, deadline) for name, process in running.items()), default=0)


def _status(name: str, process: BaseProcess, deadline: float) -> int:
    """An optional stage that is still busy has missed the saving, and is not waited for."""
    process.join(max(deadline - time.monotonic(), 0) if name in OPTIONAL_STAGES else None)
    if (status := process.exitcode) is None:
        process.kill()
        process.join()
    return abs(status or 0)


def _watch(running: dict[str, BaseProcess], lives: Mapping[str, Life]) -> None:
    log, crashes = logging.getLogger(__name__), {name: list[float]() for name in lives}
    began = time.monotonic()
    while True:
        time.sleep(0.2)
        for name, process in list(running.items()):
            if (status := process.exitcode) is None:
                continue
            now = time.monotonic()
            # Once the robot is under way, nothing that an optional stage stumbles on may stop it.
            is_dispensable = name in OPTIONAL_STAGES and (crashes[name] or now > began + CRASH_MEMORY_SECONDS)
            if status == 0 or (status == BAD_INPUT and not is_dispensable):
                return
            crashes[name] = [*(then for then in crashes[name] if now - then < CRASH_MEMORY_SECONDS), now]
            if len(crashes[name]) < MOST_CRASHES:
                log.warning("%s crashed with status %d, and is started again", name, status)
                running[name] = _start(name, lives[name])
            elif name in OPTIONAL_STAGES:
                log.error("%s crashed %d times within a minute; going on without it", name, MOST_CRASHES)
                del running[name]
            else:
                log.error("%s crashed %d times within a minute; stopping", name, MOST_CRASHES)
                return


def _start(name: str, life: Life) -> BaseProcess:
    def live() -> None:
        prctl = ctypes.CDLL(None).prctl
        # If the supervisor is killed, its nodes save and end too, and do not go on beside those of the next start.
        prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))
        prctl(PR_SET_NAME, name.encode())
        raise SystemExit(life())

    process = FORK.Process(target=live, name=name)
    process.start()
    return process
