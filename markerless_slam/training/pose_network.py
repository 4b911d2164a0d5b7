"""The pose network: an encoder, a transformer decoder, dense heads and a regressor on top of those."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from markerless_slam.core.geometry import Array, transform
from markerless_slam.core.mesh import Mesh
from markerless_slam.markerless.symmetry import turns
from markerless_slam.training.layers import Encoder, block, doubled
from markerless_slam.training.samples import SEEN

REGIONS = 16
WIDTH = 96


class PoseNetwork(nn.Module):
    """For every fourth pixel of a crop: where on the model it lies, whether it does, and the likely error."""

    motions: Tensor
    rotations: Tensor
    regions: Tensor
    proportions: Tensor

    def __init__(self, shape: Mesh, symmetry: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(4, pretrained)
        self.up_16, self.memory = block(128 + 96, WIDTH, 1), nn.Linear(128, WIDTH)
        self.places = nn.ParameterList([0.2 * torch.randn(1, tokens, WIDTH) for tokens in (64, 16)])
        layer = nn.TransformerDecoderLayer(WIDTH, 3, 2 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
        for output in (layer.self_attn.out_proj, layer.multihead_attn.out_proj, layer.linear2):
            output.weight.data *= 0.1  # so that it starts out as next to nothing, and does not hold the rest back
        self.decoder, self.mix_16 = nn.TransformerDecoder(layer, 2), block(WIDTH, 96)
        self.up_8 = nn.Sequential(block(96 + 64, 64, 1), block(64, 64), block(64, 48))
        self.up_4 = nn.Sequential(block(48 + 32, 32, 1), block(32, 32), block(32, 32))
        self.head = nn.Conv2d(32, 6 + REGIONS, 1)
        self.regressor = nn.Sequential(
            *(block(inputs, outputs, stride=2) for inputs, outputs in ((5, 24), (24, 48), (48, 48))),
            *(nn.Flatten(), nn.Linear(48 * 16, 128), nn.ReLU(), nn.Linear(128, 9)),
        )
        low, size, motions = shape.bounds[0], np.maximum(shape.size, 1e-6), turns(shape, symmetry)
        # Each takes fractions of the bounding box, with a 1 appended, to what they are after a turn.
        corners = [(transform(motion, low + size * np.eye(4, 3)) - low) / size for motion in motions]
        constants = {
            "motions": [np.vstack([each[:3] - each[3], each[3]]) for each in corners],
            "rotations": [motion.rotation().matrix() for motion in motions],
            "regions": _spread(shape.triangles.mean(1)) - low,
            "proportions": size,
        }
        for name, value in constants.items():
            self.register_buffer(name, torch.tensor(np.array(value)).float(), persistent=False)

    def _heads(self, images: Tensor) -> tuple[Tensor, ...]:
        at_4, at_8, at_16, at_32 = self.encoder(images)
        features = self.up_16(torch.cat([doubled(at_32), at_16], 1))
        queries, memory = features.flatten(2).transpose(1, 2), self.memory(at_32.flatten(2).transpose(1, 2))
        with sdpa_kernel(SDPBackend.MATH):  # with so few tokens, ten times as quick as flash attention
            decoded = self.decoder(queries + self.places[0], memory + self.places[1])
        features = self.mix_16(decoded.transpose(1, 2).unflatten(2, (8, 8)))
        for skip, decode in ((at_8, self.up_8), (at_4, self.up_4)):
            features = decode(torch.cat([doubled(features), skip], 1))
        with torch.autocast(images.device.type, enabled=False):
            maps = self.head(features.float())
            offsets, masks, log_errors, regions = maps.split((3, 2, 1, REGIONS), 1)
            # The regressor learns from the maps, and leaves them alone.
            seen = masks.sigmoid()
            evidence = torch.cat([offsets * seen[:, :1], seen], 1).detach()
        return 0.5 + 0.25 * offsets, masks, log_errors - 2.0, regions, self.regressor(evidence).float()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the cells (N, 6, H/4, W/4) and the regressed pose.

        A cell holds fractions of the model's bounding box, the modal and amodal masks, and the error in radii.
        """
        fractions, masks, log_errors, _, pose = self._heads(images)
        return torch.cat([fractions, masks.sigmoid(), log_errors.exp()], 1), pose

    def loss(self, images: Tensor, labels: Tensor, poses: Tensor) -> Tensor:
        fractions, masks, log_errors, regions, regressed = self._heads(images)
        with torch.autocast(images.device.type, enabled=False):
            seen, whole = (labels[..., 3] == SEEN).float(), (labels[..., 3] > 0).float()
            weights = seen + 0.3 * (whole - seen)
            # Of the poses that look alike, the network may answer with any.
            alike = torch.einsum("nhwi,sij->snhwj", labels[..., :3] / 255, self.motions[:, :3])
            alike = alike + self.motions[:, 3, None, None, None]
            scale = 2 * self.proportions / self.proportions.norm()
            misses = ((fractions.permute(0, 2, 3, 1) - alike).abs() * scale).mean(-1)
            chosen, rows = (misses * weights).sum((2, 3)).argmin(0), torch.arange(len(images))
            errors, truth = misses[chosen, rows], alike[chosen, rows] * self.proportions

            surprise = errors.detach() * (-log_errors[:, 0]).exp() + log_errors[:, 0] + 4.0
            region = (2 * truth @ self.regions.T - self.regions.square().sum(1)).argmax(-1)
            scores = regions.permute(0, 2, 3, 1).reshape(-1, REGIONS)
            strays = functional.cross_entropy(scores, region.ravel(), reduction="none").view_as(errors)
            dense = 9 * errors + 0.05 * surprise + 0.1 * strays
            outlines = functional.binary_cross_entropy_with_logits(masks, torch.stack([seen, whole], 1))

            x, z = poses[:, :3], poses[:, 3:6]
            x_weights = self.rotations[chosen, 0]  # the turned body's x axis, in the old one's axes
            x = x_weights[:, :1] * x + x_weights[:, 1:2] * torch.cross(z, x, dim=1)
            offset = (regressed - torch.cat([x, poses[:, 3:]], 1)).abs().mean(1) * whole.amax((1, 2))
            return (dense * weights).sum() / weights.sum().clamp(min=1) + 1.5 * outlines + 0.5 * offset.mean()


def _spread(points: Array) -> Array:
    """Return REGIONS of the points, each as far as can be from those before it."""
    chosen, gaps = [], np.linalg.norm(points - points.mean(0), axis=1)
    for _ in range(REGIONS):
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)
