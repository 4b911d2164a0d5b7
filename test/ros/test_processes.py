import subprocess
import sys

from helpers import ROOT

from markerless_slam.robot.units import INPUTS

PRINT_NODES = """
from pathlib import Path
import markerless_slam.core.output
from markerless_slam.ros.processes import node_commands
print(*node_commands("python3", "scout", Path("team.yaml"), Path("out")))
"""


def test_a_python_without_our_libraries_can_list_a_node_for_every_unit():
    bare = subprocess.run([sys.executable, "-S", "-c", PRINT_NODES], cwd=ROOT, capture_output=True, text=True)
    assert sorted(bare.stdout.split()) == sorted(INPUTS), bare.stderr
