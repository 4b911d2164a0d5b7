"""Where the real data is, and how a command is run."""

import resource
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


def timed(*arguments: object) -> float:
    began = time.perf_counter()
    words = [sys.executable, "-m", "markerless_slam", *map(str, arguments)]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def present(name: str) -> bool:
    if not (found := (DATA / name).exists()):
        print(f"{name}: skipped, as it is not in {DATA}")
    return found


def cpu_timed(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    timed(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
