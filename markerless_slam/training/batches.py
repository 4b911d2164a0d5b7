"""An endless stream of training batches, rendered as it goes."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from markerless_slam.core.geometry import Array
from markerless_slam.sim.cad import Cad
from markerless_slam.training.samples import Sample
from markerless_slam.training.scenes import SceneMaker

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Samples in a batch, and how many new renders join the kept ones for each. A GPU outruns any renderer.
BATCH, FRESH_PER_BATCH = {"cpu": (24, 6), "cuda": (128, 16)}[DEVICE]
KEPT_RENDERS = 6000

Batch = tuple[Array, Sequence[Array]]


@dataclass
class Batches(IterableDataset[Batch]):
    cad: Cad
    backgrounds: Sequence[Path]
    render: Callable[[SceneMaker], Iterator[Sample]]
    augment: Callable[[Sample, np.random.Generator], Sample]
    seed: int

    def __iter__(self) -> Iterator[Batch]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        renders = self.render(SceneMaker(self.cad, rng, self.backgrounds))
        kept = deque(islice(renders, BATCH), KEPT_RENDERS)
        while True:
            kept.extend(islice(renders, FRESH_PER_BATCH))
            chosen = (self.augment(kept[index], rng) for index in rng.integers(len(kept), size=BATCH))
            images, labels = zip(*chosen, strict=True)
            yield np.stack(images), labels
