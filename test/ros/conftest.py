import pytest


@pytest.fixture
def field(monkeypatch):
    from ros_helpers import Field, network

    from markerless_slam.ros.processes import PROFILE_VARIABLES

    for name in PROFILE_VARIABLES:  # so that what a test sets is taken back
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    with network(monkeypatch) as node:
        yield Field(node)
