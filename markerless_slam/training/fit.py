"""One network's training, for a span of time or a number of samples."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import torch
from msgspec import Struct
from torch.utils.data import DataLoader

from markerless_slam.training.batches import Batches
from markerless_slam.training.detector import Detector
from markerless_slam.training.muon import Muon
from markerless_slam.training.pose_network import PoseNetwork

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEAK_LEARNING_RATE = 4e-3
WARM_UP_STEPS = 50
# The learning rate stays at its peak for this share of the lesson, and then falls to nothing.
PLATEAU = 0.2


class Lesson(Struct):
    """How far one network has come."""

    done: float = 0.0
    samples: int = 0
    seconds: float = 0.0


Budget = Callable[[Lesson], float]  # gives the share of itself that a lesson has spent


def lasting(seconds: float, lesson: Lesson) -> Budget:
    """Return the budget by which what is left of `lesson` takes `seconds` from now."""
    began, done = time.monotonic(), lesson.done
    return lambda _: done + (1 - done) * (time.monotonic() - began) / max(seconds, 1e-3)


def fit(network: Detector | PoseNetwork, batches: Batches, lesson: Lesson, budget: Budget) -> Iterator[float]:
    """Train `network` in place until `budget` is spent. Yield the loss after each step."""
    began, seconds_before = time.monotonic(), lesson.seconds
    cores, on_gpu = cv2.getNumberOfCPUs(), DEVICE == "cuda"
    half = torch.cuda.is_bf16_supported() if on_gpu else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    # On a CPU, rendering is a fifth of the work. Each renderer holds up to 0.7 GB.
    renderers = min(cores - 1 if on_gpu else (cores + 2) // 4, 16)
    torch.set_num_threads(1 if on_gpu else cores)
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = Muon(learnt)
    # Forked renderers need not import torch again, nor be sent a URDF, which does not always pickle.
    loader: DataLoader[Any] = DataLoader(
        batches, None, num_workers=renderers, pin_memory=on_gpu, multiprocessing_context="fork" if renderers else None
    )
    for step, batch in enumerate(loader, 1):
        lesson.samples += len(batch[0])
        lesson.done = min(budget(lesson), 1.0)
        rate = PEAK_LEARNING_RATE * min(step / WARM_UP_STEPS, (1 - lesson.done) / (1 - PLATEAU), 1.0)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=half):
            loss = network.loss(*(column.to(DEVICE, non_blocking=True) for column in batch))
        network.zero_grad()
        loss.backward()
        if math.isfinite(torch.nn.utils.clip_grad_norm_(learnt, 5.0)):
            optimiser.step(rate)
        lesson.seconds = seconds_before + time.monotonic() - began
        yield loss.item()
        if lesson.done == 1.0:
            return
