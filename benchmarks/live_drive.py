"""A simulated drive of any length for the live benchmarks: 30 rendered seconds, played forwards and backwards."""

from pathlib import Path

import msgspec
import yaml

from markerless_slam.sim.mission import simulate
from markerless_slam.sim.scenario import Scenario

# The scout starts and ends at rest. It has the lander and then a teammate in view, so that every stage has work.
ROUTES = """
scout:
  route:
    - {x: 4.5, y: -3.0, wait: 1, watch: lander}
    - {x: 5.0, y: 2.0, watch: porter}
    - {x: 7.0, y: 7.0, wait: 30}
porter:
  route:
    - {x: 3.2, y: 6.0, wait: 1}
    - {x: 2.5, y: 3.5, wait: 30}
"""


def rendered(width: int, height: int, rate: int) -> Path:
    plan = {"seconds": 30, "rovers": yaml.safe_load(ROUTES), "width": width, "height": height, "rate": rate}
    return simulate(msgspec.convert(plan, Scenario), seed=11)
