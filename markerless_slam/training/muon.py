"""The Muon optimiser. Those of torch and timm work in bfloat16, which most CPUs are slow at."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM, WEIGHT_DECAY = 0.9, 0.02
SMALLEST_MATRIX = 24
# Jordan's quintic iteration, which drives every singular value towards 1.
_A, _B, _C, _ITERATIONS = 3.4445, -4.7750, 2.0315, 4


class Muon:
    """Steps matrices along their orthogonalised momentum, and leaves the other weights to AdamW."""

    def __init__(self, weights: Iterable[nn.Parameter]) -> None:
        self._momenta: dict[nn.Parameter, Tensor] = {}
        others = []
        for weight in weights:
            if weight.ndim in (2, 4) and min(weight.shape[:2]) >= SMALLEST_MATRIX:
                self._momenta[weight] = torch.zeros_like(weight)
            else:
                others.append(weight)
        self._adam = torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for weight, momentum in self._momenta.items():
            if weight.grad is not None:
                ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                size = 0.2 * max(ahead.shape) ** 0.5  # which makes the step as long as AdamW's
                weight.mul_(1 - rate * WEIGHT_DECAY).sub_(_orthogonalised(ahead).view_as(weight), alpha=rate * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T.contiguous()
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=_B, alpha=_C), matrix, beta=_A)
    return matrix
