"""The detector."""

from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import SPPF, Detect
from ultralytics.utils.loss import v8DetectionLoss

from markerless_slam.training.layers import Encoder, block, doubled


class Detector(nn.Module):
    """A one-class YOLO with ultralytics' head and loss, at strides 8 and 16."""

    bin_sums: Tensor

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(3, pretrained)
        self.coarse = nn.Sequential(SPPF(96, 64), block(64, 64))
        self.fine = nn.Sequential(block(128, 32, 1), block(32, 32))
        head = Detect(nc=1, reg_max=12, ch=(32, 64))
        # Its own branches would take a quarter of the time, and the boxes need only be rough.
        head.cv2 = nn.ModuleList(nn.Sequential(nn.Conv2d(width, 4 * head.reg_max, 1)) for width in (32, 64))
        head.cv3 = nn.ModuleList(nn.Sequential(block(width, 32, 1), nn.Conv2d(32, 1, 1)) for width in (32, 64))
        head.stride = torch.tensor([8.0, 16.0])
        head.bias_init()
        # ultralytics' loss finds its head and its gains under these names.
        self.model = nn.ModuleList([head])
        self.args = SimpleNamespace(box=7.5, cls=1.0, dfl=1.5)
        bins = torch.arange(head.reg_max).float()
        kernels = torch.stack([torch.kron(torch.eye(4), each[None]) for each in (torch.ones_like(bins), bins)])
        self.register_buffer("bin_sums", kernels, persistent=False)
        self._criterion: v8DetectionLoss | None = None

    def _features(self, images: Tensor) -> list[Tensor]:
        _, at_8, at_16 = self.encoder(images)
        coarse = self.coarse(at_16)
        return [self.fine(torch.cat([at_8, doubled(coarse)], 1)), coarse]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return a map per stride: a score, then the pixels to the box's left, top, right and bottom."""
        head: Detect = self.model[0]  # type: ignore[assignment]
        maps = []
        for features, stride, boxes, scores in zip(self._features(images), (8, 16), head.cv2, head.cv3, strict=True):
            odds = boxes(features).clamp(-30, 30).exp()
            # As convolutions, the mean of each side's bins is several times quicker than by softmax.
            total, weighted = (functional.conv2d(odds, kernel[..., None, None]) for kernel in self.bin_sums)
            maps.append(torch.cat([scores(features).sigmoid(), stride * weighted / total], 1))
        return tuple(maps)

    def loss(self, images: Tensor, boxes: Tensor) -> Tensor:
        """`boxes` has a row for each image, with no area where there is no robot."""
        raw = self.model[0](self._features(images))
        (present,) = torch.nonzero(boxes[:, 2] > boxes[:, 0], as_tuple=True)
        low, high = ((boxes[present] + 0.5) / images.shape[1]).split(2, 1)
        truth = {
            "batch_idx": present.float(),
            "cls": 0 * low[:, 0],
            "bboxes": torch.cat([(low + high) / 2, high - low], 1),
        }
        self._criterion = self._criterion or v8DetectionLoss(self)
        with torch.autocast(images.device.type, enabled=False):
            outputs = {"boxes": raw["boxes"].float(), "scores": raw["scores"].float(), "feats": raw["feats"]}
            return self._criterion(outputs, truth)[0].sum() / len(images)
