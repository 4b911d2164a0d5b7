"""What an interrupted `train` goes on from."""

import hashlib
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from markerless_slam.core.errors import InputError, reading
from markerless_slam.markerless.model import DETECTOR, POSE_NETWORK, Model
from markerless_slam.training.batches import Sources
from markerless_slam.training.fit import Lesson

FILE_NAME = "checkpoint.safetensors"
DIFFERENCES = {
    "subject": "another shape, or with other --units, --up, --body or --leave-out",
    "backgrounds": "this shape with other --backgrounds",
    "renders": "this shape with other --renders",
    "start_weights": "this shape that did not begin from this --start",
}


class Checkpoint:
    """`start_name` is that of the model which the training began from."""

    def __init__(self, folder: Path, sources: Sources, start: Model | None) -> None:
        self._path, shape = folder / FILE_NAME, sources.cad.rigid
        # Pictures go by their names, so that their folder may move.
        self._options = {
            "subject": _digest(shape.triangles.tobytes() + shape.colours.tobytes()),
            "backgrounds": _digest(repr([path.name for path in sources.backgrounds]).encode()),
            "renders": _digest(repr([each.photo.path.name for each in sources.renders]).encode()),
        }
        if start:  # it need not be repeated, as the checkpoint holds all that came of it
            with reading(start.folder):
                weights = b"".join((start.folder / name).read_bytes() for name in (DETECTOR, POSE_NETWORK))
            self._options["start_weights"] = _digest(weights)
        self._notes = {"start": start.card.name if start else "", "start_weights": ""} | self._options

    @property
    def start_name(self) -> str:
        return self._notes["start"]

    def exists(self) -> bool:
        """Tell whether the folder holds this training, unfinished. Any other is refused, as it would be lost."""
        if not self._path.is_file():
            return False
        with reading(self._path, SafetensorError), safe_open(self._path, "pt") as file:
            notes = dict(file.metadata())
        for key, value in self._options.items():
            if notes.get(key, value) != value:
                raise InputError(
                    f"{self._path.parent}: holds unfinished training of {DIFFERENCES[key]}; repeat its command to"
                    " resume it, choose another --out, or delete this folder to start afresh"
                )
        return True

    def load(self, networks: nn.Module) -> dict[str, Lesson]:
        with reading(self._path, SafetensorError, RuntimeError), safe_open(self._path, "pt") as file:
            networks.load_state_dict({name: file.get_tensor(name) for name in file.offset_keys()})
            self._notes |= file.metadata()
            return msgspec.json.decode(self._notes["lessons"], type=dict[str, Lesson])

    def save(self, networks: nn.Module, lessons: dict[str, Lesson]) -> None:
        weights = {name: tensor.contiguous() for name, tensor in networks.state_dict().items()}
        scratch = self._path.with_suffix(".new")
        save_file(weights, scratch, self._notes | {"lessons": msgspec.json.encode(lessons).decode()})
        scratch.replace(self._path)

    def remove(self) -> None:
        self._path.unlink()


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
