"""Training against the clock, on renders made as it goes."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import torch
from tqdm import tqdm

from markerless_slam.training.networks import Detector, PoseNetwork
from markerless_slam.training.samples import Sample

BATCH = 24
FRESH_PER_BATCH = 6
KEPT_RENDERS = 6000
PEAK_LEARNING_RATE = 2.5e-3
WARM_UP = 0.03


def fit(
    network: Detector | PoseNetwork,
    renders: Iterator[Sample],
    augment: Callable[[Sample, np.random.Generator], Sample],
    seconds: float,
    rng: np.random.Generator,
) -> int:
    """Train `network` in place and return how many samples it saw."""
    deadline = time.monotonic() + seconds
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half = torch.cuda.is_bf16_supported() if device == "cuda" else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    kept = deque(islice(renders, BATCH), KEPT_RENDERS)
    seen = 0
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1.0, desc=type(network).__name__, bar_format=layout, mininterval=2) as progress:
        while seen == 0 or time.monotonic() < deadline:
            done = min(1 - (deadline - time.monotonic()) / seconds, 1.0)
            optimiser.param_groups[0]["lr"] = PEAK_LEARNING_RATE * min(
                done / WARM_UP, math.cos(done * math.pi / 2) ** 2
            )
            kept.extend(islice(renders, FRESH_PER_BATCH))
            images, labels = zip(*(augment(kept[i], rng) for i in rng.integers(len(kept), size=BATCH)), strict=True)
            with torch.autocast(device, torch.bfloat16, enabled=half):
                loss = network.loss(torch.from_numpy(np.stack(images)).to(device), labels)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()
            seen += BATCH
            progress.set_postfix_str(f"loss {loss.item():.3f}, {seen} samples", refresh=False)
            progress.update(done - progress.n)
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return seen
