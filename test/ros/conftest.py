import os

import pytest

# Humble's messages always check the types of their fields. Later ones do so only if asked, before they are imported.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"


@pytest.fixture
def field(monkeypatch):
    from ros_helpers import Field, network

    from markerless_slam.ros.processes import PROFILE_VARIABLES

    for name in PROFILE_VARIABLES:  # so that what a test sets is taken back
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    with network(monkeypatch) as node:
        yield Field(node)
