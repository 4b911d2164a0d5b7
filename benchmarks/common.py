"""Where the real data is, how a command is run, and how a track is scored."""

import io
import resource
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

from markerless_slam.cli.main import main
from markerless_slam.core.geometry import Array, align_points, transform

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


def in_process(*arguments: object) -> float:
    """Run a command without the cost of starting Python, and return its CPU time."""
    began = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(complaints := io.StringIO()):
        if main([*map(str, arguments), "--force"]):
            raise RuntimeError(complaints.getvalue())
    return time.process_time() - began


def aligned_rmse(found: Array, true: Array) -> float:
    """Return the RMSE of positions after one rigid alignment."""
    return float(np.sqrt(np.square(transform(align_points(true, found), found) - true).sum(1).mean()))
