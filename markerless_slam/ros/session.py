"""What respawned nodes find in the output folder, besides the journal."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from markerless_slam.core import codec
from markerless_slam.core.errors import InputError
from markerless_slam.core.messages import Placement
from markerless_slam.results.files import REPORT
from markerless_slam.ros.settings import Settings
from markerless_slam.team.journal import FILE_NAME

SESSION_FILE = ".session"


class Session(Struct, frozen=True, array_like=True):
    token: str
    epoch: int
    placement: Placement

    @classmethod
    def resumed(cls, settings: Settings) -> "Session | None":
        """Return what the graph node last noted, if it was of the same start as this node."""
        with suppress(OSError, ValueError):
            found: Session = codec.decode(Path(settings.out, settings.robot, SESSION_FILE).read_bytes(), cls)
            return found if settings.session and found.token == settings.session else None
        return None

    def save(self, home: Path) -> None:
        (draft := home / f"{SESSION_FILE}.new").write_bytes(codec.encode(self))
        draft.replace(home / SESSION_FILE)


def claim(folder: Path, robot: str) -> None:
    """Take a folder for a new run, even against a robot that starts in the same instant."""
    if (path := folder / robot / FILE_NAME).exists():
        raise InputError(f"{path}: holds an earlier run; choose another output folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (folder / REPORT).open("x") as report:
            report.write("<p>This run has not ended. <code>markerless-slam solve</code> reports on its journal.</p>\n")
    except FileExistsError:
        raise InputError(f"{folder}: holds another run; give each robot an output folder of its own") from None
    path.parent.mkdir(exist_ok=True)
