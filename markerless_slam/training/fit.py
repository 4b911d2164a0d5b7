"""Training against the clock."""

import math
import time
from collections.abc import Iterator
from typing import Any

import cv2
import torch
from msgspec import Struct
from torch.utils.data import DataLoader

from markerless_slam.training.batches import Batches
from markerless_slam.training.detector import Detector
from markerless_slam.training.pose_network import PoseNetwork

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEAK_LEARNING_RATE = 2.5e-3
WARM_UP_STEPS = 100
# The learning rate stays at its peak for this share of the time, and then falls to nothing.
PLATEAU = 0.3


class Lesson(Struct):
    """How far one network has come."""

    done: float = 0.0
    samples: int = 0


def fit(network: Detector | PoseNetwork, batches: Batches, lesson: Lesson, seconds: float) -> Iterator[float]:
    """Train `network` in place for `seconds`, which is what is left of its lesson. Yield the loss after each step."""
    began, done_before = time.monotonic(), lesson.done
    cores, on_gpu = cv2.getNumberOfCPUs(), DEVICE == "cuda"
    half = torch.cuda.is_bf16_supported() if on_gpu else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    # On a CPU, rendering is a third of the work. Each renderer holds up to 0.7 GB.
    renderers = min(cores - 1 if on_gpu else (cores + 1) // 3, 16)
    torch.set_num_threads(max(cores - renderers, 1))
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learnt, betas=(0.9, 0.99), weight_decay=0.02, fused=True)
    loader: DataLoader[Any] = DataLoader(batches, batch_size=None, num_workers=renderers, pin_memory=on_gpu)
    for step, batch in enumerate(loader, 1):
        lesson.done = min(done_before + (1 - done_before) * (time.monotonic() - began) / max(seconds, 1e-3), 1.0)
        rate = PEAK_LEARNING_RATE * min(step / WARM_UP_STEPS, (1 - lesson.done) / (1 - PLATEAU), 1.0)
        optimiser.param_groups[0]["lr"] = rate
        with torch.autocast(DEVICE, torch.bfloat16, enabled=half):
            loss = network.loss(*(column.to(DEVICE, non_blocking=True) for column in batch))
        optimiser.zero_grad()
        loss.backward()
        if math.isfinite(torch.nn.utils.clip_grad_norm_(learnt, 5.0)):
            optimiser.step()
        lesson.samples += len(batch[0])
        yield loss.item()
        if lesson.done == 1.0:
            return
