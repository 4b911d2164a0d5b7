"""The model folder that `train` writes: two ONNX networks, the rigid mesh and a card."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile

import msgspec

from markerless_slam.core.errors import InputError, reading
from markerless_slam.core.mesh import Mesh
from markerless_slam.core.shelves import shelves
from markerless_slam.markerless.symmetry import symmetry_order

FORMAT = 2
FILES = MESH, DETECTOR, POSE_NETWORK, CARD = "mesh.npz", "detector.onnx", "pose.onnx", "card.json"


class RangeBand(msgspec.Struct, frozen=True):
    """Accuracy on fresh renders. `flips` and `false_poses` are counts. Format 1 has none of the last four."""

    nearest_m: float
    farthest_m: float
    views: int
    detection_rate: float
    translation_error_m: float | None
    rotation_error_rad: float | None
    within_95_percent_ellipsoid: float | None = None
    position_only_rate: float | None = None
    flips: int | None = None
    false_poses: int | None = None


class Card(msgspec.Struct, frozen=True):
    format: int
    name: str
    cad: str
    minutes: float
    detector_samples: int
    pose_samples: int
    background_photos: int
    symmetry: Annotated[int, msgspec.Meta(ge=1, le=8)] = 1  # from how many sides it looks nearly the same
    covariance_scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0  # on the refinement's own, as calibrated on renders
    started_from: str = ""
    verdict: str = ""
    accuracy_method: str = ""
    accuracy: tuple[RangeBand, ...] = ()

    def save(self, folder: Path) -> None:
        (folder / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


@dataclass(frozen=True)
class Model:
    folder: Path
    card: Card
    shape: Mesh

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "Model":
        folder = _find(name_or_folder)
        with reading(folder / CARD):
            text = (folder / CARD).read_bytes()
            if (found := msgspec.json.decode(text)["format"]) not in range(1, FORMAT + 1):
                raise ValueError(f"model format {found} needs a newer markerless-slam")
            card = msgspec.json.decode(text, type=Card)
        with reading(folder / MESH, BadZipFile, EOFError):
            shape = Mesh.load(folder / MESH)
        if card.format == 1:
            card = msgspec.structs.replace(card, symmetry=symmetry_order(shape))
        return cls(folder, card, shape)


def _find(name_or_folder: str | Path) -> Path:
    """A bare name means a shipped model, from the checkout, a colcon workspace or a pip installation."""
    shipped = {
        card.parent.name: card.parent for shelf in reversed(shelves()) for card in shelf.glob(f"models/*/{CARD}")
    }
    folder = shipped.get(str(name_or_folder), Path(name_or_folder))
    if not folder.is_dir():
        raise InputError(f"{name_or_folder}: neither a model folder nor a shipped model ({', '.join(sorted(shipped))})")
    return folder
