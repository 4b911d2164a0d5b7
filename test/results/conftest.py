import sys

import pytest


@pytest.fixture
def evo(tmp_path_factory, monkeypatch):
    """Importing evo writes its settings to ~/.evo, so it gets a home of its own."""
    if "evo" not in sys.modules:
        monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    import evo.core.metrics
    import evo.core.sync
    import evo.tools.file_interface
    import evo.tools.settings

    assert evo.tools.settings.USER_ASSETS_PATH.is_relative_to(tmp_path_factory.getbasetemp())
    return evo
