"""From a CAD file to a model folder."""

import time
from collections import deque
from pathlib import Path

import numpy as np
import torch

from markerless_slam.core.progress import progress
from markerless_slam.markerless import model
from markerless_slam.markerless.symmetry import symmetry_order
from markerless_slam.training.batches import Batches, Sources
from markerless_slam.training.checkpoint import Checkpoint
from markerless_slam.training.detector import Detector
from markerless_slam.training.exchange import export, take_weights
from markerless_slam.training.fit import DEVICE, Budget, Lesson, fit, lasting
from markerless_slam.training.pose_network import PoseNetwork

SEED = 1
SHARES = {"detector": 0.3, "pose": 0.7}  # of the time
CHECKPOINT_SECONDS = 30.0
BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class Trainer:
    """It goes on from the folder's checkpoint, or else from `start`, or else from an encoder that knows ImageNet."""

    def __init__(self, sources: Sources, folder: Path, start: model.Model | None) -> None:
        torch.manual_seed(SEED)
        self._sources, self._folder, self.checkpoint = sources, folder, Checkpoint(folder, sources, start)
        self.symmetry = symmetry_order(shape := sources.cad.rigid)
        resume = self.checkpoint.exists()
        self._seed = SEED + (start.card.pose_samples if start else 0)  # so as not to see the same renders again
        from_imagenet = not (resume or start)
        self._networks = torch.nn.ModuleDict(
            {"detector": Detector(from_imagenet), "pose": PoseNetwork(shape, self.symmetry, from_imagenet)}
        )
        self._lessons = {name: Lesson() for name in SHARES}
        if resume:
            self._lessons = self.checkpoint.load(self._networks)
        elif start:
            take_weights(self._networks["detector"], start.folder / model.DETECTOR)
            take_weights(self._networks["pose"], start.folder / model.POSE_NETWORK)

    @property
    def left(self) -> float:
        """Return the share of the training that is still to do."""
        return sum(SHARES[name] * (1 - lesson.done) for name, lesson in self._lessons.items())

    def save(self) -> None:
        self.checkpoint.save(self._networks, self._lessons)

    def learn(self, deadline: float) -> None:
        """Train until `deadline`, on the monotonic clock."""
        for name, lesson in self._lessons.items():
            if lesson.done < 1.0:
                seconds = (deadline - time.monotonic()) * SHARES[name] * (1 - lesson.done) / self.left
                self.teach(name, lasting(seconds, lesson))

    def teach(self, name: str, budget: Budget, batches_for: str = DEVICE) -> None:
        """Train one network, in batches of the size that suits the device `batches_for`."""
        lesson, losses, saved = self._lessons[name], deque[float](maxlen=50), 0.0
        batches = Batches(self._sources, name == "detector", self._seed + lesson.samples, batches_for)
        with progress(total=1.0, initial=lesson.done, desc=f"training the {name} network", bar_format=BAR) as bar:
            for loss in fit(self._networks[name], batches, lesson, budget):  # type: ignore[arg-type]
                losses.append(loss)
                bar.set_postfix_str(f"loss {np.mean(losses):.3f}, {lesson.samples} samples", refresh=False)
                bar.update(lesson.done - bar.n)
                if time.monotonic() > saved + CHECKPOINT_SECONDS or lesson.done == 1.0:
                    self.save()
                    saved = time.monotonic()

    def export(self) -> None:
        """Write the networks, the mesh and a card that has no accuracy yet."""
        cad, networks = self._sources.cad, self._networks
        networks.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
        export(networks["detector"], self._folder / model.DETECTOR, ["stride_8", "stride_16"], any_size=True)
        export(networks["pose"], self._folder / model.POSE_NETWORK, ["cells", "pose"], any_size=False)
        cad.rigid.save(self._folder / model.MESH)
        counts = self._lessons["detector"].samples, self._lessons["pose"].samples, len(self._sources.backgrounds)
        minutes = round(sum(lesson.seconds for lesson in self._lessons.values()) / 60, 1)
        names, start = (cad.path.stem, cad.path.name), self.checkpoint.start_name
        model.Card(model.FORMAT, *names, minutes, *counts, self.symmetry, started_from=start).save(self._folder)
