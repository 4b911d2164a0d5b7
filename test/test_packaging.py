"""What pip installs outside a checkout."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from helpers import ROOT


def build(kind, source, folder):
    code = f"import sys; from setuptools import build_meta; build_meta.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, folder], cwd=source, check=True, capture_output=True)
    (built,) = folder.iterdir()
    return built


def test_a_wheel_built_from_the_sdist_holds_every_file_that_runs(tmp_path):
    left_out = shutil.ignore_patterns(".*", "test", "out", "build", "__pycache__", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=left_out)
    with tarfile.open(build("sdist", source, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    with zipfile.ZipFile(build("wheel", unpacked, tmp_path / "wheel")) as wheel:
        installed = {Path(name.partition(".data/data/")[2] or name) for name in wheel.namelist()}

    shared = "share/markerless_slam"
    for folder, prefix in ("markerless_slam", ""), ("models", shared), ("launch", shared), ("config", shared):
        ours = {prefix / path.relative_to(source) for path in (source / folder).rglob("*") if path.is_file()}
        assert ours
        assert ours - installed == set()
