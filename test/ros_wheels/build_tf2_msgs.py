"""Builds tf2_msgs into the running virtual environment, beside the ROS wheels."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

prefix = Path(sys.prefix)
# The wheels' CMake files name include folders of the machine that built them.
for path in prefix.glob("share/*/cmake/*.cmake"):
    text = path.read_text()
    if "/opt/python/" in text:
        text = re.sub(r'/opt/python/[^ ";]*numpy[^ ";]*', np.get_include(), text)
        path.unlink()  # it may be a hard link into an installer's cache
        path.write_text(re.sub(r'/opt/python/cp[^ ";]*', sysconfig.get_path("include"), text))

environment = os.environ | dict.fromkeys(["CMAKE_PREFIX_PATH", "CMAKE_INSTALL_PREFIX", "AMENT_PREFIX_PATH"], sys.prefix)
environment["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
with tempfile.TemporaryDirectory() as build:
    for arguments in (
        ["-S", Path(__file__).parent / "tf2_msgs", "-B", build, f"-DPython3_EXECUTABLE={sys.executable}", "-Wno-dev"],
        ["--build", build, "--parallel", "2", "--target", "install"],
    ):
        subprocess.run(["cmake", *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)
