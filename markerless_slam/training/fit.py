"""Training against the clock."""

import math
import time
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from markerless_slam.training.batches import DEVICE, Batch, Batches
from markerless_slam.training.networks import Detector, PoseNetwork

PEAK_LEARNING_RATE = 2.5e-3
WARM_UP = 0.03
MOST_RENDERERS = 16  # each holds up to 1 GB


def fit(network: Detector | PoseNetwork, batches: Batches, seconds: float) -> int:
    """Train `network` in place and return how many samples it saw."""
    on_gpu = DEVICE == "cuda"
    half = torch.cuda.is_bf16_supported() if on_gpu else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    renderers = min(cv2.getNumberOfCPUs() - 1, MOST_RENDERERS) if on_gpu else 0
    loader = DataLoader(batches, batch_size=None, num_workers=renderers, collate_fn=_as_arrays)
    seen, began = 0, 0.0
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, desc=type(network).__name__, bar_format=layout, mininterval=2) as progress:
        for images, labels in loader:
            done = min((time.monotonic() - began) / seconds, 1.0) if began else 0.0
            rate = PEAK_LEARNING_RATE * min(done / WARM_UP, math.cos(done * math.pi / 2) ** 2)
            optimiser.param_groups[0]["lr"] = rate
            with torch.autocast(DEVICE, torch.bfloat16, enabled=half):
                loss = network.loss(torch.from_numpy(images).to(DEVICE), labels)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()
            # The clock starts here, or starting the renderers and CUDA would eat the warm-up.
            began = began or time.monotonic()
            seen += len(images)
            progress.set_postfix_str(f"loss {loss.item():.3f}, {seen} samples", refresh=False)
            progress.update(done - progress.n)
            if done == 1.0:
                break
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return seen


def _as_arrays(batch: Any) -> Batch:
    """By default the loader would make a tensor, with a shared-memory file, of every label."""
    return batch
