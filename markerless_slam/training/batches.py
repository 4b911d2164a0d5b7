"""An endless stream of training batches, rendered as it goes."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from markerless_slam.core.geometry import Array
from markerless_slam.markerless.symmetry import pivot
from markerless_slam.recordings.bop import Annotation
from markerless_slam.sim.cad import Cad
from markerless_slam.training import augmentation, imported, samples
from markerless_slam.training.scenes import TERRAIN_SHARE, SceneMaker

# Samples in a batch, and how many new renders join the kept ones for each. A GPU outruns any renderer.
BATCH_AND_FRESH = {"cpu": (24, 5), "cuda": (128, 16)}
KEPT_RENDERS = 1500


@dataclass(frozen=True)
class Sources:
    """`renders` are another renderer's, in BOP's format; if there are any, they make half of the samples."""

    cad: Cad
    backgrounds: Sequence[Path] = ()
    renders: Sequence[Annotation] = ()
    terrain_share: float = TERRAIN_SHARE


class Batches(IterableDataset):
    def __init__(self, sources: Sources, for_detector: bool, seed: int, device: str) -> None:
        self._size, self._fresh = BATCH_AND_FRESH[device]
        self._sources, self._for_detector, self._seed = sources, for_detector, seed

    def __iter__(self) -> Iterator[list[Array]]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        rng, sources = np.random.default_rng([self._seed, worker.id if worker else 0]), self._sources
        maker = SceneMaker(cad := sources.cad, rng, sources.backgrounds)
        augment: Callable[..., tuple[Array, ...]] = augmentation.augment_tile
        fresh: Iterator[Any]
        foreign: Iterator[Any]
        if self._for_detector:
            fresh = samples.rendered_tiles(maker, sources.terrain_share)
            foreign = imported.tiles(cad, sources.renders, rng)
        else:
            fresh = samples.rendered_crops(maker, sources.terrain_share)
            foreign = imported.crops(cad, sources.renders, rng)
            augment = partial(augmentation.augment_crop, pivot=pivot(cad.rigid), radius=cad.rigid.radius)
        if sources.renders:
            fresh = chain.from_iterable(zip(fresh, foreign, strict=False))
        kept = deque[Any](islice(fresh, self._size), KEPT_RENDERS)
        while True:
            kept.extend(islice(fresh, self._fresh))
            chosen = (augment(kept[index], maker.backdrops, rng) for index in rng.integers(len(kept), size=self._size))
            yield [np.stack(column) for column in zip(*chosen, strict=True)]
