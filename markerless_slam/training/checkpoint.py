"""What an interrupted `train` goes on from."""

import hashlib
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from markerless_slam.core.errors import reading
from markerless_slam.training.batches import Sources
from markerless_slam.training.fit import Lesson

FILE_NAME = "checkpoint.safetensors"


class Checkpoint:
    def __init__(self, folder: Path, sources: Sources) -> None:
        self._path, shape = folder / FILE_NAME, sources.cad.rigid
        self._subject = hashlib.blake2b(shape.triangles.tobytes() + shape.colours.tobytes(), digest_size=16).hexdigest()

    def exists(self) -> bool:
        """Tell whether the folder holds unfinished training of this very shape."""
        if not self._path.is_file():
            return False
        with reading(self._path, SafetensorError), safe_open(self._path, "pt") as file:
            return bool(file.metadata()["subject"] == self._subject)

    def load(self, networks: nn.Module) -> tuple[dict[str, Lesson], str]:
        """Return the lessons, and the name of the model that they started from."""
        with reading(self._path, SafetensorError, RuntimeError), safe_open(self._path, "pt") as file:
            networks.load_state_dict({name: file.get_tensor(name) for name in file.offset_keys()})
            notes = file.metadata()
            return msgspec.json.decode(notes["lessons"], type=dict[str, Lesson]), notes["start"]

    def save(self, networks: nn.Module, lessons: dict[str, Lesson], start: str) -> None:
        weights = {name: tensor.contiguous() for name, tensor in networks.state_dict().items()}
        scratch = self._path.with_suffix(".new")
        notes = {"subject": self._subject, "lessons": msgspec.json.encode(lessons).decode(), "start": start}
        save_file(weights, scratch, notes)
        scratch.replace(self._path)

    def remove(self) -> None:
        self._path.unlink()
