"""The detector and the correspondence network. Both take BGR images (N, H, W, 3) of 0 to 255."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from ultralytics.nn.modules import SPPF, Conv, Detect
from ultralytics.utils.loss import v8DetectionLoss

from markerless_slam.core.errors import reading
from markerless_slam.core.geometry import Array

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"


class Encoder(nn.Module):
    """The first `stages` of MobileNetV4; returns features at strides 4, 8, 16 and 32."""

    def __init__(self, stages: int, pretrained: bool) -> None:
        super().__init__()
        with reading(f"timm/{BACKBONE} on huggingface.co", RuntimeError):
            model = timm.create_model(BACKBONE, pretrained=pretrained)
        self.stem = nn.Sequential(model.get_submodule("conv_stem"), model.get_submodule("bn1"))
        self.stages = nn.ModuleList(list(model.get_submodule("blocks").children())[:stages])
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.__class__ = FullPrecisionConv

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stem((images.float().flip(3).permute(0, 3, 1, 2) - 115.0) / 58.0)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class FullPrecisionConv(nn.Conv2d):
    """On a CPU, depthwise convolutions learn ten times slower in bfloat16 than in float32."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Module:
    return Conv(inputs, outputs, kernel, act=nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class Detector(nn.Module):
    """A one-class YOLO with ultralytics' head and loss, at strides 8 and 16."""

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        self.encoder = Encoder(3, pretrained)
        self.coarse = nn.Sequential(SPPF(96, 64), _block(64, 64))
        self.fine = nn.Sequential(_block(128, 48, 1), _block(48, 48))
        head = Detect(nc=1, reg_max=12, ch=(48, 64))
        head.stride = torch.tensor([8.0, 16.0])
        head.bias_init()
        # ultralytics' loss finds its head and its gains under these names.
        self.model = nn.ModuleList([head])
        self.args = SimpleNamespace(box=7.5, cls=1.0, dfl=1.5)
        self._criterion: v8DetectionLoss | None = None

    def _features(self, images: Tensor) -> list[Tensor]:
        _, at_8, at_16 = self.encoder(images)
        coarse = self.coarse(at_16)
        return [self.fine(torch.cat([at_8, _doubled(coarse)], 1)), coarse]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return a map per stride: a score, then the pixels to the box's left, top, right and bottom."""
        head: Detect = self.model[0]  # type: ignore[assignment]
        maps = []
        for features, stride, boxes, scores in zip(self._features(images), (8, 16), head.cv2, head.cv3, strict=True):
            sides = [side.softmax(1) for side in boxes(features).split(head.reg_max, 1)]
            bins = stride * torch.arange(head.reg_max).view(1, -1, 1, 1)
            maps.append(torch.cat([scores(features).sigmoid(), *((side * bins).sum(1, True) for side in sides)], 1))
        return tuple(maps)

    def loss(self, images: Tensor, labels: Sequence[Array]) -> Tensor:
        raw = self.model[0](self._features(images))
        corners = (np.concatenate(labels) + 0.5) / images.shape[1]
        boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        truth = {
            "batch_idx": torch.tensor(np.repeat(np.arange(len(labels)), [len(label) for label in labels])).float(),
            "cls": torch.zeros(len(boxes)),
            "bboxes": torch.tensor(boxes).float(),
        }
        self._criterion = self._criterion or v8DetectionLoss(self)
        with torch.autocast(images.device.type, enabled=False):
            outputs = {"boxes": raw["boxes"].float(), "scores": raw["scores"].float(), "feats": raw["feats"]}
            return self._criterion(outputs, truth)[0].sum() / len(labels)


class PoseNetwork(nn.Module):
    """For every fourth pixel of a crop: where on the model it lies, whether it does, and the likely error."""

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        self.encoder = Encoder(4, pretrained)
        self.context = nn.Linear(128, 128)
        self.up_16 = nn.Sequential(_block(128 + 96, 96, 1), _block(96, 96))
        self.up_8 = nn.Sequential(_block(96 + 64, 64, 1), _block(64, 64), _block(64, 48))
        self.up_4 = nn.Sequential(_block(48 + 32, 32, 1), _block(32, 32), _block(32, 32))
        self.head = nn.Conv2d(32, 5, 1)

    def _raw(self, images: Tensor) -> tuple[Tensor, ...]:
        at_4, at_8, at_16, features = self.encoder(images)
        features = features + self.context(features.mean((2, 3)))[..., None, None]
        for skip, decode in ((at_16, self.up_16), (at_8, self.up_8), (at_4, self.up_4)):
            features = decode(torch.cat([_doubled(features), skip], 1))
        with torch.autocast(images.device.type, enabled=False):
            offsets, mask_logits, log_errors = self.head(features.float()).split((3, 1, 1), 1)
        return 0.5 + 0.25 * offsets, mask_logits, log_errors - 2.0

    def forward(self, images: Tensor) -> Tensor:
        """Return (N, 5, H/4, W/4): fractions of the model's bounding box, the mask, and the error in fractions."""
        fractions, mask_logits, log_errors = self._raw(images)
        return torch.cat([fractions, mask_logits.sigmoid(), log_errors.exp()], 1)

    def loss(self, images: Tensor, labels: Sequence[Array]) -> Tensor:
        truth = torch.from_numpy(np.stack(labels)).to(images.device).permute(0, 3, 1, 2) / 255
        fractions, mask_logits, log_errors = self._raw(images)
        mask = truth[:, 3:]
        errors = (fractions - truth[:, :3]).abs().mean(1, keepdim=True)
        surprise = errors.detach() * (-log_errors).exp() + log_errors + 4.0
        inside = ((10 * errors + 0.05 * surprise) * mask).sum() / mask.sum().clamp(min=1)
        return inside + functional.binary_cross_entropy_with_logits(mask_logits, mask)
